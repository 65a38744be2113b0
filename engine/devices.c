#include "engine/devices.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "cuda/backend.h"

onr_status device_find(const char *name, const device **found)
{
    static const char prefix[] = "cuda:";
    *found = NULL;
    if (strcmp(name, "cpu") == 0) {
        return ONR_OK;
    }
    if (strcmp(name, "cuda") == 0) {
        return cuda_device(0, found);
    }
    const char *number = strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : "";
    const size_t digits = strspn(number, "0123456789");
    if (digits == 0 || digits > 4 || number[digits]) {
        return fail(ONR_ERROR_ARGUMENT, "unknown device \"%s\"; choose from cpu, cuda, cuda:N",
                    name);
    }
    return cuda_device((int)strtol(number, NULL, 10), found);
}

/* A GPU could hold the elements of a string tensor, but not the text that they point at. */
static onr_status find_device_for_type(onr_type type, const char *where, const device **place)
{
    onr_status status = device_find(where, place);
    if (status == ONR_OK && *place && type == ONR_TYPE_STRING) {
        return fail(ONR_ERROR_UNSUPPORTED, "a tensor of strings cannot be on %s", where);
    }
    return status;
}

onr_status device_borrow_tensor(const char *where, onr_type type, int rank, const int64_t *sizes,
                                const void *data, onr_tensor **tensor)
{
    const device *place = NULL;
    onr_status status = find_device_for_type(type, where, &place);
    status = status == ONR_OK ? onr_tensor_borrow(type, rank, sizes, data, tensor) : status;
    if (status != ONR_OK || !place) {
        return status;
    }
    (*tensor)->device = place;
    (*tensor)->data = (void *)data;
    status = (*tensor)->count > 0 ? place->check(place, data, tensor_bytes(*tensor)) : ONR_OK;
    if (status != ONR_OK) {
        onr_tensor_release(*tensor);
        *tensor = NULL;
    }
    return status;
}

onr_status device_borrow_mutable(const char *where, onr_type type, int rank, const int64_t *sizes,
                                 void *data, onr_tensor **tensor)
{
    if (type == ONR_TYPE_STRING) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "a writable tensor of strings owns its text, so it cannot be borrowed");
    }
    const onr_status status = device_borrow_tensor(where, type, rank, sizes, data, tensor);
    if (status == ONR_OK) {
        (*tensor)->is_writable = true;
    }
    return status;
}

onr_status device_copy_tensor(const onr_tensor *source, const char *where, onr_tensor **tensor)
{
    const device *place = NULL;
    onr_status status = find_device_for_type(source->type, where, &place);
    return status == ONR_OK ? tensor_copy_to(place, source, tensor) : status;
}
