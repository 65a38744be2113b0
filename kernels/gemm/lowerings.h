/* The lowerings of matmul. */
#ifndef KERNELS_GEMM_LOWERINGS_H
#define KERNELS_GEMM_LOWERINGS_H

#include "kernels/lowerings.h"

group_lowering lower_typed_matmul;

bool accepts_typed_matmul(value x);
bool accepts_narrow_matmul(value x);
value expand_narrow_matmul(value x);

#endif
