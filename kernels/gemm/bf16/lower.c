#include "base/os/cpu.h"
#include "kernels/families.h"
#include "kernels/gemm/bf16/bf16.h"

const bfloat_loops *bfloat_loops_for(const simd *isa)
{
#ifdef HAVE_ISA_AVX512
    if (isa == &simd_avx512 && cpu_has_avx512_bf16()) {
        return cpu_may_use_amx() ? &bfloat_amx : &bfloat_avx512;
    }
#endif
    return isa == &simd_plain ? &bfloat_plain : NULL;
}

static group_lowering *lowering_for(const simd *isa, lowering *l, value x)
{
    switch (x->is.op) {
    case OP_MATMUL:
        return lower_bfloat_matmul;
    case OP_CONVOLUTION:
        return suits_depthwise(x) || suits_narrow_groups(isa, l, x) ? NULL
                                                                    : lower_bfloat_convolution;
    case OP_ATTENTION:
        return lower_bfloat_attention;
    default:
        return NULL;
    }
}

void bfloat_lower(const backend *self, lowering *l, const group *fused)
{
    value x = fused->anchor;
    const bool may_narrow = x && bfloat_loops_for(self->kernels) && tuned_has_kernel(self, x);
    group_lowering *lower = may_narrow ? lowering_for(self->kernels, l, x) : NULL;
    if (lower) {
        lower(self->kernels, l, fused);
    } else {
        tuned_lower(self, l, fused);
    }
}
