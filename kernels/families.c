#include "kernels/families.h"

#include "kernels/gemm/block_quantized/block_quantized.h"
#include "kernels/gemm/int8/int8.h"
#include "kernels/lowerings.h"
#include "kernels/reference/reference.h"

typedef struct family {
    group_lowering *lower;
    bool (*accepts)(value x); /* NULL if it accepts every node. */
    bool takes_epilogue;
    bool takes_any_type; /* Otherwise float32 alone. */
} family;

static const family families[OPCODE_COUNT] = {
    [OP_PAD] = {lower_pad, .takes_any_type = true},
    [OP_CONCAT] = {lower_concat, .takes_any_type = true},
    [OP_GATHER] = {lower_gather, .takes_any_type = true},
    [OP_REDUCE_SUM] = {.lower = lower_reduction},
    [OP_REDUCE_MEAN] = {.lower = lower_reduction},
    [OP_REDUCE_MINIMUM] = {.lower = lower_reduction},
    [OP_REDUCE_MAXIMUM] = {.lower = lower_reduction},
    [OP_MATMUL] = {lower_matmul, .takes_epilogue = true},
    [OP_CONVOLUTION] = {lower_convolution, accepts_convolution, .takes_epilogue = true},
    [OP_CONVOLUTION_INPUT_GRADIENT] = {lower_input_gradient, accepts_convolution,
                                       .takes_epilogue = true},
    [OP_CONVOLUTION_WEIGHT_GRADIENT] = {lower_weight_gradient, .accepts = accepts_convolution},
    [OP_MAX_POOL_GRADIENT] = {lower_pool, .accepts = accepts_pool},
    [OP_SCATTER_ADD] = {lower_scatter_add, .accepts = accepts_scatter_add},
    [OP_RANDOM] = {.lower = lower_random},
    [OP_MAX_POOL] = {lower_pool, .accepts = accepts_pool},
    [OP_SUM_POOL] = {lower_pool, .accepts = accepts_pool},
    [OP_SOFTMAX] = {.lower = lower_softmax},
    [OP_LOG_SOFTMAX] = {.lower = lower_softmax},
    [OP_RESAMPLE] = {.lower = lower_resample},
    [OP_SAMPLE] = {.lower = lower_sample},
    [OP_LAYER_NORM] = {.lower = lower_norm},
    [OP_RMS_NORM] = {.lower = lower_norm},
    [OP_ATTENTION] = {.lower = lower_attention},
    [OP_RECURRENT] = {.lower = lower_recurrent},
    [OP_BLOCK_MATMUL] = {lower_block_matmul, accepts_block_matmul, .takes_epilogue = true},
    [OP_QUANTIZE] = {lower_int8_pointwise, accepts_conversion, .takes_any_type = true},
    [OP_DEQUANTIZE] = {lower_int8_pointwise, .accepts = accepts_conversion},
    [OP_FLIP_SIGN] = {lower_int8_pointwise, .takes_any_type = true},
    [OP_LOOK_UP] = {lower_int8_pointwise, .takes_any_type = true},
    [OP_QUANTIZED_POINTWISE] = {lower_int8_pointwise, .takes_any_type = true},
    [OP_INTEGER_MATMUL] = {lower_integer_matmul, accepts_int8_matmul, .takes_epilogue = true,
                           .takes_any_type = true},
    [OP_INTEGER_CONVOLUTION] = {lower_integer_convolution, accepts_integer_convolution,
                                .takes_epilogue = true, .takes_any_type = true},
};

static const family *family_of(value x)
{
    static const family int8_pools = {lower_int8_pool, accepts_pool, .takes_any_type = true};
    return x->is.op == OP_MAX_POOL && x->type == ONR_TYPE_UINT8 ? &int8_pools : &families[x->is.op];
}

bool tuned_has_kernel(const backend *self, value x)
{
    (void)self;
    const family *f = family_of(x);
    return f->lower && (f->takes_any_type || x->type == ONR_TYPE_FLOAT32) &&
           (!f->accepts || f->accepts(x));
}

static bool fits_a_register(value x)
{
    return x->type == ONR_TYPE_FLOAT32 || x->type == ONR_TYPE_BOOL;
}

bool tuned_can_fuse(const backend *self, value x)
{
    (void)self;
    bool fits = (is_pointwise(x->is.op) || x->is.op == OP_CAST) && fits_a_register(x);
    for (int i = 0; i < x->is.operand_count; i++) {
        fits &= fits_a_register(operand(x, i));
    }
    return fits;
}

bool tuned_takes_epilogue(const backend *self, value x)
{
    return family_of(x)->takes_epilogue && x->type == ONR_TYPE_FLOAT32 && tuned_has_kernel(self, x);
}

/* These do not count as fallbacks. The reference kernels are the intended ones for small
 * computations on sizes and indices, and for the Fourier transform, which needs double to be
 * accurate enough. */
static bool suits_reference(value x)
{
    const opcode op = x->is.op;
    if (op == OP_SIZES || op == OP_IOTA || op == OP_FOURIER) {
        return true;
    }
    return (is_pointwise(op) || op == OP_CAST) &&
           (x->type == ONR_TYPE_INT64 || operand(x, 0)->type == ONR_TYPE_INT64);
}

void tuned_lower(const backend *self, lowering *l, const group *fused)
{
    if (!fused->anchor) {
        lower_pointwise(self->kernels, l, fused);
    } else if (tuned_has_kernel(self, fused->anchor)) {
        family_of(fused->anchor)->lower(self->kernels, l, fused);
    } else {
        if (!suits_reference(fused->anchor)) {
            lower_note_fallback(l);
        }
        reference_lower(l, fused->anchor);
    }
}
