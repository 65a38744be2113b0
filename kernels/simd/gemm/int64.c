/* The GEMM microkernel for 64-bit integers, which wrap. */
#include "kernels/simd/gemm/types.h"

#define FACTOR_TYPE uint64_t

typedef uint64_t integers __attribute__((vector_size(sizeof(vector))));

INLINE vector add_step(vector a, vector b, vector sums)
{
    return (vector)((integers)a * (integers)b + (integers)sums);
}

#include "kernels/simd/gemm/compact.h"

void FOR_ISA(microkernel_int64)(const microkernel_job *job)
{
    multiply_rows(job);
}
