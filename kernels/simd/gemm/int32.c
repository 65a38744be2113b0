/* The GEMM microkernel for 32-bit integers, which wrap. */
#include "kernels/simd/gemm/types.h"

INLINE vector add_step(vector a, vector b, vector sums)
{
    return (vector)((vector_bits)a * (vector_bits)b + (vector_bits)sums);
}

#include "kernels/simd/gemm/compact.h"

void FOR_ISA(microkernel_int32)(const microkernel_job *job)
{
    multiply_rows(job);
}
