/* Kernels that copy or generate elements. */
#include <inttypes.h>
#include <string.h>

#include "kernels/reference/kernels.h"

static onr_status run_copy(const kernel_call *call)
{
    view_copy(&call->views[0], &call->views[1]);
    return ONR_OK;
}

const kernel reference_copy = {.name = "reference_copy", .run = run_copy};

static onr_status run_sizes(const kernel_call *call)
{
    const view *result = &call->views[0];
    store_integers(result->type, result->data, 1, view_count(result), call->sizes + result->rank);
    return ONR_OK;
}

const kernel reference_sizes = {.name = "sizes", .run = run_sizes};

static onr_status run_iota(const kernel_call *call)
{
    int64_t *result = call->views[0].data;
    for (int64_t i = 0; i < call->views[0].shape[0]; i++) {
        result[i] = i;
    }
    return ONR_OK;
}

const kernel reference_iota = {.name = "iota", .run = run_iota};

/* Copies `part` into `whole`, with its first element at `corner`. */
static void copy_into(const view *whole, const int64_t *corner, const view *part)
{
    view target = *whole;
    target.data = view_element(whole, whole->rank, corner);
    memcpy(target.shape, part->shape, sizeof target.shape);
    view_copy(&target, part);
}

static onr_status run_pad(const kernel_call *call)
{
    view_copy(&call->views[0], &call->views[2]);
    copy_into(&call->views[0], call->sizes, &call->views[1]);
    return ONR_OK;
}

const kernel reference_pad = {.name = "reference_pad", .run = run_pad};

static onr_status run_concat(const kernel_call *call)
{
    int64_t axis = call->node->is.integers[0];
    int64_t corner[MAX_RANK] = {0};
    for (int i = 1; i < call->view_count; i++) {
        copy_into(&call->views[0], corner, &call->views[i]);
        corner[axis] += call->views[i].shape[axis];
    }
    return ONR_OK;
}

const kernel reference_concat = {.name = "reference_concat", .run = run_concat};

/* The last `count` axes of a view, at this position. */
static view trailing_part(const view *v, const int64_t *position, int count)
{
    view part = {.data = view_element(v, v->rank, position), .type = v->type, .rank = count};
    memcpy(part.shape, v->shape + v->rank - count, (size_t)count * sizeof(int64_t));
    memcpy(part.strides, v->strides + v->rank - count, (size_t)count * sizeof(int64_t));
    return part;
}

/* Sets the position in the data that this position in the result is copied from. */
static onr_status resolve_indices(const kernel_call *call, const int64_t *position, int64_t *from)
{
    int first = (int)call->node->is.integers[0];
    memcpy(from, position, (size_t)first * sizeof(int64_t));
    for (int i = 2; i < call->view_count; i++) {
        const view *indices = &call->views[i];
        int axis = first + i - 2;
        int64_t size = call->views[1].shape[axis];
        int64_t index = number_load(indices, indices->rank, position + first).integer;
        if (index < -size || index >= size) {
            return fail(call->node->is_constant ? ONR_ERROR_FORMAT : ONR_ERROR_INPUT,
                        "the index %" PRId64 " is out of range for axis %d, whose size is %" PRId64,
                        index, axis, size);
        }
        from[axis] = index < 0 ? index + size : index;
    }
    return ONR_OK;
}

static onr_status run_gather(const kernel_call *call)
{
    const view *result = &call->views[0];
    int leading = (int)call->node->is.integers[0] + call->views[2].rank;
    int64_t position[MAX_RANK + 1] = {0};
    int64_t from[MAX_RANK] = {0};
    do {
        onr_status status = resolve_indices(call, position, from);
        if (status != ONR_OK) {
            return status;
        }
        view target = trailing_part(result, position, result->rank - leading);
        view source = trailing_part(&call->views[1], from, result->rank - leading);
        view_copy(&target, &source);
    } while (position_advance(position, result->shape, result->rank, axes_between(0, leading)));
    return ONR_OK;
}

const kernel reference_gather = {.name = "reference_gather", .run = run_gather};
