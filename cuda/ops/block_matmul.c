/* Matmuls by a block-quantized weight, which the kernels dequantize as they read it. */
#include "graph/composites/block_matmul.h"
#include "cuda/ops/product.h"
#include "graph/build.h"

enum {
    LONGEST_PACK = 16 /* Of the kernels' reads along the depth, each within one block. */
};

bool cuda_accepts_block_matmul(value x)
{
    const block_weight w = block_weight_of(x);
    const bool reads_zero_points = !w.zero_points || w.zero_points->type == w.codes->type ||
                                   onr_type_size(w.zero_points->type) > 1;
    return (x->type == ONR_TYPE_FLOAT32 || is_half(x->type)) && !w.groups && !w.format.codebook &&
           reads_zero_points && w.format.size % LONGEST_PACK == 0 && w.format.size <= INT32_MAX;
}

void cuda_lower_block_matmul(const precision *chosen, lowering *l, const group *fused)
{
    value x = fused->anchor;
    product_form form = {.order = order_row_major(), .feature_axis = x->shape.rank - 1};
    form.operands[PRODUCT_DATA] = cuda_operand(l, operand(x, 0));
    for (int i = PRODUCT_WEIGHT; i < x->is.operand_count; i++) {
        form.operands[i] = lower_operand_in(l, operand(x, i), &form.order);
    }
    cuda_lower_product(chosen, l, fused, &form);
}
