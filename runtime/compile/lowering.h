/* The state of lowering, for the files that carry it out. Back ends see runtime/backend.h. */
#ifndef RUNTIME_COMPILE_LOWERING_H
#define RUNTIME_COMPILE_LOWERING_H

#include "graph/build.h"
#include "runtime/compile/plan.h"

/* Where a value goes in a concat along the channels. */
typedef struct destination {
    value concat;           /* The last concat that takes it, or NULL. */
    dim start;              /* Its first channel there. */
    bool has_other_readers; /* Which are likely to want it dense. */
    bool has_arrived;
    bool has_buffer; /* It is such a concat itself, and a part has been written to it. */
} destination;

/* Where a value lies, and the last copy that was made of it, which other users are likely to want
 * too. */
typedef struct location {
    placement home;
    placement copy;
    bool has_copy;
    bool is_lowered;  /* Already, along with a sibling. */
    int reader_count; /* The target of an update is not read. */
    value first_reader;
    destination destination;
} location;

struct lowering {
    plan *plan;
    graph *graph;
    const compiler *how;
    const backend *backend;
    pool *workers;
    value_list order;
    location *locations; /* By node id, as is the next. */
    group **groups;
};

static inline placement *home_of(const lowering *l, value x)
{
    return &l->locations[x->id].home;
}

static inline buffer *buffer_of(const lowering *l, const placement *p)
{
    return &l->plan->buffers.items[p->buffer];
}

static inline step *last_step_of(const lowering *l)
{
    return &l->plan->steps.items[l->plan->steps.count - 1];
}

/* Whether it is a 16-bit weight that steps see as float32. */
static inline bool buffer_converts(const buffer *b)
{
    return b->kind == BUFFER_WEIGHT && is_half(b->tensor->type) && b->type != b->tensor->type;
}

void lower_append_step(lowering *l, const step *added);

void lower_copy_to(lowering *l, value x, const placement *target, const placement *source);

/* Copies x to a new buffer. */
placement lower_copy(lowering *l, value x, const axis_order *order);

/* The operand dense, row-major and aligned. A weight is in a buffer that stays on the host. */
placement lower_operand_for_host(lowering *l, value x);

/* These come before any group is lowered. */
void lower_count_readers(lowering *l);
void lower_find_destinations(lowering *l);

/* If x is a concat that some of its parts were written to, completes it and returns true. */
bool lower_concat_in_place(lowering *l, value x);

/* These are the same on every back end. */
void lower_host_call(lowering *l, value x);
void lower_loop(lowering *outer, value x);

/* Makes the packed forms that lowering has asked for, once the plan has all its steps. */
void lower_weights(lowering *l);

/* Once every node has a placement, connects the outputs and updates to the caller's tensors. */
void lower_outputs(lowering *l);

/* After that, drops the casts that no step reads, and merges the steps that may be batched. */
void lower_batches(lowering *l);

/* Whether the step can run in place: it reads each element of this buffer only to write the same
 * element of its result. */
bool can_run_in_place(const step *writer, int buffer_index);

/* Last of all, merges the buffers of the steps that can run in place. */
void lower_in_place_steps(lowering *l);

#endif
