/* The float32 GEMM microkernel. */
#include "kernels/simd/gemm/types.h"

#define A_STEP(job) ((job)->a_step)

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

static const float one = 1;

#include "kernels/simd/gemm/gemv.h"

const typed_gemm_loops FOR_ISA(gemm_float32) = {FOR_ISA(microkernel), dot_products, scaled_rows,
                                                .short_rows = short_rows};
