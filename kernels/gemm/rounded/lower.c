/* Which nodes each precision rounds. The others stay float32. */
#include "kernels/conv/depthwise.h"
#include "kernels/families.h"
#include "kernels/gemm/rounded/rounded.h"
#include "runtime/compile/sparsity.h"

enum {
    /* A smaller weight does not repay finding each row's scale. */
    LEAST_I16_SIDE = 32,
    LEAST_I16_ELEMENTS = 2048,
    /* The error grows with the square root of K, and is here about half of bfloat16's. */
    GREATEST_I16_DEPTH = 16384
};

/* A sparser weight, such as a bank of mel filters, picks out a few elements of a row. Those may be
 * small beside its others, and so have lost all their bits. */
static const double most_i16_zeros = 0.7;

static rounded_lowering *bf16_lowering(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    switch (x->is.op) {
    case OP_MATMUL:
        return lower_rounded_matmul;
    case OP_CONVOLUTION:
        return suits_depthwise(x) || suits_narrow_groups(isa, l, x) ? NULL
                                                                    : lower_rounded_convolution;
    case OP_ATTENTION:
        return lower_rounded_attention;
    default:
        return NULL;
    }
}

/* Only a weight's scales are found once and for all. */
static bool suits_i16(lowering *l, value x)
{
    value weight = operand(x, 1);
    if (!lower_is_weight(l, weight)) {
        return false;
    }
    const dim *sizes = weight->shape.sizes;
    const int last = weight->shape.rank - 1;
    const bool is_matmul = x->is.op == OP_MATMUL;
    const int64_t columns =
        is_matmul ? sizes[last]->present : sizes[0]->present / window_of(x).groups;
    const int64_t depth = is_matmul ? sizes[last - 1]->present
                                    : shape_product(x->graph, &weight->shape, 1, last + 1)->present;
    return columns >= LEAST_I16_SIDE && depth >= LEAST_I16_SIDE && depth <= GREATEST_I16_DEPTH &&
           depth * columns >= LEAST_I16_ELEMENTS &&
           (!is_matmul || lower_keeps_packed_matrices(l)) &&
           lower_share_of_zeros(l, weight) <= most_i16_zeros;
}

static rounded_lowering *i16_lowering(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    switch (x->is.op) {
    case OP_MATMUL:
        return suits_i16(l, x) ? lower_rounded_matmul : NULL;
    case OP_CONVOLUTION:
        if (fused->source) {
            return suits_i16(l, fused->source->anchor) ? lower_banded_chain : NULL;
        }
        if (suits_winograd(x) || suits_winograd_in_3d(l, x) || suits_clipped_convolution(x)) {
            return NULL;
        }
        return suits_i16(l, x) && !suits_planar_convolution(isa, l, fused)
                   ? lower_rounded_convolution
                   : NULL;
    case OP_ATTENTION:
        return lower_rounded_attention;
    default:
        return NULL;
    }
}

static void lower_at(cpu_precision precision, const backend *self, lowering *l, const group *fused)
{
    const simd *isa = self->kernels;
    value x = fused->anchor;
    rounded_lowering *lower = NULL;
    if (x && x->type == ONR_TYPE_FLOAT32 && tuned_has_kernel(self, x)) {
        lower = (precision == PRECISION_BF16 ? bf16_lowering : i16_lowering)(isa, l, fused);
    }
    if (lower) {
        lower(isa, precision, l, fused);
    } else {
        tuned_lower(self, l, fused);
    }
}

void bf16_lower(const backend *self, lowering *l, const group *fused)
{
    lower_at(PRECISION_BF16, self, l, fused);
}

void i16_lower(const backend *self, lowering *l, const group *fused)
{
    lower_at(PRECISION_I16, self, l, fused);
}
