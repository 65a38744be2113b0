/* The SIMD inner loops that move, reduce and order data, under the rules of kernels/simd.h. */
#ifndef KERNELS_DATA_LOOPS_H
#define KERNELS_DATA_LOOPS_H

#include "base/tensor/types.h"

enum {
    /* The tables below have rows for the integers, float32, float64 and bool, at most. */
    LANE_TYPE_COUNT = ONR_TYPE_UINT64 + 1
};

/* ---- Reductions ---- */

/* Minimum and maximum propagate NaN, and integers wrap. */
typedef enum combine_kind {
    COMBINE_SUM,
    COMBINE_PRODUCT,
    COMBINE_MINIMUM,
    COMBINE_MAXIMUM,
    COMBINE_MAGNITUDES, /* Their sum. */
    COMBINE_SQUARES,
    COMBINE_KIND_COUNT
} combine_kind;

/* One row or more, to be combined into one. */
typedef struct strip {
    void *output;
    const void *input;
    int64_t rows;
    int64_t columns;
    int64_t row_stride;
    bool accumulates; /* It starts from the output. */
} strip;

typedef struct combine_loops {
    /* One result for each of `count` adjacent lines, which may be empty. */
    void (*lines)(void *output, const void *input, int64_t count, int64_t length);
    void (*columns)(const strip *rows);
} combine_loops;

/* ---- Scans ---- */

enum {
    SCAN_VIEWS = 3,      /* The results, the terms, and the factors. */
    SCAN_TYPE_COUNT = 4, /* float32, float64, and integers of 32 and 64 bits. */
    SCAN_KIND_COUNT = 3  /* In the order of the opcodes. */
};

/* `count` lines, each of this length. */
typedef struct scan_job {
    void *data[SCAN_VIEWS];
    int64_t along[SCAN_VIEWS];
    int64_t across[SCAN_VIEWS];
    int64_t length;
    int64_t count;
    void *totals; /* For lines side by side: their first terms, as doubles if they are floating. */
} scan_job;

typedef void scan_loop(const scan_job *job);

/* ---- Ordering ----
 *
 * A key is a signed integer of 4 or 8 bytes that stands for an element of that size. */

typedef struct key_order {
    bool is_floating;
    bool is_unsigned;
    bool descends;
    bool is_nan_first; /* Otherwise it is last. */
} key_order;

typedef struct entry {
    int64_t key;
    int64_t position;
} entry;

static inline int64_t key_at(int64_t size, const void *keys, int64_t index)
{
    return size == 4 ? ((const int32_t *)keys)[index] : ((const int64_t *)keys)[index];
}

/* A dense matrix of keys, with the least of each line or column and the position of that. */
typedef struct winner_job {
    const void *keys;
    void *least;
    int64_t *winners;
    int64_t rows;
    int64_t columns;
    int64_t first; /* The position at which these keys start. */
    bool last_wins;
} winner_job;

typedef struct key_loops {
    /* The keys may take the place of the elements. */
    void (*make)(void *keys, const void *elements, int64_t count, key_order order);
    /* Sets the winners, given the least of each row. */
    void (*find_in_lines)(const winner_job *job);
    /* Updates both, for each column. */
    void (*find_in_columns)(const winner_job *job);
    /* Lists the keys up to the bound, and returns their count. Once there are enough, it leaves out
     * those of later vectors that equal it. */
    int64_t (*list)(entry *entries, const void *keys, int64_t count, int64_t bound, int64_t enough);
} key_loops;

/* ---- Indexing ---- */

/* A matrix of indices into one axis, and one of offsets, whose rows are contiguous. */
typedef struct offset_job {
    int64_t *offsets;
    int64_t rows;
    int64_t columns;
    int64_t offset_stride; /* From row to row. */
    const void *indices;
    int64_t index_size; /* 4 or 8. */
    int64_t row_stride;
    int64_t column_stride;
    int64_t limit; /* The size of the axis, from which a negative index counts. */
    int64_t stride;
} offset_job;

typedef struct data_loops {
    /* By type. Narrow and rare types have gaps, which are the same in each instruction set. */
    const combine_loops *const (*combine)[COMBINE_KIND_COUNT];
    /* In place, for float32 and float64. */
    void (*divide)(onr_type type, void *elements, int64_t count, int64_t divisor);

    /* For lines that lie side by side, from their second elements on. Integers lack a recurrence.
     */
    scan_loop *const (*scan)[SCAN_KIND_COUNT];

    const key_loops *keys; /* For 4 bytes, and for 8. */
    /* A stable sort, in quadratic time. */
    void (*sort_few)(entry *sorted, const entry *entries, int64_t count);
    /* Lists where this value is, as long as there is room, and returns how many it listed. */
    int64_t (*list_bools)(int64_t *positions, int64_t room, const char *bools, int64_t count,
                          bool wanted);

    /* Adds each index times the stride. Returns false if one is out of range. */
    bool (*add_offsets)(const offset_job *job);

    /* Elements from `first` on of OP_RANDOM, each of so many bits. */
    void (*random)(float *output, uint64_t key, int bits, int64_t first, int64_t count);
} data_loops;

#endif
