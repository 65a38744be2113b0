/* The tensors that pass between a session's segments, by number. Each is kept and recycled by the
 * next run, which therefore allocates nothing. The set owns them, and borrows the mirrors. */
#ifndef RUNTIME_EXECUTE_SLOTS_H
#define RUNTIME_EXECUTE_SLOTS_H

#include "runtime/execute/mirror.h"

typedef struct slot_reserve {
    onr_tensor *previous; /* The slot's tensor before this one, if the caller still held it. */
    onr_tensor *smaller;  /* The slot's own, while it has one that was released. */
    onr_tensor *buffer;   /* For a tensor that grows: longer along one axis. */
    bool is_in_buffer;
} slot_reserve;

typedef struct slot_set {
    size_t count;
    ARRAY(onr_tensor *) tensors;
    ARRAY(slot_reserve) reserves;
    ARRAY(onr_tensor *) released; /* Large tensors, for any slot to take. */
    bool have_moved;              /* Whether any tensor has ever left its slot. */
    mirror_set *mirrors;
} slot_set;

void slots_free(slot_set *set);

/* Makes the slots below `count` exist. False if memory runs out. */
bool slots_reserve(slot_set *set, size_t count);

static inline const onr_tensor *slots_read(const slot_set *set, size_t slot)
{
    const slot_reserve *reserve = &set->reserves.items[slot];
    return reserve->is_in_buffer ? reserve->buffer : set->tensors.items[slot];
}

/* The tensors of some consecutive slots, for a plan to recycle and write. */
onr_tensor **slots_for_writing(slot_set *set, size_t first, size_t count);

/* Lets another slot take this one's tensor, if it is large. */
void slots_release(slot_set *set, size_t slot);

/* As a run begins. If tensors move between slots, it releases them all, so that each goes where it
 * fits. */
void slots_rewind(slot_set *set);

/* Before a slot is written, gives it the released tensor that best fits so many bytes, if it needs
 * one. */
void slots_provide(slot_set *set, size_t slot, size_t size);

/* Exchanges two slots' tensors. `source` is not in a buffer, and `target` is then not either. */
void slots_swap(slot_set *set, size_t target, size_t source);

/* Puts the first `length` positions of an axis in the slot's buffer, unless they are there, and
 * gives that a capacity of `room` or more. It grows geometrically. */
onr_status slots_make_room(slot_set *set, size_t slot, int axis, int64_t length, int64_t room);

#endif
