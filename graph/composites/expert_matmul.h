/* The matmul of a mixture of experts (MoE), in which each row picks its own matrix.
 *
 * `experts` is int64 [tokens, choices], and each of its elements is a *route*. `a` is [tokens,
 * choices, depth]. The result, [tokens, choices, columns], is each route's row of `a` times its
 * expert's matrix. The caller has checked the shapes, and that every expert exists.
 *
 * The operands are `a`, the weight or the values of a block_weight, and last `experts`. */
#ifndef GRAPH_COMPOSITES_EXPERT_MATMUL_H
#define GRAPH_COMPOSITES_EXPERT_MATMUL_H

#include "graph/composites/block_matmul.h"

/* The weight is [experts, depth, columns]. */
value ir_expert_matmul(value a, value weight, value experts);

/* The weight's rows are [experts, columns], and it has no groups. */
value ir_expert_block_matmul(value a, const block_weight *weight, value experts);

/* Of either node. */
static inline value experts_of(value x)
{
    return operand(x, x->is.operand_count - 1);
}

#endif
