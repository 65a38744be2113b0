/* What the microkernels of this folder share. */
#ifndef KERNELS_SIMD_GEMM_TYPES_H
#define KERNELS_SIMD_GEMM_TYPES_H

#include "kernels/gemm/loops.h"
#include "kernels/simd/loops.h"

extern const typed_gemm_loops FOR_ISA(gemm_float32);
extern const typed_gemm_loops FOR_ISA(gemm_float16);
extern const typed_gemm_loops FOR_ISA(gemm_bfloat16);
extern const typed_gemm_loops FOR_ISA(gemm_float64);
extern const typed_gemm_loops FOR_ISA(gemm_int32);
extern const typed_gemm_loops FOR_ISA(gemm_int64);

#ifdef ISA_AVX512
extern const inner_product_loops inner_product_avx512;
#define INNER_PRODUCT_LOOPS (&inner_product_avx512)
#else
#define INNER_PRODUCT_LOOPS NULL
#endif

/* read_sums() of the output, and finish_sums(), for a tile in memory. */
void FOR_ISA(resume_tile)(const microkernel_job *job, const sum_block *block);
void FOR_ISA(finish_tile)(const microkernel_job *job, const sum_block *block);

#endif
