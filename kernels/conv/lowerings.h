/* The lowerings of convolutions and pools. A suits_*() function chooses among kernels. */
#ifndef KERNELS_CONV_LOWERINGS_H
#define KERNELS_CONV_LOWERINGS_H

#include "kernels/lowerings.h"

group_lowering lower_convolution;
group_lowering lower_clipped_convolution;
group_lowering lower_depthwise;
group_lowering lower_narrow_groups;
group_lowering lower_winograd;
group_lowering lower_input_gradient;
group_lowering lower_upsampling;
group_lowering lower_weight_gradient;
group_lowering lower_winograd_gradient;
group_lowering lower_pool;
group_lowering lower_planar_convolution;
group_lowering lower_planar_pool;
group_lowering lower_col2im;

bool accepts_convolution(value x);
bool accepts_pool(value x);
bool suits_clipped_convolution(value x);
bool suits_depthwise(value x);
bool suits_narrow_groups(const simd *isa, lowering *l, value x);
bool suits_banded_chain(const group *fused, const group *source);
bool suits_winograd(value x);
bool suits_winograd_in_3d(lowering *l, value x);
bool suits_upsampling(value x);
bool suits_planar_convolution(const simd *isa, lowering *l, const group *fused);
bool suits_planar_pool(lowering *l, value x);
bool suits_overlap_add(value x);
bool is_global_pool(value x);

/* For the types, ranks and pads that have no kernel: the same value from gathers, scatters,
 * reductions and matmuls. */
value expand_convolution(value x);
value expand_input_gradient(value x);
value expand_weight_gradient(value x);
value expand_pool(value x);
value expand_global_pool(value x);
value expand_max_pool_indices(value x);
value expand_max_pool_gradient(value x);
value expand_max_pool_tangent(value x);

#endif
