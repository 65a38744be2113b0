/* The GEMM microkernel for 32-bit integers, which wrap. */
#include "kernels/simd/gemm/types.h"

INLINE vector add_step(vector a, vector b, vector sums)
{
    return (vector)((vector_bits)a * (vector_bits)b + (vector_bits)sums);
}

#include "kernels/simd/gemm/compact.h"

static const uint32_t one = 1;

#include "kernels/simd/gemm/gemv.h"

const typed_gemm_loops FOR_ISA(gemm_int32) = {multiply_rows, dot_products, scaled_rows,
                                              .short_rows = short_rows};
