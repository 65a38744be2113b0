#include "cli/input/reshaping.h"

#include <stdlib.h>
#include <string.h>

#include "cli/messages.h"

static sizes sizes_of(const onr_tensor *tensor)
{
    sizes shape = {.rank = onr_tensor_rank(tensor)};
    memcpy(shape.of, onr_tensor_shape(tensor), (size_t)shape.rank * sizeof *shape.of);
    return shape;
}

/* ---- CSV ---- */

/* The port's fixed sizes, and 1 for the others. */
static sizes least_shape(const onr_port *port)
{
    sizes shape = {.rank = onr_port_rank(port)};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.of[axis] = onr_port_size(port, axis) < 0 ? 1 : onr_port_size(port, axis);
    }
    return shape;
}

static int64_t count_elements(const sizes *shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        count *= shape->of[axis];
    }
    return count;
}

static bool set_size(const onr_port *port, int axis, int64_t size, sizes *shape)
{
    if (axis < 0 || (onr_port_size(port, axis) >= 0 && onr_port_size(port, axis) != size)) {
        return false;
    }
    shape->of[axis] = size;
    return true;
}

/* The last axis before `end` that is not fixed at 1, or -1. */
static int last_non_unit_axis(const onr_port *port, int end)
{
    int axis = end - 1;
    while (axis >= 0 && onr_port_size(port, axis) == 1) {
        axis--;
    }
    return axis;
}

static bool fit_as_matrix(const onr_port *port, int64_t rows, int64_t columns, sizes *shape)
{
    *shape = least_shape(port);
    const int last = last_non_unit_axis(port, shape->rank);
    return set_size(port, last, columns, shape) &&
           set_size(port, last_non_unit_axis(port, last), rows, shape) &&
           count_elements(shape) == rows * columns;
}

static bool fit_as_samples(const onr_port *port, int64_t rows, int64_t columns, sizes *shape)
{
    *shape = least_shape(port);
    return (shape->rank == 0 || set_size(port, 0, rows, shape)) &&
           count_elements(shape) == rows * columns;
}

static bool fit_as_vector(const onr_port *port, int64_t count, sizes *shape)
{
    *shape = least_shape(port);
    return count_elements(shape) == count ||
           (set_size(port, last_non_unit_axis(port, shape->rank), count, shape) &&
            count_elements(shape) == count);
}

bool shape_for_csv(const onr_port *port, int64_t rows, int64_t columns, sizes *shape)
{
    if (onr_port_rank(port) < 0) {
        *shape = (sizes){2, {rows, columns}};
        return true;
    }
    return fit_as_matrix(port, rows, columns, shape) ||
           fit_as_samples(port, rows, columns, shape) ||
           ((rows == 1 || columns == 1) && fit_as_vector(port, rows * columns, shape));
}

/* `taken` is 1 if the tensor's first axis counts samples, and otherwise 0. */
static bool fit_with_unit_axes(const onr_port *port, const sizes *given, int taken, sizes *shape)
{
    *shape = least_shape(port);
    bool fits = taken <= given->rank && set_size(port, 0, taken ? given->of[0] : 1, shape);
    for (int axis = 1; fits && axis < shape->rank; axis++) {
        if (taken < given->rank && set_size(port, axis, given->of[taken], shape)) {
            taken++;
        } else {
            fits = onr_port_size(port, axis) == 1;
        }
    }
    return fits && taken == given->rank;
}

bool shape_with_unit_axes(const onr_port *port, const onr_tensor *tensor, sizes *shape)
{
    const sizes given = sizes_of(tensor);
    return fit_with_unit_axes(port, &given, 1, shape) || fit_with_unit_axes(port, &given, 0, shape);
}

/* ---- Copies ---- */

static bool copy_from(onr_type type, const void *elements, const sizes *shape, onr_tensor **copy)
{
    onr_tensor *borrowed = NULL;
    const bool is_copied =
        succeeded(onr_tensor_borrow(type, shape->rank, shape->of, elements, &borrowed)) &&
        succeeded(onr_tensor_copy_to(borrowed, "cpu", copy));
    onr_tensor_release(borrowed);
    return is_copied;
}

bool reshaped_copy(const onr_tensor *source, int64_t first, const sizes *shape, onr_tensor **copy)
{
    const onr_type type = onr_tensor_type(source);
    const char *elements = onr_tensor_data(source);
    return copy_from(type, elements + (size_t)first * onr_type_size(type), shape, copy);
}

bool row_copy(const onr_tensor *source, int64_t row, bool keeps_axis, onr_tensor **copy)
{
    sizes shape = sizes_of(source);
    shape.of[0] = 1;
    if (!keeps_axis) {
        memmove(shape.of, shape.of + 1, (size_t)--shape.rank * sizeof *shape.of);
    }
    return reshaped_copy(source, row * count_elements(&shape), &shape, copy);
}

bool are_alike(const onr_tensor *a, const onr_tensor *b)
{
    const sizes first = sizes_of(a);
    const sizes second = sizes_of(b);
    return onr_tensor_type(a) == onr_tensor_type(b) && !onr_type_is_container(onr_tensor_type(a)) &&
           first.rank == second.rank && memcmp(first.of, second.of, sizeof first.of) == 0;
}

bool stack_tensors(const onr_tensor *const *tensors, size_t count, onr_tensor **stack)
{
    sizes shape = sizes_of(tensors[0]);
    if (shape.rank == 0 || shape.of[0] != 1) {
        if (shape.rank == ONR_MAX_RANK) {
            return refuse("a tensor of rank %d has no room for another axis", ONR_MAX_RANK);
        }
        memmove(shape.of + 1, shape.of, (size_t)shape.rank++ * sizeof *shape.of);
    }
    shape.of[0] = (int64_t)count;
    const onr_type type = onr_tensor_type(tensors[0]);
    const size_t size = (size_t)onr_tensor_count(tensors[0]) * onr_type_size(type);
    char *elements = malloc(count * size + 1);
    if (!elements) {
        exit_for_memory();
    }
    for (size_t index = 0; index < count; index++) {
        memcpy(elements + index * size, onr_tensor_data(tensors[index]), size);
    }
    const bool is_copied = copy_from(type, elements, &shape, stack);
    free(elements);
    return is_copied;
}
