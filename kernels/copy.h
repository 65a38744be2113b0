/* Moving elements of any type between strided views. Sources need not be aligned, and never overlap
 * their targets. */
#ifndef KERNELS_COPY_H
#define KERNELS_COPY_H

#include "runtime/backend.h"

typedef struct matrix {
    char *data;
    int64_t row_stride; /* In elements. */
    int64_t column_stride;
} matrix;

void copy_matrix(size_t element_size, int64_t rows, int64_t columns, matrix target, matrix source);

/* The shape and the type are the target's. `workers` may be NULL. */
void copy_view(const view *target, const view *source, pool *workers);

/* Some of a view's elements along one axis. */
view view_slice(const view *whole, int axis, int64_t start, int64_t count);

extern const kernel copy_kernel;

/* Emits a step that puts `source` amid zeros in `target`. x is a convolution, whose pads it takes.
 */
void lower_window_padding(lowering *l, value x, const placement *target, const placement *source);

#endif
