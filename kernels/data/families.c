/* Which nodes the kernels of this folder take. */
#include "kernels/data/lowerings.h"

const family data_families[] = {
    {OP_PAD, lower_pad, .takes_any_type = true},
    {OP_CONCAT, lower_concat, .takes_any_type = true},
    {OP_GATHER, lower_gather, .takes_any_type = true},
    {OP_REDUCE_SUM, .lower = lower_reduction},
    {OP_REDUCE_MEAN, .lower = lower_reduction},
    {OP_REDUCE_MINIMUM, .lower = lower_reduction},
    {OP_REDUCE_MAXIMUM, .lower = lower_reduction},
    {OP_SCATTER_ADD, lower_scatter_add, .accepts = accepts_scatter_add},
    {OP_RANDOM, .lower = lower_random},
    {0},
};
