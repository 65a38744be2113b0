/* Shapes for CSV data, which has none of its own, and copies of tensors in other shapes. */
#ifndef CLI_INPUT_RESHAPING_H
#define CLI_INPUT_RESHAPING_H

#include "onnxrun.h"

typedef struct sizes {
    int rank;
    int64_t of[ONR_MAX_RANK];
} sizes;

/* A shape that the port accepts, for CSV data that is one sample, a sample to each row, or a
 * vector. False if there is none. */
bool shape_for_csv(const onr_port *port, int64_t rows, int64_t columns, sizes *shape);

/* The port's shape, if the tensor is some samples or one sample of it with axes of size 1 left out.
 */
bool shape_with_unit_axes(const onr_port *port, const onr_tensor *tensor, sizes *shape);

/* Creates a tensor of this shape from the elements that start at the row-major index `first`. */
bool reshaped_copy(const onr_tensor *source, int64_t first, const sizes *shape, onr_tensor **copy);

/* Creates what lies at one index of the first axis, with that axis as 1 or without it. */
bool row_copy(const onr_tensor *source, int64_t row, bool keeps_axis, onr_tensor **copy);

bool are_alike(const onr_tensor *a, const onr_tensor *b);

/* Joins tensors that are alike along their first axis if that is 1, and otherwise along a new one.
 */
bool stack_tensors(const onr_tensor *const *tensors, size_t count, onr_tensor **stack);

#endif
