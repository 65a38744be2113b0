/* The inner loops of a copy. They need no copy for each instruction set: every processor that we
 * build for has vectors of 16 bytes, and those keep up with its caches. */
#include "base/arithmetic.h"
#include "kernels/data/copy.h"
#include "kernels/data/moves.h"

#define QUAD_OF(type) type __attribute__((vector_size(QUAD)))
#ifdef __clang__
#define SHUFFLE(type, x, y, ...) \
    ((quad)__builtin_shufflevector((QUAD_OF(type))(x), (QUAD_OF(type))(y), __VA_ARGS__))
#else
#define SHUFFLE(type, x, y, ...) \
    ((quad)__builtin_shuffle((QUAD_OF(type))(x), (QUAD_OF(type))(y), (QUAD_OF(type)){__VA_ARGS__}))
#endif
#define EACH_QUAD _Pragma("GCC unroll 16")

enum {
    QUAD = 16,
    HALF_QUAD = QUAD / 2,
    CACHE_LINE = 64,
    /* Of a row that is filled. The rest is copied from what is there, by memcpy(). */
    FILLED_BYTES = 1024
};

typedef QUAD_OF(uint32_t) quad;

/* Here the strides count bytes, and an element may have any size. */
typedef struct block {
    int64_t size;
    int64_t rows;
    int64_t columns;
    matrix target;
    matrix source;
} block;

ALWAYS_INLINE char *place_in(matrix m, int64_t row, int64_t column)
{
    return m.data + row * m.row_stride + column * m.column_stride;
}

ALWAYS_INLINE block transposed(block b)
{
    return (block){b.size, b.columns, b.rows,
                   (matrix){b.target.data, b.target.column_stride, b.target.row_stride},
                   (matrix){b.source.data, b.source.column_stride, b.source.row_stride}};
}

ALWAYS_INLINE quad load_quad(const char *source)
{
    quad x;
    memcpy(&x, source, sizeof x);
    return x;
}

/* ---- Any strides ---- */

ALWAYS_INLINE void move_elements(move m, const void *job)
{
    const block b = *(const block *)job;
    for (int64_t row = 0; row < b.rows; row++) {
#pragma GCC unroll 2
        for (int64_t column = 0; column < b.columns; column++) {
            move_bytes(m, place_in(b.target, row, column), place_in(b.source, row, column));
        }
    }
}

static void copy_elements(const block *b)
{
    const bool goes_down = b->columns < 8 && b->columns < b->rows && b->size <= CACHE_LINE;
    const block turned = goes_down ? transposed(*b) : *b;
    run_moves(move_elements, b->size, &turned);
}

/* ---- Shuffles. Below, the size is 1, 2, 4 or 8, and a constant. ---- */

/* The elements of the low or the high halves of x and y, in turn. */
ALWAYS_INLINE quad zip(int64_t size, bool is_high, quad x, quad y)
{
    if (size == 1) {
        return is_high
                   ? SHUFFLE(uint8_t, x, y, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30,
                             15, 31)
                   : SHUFFLE(uint8_t, x, y, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    }
    if (size == 2) {
        return is_high ? SHUFFLE(uint16_t, x, y, 4, 12, 5, 13, 6, 14, 7, 15)
                       : SHUFFLE(uint16_t, x, y, 0, 8, 1, 9, 2, 10, 3, 11);
    }
    if (size == 4) {
        return is_high ? SHUFFLE(uint32_t, x, y, 2, 6, 3, 7) : SHUFFLE(uint32_t, x, y, 0, 4, 1, 5);
    }
    return is_high ? SHUFFLE(uint64_t, x, y, 1, 3) : SHUFFLE(uint64_t, x, y, 0, 2);
}

/* The even or the odd elements of x, and then those of y. */
ALWAYS_INLINE quad unzip(int64_t size, bool is_odd, quad x, quad y)
{
    if (size == 1) {
        return is_odd ? SHUFFLE(uint8_t, x, y, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27,
                                29, 31)
                      : SHUFFLE(uint8_t, x, y, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26,
                                28, 30);
    }
    if (size == 2) {
        return is_odd ? SHUFFLE(uint16_t, x, y, 1, 3, 5, 7, 9, 11, 13, 15)
                      : SHUFFLE(uint16_t, x, y, 0, 2, 4, 6, 8, 10, 12, 14);
    }
    if (size == 4) {
        return is_odd ? SHUFFLE(uint32_t, x, y, 1, 3, 5, 7) : SHUFFLE(uint32_t, x, y, 0, 2, 4, 6);
    }
    return zip(size, is_odd, x, y);
}

ALWAYS_INLINE quad reversed(int64_t size, quad x)
{
    if (size == 1) {
        x = (quad)((QUAD_OF(uint16_t))x << 8 | (QUAD_OF(uint16_t))x >> 8);
    }
    x = size <= 2 ? x << 16 | x >> 16 : x;
    return size <= 4 ? SHUFFLE(uint32_t, x, x, 3, 2, 1, 0) : SHUFFLE(uint64_t, x, x, 1, 0);
}

/* Transposes a row-major matrix that fills an even number of quads, and has a power of two of rows
 * or of columns. A perfect shuffle of n elements takes the ith to 2i modulo n - 1, and a transpose
 * takes it to `rows` times i. So it is that many shuffles, or the inverse of the other transpose.
 */
ALWAYS_INLINE void transpose_quads(int64_t size, quad *all, int rows, int columns)
{
    const int half = (int)(rows * columns * size / QUAD / 2);
    const bool zips =
        (rows & (rows - 1)) == 0 && (rows <= columns || (columns & (columns - 1)) != 0);
    const int rounds = __builtin_ctz((unsigned)(zips ? rows : columns));
    EACH_QUAD
    for (int round = 0; round < rounds; round++) {
        quad next[QUAD];
        EACH_QUAD
        for (int i = 0; i < 2 * half; i++) {
            next[i] = zips ? zip(size, i % 2, all[i / 2], all[i / 2 + half])
                           : unzip(size, i / half, all[i % half * 2], all[i % half * 2 + 1]);
        }
        EACH_QUAD
        for (int i = 0; i < 2 * half; i++) {
            all[i] = next[i];
        }
    }
}

/* ---- Transposes: the target is contiguous along its rows, and the source down its columns ---- */

/* Where a side of the tile is less than a quad, the tile is contiguous in that matrix. */
ALWAYS_INLINE void transpose_tile(int64_t size, int rows, int columns, char *target,
                                  int64_t target_stride, const char *source, int64_t source_stride)
{
    const int count = (int)(rows * columns * size / QUAD);
    const int in_column = rows * size < QUAD ? count : count / columns;
    const int in_row = columns * size < QUAD ? count : count / rows;
    quad all[QUAD];
    EACH_QUAD
    for (int i = 0; i < count; i++) {
        all[i] = load_quad(source + i / in_column * source_stride + i % in_column * QUAD);
    }
    transpose_quads(size, all, columns, rows);
    EACH_QUAD
    for (int i = 0; i < count; i++) {
        memcpy(target + i / in_row * target_stride + i % in_row * QUAD, &all[i], QUAD);
    }
}

/* 8 by 8 bytes, with two rows in each quad. */
ALWAYS_INLINE void transpose_half_quads(char *target, int64_t target_stride, const char *source,
                                        int64_t source_stride)
{
    quad all[HALF_QUAD / 2];
    EACH_QUAD
    for (int i = 0; i < HALF_QUAD; i += 2) {
        uint64_t halves[2];
        memcpy(&halves[0], source + i * source_stride, HALF_QUAD);
        memcpy(&halves[1], source + (i + 1) * source_stride, HALF_QUAD);
        all[i / 2] = (quad)(QUAD_OF(uint64_t)){halves[0], halves[1]};
    }
    transpose_quads(1, all, HALF_QUAD, HALF_QUAD);
    EACH_QUAD
    for (int i = 0; i < HALF_QUAD; i++) {
        const uint64_t half = ((QUAD_OF(uint64_t))all[i / 2])[i % 2];
        memcpy(target + i * target_stride, &half, HALF_QUAD);
    }
}

/* The last tiles overlap those before them. */
ALWAYS_INLINE void transpose_tiles(int64_t size, int rows, int columns, block b)
{
    for (int64_t down = 0; down < b.rows; down += rows) {
        const int64_t row = smaller(down, b.rows - rows);
        char *target = b.target.data + row * b.target.row_stride;
        const char *source = b.source.data + row * size;
        for (int64_t across = 0; across < b.columns; across += columns) {
            const int64_t column = smaller(across, b.columns - columns);
            char *to = target + column * size;
            const char *from = source + column * b.source.column_stride;
            if (rows * size == HALF_QUAD && columns == rows) {
                transpose_half_quads(to, b.target.row_stride, from, b.source.column_stride);
            } else {
                transpose_tile(size, rows, columns, to, b.target.row_stride, from,
                               b.source.column_stride);
            }
        }
    }
}

/* Splits interleaved channels into planes, or the reverse, if the block does that to so many. */
ALWAYS_INLINE bool transpose_channels(int64_t size, int channels, const block *b)
{
    const int pixels = (int)(2 * QUAD / size);
    if (channels * size >= QUAD) {
        return false;
    }
    if (b->rows == channels && b->source.column_stride == channels * size && b->columns >= pixels) {
        transpose_tiles(size, channels, pixels, *b);
        return true;
    }
    if (b->columns == channels && b->target.row_stride == channels * size && b->rows >= pixels) {
        transpose_tiles(size, pixels, channels, *b);
        return true;
    }
    return false;
}

ALWAYS_INLINE bool transpose(int64_t size, const block *b)
{
    const int side = (int)(QUAD / size);
    if (b->rows >= side && b->columns >= side) {
        transpose_tiles(size, side, side, *b);
        return true;
    }
    if (size == 1 && b->rows >= HALF_QUAD && b->columns >= HALF_QUAD) {
        transpose_tiles(size, HALF_QUAD, HALF_QUAD, *b);
        return true;
    }
    return transpose_channels(size, 2, b) || transpose_channels(size, 3, b) ||
           transpose_channels(size, 4, b);
}

/* ---- Rows of at least a quad, from a source that steps by 0, -1 or 2 elements ---- */

ALWAYS_INLINE void fill_rows(int64_t size, block b)
{
    const int64_t length = b.columns * size;
    const int64_t filled = smaller(length, FILLED_BYTES);
    for (int64_t row = 0; row < b.rows; row++) {
        char *target = place_in(b.target, row, 0);
        uint64_t word = 0;
        memcpy(&word, place_in(b.source, row, 0), (size_t)size);
        word *= UINT64_MAX / (UINT64_MAX >> (64 - 8 * size));
        const QUAD_OF(uint64_t) pattern = {word, word};
        if (word == 0 && length > 4 * CACHE_LINE) {
            memset(target, 0, (size_t)length);
            continue;
        }
#pragma GCC unroll 2
        for (int64_t done = 0; done < filled - QUAD; done += QUAD) {
            memcpy(target + done, &pattern, QUAD);
        }
        memcpy(target + filled - QUAD, &pattern, QUAD);
        for (int64_t done = filled; done < length; done *= 2) {
            memcpy(target + done, target, (size_t)smaller(done, length - done));
        }
    }
}

ALWAYS_INLINE void reverse_rows(int64_t size, block b)
{
    const int64_t last = b.columns * size - QUAD;
    for (int64_t row = 0; row < b.rows; row++) {
        for (int64_t done = 0; done < last + QUAD; done += QUAD) {
            const int64_t at = smaller(done, last);
            const quad x = reversed(size, load_quad(place_in(b.source, row, 0) + size - QUAD - at));
            memcpy(place_in(b.target, row, 0) + at, &x, QUAD);
        }
    }
}

/* The last element goes alone, since the one after it may not exist. */
ALWAYS_INLINE void halve_rows(int64_t size, block b)
{
    const int64_t last = (b.columns - 1) * size - QUAD;
    for (int64_t row = 0; row < b.rows; row++) {
        char *target = place_in(b.target, row, 0);
        const char *source = place_in(b.source, row, 0);
        for (int64_t done = 0; done < last + QUAD; done += QUAD) {
            const int64_t at = smaller(done, last);
            const quad x =
                unzip(size, false, load_quad(source + 2 * at), load_quad(source + 2 * at + QUAD));
            memcpy(target + at, &x, QUAD);
        }
        memcpy(target + last + QUAD, source + 2 * (last + QUAD), (size_t)size);
    }
}

/* For a target that is contiguous along its rows. Returns false if no loop here suits. */
ALWAYS_INLINE bool copy_in_quads(int64_t size, const block *b)
{
    const int64_t step = b->source.column_stride;
    const int64_t length = b->columns * size;
    if (step == 0 && length >= QUAD) {
        fill_rows(size, *b);
    } else if (step == -size && length >= QUAD) {
        reverse_rows(size, *b);
    } else if (b->source.row_stride == size && transpose(size, b)) {
        return true;
    } else if (step == 2 * size && length > QUAD) {
        halve_rows(size, *b);
    } else {
        return false;
    }
    return true;
}

static bool has_contiguous_rows(const block *b)
{
    return b->columns == 1 ||
           (b->target.column_stride == b->size && b->source.column_stride == b->size);
}

void copy_bytes(int64_t size, int64_t rows, int64_t columns, matrix target, matrix source,
                const matrix_batch *batch)
{
    if (rows == 0 || columns == 0) {
        return;
    }
    block b = {size, rows, columns, target, source};
    for (int loop = 0; loop < 2 && has_contiguous_rows(&b); loop++) {
        /* A row becomes an element. */
        b.size *= b.columns;
        b.columns = 1;
        b = transposed(b);
    }
    for (int64_t left = batch ? batch->count : 1; left > 0; left--) {
        const bool is_done =
            b.target.column_stride == b.size &&
            ((b.size == 4 && copy_in_quads(4, &b)) || (b.size == 1 && copy_in_quads(1, &b)) ||
             (b.size == 2 && copy_in_quads(2, &b)) || (b.size == 8 && copy_in_quads(8, &b)));
        if (!is_done) {
            copy_elements(&b);
        }
        b.target.data += batch ? batch->target_step : 0;
        b.source.data += batch ? batch->source_step : 0;
    }
}
