/* The lowerings of softmax, the norms, attention and recurrent layers. */
#ifndef KERNELS_NN_LOWERINGS_H
#define KERNELS_NN_LOWERINGS_H

#include "kernels/lowerings.h"

group_lowering lower_softmax;
group_lowering lower_norm;
group_lowering lower_attention;
group_lowering lower_rotary;
group_lowering lower_linear_attention;
group_lowering lower_recurrent;

#endif
