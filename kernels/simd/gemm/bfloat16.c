/* The GEMM microkernel for float32 by bfloat16 weights. */
#include "kernels/simd/gemm/types.h"

#define PANEL_TYPE ONR_TYPE_BFLOAT16

INLINE vector add_step(vector a, vector b, vector sums)
{
    return multiply_add(a, b, sums);
}

#include "kernels/simd/gemm/compact.h"

const typed_gemm_loops FOR_ISA(gemm_bfloat16) = {multiply_rows, .widen = widen_panel};
