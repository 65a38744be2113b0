/* The GEMM microkernel for 64-bit integers, which wrap. */
#include "kernels/simd/gemm/types.h"

#define FACTOR_TYPE uint64_t

typedef uint64_t integers __attribute__((vector_size(sizeof(vector))));

INLINE vector add_step(vector a, vector b, vector sums)
{
    return (vector)((integers)a * (integers)b + (integers)sums);
}

#include "kernels/simd/gemm/compact.h"

static const uint64_t one = 1;

#include "kernels/simd/gemm/gemv.h"

const typed_gemm_loops FOR_ISA(gemm_int64) = {multiply_rows, dot_products, scaled_rows,
                                              .short_rows = short_rows};
