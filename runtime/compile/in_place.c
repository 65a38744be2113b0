/* In-place execution. A pointwise step writes its result over an operand that is not read again,
 * and a convolution over its residual. Those cache lines are already in the cache of the core that
 * writes them. */
#include "runtime/compile/lowering.h"

#include "runtime/compile/placement.h"

bool can_run_in_place(const step *writer, int buffer_index)
{
    const group *fused = writer->group;
    bool is_safe =
        writer->kernel->is_elementwise || (fused && is_pointwise(fused->result->is.op) &&
                                           (!fused->anchor || fused->anchor == fused->result));
    for (int i = 1; is_safe && i < writer->placement_count; i++) {
        const placement *p = &writer->placements[i];
        is_safe = p->buffer != buffer_index || placements_coincide(p, &writer->placements[0]);
    }
    return is_safe;
}

void lower_allow_overwrite(lowering *l, int placement_index)
{
    if (!graph_has_failed(l->graph)) {
        last_step_of(l)->in_place_operand = placement_index;
    }
}

static bool is_overwritable(const step *writer, int index)
{
    const placement *p = &writer->placements[index];
    bool is_safe =
        index == writer->in_place_operand && placements_coincide(p, &writer->placements[0]);
    for (int i = 1; is_safe && i < writer->placement_count; i++) {
        is_safe = i == index || writer->placements[i].buffer != p->buffer;
    }
    return is_safe || can_run_in_place(writer, p->buffer);
}

/* The buffer of an operand that can take the step's result, or 0. */
static int find_dead_operand(const lowering *l, int index)
{
    const step *writer = &l->plan->steps.items[index];
    for (int i = 1; i < writer->placement_count; i++) {
        const buffer *fresh = buffer_of(l, &writer->placements[0]);
        const buffer *old = buffer_of(l, &writer->placements[i]);
        if ((fresh->kind == BUFFER_ARENA || fresh->kind == BUFFER_OUTPUT) &&
            old->kind == BUFFER_ARENA && old->last_step == index && fresh->first_step == index &&
            old->type == fresh->type && old->count == fresh->count && is_overwritable(writer, i)) {
            return writer->placements[i].buffer;
        }
    }
    return 0;
}

void lower_in_place_steps(lowering *l)
{
    plan *p = l->plan;
    int *replacements = memory_allocate(p->buffers.count, sizeof *replacements);
    if (!replacements) {
        graph_fail_memory(l->graph);
        return;
    }
    for (int index = 0; index < (int)p->steps.count; index++) {
        step *next = &p->steps.items[index];
        for (int i = 0; i < next->placement_count; i++) {
            int *used = &next->placements[i].buffer;
            *used = replacements[*used] ? replacements[*used] : *used;
        }
        const int dead = find_dead_operand(l, index);
        if (dead) {
            buffer *fresh = buffer_of(l, &next->placements[0]);
            const int first_step = p->buffers.items[dead].first_step;
            p->buffers.items[dead] = *fresh;
            p->buffers.items[dead].first_step = first_step;
            fresh->first_step = -1;
            replacements[next->placements[0].buffer] = dead;
            next->placements[0].buffer = dead;
        }
    }
    memory_free(replacements);
}
