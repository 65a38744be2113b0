/* Which nodes the kernels of this folder take. */
#include "kernels/data/lowerings.h"

/* clang-format off */
#define EXPANDED(op, test, expansion) \
    {op, .accepts = (test), .takes_any_type = true, .expand = (expansion)}
#define REDUCTION(op, source_test) \
    EXPANDED(op, needs_wider_reduction, widen_reduction), \
    {op, lower_reduction, .takes_any_type = true, .converts_operand = true, \
     .takes_source = (source_test)}
/* clang-format on */

const family data_families[] = {
    {OP_PAD, lower_pad, .takes_any_type = true},
    {OP_CONCAT, lower_concat, .takes_any_type = true},
    {OP_GATHER, lower_gather, .takes_any_type = true},
    REDUCTION(OP_REDUCE_SUM, is_term_of_norm),
    REDUCTION(OP_REDUCE_MEAN, is_term_of_norm),
    REDUCTION(OP_REDUCE_PRODUCT, NULL),
    REDUCTION(OP_REDUCE_MINIMUM, NULL),
    REDUCTION(OP_REDUCE_MAXIMUM, NULL),
    {OP_SCATTER_ADD, lower_scatter_add, .accepts = accepts_scatter_add},
    {OP_RANDOM, lower_random, .takes_any_type = true},
    {0},
};
