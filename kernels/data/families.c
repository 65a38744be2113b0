/* Which nodes the kernels of this folder take. */
#include "graph/build.h"
#include "kernels/data/lowerings.h"

static bool has_narrow_operand(value x)
{
    return onr_type_size(operand(x, 0)->type) < sizeof(float);
}

static bool is_of_half(value x)
{
    return is_half(x->type);
}

/* The same node, with the operands that have the first one's type in 32 bits. */
static value compute_in_words(value x)
{
    value operands[2 + MAX_RANK];
    const onr_type narrow = operand(x, 0)->type;
    for (int i = 0; i < x->is.operand_count; i++) {
        value next = operand(x, i);
        operands[i] = next->type == narrow ? ir_cast(next, type_in_words(narrow)) : next;
    }
    return ir_cast(graph_rebuild(x->graph, x, operands), x->type);
}

/* clang-format off */
#define EXPANDED(op, test, expansion) \
    {op, .accepts = (test), .takes_any_type = true, .expand = (expansion)}
#define REDUCTION(op, source_test) \
    EXPANDED(op, needs_wider_reduction, widen_reduction), \
    {op, lower_reduction, .takes_any_type = true, .converts_operand = true, \
     .takes_source = (source_test)}
#define ORDERING(op) \
    EXPANDED(op, has_narrow_operand, compute_in_words), \
    {op, lower_ordering, .takes_any_type = true, .converts_operand = true}
#define SCAN(op) \
    EXPANDED(op, has_narrow_operand, compute_in_words), {op, lower_scan, .takes_any_type = true}
#define INDEXING(op, lower) \
    EXPANDED(op, has_widened_indices, read_narrow_indices), {op, lower, .takes_any_type = true}
#define COMBINING_SCATTER(op) \
    EXPANDED(op, is_of_half, compute_in_words), INDEXING(op, lower_scatter)
/* clang-format on */

const family data_families[] = {
    {OP_PAD, lower_pad, .takes_any_type = true},
    {OP_PAD_FROM_INSIDE, lower_pad, .takes_any_type = true},
    {OP_TRIANGLE, lower_triangle, has_blank_zero, .takes_any_type = true},
    {OP_CONCAT, lower_concat, .takes_any_type = true},
    INDEXING(OP_GATHER, lower_gather),
    INDEXING(OP_SCATTER_REPLACE, lower_scatter),
    COMBINING_SCATTER(OP_SCATTER_ADD),
    COMBINING_SCATTER(OP_SCATTER_MULTIPLY),
    COMBINING_SCATTER(OP_SCATTER_MINIMUM),
    COMBINING_SCATTER(OP_SCATTER_MAXIMUM),
    {OP_CHECK_LABELS, lower_check_labels, .takes_any_type = true},
    REDUCTION(OP_REDUCE_SUM, is_term_of_norm),
    REDUCTION(OP_REDUCE_MEAN, is_term_of_norm),
    REDUCTION(OP_REDUCE_PRODUCT, NULL),
    REDUCTION(OP_REDUCE_MINIMUM, NULL),
    REDUCTION(OP_REDUCE_MAXIMUM, NULL),
    ORDERING(OP_ARG_MINIMUM),
    ORDERING(OP_ARG_MAXIMUM),
    {OP_SORTED_ORDER, lower_ordering, sorts_bools, .takes_any_type = true},
    ORDERING(OP_SORTED_ORDER),
    SCAN(OP_CUMULATIVE_SUM),
    SCAN(OP_CUMULATIVE_PRODUCT),
    SCAN(OP_RECURRENCE),
    {OP_RANDOM, lower_random, .takes_any_type = true},
    {0},
};
