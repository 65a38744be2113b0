#include "runtime/execute/slots.h"

#include <string.h>

#include "base/error.h"

enum {
    /* Smaller tensors stay in their slots, and so never tie up a large block. */
    LARGE_TENSOR_BYTES = 16 << 10,
    /* More than a smaller tensor's storage can be, or each run could release one and take none. */
    RELEASED_STORAGE_BYTES = 2 * LARGE_TENSOR_BYTES
};

void slots_free(slot_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        onr_tensor_release(set->tensors.items[i]);
        onr_tensor_release(set->reserves.items[i].previous);
        onr_tensor_release(set->reserves.items[i].smaller);
        onr_tensor_release(set->reserves.items[i].buffer);
    }
    for (size_t i = 0; i < set->released.count; i++) {
        onr_tensor_release(set->released.items[i]);
    }
    array_free(&set->released);
    array_free(&set->tensors);
    array_free(&set->reserves);
}

bool slots_reserve(slot_set *set, size_t count)
{
    if (count > set->count && array_reserve(&set->tensors, count) &&
        array_reserve(&set->reserves, count)) {
        set->count = count;
    }
    return count <= set->count;
}

static void note_change(slot_set *set, size_t slot, bool is_in_buffer)
{
    set->reserves.items[slot].is_in_buffer = is_in_buffer;
    mirror_invalidate(set->mirrors, slot);
}

static void exchange(onr_tensor **a, onr_tensor **b)
{
    onr_tensor *first = *a;
    *a = *b;
    *b = first;
}

onr_tensor **slots_for_writing(slot_set *set, size_t first, size_t count)
{
    for (size_t slot = first; slot < first + count; slot++) {
        /* A caller who feeds each result back, or keeps it until the next has come, releases it one
         * run later. Two tensors then alternate, and no run has to fault new pages in. */
        onr_tensor **latest = &set->tensors.items[slot];
        if (*latest && tensor_is_shared(*latest)) {
            exchange(latest, &set->reserves.items[slot].previous);
        }
        note_change(set, slot, false);
    }
    return set->tensors.items + first;
}

void slots_swap(slot_set *set, size_t target, size_t source)
{
    exchange(&set->tensors.items[target], &set->tensors.items[source]);
    set->have_moved = true;
    note_change(set, target, false);
    note_change(set, source, false);
}

/* ---- Sharing ---- */

static size_t capacity_of(const onr_tensor *x)
{
    return x && !tensor_is_shared(x) ? x->storage->size : 0;
}

void slots_release(slot_set *set, size_t slot)
{
    onr_tensor **held = &set->tensors.items[slot];
    if (capacity_of(*held) >= RELEASED_STORAGE_BYTES && array_reserve(&set->released, set->count) &&
        array_push(&set->released, *held)) {
        *held = NULL;
        exchange(held, &set->reserves.items[slot].smaller);
        set->have_moved = true;
    }
}

void slots_rewind(slot_set *set)
{
    for (size_t i = 0; set->have_moved && i < set->count; i++) {
        slots_release(set, i);
    }
}

/* One that is too small is better than none, since it is then freed. */
static bool fits_better(size_t a, size_t b, size_t wanted)
{
    return a >= wanted && b >= wanted ? a < b : a > b;
}

void slots_provide(slot_set *set, size_t slot, size_t size)
{
    onr_tensor **held = &set->tensors.items[slot];
    if (size < LARGE_TENSOR_BYTES || set->released.count == 0 || capacity_of(*held) >= size) {
        return;
    }
    onr_tensor **choices = set->released.items;
    size_t best = 0;
    for (size_t i = 1; i < set->released.count; i++) {
        best = fits_better(capacity_of(choices[i]), capacity_of(choices[best]), size) ? i : best;
    }
    exchange(held, &set->reserves.items[slot].smaller);
    onr_tensor_release(*held);
    *held = choices[best];
    choices[best] = choices[--set->released.count];
}

/* ---- Growth ---- */

static int64_t product_of_sizes(const onr_tensor *x, int first, int end)
{
    int64_t product = 1;
    for (int axis = first; axis < end; axis++) {
        product *= x->shape[axis];
    }
    return product;
}

static onr_status copy_start(const mirror_set *mirrors, const onr_tensor *target,
                             const onr_tensor *source, int axis, int64_t length)
{
    const int64_t inner = product_of_sizes(source, axis + 1, source->rank);
    const int64_t outer = length * inner > 0 ? product_of_sizes(source, 0, axis) : 0;
    onr_tensor from = {.type = source->type, .count = length * inner, .device = source->device};
    onr_tensor to = {.type = source->type, .count = length * inner, .device = source->device};
    onr_status status = ONR_OK;
    for (int64_t i = 0; status == ONR_OK && i < outer; i++) {
        from.data = element_address(source, i * source->shape[axis] * inner);
        to.data = element_address(target, i * target->shape[axis] * inner);
        if (mirrors->work) {
            status = mirrors->accelerator->copy(mirrors->work, &to, &from);
        } else {
            memcpy(to.data, from.data, tensor_bytes(&from));
        }
    }
    /* The source may be freed next. */
    return status == ONR_OK && mirrors->work ? mirrors->accelerator->wait(mirrors->work) : status;
}

/* Recycles *buffer as a tensor like `model`, and as long along the axis as its storage allows. */
static onr_status recycle_buffer(const onr_tensor *model, int axis, int64_t capacity,
                                 onr_tensor **buffer)
{
    int64_t sizes[MAX_RANK];
    memcpy(sizes, model->shape, sizeof sizes);
    sizes[axis] = capacity;
    onr_status status = tensor_recycle_on(model->device, model->type, model->rank, sizes, buffer);
    if (status != ONR_OK || (*buffer)->count == 0) {
        return status;
    }
    sizes[axis] = (int64_t)((*buffer)->storage->size / (tensor_bytes(*buffer) / (size_t)capacity));
    return tensor_recycle_on(model->device, model->type, model->rank, sizes, buffer);
}

onr_status slots_make_room(slot_set *set, size_t slot, int axis, int64_t length, int64_t room)
{
    slot_reserve *reserve = &set->reserves.items[slot];
    const onr_tensor *source = slots_read(set, slot);
    if (reserve->is_in_buffer && source->shape[axis] >= room) {
        return ONR_OK;
    }
    onr_tensor *outgrown = NULL;
    if (reserve->is_in_buffer) {
        exchange(&outgrown, &reserve->buffer);
    }
    onr_status status = recycle_buffer(source, axis, room + length / 2, &reserve->buffer);
    if (status == ONR_OK) {
        status = copy_start(set->mirrors, reserve->buffer, source, axis, length);
    }
    note_change(set, slot, status == ONR_OK);
    onr_tensor_release(outgrown);
    return status;
}
