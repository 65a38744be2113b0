/* What flash attention's decode and prefill paths share.
 *
 * A *head* here is one matrix of keys and values. Its rows are all the queries that read it: in
 * grouped-query attention, those of each query head in the group, position by position. A task is a
 * block of one head's rows or, in decoding, a part of its keys. */
#ifndef KERNELS_NN_ATTENTION_H
#define KERNELS_NN_ATTENTION_H

#include "graph/composites/attention.h"
#include "kernels/gemm/rounded/formats.h"
#include "kernels/loop_nest.h"
#include "kernels/nn/loops.h"
#include "runtime/backend.h"

enum {
    BLOCK_QUERIES = 16 * TILE_ROWS,
    BLOCK_KEYS = 256,
    /* Padded, so that a tile's rows map to different cache sets. */
    SCORE_STRIDE = BLOCK_KEYS + 16,
    MIN_PARALLEL_WORK = 1 << 18
};

/* The roles of a step's views, after those of the operands. */
enum {
    RESULT = ATTENTION_ROLES,
    STATISTICS,
    COTANGENT,
    GRADIENTS, /* The first of four, by the role of their operand. */
    VIEW_ROLES = GRADIENTS + ATTENTION_MASK + 1
};

/* An operand or the result, with its strides. */
typedef struct attention_view {
    const view *whole; /* NULL if there is none. */
    int64_t member;    /* Between the query heads of a group. */
    int64_t row;
    int64_t column;
} attention_view;

typedef struct attention {
    const simd *isa;
    const operand_format *format; /* NULL in float32. */
    attention_view views[VIEW_ROLES];
    loop_nest heads;
    int64_t group; /* The query heads to a head. */
    int64_t rows;
    int64_t keys;
    int64_t depth;      /* Of a query or a key. */
    int64_t width;      /* Of a value. */
    int64_t sum_stride; /* That, in whole vectors. */
    bool reads_in_place;
    int64_t head_tasks;
    size_t worker_bytes;
} attention;

/* A thread's scratch memory. It keeps a head's panels for as long as its tasks use that head. */
typedef struct workspace {
    _Alignas(MEMORY_ALIGNMENT) int64_t packed_head;
    key_range packed_keys;
    bool is_finite; /* All that is packed. */
    query_row rows[BLOCK_QUERIES];
    _Alignas(MEMORY_ALIGNMENT) float highest[BLOCK_QUERIES];
    float totals[BLOCK_QUERIES];
    float query_scales[BLOCK_QUERIES]; /* In a format that has scales. */
    float weight_scales[BLOCK_QUERIES];
    _Alignas(MEMORY_ALIGNMENT) float scores[BLOCK_QUERIES * SCORE_STRIDE];
    float rest[]; /* The weighted sums, a widened block of keys or values, and then a path's own. */
} workspace;

typedef struct query_block {
    const kernel_call *call;
    const attention *a;
    workspace *space;
    int64_t head;
    char *origins[VIEW_ROLES]; /* Of each view, for this head. */
    int64_t first_row;
    int64_t rows;
    float *sums;
    float *widened;
    float *own;
} query_block;

/* Binds a step's state to the views of its roles. Those of the node's operands start at
 * `first_operand`, and the caller has set the others that there are. */
void attention_describe(const kernel_call *call, int first_operand, const view *roles[VIEW_ROLES]);

/* Lowers those operands. */
void lower_attention_operands(lowering *l, value x, int count, placement *placements);

/* Where one of the block's rows lies in the view of this role. */
float *attention_row(const query_block *b, int role, int64_t row);

query_block attention_open_block(const kernel_call *call, int worker, int64_t head,
                                 int64_t first_row, int64_t rows);

/* The smallest range that holds the keys of some of the head's rows. */
key_range attention_keys_seen(const query_block *b, int64_t first_row, int64_t rows);

/* At most BLOCK_KEYS of the head's keys or values, in float32. The next call may overwrite them. */
view attention_read(const query_block *b, attention_role role, key_range keys);

/* Starts each row's online softmax: from nothing, or else from its sink. */
void attention_reset(const query_block *b, bool counts_sinks);

online_softmax_job attention_softmax_job(const query_block *b, key_range keys);

/* Turns a block's scores into unnormalized weights, and rescales any earlier sums. */
void attention_update_softmax(const query_block *b, key_range keys, bool has_sums);

/* Divides the sums by the totals, into the result. */
void attention_write_rows(const query_block *b);

/* Of the packed keys, those that the block's ranges reach. */
key_range attention_keys_in_range(const query_block *b);

/* Without those at the end that a causal mask, or one for padding, hides from the whole block. That
 * is right only if each query then saw a key: otherwise all its scores are so low that the masked
 * keys get weight too. */
key_range attention_without_masked_end(const query_block *b, key_range keys);
bool attention_each_query_saw_a_key(const query_block *b);

/* The tasks of the two paths. */
void attention_prefill(void *call, int64_t index, int worker);
void attention_decode(void *call, int64_t index, int worker);

/* What a thread needs at query_block.own. */
int64_t attention_prefill_floats(const attention *a);

/* If decoding splits a head's keys, the parts' results follow the threads' scratch memory. */
int64_t attention_part_floats(const attention *a);
void attention_merge_parts(void *call, int64_t head, int worker);

#endif
