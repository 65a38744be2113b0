/* The GEMM microkernel for float64. */
#include "kernels/simd/gemm/types.h"

#define FACTOR_TYPE uint64_t

typedef double doubles __attribute__((vector_size(sizeof(vector))));

INLINE vector add_step(vector a, vector b, vector sums)
{
#if defined(ISA_AVX512)
    return (vector)_mm512_fmadd_pd((doubles)a, (doubles)b, (doubles)sums);
#elif defined(ISA_AVX2)
    return (vector)_mm256_fmadd_pd((doubles)a, (doubles)b, (doubles)sums);
#elif defined(ISA_NEON)
    return (vector)vfmaq_f64((doubles)sums, (doubles)a, (doubles)b);
#else
    return (vector)((doubles)a * (doubles)b + (doubles)sums);
#endif
}

#include "kernels/simd/gemm/compact.h"

static const double one = 1;

#include "kernels/simd/gemm/gemv.h"

const typed_gemm_loops FOR_ISA(gemm_float64) = {multiply_rows, dot_products, scaled_rows,
                                                .short_rows = short_rows};
