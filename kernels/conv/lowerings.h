/* The lowerings of convolutions and pools. A suits_*() function chooses among kernels. */
#ifndef KERNELS_CONV_LOWERINGS_H
#define KERNELS_CONV_LOWERINGS_H

#include "kernels/lowerings.h"

group_lowering lower_convolution;
group_lowering lower_depthwise;
group_lowering lower_narrow_groups;
group_lowering lower_banded_chain;
group_lowering lower_winograd;
group_lowering lower_input_gradient;
group_lowering lower_weight_gradient;
group_lowering lower_winograd_gradient;
group_lowering lower_pool;

bool accepts_convolution(value x);
bool accepts_pool(value x);
bool suits_depthwise(value x);
bool suits_narrow_groups(const simd *isa, lowering *l, value x);
bool suits_banded_chain(const group *fused, const group *source);
bool suits_winograd(value x);

#endif
