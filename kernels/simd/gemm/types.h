/* What the microkernels of this folder share. */
#ifndef KERNELS_SIMD_GEMM_TYPES_H
#define KERNELS_SIMD_GEMM_TYPES_H

#include "kernels/simd/loops.h"

microkernel_function FOR_ISA(microkernel_float16);
microkernel_function FOR_ISA(microkernel_bfloat16);
microkernel_function FOR_ISA(microkernel_float64);
microkernel_function FOR_ISA(microkernel_int32);
microkernel_function FOR_ISA(microkernel_int64);

/* read_sums() of the output, and finish_sums(), for a tile in memory. */
void FOR_ISA(resume_tile)(const microkernel_job *job, const sum_block *block);
void FOR_ISA(finish_tile)(const microkernel_job *job, const sum_block *block);

#endif
