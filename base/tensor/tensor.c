#include "base/tensor/tensor.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/tensor/number_text.h"
#include "base/tensor/string_tensor.h"
#include "base/tensor/types.h"

onr_status tensor_count_elements(int rank, const int64_t *shape, int64_t *count)
{
    if (rank < 0 || (rank > 0 && !shape)) {
        return fail(ONR_ERROR_ARGUMENT, "a tensor needs a rank of 0 or more, and as many sizes");
    }
    if (rank > MAX_RANK) {
        return fail(ONR_ERROR_UNSUPPORTED, "rank %d is past the limit of %d", rank, MAX_RANK);
    }
    /* Zeros are left out of the check, so that the strides of an empty tensor are safe too. */
    int64_t product = 1;
    bool is_empty = false;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0) {
            return fail(ONR_ERROR_ARGUMENT, "axis %d has the negative size %" PRId64, axis,
                        shape[axis]);
        }
        if (shape[axis] == 0) {
            is_empty = true;
        } else if (__builtin_mul_overflow(product, shape[axis], &product) ||
                   product > MAX_ELEMENTS) {
            return fail(ONR_ERROR_ARGUMENT,
                        "the product of the sizes overflows: too large a tensor");
        }
    }
    *count = is_empty ? 0 : product;
    return ONR_OK;
}

static onr_status set_layout(onr_tensor *tensor, onr_type type, int rank, const int64_t *shape)
{
    if (onr_type_is_container(type)) {
        return fail(ONR_ERROR_ARGUMENT, "a %s is a container, and has no elements",
                    onr_type_name(type));
    }
    if (onr_type_size(type) == 0) {
        return fail(ONR_ERROR_UNSUPPORTED, "tensors of type %s are not supported",
                    onr_type_name(type));
    }
    onr_status status = tensor_count_elements(rank, shape, &tensor->count);
    if (status != ONR_OK) {
        return status;
    }
    tensor->type = type;
    tensor->rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        tensor->shape[axis] = shape[axis];
    }
    return ONR_OK;
}

onr_status tensor_within(storage *owner, const void *data, onr_type type, int rank,
                         const int64_t *shape, onr_tensor **tensor)
{
    *tensor = NULL;
    onr_tensor *created = memory_allocate(1, sizeof *created);
    if (!created) {
        return fail_memory();
    }
    onr_status status = set_layout(created, type, rank, shape);
    if (status != ONR_OK) {
        memory_free(created);
        return status;
    }
    atomic_init(&created->references, 1);
    created->data = (void *)data;
    created->storage = storage_retain(owner);
    *tensor = created;
    return ONR_OK;
}

static onr_status discard(onr_status status, onr_tensor **tensor)
{
    onr_tensor_release(*tensor);
    *tensor = NULL;
    return status;
}

/* An undefined number is harmless, but an undefined string is a wild pointer. */
static void clear_strings(onr_tensor *tensor)
{
    if (tensor->type == ONR_TYPE_STRING && !tensor->device && tensor->count > 0) {
        memset(tensor->data, 0, tensor_bytes(tensor));
    }
}

static onr_status attach_storage(onr_tensor **tensor, size_t size)
{
    onr_tensor *target = *tensor;
    storage_release(target->storage);
    onr_status status = storage_create_on(target->device, size, &target->storage);
    if (status != ONR_OK) {
        return discard(status, tensor);
    }
    target->data = target->storage->bytes;
    target->is_writable = true;
    clear_strings(target);
    return ONR_OK;
}

static onr_status allocate_on(const device *place, onr_type type, int rank, const int64_t *shape,
                              onr_tensor **tensor)
{
    onr_status status = tensor_within(NULL, NULL, type, rank, shape, tensor);
    if (status != ONR_OK) {
        return status;
    }
    (*tensor)->device = place;
    return attach_storage(tensor, tensor_bytes(*tensor));
}

onr_status tensor_allocate(onr_type type, int rank, const int64_t *shape, onr_tensor **tensor)
{
    return allocate_on(NULL, type, rank, shape, tensor);
}

onr_status tensor_recycle(onr_type type, int rank, const int64_t *shape, onr_tensor **tensor)
{
    return tensor_recycle_on(NULL, type, rank, shape, tensor);
}

onr_status tensor_recycle_on(const device *place, onr_type type, int rank, const int64_t *shape,
                             onr_tensor **tensor)
{
    onr_tensor *old = *tensor;
    if (!old || !old->is_writable || old->device != place || tensor_is_shared(old)) {
        onr_tensor_release(old);
        return allocate_on(place, type, rank, shape, tensor);
    }
    onr_status status = set_layout(old, type, rank, shape);
    if (status != ONR_OK) {
        return discard(status, tensor);
    }
    size_t size = tensor_bytes(old);
    if (size > old->storage->size) {
        /* What has grown once is likely to grow again, as a decoder's outputs do. */
        return attach_storage(tensor, size + size / 2);
    }
    clear_strings(old);
    return ONR_OK;
}

onr_status tensor_create_on(const device *place, onr_type type, int rank, const int64_t *shape,
                            onr_tensor **tensor)
{
    onr_status status = allocate_on(place, type, rank, shape, tensor);
    if (status != ONR_OK || (*tensor)->count == 0) {
        return status;
    }
    if (place) {
        status = place->clear(place, (*tensor)->data, tensor_bytes(*tensor));
    } else {
        memset((*tensor)->data, 0, tensor_bytes(*tensor));
    }
    return status == ONR_OK ? ONR_OK : discard(status, tensor);
}

/* At least one of the two sides is the host. */
static onr_status copy_directly(const device *place, const onr_tensor *source, onr_tensor **copy)
{
    onr_status status = allocate_on(place, source->type, source->rank, source->shape, copy);
    if (status != ONR_OK || source->count == 0) {
        return status;
    }
    const size_t size = tensor_bytes(source);
    if (place) {
        status = place->upload(place, (*copy)->data, source->data, size);
    } else if (source->device) {
        status = source->device->download(source->device, (*copy)->data, source->data, size);
    } else {
        status = storage_read(source->storage, source->data, size, (*copy)->data);
    }
    if (status == ONR_OK) {
        status = tensor_own_strings(*copy);
    }
    return status == ONR_OK ? ONR_OK : discard(status, copy);
}

onr_status tensor_copy_to(const device *place, const onr_tensor *source, onr_tensor **copy)
{
    if (!place || (!source->device && !storage_is_deferred(source->storage))) {
        return copy_directly(place, source, copy);
    }
    onr_tensor *on_host = NULL;
    *copy = NULL;
    onr_status status = copy_directly(NULL, source, &on_host);
    if (status == ONR_OK) {
        status = copy_directly(place, on_host, copy);
    }
    onr_tensor_release(on_host);
    return status;
}

onr_status tensor_require_host(const onr_tensor *tensor)
{
    for (size_t i = 0; i < onr_container_count(tensor); i++) {
        onr_status status = tensor_require_host(tensor->items[i]);
        if (status != ONR_OK) {
            return status;
        }
    }
    if (tensor && tensor->device) {
        return fail(ONR_ERROR_ARGUMENT, "the tensor is on %s; copy it to \"cpu\" first",
                    device_name(tensor->device));
    }
    return ONR_OK;
}

static onr_status fail_for_null(void)
{
    return fail(ONR_ERROR_ARGUMENT, "a tensor argument is NULL");
}

onr_status onr_tensor_create(onr_type type, int rank, const int64_t *shape, onr_tensor **tensor)
{
    return tensor ? tensor_create_on(NULL, type, rank, shape, tensor) : fail_for_null();
}

onr_status onr_tensor_borrow(onr_type type, int rank, const int64_t *shape, const void *data,
                             onr_tensor **tensor)
{
    onr_status status =
        tensor ? tensor_within(NULL, data, type, rank, shape, tensor) : fail_for_null();
    if (status != ONR_OK) {
        return status;
    }
    if (!data && (*tensor)->count > 0) {
        return discard(fail(ONR_ERROR_ARGUMENT, "the data to borrow is NULL"), tensor);
    }
    if (!tensor_is_aligned(*tensor)) {
        return discard(fail(ONR_ERROR_ARGUMENT, "the data to borrow is not aligned for %s",
                            onr_type_name(type)),
                       tensor);
    }
    /* Kernels add offsets to the address and pass it to memcpy(), which NULL does not allow. */
    static const max_align_t no_elements;
    (*tensor)->data = data ? (*tensor)->data : (void *)&no_elements;
    return ONR_OK;
}

static onr_status convert_to_strings(const onr_tensor *source, onr_tensor *target)
{
    char *room = memory_allocate((size_t)source->count, NUMBER_TEXT_BYTES);
    onr_status status = room ? numbers_to_strings(source, target->data, room) : fail_memory();
    if (status == ONR_OK) {
        status = tensor_own_strings(target);
    }
    memory_free(room);
    return status;
}

static onr_status convert_into(const onr_tensor *source, onr_tensor *target)
{
    if (source->type == ONR_TYPE_STRING && type_is_convertible(target->type)) {
        return strings_to_numbers(source, target->type, target->data);
    }
    if (target->type == ONR_TYPE_STRING && type_is_convertible(source->type)) {
        return convert_to_strings(source, target);
    }
    if (!type_is_convertible(source->type) || !type_is_convertible(target->type)) {
        return fail(ONR_ERROR_UNSUPPORTED, "%s cannot be converted to %s",
                    onr_type_name(source->type), onr_type_name(target->type));
    }
    convert_elements(source->type, source->data, 1, target->type, target->data, 1, source->count);
    return ONR_OK;
}

onr_status onr_tensor_convert(const onr_tensor *source, onr_type type, onr_tensor **tensor)
{
    if (tensor) {
        *tensor = NULL;
    }
    if (!source || !tensor) {
        return fail_for_null();
    }
    onr_status status = tensor_require_host(source);
    if (status != ONR_OK) {
        return status;
    }
    if (type == source->type) {
        return copy_directly(NULL, source, tensor);
    }
    status = tensor_allocate(type, source->rank, source->shape, tensor);
    if (status == ONR_OK) {
        status = convert_into(source, *tensor);
    }
    return status == ONR_OK ? ONR_OK : discard(status, tensor);
}

onr_tensor *onr_tensor_retain(const onr_tensor *tensor)
{
    onr_tensor *retained = (onr_tensor *)tensor;
    if (retained) {
        atomic_fetch_add(&(retained->holder ? retained->holder : retained)->references, 1);
    }
    return retained;
}

/* Nobody can take a reference while the only one is being given up, so that needs no write. */
static bool drops_last_reference(onr_tensor *tensor)
{
    return atomic_load(&tensor->references) == 1 || atomic_fetch_sub(&tensor->references, 1) == 1;
}

void onr_tensor_release(onr_tensor *tensor)
{
    tensor = tensor && tensor->holder ? tensor->holder : tensor;
    if (tensor && drops_last_reference(tensor)) {
        for (size_t i = 0; i < tensor->item_count; i++) {
            onr_tensor_release(tensor->items[i]);
        }
        memory_free((void *)tensor->items);
        storage_release(tensor->storage);
        memory_free(tensor->name);
        memory_free(tensor);
    }
}

void tensor_replace(onr_tensor **place, const onr_tensor *tensor)
{
    onr_tensor *previous = *place;
    *place = onr_tensor_retain(tensor);
    onr_tensor_release(previous);
}

onr_type onr_tensor_type(const onr_tensor *tensor)
{
    return tensor ? tensor->type : ONR_TYPE_UNDEFINED;
}

int onr_tensor_rank(const onr_tensor *tensor)
{
    return tensor ? tensor->rank : 0;
}

const int64_t *onr_tensor_shape(const onr_tensor *tensor)
{
    return tensor ? tensor->shape : NULL;
}

int64_t onr_tensor_count(const onr_tensor *tensor)
{
    return tensor ? tensor->count : 0;
}

const void *onr_tensor_data(const onr_tensor *tensor)
{
    return tensor ? tensor->data : NULL;
}

void *onr_tensor_mutable_data(onr_tensor *tensor)
{
    return tensor && tensor->is_writable ? tensor->data : NULL;
}

const char *onr_tensor_device(const onr_tensor *tensor)
{
    return device_name(tensor ? tensor->device : NULL);
}

const char *onr_tensor_name(const onr_tensor *tensor)
{
    return tensor && tensor->name ? tensor->name : "";
}

size_t tensor_bytes(const onr_tensor *tensor)
{
    return (size_t)tensor->count * onr_type_size(tensor->type);
}

bool tensor_is_aligned(const onr_tensor *tensor)
{
    return ((uintptr_t)tensor->data & (type_alignment(tensor->type) - 1)) == 0;
}

double tensor_double(const onr_tensor *tensor, int64_t index)
{
    double real = 0;
    load_doubles(tensor->type, element_address(tensor, index), 1, 1, &real);
    return real;
}

int64_t tensor_integer(const onr_tensor *tensor, int64_t index)
{
    int64_t integer = 0;
    load_integers(tensor->type, element_address(tensor, index), 1, 1, &integer);
    return integer;
}

onr_status tensor_share_on(const device *place, const onr_tensor *tensor, onr_tensor **shared)
{
    if (tensor && (tensor->device != place || storage_is_deferred(tensor->storage))) {
        return tensor_copy_to(place, tensor, shared);
    }
    *shared = onr_tensor_retain(tensor);
    return ONR_OK;
}

bool tensors_are_alike(const onr_tensor *a, const onr_tensor *b)
{
    return a->type == b->type && a->rank == b->rank &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}
