/* Horizontal fusion. On a GPU a small step costs its launch, so like steps that do not depend on
 * each other become one: an optimizer's updates, the casts of the weights, the parts of a concat.
 *
 * Each step gets a level above those that it must follow. One that cannot be batched has a level to
 * itself, so only runs of the others are reordered, and memory is held little longer. */
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "runtime/compile/lowering.h"

/* The highest levels so far that use some memory. */
typedef struct accesses {
    int read;
    int written;
} accesses;

typedef struct scheduled_step {
    const step *source; /* NULL once it has been emitted. */
    int index;
    int level;
} scheduled_step;

typedef struct schedule {
    lowering *lowering;
    accesses *memory; /* By buffer, and then by input, which several buffers may stand for. */
    scheduled_step *steps;
    size_t count;
    ARRAY(const step *) batch;
    ARRAY(placement) placements;
} schedule;

void lower_allow_batching(lowering *l, bool may_run_early)
{
    if (!graph_has_failed(l->graph)) {
        last_step_of(l)->may_be_batched = true;
        last_step_of(l)->may_run_early = may_run_early;
    }
}

/* ---- Levels ---- */

static accesses *accesses_to(const schedule *s, const placement *p)
{
    const buffer *home = buffer_of(s->lowering, p);
    return &s->memory[home->kind == BUFFER_INPUT ? s->lowering->plan->buffers.count + home->index
                                                 : (size_t)p->buffer];
}

static int level_to_follow(const schedule *s, const step *next)
{
    int64_t level = 0;
    for (int i = 0; i < next->placement_count; i++) {
        const accesses *so_far = accesses_to(s, &next->placements[i]);
        level = larger(level, larger(so_far->written, i < next->result_count ? so_far->read : 0));
    }
    return (int)level;
}

static void note_accesses(const schedule *s, const step *next, int level)
{
    for (int i = 0; i < next->placement_count; i++) {
        accesses *so_far = accesses_to(s, &next->placements[i]);
        /* A loop does not say which of its placements it writes. */
        const bool writes = i < next->result_count || next->node->is.op == OP_LOOP;
        int *highest = writes ? &so_far->written : &so_far->read;
        *highest = (int)larger(*highest, level);
    }
}

/* The parts of a concat do not overlap, so they share a level. A copy of the whole has the same
 * node, but another buffer. */
static int end_of_parts(const step *steps, int first, int count)
{
    value x = steps[first].node;
    int end = first + 1;
    while (x->is.op == OP_CONCAT && end < count && steps[end].node == x &&
           steps[end].placements->buffer == steps[first].placements->buffer) {
        end++;
    }
    return end;
}

/* Kernels read a 16-bit value in place of its widened copy, which may leave that unread. */
static bool is_unread_cast(const lowering *l, const step *s, int index)
{
    const buffer *result = buffer_of(l, s->placements);
    return s->node->is.op == OP_CAST && s->result_count == 1 && result->kind == BUFFER_ARENA &&
           result->last_step == index;
}

static int compare_levels(const void *first, const void *second)
{
    const scheduled_step *a = first;
    const scheduled_step *b = second;
    return a->level != b->level ? a->level - b->level : a->index - b->index;
}

static void assign_levels(schedule *s, const step *steps, int count)
{
    int highest = 1; /* The first is for those that run early. */
    int floor = highest;
    for (int first = 0, end = 0; first < count; first = end) {
        end = end_of_parts(steps, first, count);
        if (is_unread_cast(s->lowering, &steps[first], first)) {
            continue;
        }
        floor = steps[first].may_be_batched ? floor : highest + 1;
        int level = steps[first].may_run_early ? 1 : floor + steps[first].may_be_batched;
        for (int i = first; i < end; i++) {
            level = (int)larger(level, level_to_follow(s, &steps[i]) + 1);
        }
        for (int i = first; i < end; i++) {
            note_accesses(s, &steps[i], level);
            s->steps[s->count++] = (scheduled_step){&steps[i], i, level};
        }
        highest = (int)larger(highest, level);
    }
    qsort(s->steps, s->count, sizeof *s->steps, compare_levels);
}

/* ---- Batches ---- */

static bool are_alike(const step *a, const step *b)
{
    return b && b->may_be_batched && a->kernel == b->kernel &&
           memcmp(a->parameters, b->parameters, a->parameter_size) == 0;
}

/* Returns the index that the last of them had. */
static int collect_batch(schedule *s, size_t first)
{
    const step *model = s->steps[first].source;
    int last_index = 0;
    s->batch.count = 0;
    for (size_t i = first; i < s->count && s->steps[i].level == s->steps[first].level; i++) {
        const bool joins = model->may_be_batched && s->batch.count < MAX_BATCHED_STEPS &&
                           are_alike(model, s->steps[i].source);
        if (i == first || joins) {
            s->batch.items[s->batch.count++] = s->steps[i].source;
            s->steps[i].source = NULL;
            last_index = s->steps[i].index;
        }
    }
    return last_index;
}

static void emit_batch(schedule *s)
{
    lowering *l = s->lowering;
    const step *model = s->batch.items[0];
    const int count = (int)s->batch.count;
    const int results = model->result_count;
    const int operands = model->placement_count - results;
    if (!array_reserve(&s->placements, (size_t)count * (size_t)model->placement_count)) {
        graph_fail_memory(l->graph);
        return;
    }
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < model->placement_count; j++) {
            const int place =
                j < results ? i * results + j : count * results + i * operands + j - results;
            s->placements.items[place] = s->batch.items[i]->placements[j];
        }
    }
    l->backend->emit_batch(l, model->kernel, model->node, model->parameters, count,
                           s->placements.items);
    if (!graph_has_failed(l->graph)) {
        last_step_of(l)->result_count = count * results;
        last_step_of(l)->group = model->group;
    }
}

static void emit_in_order(schedule *s)
{
    plan *p = s->lowering->plan;
    const int last_before_updates = p->last_step_before_updates;
    const int first_updating = p->first_updating_step;
    bool has_updated = false;
    for (size_t i = 0; i < p->buffers.count; i++) {
        p->buffers.items[i].first_step = -1;
    }
    for (size_t i = 0; i < s->count && !graph_has_failed(s->lowering->graph); i++) {
        if (!s->steps[i].source) {
            continue;
        }
        const int old_index = collect_batch(s, i);
        if (old_index == last_before_updates) {
            p->last_step_before_updates = (int)p->steps.count;
        }
        if (old_index >= first_updating && !has_updated) {
            p->first_updating_step = (int)p->steps.count;
            has_updated = true;
        }
        if (s->batch.count == 1) {
            lower_append_step(s->lowering, s->batch.items[0]);
        } else {
            emit_batch(s);
        }
    }
}

static size_t count_inputs(const plan *p)
{
    size_t count = 0;
    for (size_t i = 0; i < p->buffers.count; i++) {
        const buffer *b = &p->buffers.items[i];
        count = b->kind == BUFFER_INPUT && b->index >= count ? b->index + 1 : count;
    }
    return count;
}

/* State is written only after all that can fail, and the caller's outputs are its own. */
static void keep_ports_in_order(const lowering *l)
{
    for (size_t i = 0; i < l->plan->steps.count; i++) {
        step *next = &l->plan->steps.items[i];
        next->may_run_early &= buffer_of(l, next->placements)->kind == BUFFER_ARENA;
    }
}

void lower_batches(lowering *l)
{
    plan *p = l->plan;
    if (!l->backend->emit_batch || !l->how->optimizes || graph_has_failed(l->graph) ||
        p->steps.count == 0) {
        return;
    }
    schedule s = {l, memory_allocate(p->buffers.count + count_inputs(p), sizeof(accesses)),
                  .steps = memory_allocate(p->steps.count, sizeof(scheduled_step))};
    step *steps = memory_allocate(p->steps.count, sizeof *steps);
    if (s.memory && s.steps && steps && array_reserve(&s.batch, MAX_BATCHED_STEPS)) {
        keep_ports_in_order(l);
        memcpy(steps, p->steps.items, p->steps.count * sizeof *steps);
        assign_levels(&s, steps, (int)p->steps.count);
        p->steps.count = 0;
        emit_in_order(&s);
    } else {
        graph_fail_memory(l->graph);
    }
    memory_free(steps);
    memory_free(s.memory);
    memory_free(s.steps);
    array_free(&s.batch);
    array_free(&s.placements);
}
