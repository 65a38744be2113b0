#include "runtime/weights.h"

#include <string.h>

#include "runtime/view.h"

void weight_store_initialise(weight_store *store, const device *place)
{
    memset(store, 0, sizeof *store);
    store->device = place;
    pthread_mutex_init(&store->lock, NULL);
}

void weight_store_finish(weight_store *store)
{
    pthread_mutex_destroy(&store->lock);
}

static packed_weight **bucket_of(weight_store *store, const view *part)
{
    return &store->buckets[hash_word(0, (uintptr_t)part->data) % WEIGHT_BUCKETS];
}

static bool is_same_view(const view *a, const view *b)
{
    size_t size = (size_t)a->rank * sizeof(int64_t);
    return a->data == b->data && a->type == b->type && a->rank == b->rank &&
           memcmp(a->shape, b->shape, size) == 0 && memcmp(a->strides, b->strides, size) == 0;
}

static onr_status fill(const weight_store *store, packed_weight *wanted, pool *workers)
{
    if (!wanted->form) {
        return tensor_copy_to(store->device, wanted->source, &wanted->packed);
    }
    int64_t size = (int64_t)wanted->form->size(&wanted->part, wanted->variant);
    onr_status status = tensor_allocate(ONR_TYPE_UINT8, 1, &size, &wanted->packed);
    if (status == ONR_OK && size > 0) {
        wanted->form->pack(&wanted->part, wanted->variant, wanted->packed->data, workers);
    }
    return status;
}

static onr_status pack(weight_store *store, packed_weight wanted, pool *workers)
{
    packed_weight **bucket = bucket_of(store, &wanted.part);
    packed_weight *weight = memory_allocate(1, sizeof *weight);
    onr_status status = weight ? fill(store, &wanted, workers) : fail_memory();
    if (status != ONR_OK) {
        memory_free(weight);
        return status;
    }
    storage_drop_pages(wanted.source->storage, wanted.source->data, tensor_bytes(wanted.source));
    (void)onr_tensor_retain(wanted.source);
    wanted.next = *bucket;
    *weight = wanted;
    *bucket = weight;
    return ONR_OK;
}

static bool is_same_weight(const packed_weight *a, const packed_weight *b)
{
    return a->source == b->source && a->form == b->form && a->variant == b->variant &&
           is_same_view(&a->part, &b->part);
}

static onr_status acquire(weight_store *store, const packed_weight *wanted, pool *workers,
                          packed_weight **weight, bool *is_new)
{
    pthread_mutex_lock(&store->lock);
    packed_weight **bucket = bucket_of(store, &wanted->part);
    packed_weight *found = *bucket;
    while (found && !is_same_weight(found, wanted)) {
        found = found->next;
    }
    onr_status status = ONR_OK;
    *is_new = !found;
    if (!found) {
        status = pack(store, *wanted, workers);
        found = status == ONR_OK ? *bucket : NULL;
    }
    if (found) {
        found->users++;
    }
    pthread_mutex_unlock(&store->lock);
    *weight = found;
    return status;
}

onr_status weight_acquire(weight_store *store, const onr_tensor *source, const view *part,
                          const packer *form, int64_t variant, pool *workers,
                          packed_weight **weight)
{
    const packed_weight wanted = {
        .source = (onr_tensor *)source, .part = *part, .form = form, .variant = variant};
    bool is_new = false;
    return acquire(store, &wanted, workers, weight, &is_new);
}

onr_status weight_upload(weight_store *store, const onr_tensor *source, packed_weight **weight,
                         bool *was_copied)
{
    const packed_weight wanted = {.source = (onr_tensor *)source, .part.data = source->data};
    return acquire(store, &wanted, NULL, weight, was_copied);
}

void weight_release(weight_store *store, packed_weight *weight)
{
    pthread_mutex_lock(&store->lock);
    if (--weight->users == 0) {
        packed_weight **link = bucket_of(store, &weight->part);
        while (*link != weight) {
            link = &(*link)->next;
        }
        *link = weight->next;
        onr_tensor_release(weight->source);
        onr_tensor_release(weight->packed);
        memory_free(weight);
    }
    pthread_mutex_unlock(&store->lock);
}

static size_t dense_size(const view *source, int64_t variant)
{
    (void)variant;
    return (size_t)view_count(source) * onr_type_size(source->type);
}

static void pack_dense(const view *source, int64_t variant, void *packed, pool *workers)
{
    (void)variant;
    (void)workers;
    view target = view_dense(packed, source->type, source->rank, source->shape);
    view_copy(&target, source);
}

const packer dense_packer = {dense_size, pack_dense};
