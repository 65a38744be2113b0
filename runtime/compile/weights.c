#include "runtime/compile/weights.h"

#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "graph/build.h"
#include "runtime/compile/narrowing.h"
#include "runtime/view.h"

enum {
    /* Threads pack a weight of this size together, and smaller ones one each. */
    LARGE_WEIGHT_BYTES = 1 << 20,
    /* Dropping pages interrupts every thread (a TLB shootdown), which is not worth it for less. */
    LEAST_DROPPED_BYTES = 128 << 10,
    /* What a thread reads of a file at once. Two threads never fault on one huge page. */
    READ_BYTES = 2 << 20
};

void weight_store_initialise(weight_store *store, const device *place)
{
    memset(store, 0, sizeof *store);
    store->device = place;
    pthread_mutex_init(&store->lock, NULL);
}

void weight_store_finish(weight_store *store)
{
    table_free(&store->forms);
    pthread_mutex_destroy(&store->lock);
}

static uint64_t hash_of(const packed_weight *weight)
{
    return hash_word(0, (uintptr_t)weight->part.data);
}

static bool is_same_view(const view *a, const view *b)
{
    size_t size = (size_t)a->rank * sizeof(int64_t);
    return a->data == b->data && a->type == b->type && a->rank == b->rank &&
           memcmp(a->shape, b->shape, size) == 0 && memcmp(a->strides, b->strides, size) == 0;
}

static void drop_source_pages(const packed_weight *weight)
{
    const onr_tensor *source = weight->source;
    if (tensor_bytes(source) >= LEAST_DROPPED_BYTES) {
        storage_drop_pages(source->storage, source->data, tensor_bytes(source));
    }
}

static bool is_narrowed(const packed_weight *weight)
{
    return weight->packed_type != weight->type && weight->packed_type != weight->part.type;
}

/* The part as its packer sees it, but for the address. */
static view packed_view(const packed_weight *weight)
{
    view seen = weight->part;
    seen.type = weight->packed_type;
    return seen.type == weight->part.type || is_narrowed(weight)
               ? seen
               : view_dense(seen.data, seen.type, seen.rank, seen.shape);
}

static size_t packed_bytes(const packed_weight *weight)
{
    const view seen = packed_view(weight);
    return weight->form->size(&seen, weight->variant);
}

/* `part` is the weight's own, or a copy of it. */
static onr_status pack_part(const packed_weight *weight, const view *part, pool *workers)
{
    if (weight->packed_type == part->type) {
        weight->form->pack(part, weight->variant, weight->packed->data, workers);
        return ONR_OK;
    }
    view converted = packed_view(weight);
    converted.data =
        memory_allocate_aligned((size_t)view_count(part) * onr_type_size(converted.type));
    if (!converted.data) {
        return fail_memory();
    }
    view_copy(&converted, part);
    weight->form->pack(&converted, weight->variant, weight->packed->data, workers);
    memory_free(converted.data);
    return ONR_OK;
}

/* ---- Reading a deferred weight ---- */

/* Error messages are thread-local, so a task only reports that it failed. Its caller then repeats
 * the work on its own thread, to get the message. */
typedef struct shared_read {
    const storage *file;
    view_extent source;
    char *target;
    atomic_bool has_failed;
} shared_read;

static void read_piece(void *argument, int64_t index, int worker)
{
    (void)worker;
    shared_read *job = argument;
    const int64_t offset = index * READ_BYTES;
    const size_t size = (size_t)smaller(READ_BYTES, (int64_t)job->source.size - offset);
    if (storage_read(job->file, job->source.start + offset, size, job->target + offset) != ONR_OK) {
        atomic_store(&job->has_failed, true);
    }
}

static onr_status read_extent(const storage *file, view_extent source, void *target, pool *workers)
{
    shared_read job = {file, source, target, false};
    pool_run(workers, divide_up((int64_t)source.size, READ_BYTES), read_piece, &job);
    return job.has_failed ? storage_read(file, source.start, source.size, target) : ONR_OK;
}

static bool is_plain_copy(const packed_weight *weight)
{
    const view *part = &weight->part;
    const view dense = view_dense(part->data, part->type, part->rank, part->shape);
    return weight->form->pack == dense_packer.pack && weight->type == part->type &&
           is_same_view(part, &dense);
}

static onr_status fill_from_file(const packed_weight *weight, pool *workers)
{
    const storage *file = weight->source->storage;
    const view_extent source = view_extent_of(&weight->part);
    if (is_plain_copy(weight)) {
        return read_extent(file, source, weight->packed->data, workers);
    }
    char *staged = memory_allocate_aligned(source.size);
    onr_status status = staged ? read_extent(file, source, staged, workers) : fail_memory();
    if (status == ONR_OK) {
        view part = weight->part;
        part.data = staged + ((const char *)part.data - source.start);
        status = pack_part(weight, &part, workers);
    }
    memory_free(staged);
    return status;
}

/* ---- Narrowing ---- */

/* A form's size is needed before its weight is read, so narrowing starts as a guess. Either 16-bit
 * type stands for both until then. */
static onr_type likely_packed_type(const packed_weight *weight)
{
    const view *part = &weight->part;
    const int64_t least = weight->form->least_narrowed;
    if (weight->type != ONR_TYPE_FLOAT32 || least == 0 || view_count(part) < least) {
        return weight->type;
    }
    if (is_half(part->type)) {
        return part->type;
    }
    return narrowing_is_likely(weight->source->storage, view_extent_of(part)) ? ONR_TYPE_BFLOAT16
                                                                              : weight->type;
}

/* The guess was wrong, so the form leaves its place in the block for a larger one. */
static onr_status give_up_narrowing(packed_weight *weight)
{
    packed_weight wide = *weight;
    wide.packed_type = weight->type;
    storage *room = NULL;
    const onr_status status = storage_create(packed_bytes(&wide), &room);
    if (status == ONR_OK) {
        onr_tensor *packed = weight->packed;
        storage_release(packed->storage);
        packed->storage = room;
        packed->data = room->bytes;
        packed->count = packed->shape[0] = (int64_t)room->size;
        weight->packed_type = weight->type;
    }
    return status;
}

/* Leaves the form unfilled if it is no longer narrowed. */
static onr_status fill_narrowed(packed_weight *weight, pool *workers)
{
    const view_extent source = view_extent_of(&weight->part);
    view part = weight->part;
    void *halves = NULL;
    onr_status status =
        narrow_exactly(weight->source->storage, source, workers, &halves, &part.type);
    if (!halves) {
        return status == ONR_OK ? give_up_narrowing(weight) : status;
    }
    weight->packed_type = part.type;
    part.data = (char *)halves + ((const char *)part.data - source.start) / 2;
    status = pack_part(weight, &part, workers);
    memory_free(halves);
    return status;
}

/* ---- Forms ---- */

static onr_status fill(packed_weight *weight, pool *workers)
{
    if (weight->packed->count == 0) {
        return ONR_OK;
    }
    onr_status status = is_narrowed(weight) ? fill_narrowed(weight, workers) : ONR_OK;
    const bool is_deferred = storage_is_deferred(weight->source->storage);
    if (status == ONR_OK && !is_narrowed(weight)) {
        status = is_deferred && view_count(&weight->part) > 0
                     ? fill_from_file(weight, workers)
                     : pack_part(weight, &weight->part, workers);
    }
    if (!is_deferred) {
        drop_source_pages(weight);
    }
    return status;
}

static onr_status begin_paged_copy(packed_weight *wanted)
{
    const onr_tensor *source = wanted->source;
    const onr_status status =
        paged_copy_create(source->storage, source->data, tensor_bytes(source), &wanted->rows);
    return status == ONR_OK ? tensor_within(NULL, wanted->rows->bytes, source->type, source->rank,
                                            source->shape, &wanted->packed)
                            : status;
}

static void free_form(const packed_weight *weight)
{
    onr_tensor_release(weight->packed);
    paged_copy_free(weight->rows);
}

static onr_status begin_form(const weight_store *store, packed_weight *wanted, pool *workers)
{
    if (!wanted->form && !store->device) {
        return begin_paged_copy(wanted);
    }
    if (!wanted->form) {
        onr_status status = tensor_copy_to(store->device, wanted->source, &wanted->packed);
        drop_source_pages(wanted);
        return status;
    }
    wanted->packed_type = likely_packed_type(wanted);
    const int64_t size = (int64_t)packed_bytes(wanted);
    if (wanted->form != &dense_packer) {
        wanted->is_pending = true;
        return tensor_within(NULL, NULL, ONR_TYPE_UINT8, 1, &size, &wanted->packed);
    }
    onr_status status = tensor_allocate(ONR_TYPE_UINT8, 1, &size, &wanted->packed);
    return status == ONR_OK ? fill(wanted, workers) : status;
}

static onr_status add_weight(weight_store *store, packed_weight wanted, pool *workers,
                             packed_weight **added)
{
    packed_weight *weight = memory_allocate(1, sizeof *weight);
    const bool has_memory = weight && table_reserve(&store->forms, store->forms.count + 1);
    onr_status status = has_memory ? begin_form(store, &wanted, workers) : fail_memory();
    if (status != ONR_OK) {
        free_form(&wanted);
        memory_free(weight);
        return status;
    }
    (void)onr_tensor_retain(wanted.source);
    *weight = wanted;
    (void)table_insert(&store->forms, hash_of(weight), weight);
    *added = weight;
    return ONR_OK;
}

static bool is_same_weight(const void *item, const void *key)
{
    const packed_weight *a = item;
    const packed_weight *b = key;
    return a->source == b->source && a->form == b->form && a->variant == b->variant &&
           a->type == b->type && is_same_view(&a->part, &b->part);
}

static onr_status acquire(weight_store *store, const packed_weight *wanted, pool *workers,
                          packed_weight **weight, bool *is_new)
{
    pthread_mutex_lock(&store->lock);
    *weight = table_find(&store->forms, hash_of(wanted), is_same_weight, wanted);
    *is_new = !*weight;
    onr_status status = *is_new ? add_weight(store, *wanted, workers, weight) : ONR_OK;
    if (*weight) {
        (*weight)->users++;
    }
    pthread_mutex_unlock(&store->lock);
    return status;
}

onr_status weight_acquire(weight_store *store, const onr_tensor *source, const view *part,
                          onr_type type, const packer *form, int64_t variant, pool *workers,
                          packed_weight **weight)
{
    const packed_weight wanted = {.source = (onr_tensor *)source,
                                  .part = *part,
                                  .type = type,
                                  .form = form,
                                  .variant = variant};
    bool is_new = false;
    return acquire(store, &wanted, workers, weight, &is_new);
}

onr_status weight_upload(weight_store *store, const onr_tensor *source, packed_weight **weight,
                         bool *was_copied)
{
    const packed_weight wanted = {.source = (onr_tensor *)source, .part.data = source->data};
    return acquire(store, &wanted, NULL, weight, was_copied);
}

onr_status weight_page(weight_store *store, const onr_tensor *source, packed_weight **weight)
{
    bool is_new = false;
    return weight_upload(store, source, weight, &is_new);
}

void weight_release(weight_store *store, packed_weight *weight)
{
    pthread_mutex_lock(&store->lock);
    if (--weight->users == 0) {
        table_remove(&store->forms, hash_of(weight), weight);
        onr_tensor_release(weight->source);
        free_form(weight);
        memory_free(weight);
    }
    pthread_mutex_unlock(&store->lock);
}

/* ---- Packing ---- */

static size_t room_for(const packed_weight *weight)
{
    return memory_align(tensor_bytes(weight->packed));
}

static int larger_first(const void *first, const void *second)
{
    const packed_weight *a = *(packed_weight *const *)first;
    const packed_weight *b = *(packed_weight *const *)second;
    if (a->packed->count != b->packed->count) {
        return a->packed->count > b->packed->count ? -1 : 1;
    }
    return (a->packed->data > b->packed->data) - (a->packed->data < b->packed->data);
}

/* Reports failure as a shared_read does. */
typedef struct shared_fill {
    packed_weight *const *weights;
    atomic_bool has_failed;
} shared_fill;

static void fill_one(void *argument, int64_t index, int worker)
{
    (void)worker;
    shared_fill *job = argument;
    if (fill(job->weights[index], NULL) != ONR_OK) {
        atomic_store(&job->has_failed, true);
    }
}

/* The system maps far more of a file than is read, so all of its pages are dropped. */
static void drop_files(packed_weight *const *weights, size_t count)
{
    const storage *dropped = NULL;
    for (size_t i = 0; i < count; i++) {
        const storage *file = weights[i]->source->storage;
        if (file && file != dropped && !storage_is_deferred(file)) {
            storage_drop_pages(file, file->bytes, file->size);
            dropped = file;
        }
    }
}

/* A weight is in memory twice while it is packed, and small ones page in their neighbours. To keep
 * peak memory low, those come first, and then the others from the largest down. */
static onr_status fill_all(packed_weight **weights, size_t count, size_t bytes, pool *workers)
{
    qsort((void *)weights, count, sizeof(packed_weight *), larger_first);
    size_t large = 0;
    while (large < count && room_for(weights[large]) >= LARGE_WEIGHT_BYTES) {
        large++;
    }
    shared_fill job = {weights + large, false};
    pool_run(bytes >= LARGE_WEIGHT_BYTES ? workers : NULL, (int64_t)(count - large), fill_one,
             &job);
    drop_files(weights + large, count - large);
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < (job.has_failed ? count : large); i++) {
        status = fill(weights[i], workers);
        drop_files(&weights[i], 1);
    }
    return status;
}

/* A NULL block leaves them pending. */
static void place_in_block(packed_weight *const *weights, size_t count, storage *block)
{
    for (size_t i = 0, offset = 0; i < count; offset += room_for(weights[i++])) {
        onr_tensor *packed = weights[i]->packed;
        weights[i]->is_pending = !block;
        storage_release(packed->storage);
        packed->storage = storage_retain(block);
        packed->data = block ? block->bytes + offset : NULL;
    }
}

/* `pending` has room for the weights, among which one may occur twice. */
static onr_status pack_pending(packed_weight *const *weights, size_t count, packed_weight **pending,
                               pool *workers)
{
    size_t pending_count = 0;
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        if (weights[i]->is_pending) {
            weights[i]->is_pending = false;
            pending[pending_count++] = weights[i];
            bytes += room_for(weights[i]);
        }
    }
    storage *block = NULL;
    onr_status status = pending_count > 0 ? storage_create(bytes, &block) : ONR_OK;
    if (block) {
        place_in_block(pending, pending_count, block);
        status = fill_all(pending, pending_count, bytes, workers);
    }
    if (status != ONR_OK) {
        place_in_block(pending, pending_count, NULL);
    }
    storage_release(block);
    return status;
}

onr_status weights_pack(weight_store *store, packed_weight *const *weights, size_t count,
                        pool *workers)
{
    packed_weight **pending = memory_allocate(count, sizeof(packed_weight *));
    if (!pending) {
        return fail_memory();
    }
    pthread_mutex_lock(&store->lock);
    onr_status status = pack_pending(weights, count, pending, workers);
    pthread_mutex_unlock(&store->lock);
    memory_free((void *)pending);
    return status;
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

const packer dense_packer = {dense_size, .pack = pack_dense};
const packer late_dense_packer = {dense_size, .pack = pack_dense};
