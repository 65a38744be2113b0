/* What a kernel sees of a plan: views of its operands, with every size a plain number. */
#ifndef RUNTIME_KERNEL_H
#define RUNTIME_KERNEL_H

#include "base/pool.h"
#include "graph/graph.h"
#include "runtime/accelerator.h"

/* Strides count elements and may be zero or negative. An axis of size 1 always has stride 0, so it
 * broadcasts by itself. */
typedef struct view {
    void *data;
    onr_type type;
    int rank;
    int64_t shape[MAX_RANK];
    int64_t strides[MAX_RANK];
} view;

/* What binding has found out about a step on a device, for descriptions. */
typedef struct step_cost {
    const char *method;   /* The kernel's name, unless it has chosen among several. */
    int64_t launches;     /* Of kernels, or calls of a library. It starts as 1. */
    double further_bytes; /* Moved through scratch memory. */
} step_cost;

typedef struct kernel_call {
    value node;
    const void *parameters; /* The bytes given to lower_emit(). */
    const view *views;      /* In the order given to lower_emit(): the results, then the inputs. */
    int view_count;
    const int64_t *offsets; /* Of each view from the aligned start of its buffer, in bytes. */
    const int64_t *sizes;   /* The values of node->is.sizes. */
    const int64_t *symbols; /* The plan's. */
    void *state;            /* state_size bytes, zeroed before bind() and kept until the next. */
    void *scratch;          /* What bind() asked for, aligned; undefined when a run starts. */
    void *persistent_state; /* persistent_state_size bytes, zeroed once and kept until release(). */
    pool *workers;
    queue *queue; /* NULL on the CPU. */
    step_cost *cost;
} kernel_call;

/* A step whose results are empty is neither bound nor run. Inputs may still be empty. */
typedef struct kernel {
    const char *name;
    size_t state_size;

    /* Called when sizes change, to choose tiles and loops; the views have no data yet. Returns the
     * bytes of scratch memory that a run needs. May be NULL. */
    size_t (*bind)(const kernel_call *call);

    /* Allocates nothing but its persistent state. The data may be elsewhere in each run. */
    onr_status (*run)(const kernel_call *call);

    /* In place of bind(), for a kernel that consults a library, which may fail. */
    onr_status (*try_to_bind)(const kernel_call *call, size_t *scratch_size);

    /* For a kernel that keeps memory of its own from run to run, whatever the sizes. release() is
     * called when the binding is freed, even if nothing has run. */
    size_t persistent_state_size;
    void (*release)(const kernel_call *call);

    int further_results; /* How many views after the first it always writes too. */
    /* It reads an element of each operand before it writes that element of any result, and no
     * other. So it can run in place. */
    bool is_elementwise;
} kernel;

int64_t view_count(const view *v);

#endif
