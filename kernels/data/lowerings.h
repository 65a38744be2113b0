/* The lowerings of nodes that move, reduce and order data. */
#ifndef KERNELS_DATA_LOWERINGS_H
#define KERNELS_DATA_LOWERINGS_H

#include "kernels/lowerings.h"

group_lowering lower_concat;
group_lowering lower_pad;
group_lowering lower_gather;
group_lowering lower_reduction;
group_lowering lower_scatter_add;
group_lowering lower_random;

bool accepts_scatter_add(value x);

#endif
