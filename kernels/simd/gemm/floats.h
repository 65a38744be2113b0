/* The microkernel with float32 sums and an inlined epilogue, for the types that models use most. */
#ifndef KERNELS_SIMD_GEMM_FLOATS_H
#define KERNELS_SIMD_GEMM_FLOATS_H

#include "kernels/simd/loops.h"

INLINE vector add_step(vector a, vector b, vector sums)
{
    return multiply_add(a, b, sums);
}

INLINE void store_tile(const microkernel_job *job, const sum_block *block)
{
    finish_sums(&job->finish, block, job->output);
}

#include "kernels/simd/microkernel.h"

#endif
