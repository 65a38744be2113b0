/* The float32 GEMM microkernel. */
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

void FOR_ISA(microkernel)(const microkernel_job *job)
{
    multiply_rows(job);
}
