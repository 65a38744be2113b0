#include "runtime/view.h"

#include <string.h>

#include "base/stop.h"
#include "base/tensor/types.h"

int64_t view_count(const view *v)
{
    int64_t count = 1;
    for (int axis = 0; axis < v->rank; axis++) {
        count *= v->shape[axis];
    }
    return count;
}

view view_dense(void *data, onr_type type, int rank, const int64_t *sizes)
{
    view v = {.data = data, .type = type, .rank = rank};
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        v.shape[axis] = sizes[axis];
        v.strides[axis] = sizes[axis] == 1 ? 0 : stride;
        stride *= sizes[axis];
    }
    return v;
}

char *view_element(const view *v, int rank, const int64_t *position)
{
    int64_t offset = 0;
    for (int axis = 0; axis < v->rank; axis++) {
        offset += position[rank - v->rank + axis] * v->strides[axis];
    }
    return (char *)v->data + offset * (int64_t)onr_type_size(v->type);
}

view_extent view_extent_of(const view *v)
{
    int64_t lowest = 0;
    int64_t highest = 0;
    for (int axis = 0; axis < v->rank; axis++) {
        *(v->strides[axis] < 0 ? &lowest : &highest) += (v->shape[axis] - 1) * v->strides[axis];
    }
    const int64_t size = (int64_t)onr_type_size(v->type);
    return (view_extent){(const char *)v->data + lowest * size,
                         (size_t)((highest - lowest + 1) * size)};
}

bool position_advance(int64_t *position, const int64_t *sizes, int rank, axis_set axes)
{
    const bool goes_on = !stop_gives_up_soon();
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (axes & axis_bit(axis)) {
            if (++position[axis] < sizes[axis] && goes_on) {
                return true;
            }
            position[axis] = 0;
        }
    }
    return false;
}

int64_t view_row_length(const view *v)
{
    return v->rank > 0 ? v->shape[v->rank - 1] : 1;
}

int64_t view_row_stride(const view *v)
{
    return v->rank > 0 ? v->strides[v->rank - 1] : 0;
}

static void copy_row(char *target, int64_t target_stride, const char *source, int64_t source_stride,
                     int64_t length, int64_t size)
{
    if (target_stride == 1 && source_stride == 1) {
        memcpy(target, source, (size_t)(length * size));
        return;
    }
    for (int64_t i = 0; i < length; i++) {
        memcpy(target + i * target_stride * size, source + i * source_stride * size, (size_t)size);
    }
}

void view_copy(const view *target, const view *source)
{
    if (view_count(target) == 0) {
        return;
    }
    int rank = target->rank;
    int64_t length = view_row_length(target);
    int64_t position[MAX_RANK] = {0};
    do {
        char *to = view_element(target, rank, position);
        const char *from = view_element(source, rank, position);
        if (target->type == source->type) {
            copy_row(to, view_row_stride(target), from, view_row_stride(source), length,
                     (int64_t)onr_type_size(target->type));
        } else {
            convert_elements(source->type, from, view_row_stride(source), target->type, to,
                             view_row_stride(target), length);
        }
    } while (position_advance(position, target->shape, rank, axes_between(0, rank - 1)));
}
