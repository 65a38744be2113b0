/* Chooses the bf16 loops (AMX, AVX512-BF16 or plain C), and the nodes that use them. */
#include "base/os/cpu.h"
#include "kernels/conv/lowerings.h"
#include "kernels/families.h"
#include "kernels/gemm/bf16/bf16.h"

const bf16_loops *bf16_loops_for(const simd *isa)
{
#ifdef HAVE_ISA_AVX512
    if (isa == &simd_avx512 && cpu_has_avx512_bf16()) {
        return cpu_may_use_amx() ? &bf16_amx : &bf16_avx512;
    }
#endif
    return isa == &simd_plain ? &bf16_plain : NULL;
}

static group_lowering *lowering_for(const simd *isa, lowering *l, value x)
{
    switch (x->is.op) {
    case OP_MATMUL:
        return lower_bf16_matmul;
    case OP_CONVOLUTION:
        return suits_depthwise(x) || suits_narrow_groups(isa, l, x) ? NULL : lower_bf16_convolution;
    case OP_ATTENTION:
        return lower_bf16_attention;
    default:
        return NULL;
    }
}

void bf16_lower(const backend *self, lowering *l, const group *fused)
{
    value x = fused->anchor;
    const bool may_use_bf16 = x && x->type == ONR_TYPE_FLOAT32 && bf16_loops_for(self->kernels) &&
                              tuned_has_kernel(self, x);
    group_lowering *lower = may_use_bf16 ? lowering_for(self->kernels, l, x) : NULL;
    if (lower) {
        lower(self->kernels, l, fused);
    } else {
        tuned_lower(self, l, fused);
    }
}
