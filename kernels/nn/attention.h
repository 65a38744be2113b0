/* What flash attention's decode and prefill paths share. A task is a block of one head's
 * queries. */
#ifndef KERNELS_NN_ATTENTION_H
#define KERNELS_NN_ATTENTION_H

#include "kernels/gemm/bf16/bf16.h"
#include "kernels/loop_nest.h"

enum {
    BLOCK_QUERIES = 16 * TILE_ROWS,
    BLOCK_KEYS = 256,
    /* Padded, so that a tile's rows map to different cache sets. */
    SCORE_STRIDE = BLOCK_KEYS + 16
};

enum {
    RESULT,
    QUERIES,
    KEYS,
    VALUES,
    MASK
};

typedef struct attention {
    const simd *isa;
    const bf16_loops *bf16; /* NULL in float32. */
    loop_nest heads;
    int64_t queries;
    int64_t keys;
    int64_t depth; /* Of a query or a key. */
    int64_t width; /* Of a value. */
    bool reads_in_place;
    int64_t query_blocks;
    size_t worker_bytes;
} attention;

/* A thread's scratch memory. It keeps a head's panels for as long as its tasks use that head. */
typedef struct workspace {
    _Alignas(MEMORY_ALIGNMENT) const float *packed_keys_of;
    const float *packed_values_of;
    bool has_finite_keys;
    bool has_finite_values;
    float highest[BLOCK_QUERIES];
    float totals[BLOCK_QUERIES];
    _Alignas(MEMORY_ALIGNMENT) float scores[BLOCK_QUERIES * SCORE_STRIDE];
    float rest[]; /* The keys' panels, the values' panels, the weighted sums, rounded queries. */
} workspace;

typedef struct query_block {
    const kernel_call *call;
    const attention *a;
    workspace *space;
    int64_t head;
    int64_t first_query;
    int64_t queries;
    float *keys;
    float *values;
    float *sums;
    float *rounded_queries;
} query_block;

/* One of the operands' matrices for this head. */
view attention_matrix(const query_block *b, int which);

/* Resets the running maximum and sum of each query. */
void attention_reset_softmax(const query_block *b);

/* Turns a block's scores into unnormalized weights, and rescales the sums of the earlier blocks. */
void attention_update_softmax(const query_block *b, int64_t first_key, int64_t keys);

/* Computes the block's weighted sums and softmax totals over all the keys. */
void attend_in_panels(const query_block *b);

#endif
