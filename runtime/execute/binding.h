/* A plan bound to concrete sizes, for one caller: its views, its kernels' tiling, and the memory
 * planner's offsets in the arena. Binding again allocates nothing, and passes over the steps whose
 * own sizes are unchanged, which in decoding is most of them. A binding borrows
 * its plan, its pool and its queue. */
#ifndef RUNTIME_EXECUTE_BINDING_H
#define RUNTIME_EXECUTE_BINDING_H

#include "runtime/compile/plan.h"
#include "runtime/execute/arena_planner.h"

typedef struct bound_step {
    kernel_call call;
    view *views;
    int64_t *offsets; /* Of each view in its buffer, in bytes. */
    int64_t *sizes;
    int *buffers; /* Of each view. Placements are large, and a run should not have to fetch them. */
    int *dims;    /* The ids of those that it depends on, but for constants. */
    int dim_count;
    size_t scratch_size;
    bool is_empty;
    step_cost cost;
    recording *recording; /* Of the span of steps that starts here. */
    double seconds;
    double divided_seconds;
    int64_t timed_calls;
} bound_step;

typedef struct bound_buffer {
    char *data;
    size_t offset; /* In the arena. */
    size_t size;
    bool is_live;   /* While the arena is being planned. */
    bool is_copied; /* To or from a device, around the latest run. Only for descriptions. */
} bound_buffer;

/* It is told of an output as soon as no later step uses it. Only for a plan on the host. */
typedef struct output_listener {
    void (*hear)(void *argument, size_t output, onr_type type, const void *elements);
    void *argument;
} output_listener;

typedef struct binding {
    const plan *plan;
    queue *queue;
    arena memory;
    bool is_bound;
    uint64_t version; /* It changes with any size or address. */
    int64_t *symbols;
    int64_t *values; /* Of the plan's dims, by id. */
    int64_t *earlier_values;
    bound_step *steps;
    bound_buffer *buffers;
    gap *gaps;
    size_t arena_size;
    size_t scratch_size;
    bool writes_callers_state; /* If so, a run is not stopped once its updates have begun. */
    /* For the next run: NULL, or for each output NULL or a tensor of its shape to write it to. */
    onr_tensor *const *lent_outputs;
    const output_listener *listener; /* For the next run, or NULL. */
    size_t place_in_path;            /* For the session. */
} binding;

onr_status binding_create(const plan *p, pool *workers, queue *work, binding **created);
void binding_free(binding *b);

bool binding_has_symbols(const binding *b, const int64_t *symbols);

/* The symbols must satisfy the plan's guards. */
onr_status binding_bind(binding *b, const int64_t *symbols);

void binding_output_sizes(const binding *b, size_t index, int64_t sizes[MAX_RANK]);

/* Zero for an update, and for one that is lent. */
size_t binding_output_bytes(const binding *b, size_t index);

/* `workspace` is the caller's, may be NULL at first, and is replaced when it is too small. The
 * outputs, but for updates and those that are lent, are recycled as by tensor_recycle(). With a
 * queue, all of these are on its device, and the run may still be under way when this returns. */
onr_status binding_run(binding *b, storage **workspace, const onr_tensor *const *inputs,
                       onr_tensor **outputs, bool is_timed);

/* The parts of a run, for a loop, which points the buffers of inputs and outputs at its own memory
 * between them. The workspace has room for the arena and the scratch memory. */
void binding_locate_own_buffers(binding *b, char *workspace);
onr_status binding_run_steps(binding *b, char *workspace);

#endif
