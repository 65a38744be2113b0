/* The composites around scaled dot-product attention, whose own builder is in graph/build.h. */
#ifndef GRAPH_COMPOSITES_ATTENTION_H
#define GRAPH_COMPOSITES_ATTENTION_H

#include "graph/graph.h"

/* The integer of OP_ATTENTION: what becomes of a query that sees no key. */
typedef enum masked_rows {
    KEEPS_NAN_ROWS,
    ZEROES_NAN_ROWS,   /* Any row of probabilities that is NaN becomes zeros. */
    ZEROES_HIDDEN_ROWS /* A row of the result is zero if its mask is all minus infinity. */
} masked_rows;

value ir_attention_with(value q, value k, value v, value mask, double scale, masked_rows mode);

/* x, with zeros in the rows where the mask is all minus infinity. */
value ir_zero_hidden_rows(value mask, value x);

/* Rotary embedding (RoPE) of x [..., size]. The tables, [..., pairs] of the same rank, broadcast
 * over its rows. Element i is paired with i + pairs, or if interleaved with its neighbour. Those
 * past the pairs are kept. The caller has checked the shapes. */
value ir_rotary(value x, value cosines, value sines, bool is_interleaved);

/* The operands of OP_LINEAR_ATTENTION. For each token in turn,
 *
 *     state = decays * state
 *     state += key' (rate * (value - key state)), or without rates key' value
 *     output = queries state
 *
 * All but the state are [tokens, batch, heads, rows, columns]. */
enum {
    LINEAR_STATE,   /* [batch, heads, key size, value size] */
    LINEAR_QUERIES, /* A row for each query head that shares the keys. */
    LINEAR_KEYS,    /* One row, as the values have. */
    LINEAR_VALUES,
    LINEAR_DECAYS, /* A column. It broadcasts, as the rates do. */
    LINEAR_RATES,  /* One number. May be NULL. */
    LINEAR_OPERANDS
};

/* [batch, heads, key size + tokens * queries, value size]: the last state, and then the outputs.
 * The caller has checked the shapes. */
value ir_linear_attention(const value operands[LINEAR_OPERANDS]);

#endif
