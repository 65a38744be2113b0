/* Moving elements of any type between strided views. Sources need not be aligned, and never overlap
 * their targets. */
#ifndef KERNELS_DATA_COPY_H
#define KERNELS_DATA_COPY_H

#include "runtime/backend.h"

typedef struct matrix {
    char *data;
    int64_t row_stride; /* In elements. */
    int64_t column_stride;
} matrix;

/* Matrices that follow each other, at these steps in bytes. */
typedef struct matrix_batch {
    int64_t count;
    int64_t target_step;
    int64_t source_step;
} matrix_batch;

/* The strides count bytes here, and the elements may have any size. A batch of NULL is of one. */
void copy_bytes(int64_t size, int64_t rows, int64_t columns, matrix target, matrix source,
                const matrix_batch *batch);

/* It is inline because passing the matrices twice would cost as much as a small copy. */
static inline void copy_matrix(size_t element_size, int64_t rows, int64_t columns, matrix target,
                               matrix source)
{
    const int64_t size = (int64_t)element_size;
    copy_bytes(size, rows, columns,
               (matrix){target.data, target.row_stride * size, target.column_stride * size},
               (matrix){source.data, source.row_stride * size, source.column_stride * size}, NULL);
}

/* From the longest stride to the shortest. */
axis_order order_in_memory(const view *v);

/* The shape and the type are the target's. `workers` may be NULL. */
void copy_view(const view *target, const view *source, pool *workers);

/* Some of a view's elements along one axis. */
view view_slice(const view *whole, int axis, int64_t start, int64_t count);

/* Copies the source to offset `before` in the target, and fills the rest with one element. */
void copy_padded(const view *target, const view *source, const int64_t *before, const void *filler,
                 pool *workers);

extern const kernel copy_kernel;

#endif
