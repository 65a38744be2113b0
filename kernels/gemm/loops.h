/* The SIMD inner loops of GEMMs on other types than float32, under the rules of kernels/simd.h. */
#ifndef KERNELS_GEMM_LOOPS_H
#define KERNELS_GEMM_LOOPS_H

#include "kernels/gemm/microkernel.h"

typedef struct gemm_loops {
    microkernel_function *float32;
} gemm_loops;

#endif
