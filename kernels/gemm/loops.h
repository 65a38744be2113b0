/* The GEMM microkernel of each type of B, under the rules of kernels/simd.h. */
#ifndef KERNELS_GEMM_LOOPS_H
#define KERNELS_GEMM_LOOPS_H

#include "kernels/gemm/microkernel.h"
#include "onnxrun.h"

typedef struct gemm_loops {
    /* With 16-bit floats, A and the result are float32. With the other types all three are alike,
     * and there is no `finish`. A 64-bit element is two words, which are two columns. */
    microkernel_function *microkernels[ONR_TYPE_BFLOAT16 + 1];
} gemm_loops;

#endif
