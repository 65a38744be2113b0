/* A session's copies of its slots' tensors across the host-device boundary: on the device for what
 * the caller has on the host, and on the host for what the device computed. Copies are reused from
 * run to run, and made at most once in each. */
#ifndef RUNTIME_EXECUTE_MIRROR_H
#define RUNTIME_EXECUTE_MIRROR_H

#include "base/array.h"
#include "runtime/accelerator.h"

typedef struct mirror {
    onr_tensor *copy;
    bool is_fresh;
} mirror;

/* On the CPU it is all zeros. It owns its queue. */
typedef struct mirror_set {
    const accelerator *accelerator;
    queue *work;
    ARRAY(mirror) slots;
} mirror_set;

onr_status mirrors_open(mirror_set *set, const accelerator *target);
void mirrors_close(mirror_set *set);

void mirrors_invalidate(mirror_set *set);

static inline void mirror_invalidate(mirror_set *set, size_t slot)
{
    if (slot < set->slots.capacity) {
        set->slots.items[slot].is_fresh = false;
    }
}

/* Kernels are chosen before any address is known, so they rely on the alignment. */
static inline bool is_ready_for_device(const onr_tensor *tensor)
{
    return tensor->device && (uintptr_t)tensor->data % DEVICE_ALIGNMENT == 0;
}

/* Whether a plan on the device would need a new copy of the tensor in this slot. */
bool mirror_is_needed(const mirror_set *set, size_t slot, const onr_tensor *tensor);

/* Replaces *tensor, the tensor in this slot, by one that a plan can read: itself, if it can. */
onr_status mirror_for_plan(mirror_set *set, size_t slot, const onr_tensor **tensor);

/* Replaces it by one on the host, whose elements are there after the queue's next wait. */
onr_status mirror_for_host(mirror_set *set, size_t slot, const onr_tensor **tensor);

/* After that wait, makes the copies from this slot on own the text of their strings. */
onr_status mirrors_own_strings(const mirror_set *set, size_t first_slot);

#endif
