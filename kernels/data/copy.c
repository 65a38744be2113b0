#include "kernels/data/copy.h"

#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/loop_nest.h"

#define INLINE static inline __attribute__((always_inline))

enum {
    ITEM_ELEMENTS = 4096,
    /* The width of a block of a transpose, so that both sides use whole cache lines. */
    TRANSPOSED_COLUMNS = 32
};

/* Every processor that we build for has vectors this wide, and they keep up with its caches. */
typedef uint32_t quad __attribute__((vector_size(16)));

#ifdef __clang__
#define SHUFFLE(x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#else
#define SHUFFLE(x, y, ...) __builtin_shuffle(x, y, (quad){__VA_ARGS__})
#endif

static matrix transposed(matrix m)
{
    return (matrix){m.data, m.column_stride, m.row_stride};
}

static matrix matrix_from(matrix m, int64_t size, int64_t row, int64_t column)
{
    m.data += (row * m.row_stride + column * m.column_stride) * size;
    return m;
}

INLINE void copy_elements(int64_t size, int64_t rows, int64_t columns, matrix target, matrix source)
{
    for (int64_t row = 0; row < rows; row++) {
        char *to = matrix_from(target, size, row, 0).data;
        const char *from = matrix_from(source, size, row, 0).data;
#pragma GCC unroll 4
        for (int64_t column = 0; column < columns; column++) {
            memcpy(to + column * target.column_stride * size,
                   from + column * source.column_stride * size, (size_t)size);
        }
    }
}

static void copy_strided(int64_t size, int64_t rows, int64_t columns, matrix target, matrix source)
{
    if (columns < 8 && columns < rows) {
        int64_t longer = rows;
        rows = columns;
        columns = longer;
        target = transposed(target);
        source = transposed(source);
    }
    switch (size) {
    case 1:
        copy_elements(1, rows, columns, target, source);
        break;
    case 2:
        copy_elements(2, rows, columns, target, source);
        break;
    case 4:
        copy_elements(4, rows, columns, target, source);
        break;
    case 8:
        copy_elements(8, rows, columns, target, source);
        break;
    default:
        copy_elements(16, rows, columns, target, source);
    }
}

/* The strides are in bytes. */
INLINE void transpose_quads(char *target, int64_t target_stride, const char *source,
                            int64_t source_stride)
{
    quad in[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        memcpy(&in[i], source + i * source_stride, sizeof(quad));
    }
    const quad low[2] = {SHUFFLE(in[0], in[1], 0, 4, 1, 5), SHUFFLE(in[2], in[3], 0, 4, 1, 5)};
    const quad high[2] = {SHUFFLE(in[0], in[1], 2, 6, 3, 7), SHUFFLE(in[2], in[3], 2, 6, 3, 7)};
    const quad out[4] = {SHUFFLE(low[0], low[1], 0, 1, 4, 5), SHUFFLE(low[0], low[1], 2, 3, 6, 7),
                         SHUFFLE(high[0], high[1], 0, 1, 4, 5),
                         SHUFFLE(high[0], high[1], 2, 3, 6, 7)};
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        memcpy(target + i * target_stride, &out[i], sizeof(quad));
    }
}

/* The target is contiguous along its rows, and the source down its columns. */
static void transpose_words(int64_t rows, int64_t columns, matrix target, matrix source)
{
    const int64_t size = sizeof(uint32_t);
    const int64_t whole_rows = rows / 4 * 4;
    const int64_t whole_columns = columns / 4 * 4;
    for (int64_t row = 0; row < whole_rows; row += 4) {
        for (int64_t column = 0; column < whole_columns; column += 4) {
            transpose_quads(matrix_from(target, size, row, column).data, target.row_stride * size,
                            matrix_from(source, size, row, column).data,
                            source.column_stride * size);
        }
    }
    copy_strided(size, whole_rows, columns - whole_columns,
                 matrix_from(target, size, 0, whole_columns),
                 matrix_from(source, size, 0, whole_columns));
    copy_strided(size, rows - whole_rows, columns, matrix_from(target, size, whole_rows, 0),
                 matrix_from(source, size, whole_rows, 0));
}

/* For a length of at least a quad. A call to memcpy() would cost more than a short row does. */
INLINE void copy_row(char *target, const char *source, int64_t length)
{
    const int64_t step = sizeof(quad);
    if (length > 16 * step) {
        memcpy(target, source, (size_t)length);
        return;
    }
    for (int64_t done = 0; done < length; done += step) {
        int64_t at = smaller(done, length - step);
        memcpy(target + at, source + at, sizeof(quad));
    }
}

/* Each row of the source is one element, repeated. */
static void fill_rows(int64_t size, int64_t rows, int64_t columns, matrix target, matrix source)
{
    const int64_t step = sizeof(quad);
    const int64_t length = columns * size;
    quad pattern = {0};
    for (int64_t row = 0; row < rows; row++) {
        if (row == 0 || source.row_stride != 0) {
            copy_strided(size, 1, step / size, (matrix){(char *)&pattern, 0, 1},
                         matrix_from(source, size, row, 0));
        }
        char *to = matrix_from(target, size, row, 0).data;
        for (int64_t done = 0; done < length; done += step) {
            memcpy(to + smaller(done, length - step), &pattern, sizeof pattern);
        }
    }
}

void copy_matrix(size_t element_size, int64_t rows, int64_t columns, matrix target, matrix source)
{
    const int64_t size = (int64_t)element_size;
    const bool has_rows = target.column_stride == 1 && columns * size >= (int64_t)sizeof(quad);
    if (has_rows && source.column_stride == 1) {
        for (int64_t row = 0; row < rows; row++) {
            copy_row(matrix_from(target, size, row, 0).data, matrix_from(source, size, row, 0).data,
                     columns * size);
        }
    } else if (has_rows && source.column_stride == 0) {
        fill_rows(size, rows, columns, target, source);
    } else if (has_rows && source.row_stride == 1 && size == sizeof(uint32_t)) {
        transpose_words(rows, columns, target, source);
    } else {
        copy_strided(size, rows, columns, target, source);
    }
}

/* A copy as outer loops around a matrix, which is cut into work items. */
typedef struct copy_job {
    view views[2];
    loop_nest outer;
    int row_axis;
    int column_axis;
    int64_t rows;
    int64_t columns;
    int64_t item_rows;
    int64_t item_columns;
} copy_job;

static matrix item_in(const copy_job *c, const view *v, int64_t outer, int64_t row, int64_t column)
{
    const int64_t size = (int64_t)onr_type_size(c->views->type);
    matrix whole = {(char *)v->data + loop_nest_offset(&c->outer, v, outer) * size,
                    v->strides[c->row_axis], v->strides[c->column_axis]};
    return matrix_from(whole, size, row, column);
}

static void copy_items(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const copy_job *c = argument;
    const int64_t across = divide_up(c->columns, c->item_columns);
    const int64_t down = divide_up(c->rows, c->item_rows);
    for (int64_t index = first; index < end; index++) {
        int64_t column = index % across * c->item_columns;
        int64_t row = index / across % down * c->item_rows;
        int64_t outer = index / across / down;
        copy_matrix(onr_type_size(c->views->type), smaller(c->item_rows, c->rows - row),
                    smaller(c->item_columns, c->columns - column),
                    item_in(c, &c->views[0], outer, row, column),
                    item_in(c, &c->views[1], outer, row, column));
    }
}

static void swap_numbers(int64_t *pair)
{
    int64_t first = pair[0];
    pair[0] = pair[1];
    pair[1] = first;
}

/* Puts the axes in the order of the target's memory. */
static void sort_axes(view *target, view *source)
{
    for (int sorted = 1; sorted < target->rank; sorted++) {
        for (int axis = sorted - 1;
             axis >= 0 && llabs(target->strides[axis]) < llabs(target->strides[axis + 1]); axis--) {
            swap_numbers(&target->shape[axis]);
            swap_numbers(&target->strides[axis]);
            swap_numbers(&source->strides[axis]);
        }
    }
}

/* Makes the loop along which the source is contiguous the innermost, if there is one. */
static void follow_source(loop_nest *loops, const view *source)
{
    for (int loop = 0; loop + 1 < loops->rank; loop++) {
        int axis = loops->axes[loop];
        if (source->strides[axis] == 1) {
            loops->axes[loop] = loops->axes[loop + 1];
            loops->axes[loop + 1] = axis;
            swap_numbers(&loops->sizes[loop]);
        }
    }
}

void copy_view(const view *target, const view *source, pool *workers)
{
    if (view_count(target) == 0) {
        return;
    }
    copy_job c = {.views = {*target, *source}};
    sort_axes(&c.views[0], &c.views[1]);
    c.outer = loop_nest_over(c.views->shape, target->rank, c.views, 2);
    c.columns = loop_nest_pop(&c.outer, &c.column_axis);
    bool transposes = llabs(c.views[1].strides[c.column_axis]) > 1;
    if (transposes) {
        follow_source(&c.outer, &c.views[1]);
    }
    c.rows = loop_nest_pop(&c.outer, &c.row_axis);
    transposes &= c.rows > 1 && c.views[1].strides[c.row_axis] == 1;
    c.item_columns = smaller(c.columns, transposes ? TRANSPOSED_COLUMNS : 4 * ITEM_ELEMENTS);
    c.item_rows = smaller(c.rows, round_up(divide_up(ITEM_ELEMENTS, c.item_columns), 4));
    const int64_t count = loop_nest_count(&c.outer) * divide_up(c.rows, c.item_rows) *
                          divide_up(c.columns, c.item_columns);
    run_ranges(workers, count, c.item_rows * c.item_columns, copy_items, &c);
}

view view_slice(const view *whole, int axis, int64_t start, int64_t count)
{
    view part = *whole;
    part.data = (char *)part.data + start * part.strides[axis] * (int64_t)onr_type_size(part.type);
    part.shape[axis] = count;
    return part;
}

void copy_padded(const view *target, const view *source, const int64_t *before, const void *filler,
                 pool *workers)
{
    const view fill = {.data = (void *)filler};
    view inside = *target;
    for (int axis = 0; axis < inside.rank; axis++) {
        const int64_t end = before[axis] + source->shape[axis];
        const view head = view_slice(&inside, axis, 0, before[axis]);
        const view tail = view_slice(&inside, axis, end, inside.shape[axis] - end);
        copy_view(&head, &fill, workers);
        copy_view(&tail, &fill, workers);
        inside = view_slice(&inside, axis, before[axis], source->shape[axis]);
    }
    copy_view(&inside, source, workers);
}

static onr_status run_copy(const kernel_call *call)
{
    copy_view(&call->views[0], &call->views[1], call->workers);
    return ONR_OK;
}

const kernel copy_kernel = {"copy", 0, NULL, .run = run_copy};
