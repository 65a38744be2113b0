/* The lowerings of matmul. */
#ifndef KERNELS_GEMM_LOWERINGS_H
#define KERNELS_GEMM_LOWERINGS_H

#include "kernels/lowerings.h"

bool is_outer_product(value x);
value expand_outer_product(value x);
bool is_narrow_matmul(value x);
value expand_narrow_matmul(value x);

/* It also lowers OP_EXPERT_BLOCK_MATMUL. */
group_lowering lower_expert_matmul;
bool accepts_expert_matmul(value x);

#endif
