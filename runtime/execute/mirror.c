#include "runtime/execute/mirror.h"

#include "base/error.h"
#include "base/tensor/string_tensor.h"

onr_status mirrors_open(mirror_set *set, const accelerator *target)
{
    *set = (mirror_set){.accelerator = target};
    return target ? target->open(target, &set->work) : ONR_OK;
}

void mirrors_close(mirror_set *set)
{
    for (size_t i = 0; i < set->slots.capacity; i++) {
        onr_tensor_release(set->slots.items[i].copy);
    }
    array_free(&set->slots);
    if (set->work) {
        set->accelerator->close(set->work);
    }
}

void mirrors_invalidate(mirror_set *set)
{
    for (size_t i = 0; i < set->slots.capacity; i++) {
        set->slots.items[i].is_fresh = false;
    }
}

static onr_status copy_to_mirror(mirror_set *set, size_t slot, const device *place,
                                 const onr_tensor **tensor)
{
    if (!array_reserve(&set->slots, slot + 1)) {
        return fail_memory();
    }
    const onr_tensor *source = *tensor;
    mirror *found = &set->slots.items[slot];
    onr_status status = ONR_OK;
    if (!found->is_fresh || found->copy->device != place) {
        status = tensor_recycle_on(place, source->type, source->rank, source->shape, &found->copy);
        if (status == ONR_OK && source->count > 0) {
            status = set->accelerator->copy(set->work, found->copy, source);
        }
        found->is_fresh = status == ONR_OK;
    }
    *tensor = found->copy;
    return status;
}

bool mirror_is_needed(const mirror_set *set, size_t slot, const onr_tensor *tensor)
{
    const mirror *found = slot < set->slots.capacity ? &set->slots.items[slot] : NULL;
    return !is_ready_for_device(tensor) && !(found && found->is_fresh && found->copy->device);
}

onr_status mirror_for_plan(mirror_set *set, size_t slot, const onr_tensor **tensor)
{
    const device *place = set->accelerator ? set->accelerator->device : NULL;
    const onr_tensor *source = *tensor;
    if (source->device && source->device != place) {
        return fail(ONR_ERROR_INPUT, "an input is on %s, but this runs on %s; copy it there first",
                    device_name(source->device), device_name(place));
    }
    return !place || is_ready_for_device(source) ? ONR_OK
                                                 : copy_to_mirror(set, slot, place, tensor);
}

onr_status mirror_for_host(mirror_set *set, size_t slot, const onr_tensor **tensor)
{
    const device *home = (*tensor)->device;
    if (home && (!set->accelerator || home != set->accelerator->device)) {
        return mirror_for_plan(set, slot, tensor);
    }
    return home ? copy_to_mirror(set, slot, NULL, tensor) : ONR_OK;
}

onr_status mirrors_own_strings(const mirror_set *set, size_t first_slot)
{
    onr_status status = ONR_OK;
    for (size_t i = first_slot; status == ONR_OK && i < set->slots.capacity; i++) {
        if (set->slots.items[i].is_fresh) {
            status = tensor_own_strings(set->slots.items[i].copy);
        }
    }
    return status;
}
