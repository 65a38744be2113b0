#include "runtime/execute/targets.h"

#include <string.h>

static onr_status fail_for_mismatch(const output_target *target, onr_type type, int rank,
                                    const int64_t *sizes)
{
    text message = {0};
    text_print(&message, "output ");
    text_quote(&message, target->name);
    text_print(&message, " is %s", onr_type_name(type));
    if (!onr_type_is_container(type)) {
        text_print_sizes(&message, rank, sizes);
    }
    text_print(&message, ", but the tensor that was set for it is %s",
               onr_type_name(target->tensor->type));
    text_print_sizes(&message, target->tensor->rank, target->tensor->shape);
    const onr_status status =
        message.has_failed ? fail_memory() : fail(ONR_ERROR_INPUT, "%s", text_string(&message));
    text_free(&message);
    return status;
}

onr_status targets_assign(session *s, const segment *last)
{
    const size_t count = last->plan ? last->plan->computation.outputs.count : 0;
    if (!array_reserve(&s->targets, count) || !array_reserve(&s->lent_outputs, count)) {
        return fail_memory();
    }
    for (size_t i = 0; i < count; i++) {
        s->targets.items[i] = s->lent_outputs.items[i] = NULL;
    }
    for (size_t i = 0; i < s->request->target_count; i++) {
        const output_target *target = &s->request->targets[i];
        size_t output = 0;
        const onr_type kind = layout_find(&last->layout, target->result, &output);
        if (kind != ONR_TYPE_UNDEFINED) {
            return fail_for_mismatch(target, kind, 0, NULL);
        }
        s->targets.items[output] = target->tensor;
    }
    return ONR_OK;
}

static bool overlap(const onr_tensor *a, const onr_tensor *b)
{
    const uintptr_t first = (uintptr_t)a->data;
    const uintptr_t second = (uintptr_t)b->data;
    return a->device == b->device && a->count > 0 && b->count > 0 &&
           (first <= second ? second - first < tensor_bytes(a) : first - second < tensor_bytes(b));
}

static onr_status check_target(const session *s, const binding *bound, const output_target *target,
                               size_t output)
{
    const onr_tensor *tensor = target->tensor;
    value x = bound->plan->computation.outputs.items[output];
    onr_tensor result = {.type = x->type, .rank = x->shape.rank};
    binding_output_sizes(bound, output, result.shape);
    if (!tensors_are_alike(tensor, &result)) {
        return fail_for_mismatch(target, result.type, result.rank, result.shape);
    }
    const device *place = backend_device(s->cache->how.backend);
    if (tensor->device && tensor->device != place) {
        return fail(ONR_ERROR_INPUT, "the tensor for output \"%s\" is on %s, but this runs on %s",
                    target->name, device_name(tensor->device), device_name(place));
    }
    for (const output_target *other = s->request->targets; other < target; other++) {
        if (overlap(tensor, other->tensor)) {
            return fail(ONR_ERROR_INPUT, "the tensors for outputs \"%s\" and \"%s\" overlap",
                        other->name, target->name);
        }
    }
    return ONR_OK;
}

/* CPU kernels need no more than their type's alignment, and never write past the end. */
static bool can_lend(const session *s, const onr_tensor *tensor, size_t input_count)
{
    bool can = tensor->count > 0 && (!s->mirrors.work || is_ready_for_device(tensor));
    for (size_t i = 0; can && i < input_count; i++) {
        can = !overlap(tensor, s->chosen_inputs.items[i]);
    }
    return can;
}

onr_status targets_lend(session *s, const segment *last, binding *bound)
{
    for (size_t i = 0; i < s->request->target_count; i++) {
        const output_target *target = &s->request->targets[i];
        size_t output = 0;
        (void)layout_find(&last->layout, target->result, &output);
        const onr_status status = check_target(s, bound, target, output);
        if (status != ONR_OK) {
            return status;
        }
        if (can_lend(s, target->tensor, last->input_slots.count)) {
            s->lent_outputs.items[output] = target->tensor;
        }
    }
    bound->lent_outputs = s->lent_outputs.items;
    return ONR_OK;
}

onr_status target_fill(const session *s, const segment *last, size_t output)
{
    const onr_tensor *target = s->targets.items[output];
    if (s->lent_outputs.items[output] || target->count == 0) {
        return ONR_OK;
    }
    const onr_tensor *result = slots_read(&s->slots, last->first_output_slot + output);
    if (s->mirrors.work) {
        return s->mirrors.accelerator->copy(s->mirrors.work, target, result);
    }
    memcpy(target->data, result->data, tensor_bytes(target));
    return ONR_OK;
}
