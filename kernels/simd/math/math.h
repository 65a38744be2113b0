/* What the loops of this folder share. */
#ifndef KERNELS_SIMD_MATH_MATH_H
#define KERNELS_SIMD_MATH_MATH_H

#include "kernels/math/loops.h"
#include "kernels/simd/loops.h"

enum {
    DOUBLE_LANES = LANES / 2
};

/* One register of doubles. */
typedef double double_vector __attribute__((vector_size(sizeof(vector)), may_alias));

void FOR_ISA(fourier_transform)(const fft_job *job);
void FOR_ISA(eliminate)(const elimination_job *job);

#endif
