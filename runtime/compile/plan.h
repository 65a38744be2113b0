/* A compiled computation: a flat list of steps over numbered buffers, with sizes still symbolic.
 * It never changes once made, so threads share it. It owns its computation and holds its weights.
 */
#ifndef RUNTIME_COMPILE_PLAN_H
#define RUNTIME_COMPILE_PLAN_H

#include "graph/computation.h"
#include "runtime/backend.h"
#include "runtime/compile/weights.h"

typedef enum buffer_kind {
    BUFFER_ARENA,
    BUFFER_INPUT,
    BUFFER_OUTPUT,
    BUFFER_WEIGHT
} buffer_kind;

typedef struct buffer {
    buffer_kind kind;
    onr_type type;
    size_t index;                /* Of an input or an output. */
    dim count;                   /* Elements of an arena buffer. */
    const onr_tensor *tensor;    /* Of a weight. If its type is another, packing converts it. */
    const packed_weight *packed; /* Of a weight that lowering has packed. */
    bool stays_on_host;          /* A weight that a host call reads. */
    paged_copy *rows;            /* Holds a weight's elements, if it is a gather table. */
    int first_step;              /* -1 if no step uses it. */
    int last_step;
} buffer;

typedef struct step {
    const kernel *kernel;
    value node;
    const group *group; /* Of which this step is the last, or NULL. */
    const void *parameters;
    size_t parameter_size;
    placement *placements;
    int placement_count;
    int result_count; /* They come first. */
    bool may_be_batched;
    bool may_run_early;
    int in_place_operand; /* A placement to overwrite in place, or 0. */
    paged_copy *rows;     /* The gather table that it reads, or NULL. */
} step;

typedef struct plan {
    computation computation;
    arena memory;
    ARRAY(buffer) buffers;
    ARRAY(step) steps;
    ARRAY(struct plan *) bodies; /* Of its loops. */
    weight_store *store;
    ARRAY(packed_weight *) weights;
    size_t fallback_count;

    /* The last step that can fail, if state is written after it, and otherwise -1. */
    int last_step_before_updates;
    /* The first step that writes over state, or INT_MAX. From there on a run is not stopped. */
    int first_updating_step;

    /* These are for a device. */
    const accelerator *accelerator;
    device_code *code;
    size_t upload_count; /* Of weights that no earlier plan had put there. */
} plan;

/* Takes over `source`, whether or not it succeeds. `workers` may help to pack weights. */
onr_status plan_compile(const compiler *how, weight_store *store, pool *workers,
                        computation *source, plan **compiled);
void plan_free(plan *p);

/* What it holds apart from the model's weights and their packed forms. */
size_t plan_bytes(const plan *p);

/* Lowers values of the plan's own graph as a plan that it owns, and that borrows its graph and
 * dims. Errors stick to the graph. */
const plan *plan_add_body(plan *p, const compiler *how, pool *workers, const value_list *outputs);

/* The last stage of compiling: fills in the buffers and steps. Errors stick to the graph. */
void plan_lower(plan *p, const compiler *how, pool *workers);

#endif
