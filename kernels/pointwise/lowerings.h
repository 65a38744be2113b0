/* This folder's lowerings and expansions, for its rows in families.c. */
#ifndef KERNELS_POINTWISE_LOWERINGS_H
#define KERNELS_POINTWISE_LOWERINGS_H

#include "kernels/lowerings.h"

group_lowering lower_dynamic_grid;
group_lowering lower_int8_pointwise;
group_lowering lower_sizes;

/* OP_QUANTIZE, OP_DEQUANTIZE or OP_FLIP_SIGN, as a program of one instruction. They fuse with
 * nothing, so that the nodes before them stay in the epilogue of a matmul. */
group_lowering lower_quantization;

#endif
