/* Scaled dot-product attention, and the composites around it. */
#ifndef GRAPH_COMPOSITES_ATTENTION_H
#define GRAPH_COMPOSITES_ATTENTION_H

#include "graph/graph.h"

/* What becomes of a query that sees no key. */
typedef enum masked_rows {
    KEEPS_NAN_ROWS,
    ZEROES_NAN_ROWS,   /* Any row of probabilities that is NaN becomes zeros. */
    ZEROES_HIDDEN_ROWS /* A row of the result is zero if its range and its mask leave it no key. */
} masked_rows;

/* The operands of OP_ATTENTION, all of one rank. Their leading axes broadcast. Those after the
 * values are optional, and have a row for each query or one for all. */
typedef enum attention_role {
    ATTENTION_QUERIES, /* [..., m, d] */
    ATTENTION_KEYS,    /* [..., n, d]. Beside float32 queries, these two may be 16 bits wide. */
    ATTENTION_VALUES,  /* [..., n, e] */
    ATTENTION_MASK,    /* [..., m, n or 1], added to the scores. */

    /* Both int64 [..., m, 1]. A query sees the keys from its start to before its end, which is how
     * causality, a window and a sequence's length are said. The keys and values that no query sees
     * may hold anything, as the unused part of a KV cache does. */
    ATTENTION_STARTS,
    ATTENTION_ENDS,

    ATTENTION_SINKS, /* [..., m, 1]: the score of one more key, whose value is zero. */
    ATTENTION_ROLES
} attention_role;

/* softmax(cap(scale * q k') + mask) v, where cap(x) is softcap * tanh(x / softcap). */
typedef struct attention_form {
    value operands[ATTENTION_ROLES]; /* NULL where there is none. */
    double scale;
    double softcap; /* 0 for none. */
    masked_rows mode;
} attention_form;

/* Ranks are raised to match. */
value ir_attend(const attention_form *form);
attention_form attention_form_of(value n);

/* Which of the node's operands has this role, or -1. */
int attention_operand_index(value n, attention_role role);

/* The stages of the decomposition. */
typedef enum attention_stage {
    STAGE_SCORES,
    STAGE_CAPPED,
    STAGE_MASKED,
    STAGE_WEIGHTS,
    ATTENTION_STAGES
} attention_stage;

value ir_attention_stage(value n, attention_stage stage);

/* OP_ATTENTION_STATISTICS has the operands and attributes of an attention node, and is [..., m, 2].
 * It is each query's log-sum-exp, as the highest score and one over the sum of exp(score - that).
 * As one number it would lose the sum beside a mask of the lowest float. The second is 0 for a row
 * that is zeroed. */
enum {
    STATISTIC_HIGHEST,
    STATISTIC_FACTOR,
    ATTENTION_STATISTICS
};

/* OP_ATTENTION_GRADIENT has those operands too, and then these. Its results are the gradients of
 * the first four roles, with the leading axes of the output. But if the keys and the values both
 * broadcast along the last of those, as grouped heads do, theirs are summed along it. */
enum {
    GRADIENT_OUTPUT,
    GRADIENT_STATISTICS,
    GRADIENT_COTANGENT,
    ATTENTION_GRADIENT_OPERANDS
};

/* Of one of the results of such a node. */
shape attention_gradient_shape(value n, attention_role role);

/* Grouped-query attention on [batch, heads, rows, columns], where the keys and values have fewer
 * heads. Each operand becomes [batch, groups, heads / groups or 1, rows, columns], so that a
 * group's keys broadcast over its queries. */
void attention_group_heads(attention_form *form);

/* Undoes that for a result. One of rank 4 is unchanged. */
value attention_ungroup_heads(value x);

/* The integer of OP_ROTARY: which elements are paired, and how wide the tables are. */
typedef enum rotary_form {
    ROTARY_HALVES,      /* Element i with i + pairs. The tables have a column for each pair. */
    ROTARY_INTERLEAVED, /* Neighbours, with the same tables. */
    ROTARY_WIDE_TABLES  /* Halves, but with a column for each element, as Transformers has. */
} rotary_form;

/* Rotary embedding (RoPE) of x [..., size]. The tables have the same rank, and broadcast over its
 * rows. Elements past the pairs are kept. The caller has checked the shapes. */
value ir_rotary(value x, value cosines, value sines, rotary_form form);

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
