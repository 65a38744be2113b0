/* The lowerings of softmax, the norms, attention and recurrent layers, and of their training. */
#ifndef KERNELS_NN_LOWERINGS_H
#define KERNELS_NN_LOWERINGS_H

#include "kernels/lowerings.h"

group_lowering lower_softmax;
group_lowering lower_norm;
group_lowering lower_attention;
group_lowering lower_rotary;
group_lowering lower_linear_attention;
group_lowering lower_recurrent;

group_lowering lower_attention_gradient;
group_lowering lower_recurrent_gradient;
group_lowering lower_norm_gradient;
group_lowering lower_softmax_gradient;
group_lowering lower_cross_entropy;
group_lowering lower_adam;
bool is_along_last_axis(value x);

/* A norm's scale or bias: dense, or one number for all. */
placement lower_line_parameter(lowering *l, value x);

#endif
