/* Which nodes the kernels of this folder take, apart from those that fit a program. */
#include <math.h>

#include "base/tensor/types.h"
#include "graph/build.h"
#include "graph/composites/quantized.h"
#include "kernels/pointwise/lowerings.h"

static bool has_float32_scale(value x)
{
    return operand(x, 1)->type == ONR_TYPE_FLOAT32;
}

/* ---- Fusing QDQ makes activations uint8. Where that only added passes, int8 returns. ---- */

static value flipped(value x)
{
    double number = 0;
    value result = ir_flip_sign(x);
    if (x->shape.rank == 0 && ir_known_scalar(x, &number)) {
        return ir_scalar(result, number + (x->type == ONR_TYPE_INT8 ? SIGN_FLIP : -SIGN_FLIP));
    }
    return result;
}

static bool is_flip(value x)
{
    return x->is.op == OP_FLIP_SIGN;
}

static bool dequantizes_a_flip(value x)
{
    return is_flip(operand(x, 0));
}

static value dequantize_unflipped(value x)
{
    return ir_dequantize(flipped(operand(x, 0)), operand(x, 1), flipped(operand(x, 2)));
}

static bool flips_needlessly(value x)
{
    value made = operand(x, 0);
    return made->is.op == OP_QUANTIZE || (made->is.op == OP_QUANTIZED_POINTWISE &&
                                          (is_flip(operand(made, 0)) || is_flip(operand(made, 1))));
}

static value make_flipped(value x)
{
    value made = operand(x, 0);
    if (made->is.op == OP_QUANTIZE) {
        return ir_quantize(operand(made, 0), operand(made, 1), flipped(operand(made, 2)));
    }
    const combination how = combination_of(made);
    return ir_quantized_pointwise(flipped(operand(made, 0)), flipped(operand(made, 1)), &how);
}

/* ---- The extreme of several tensors is built as a reduction of their stack, for its derivative.
 * A chain of pairs computes it in one pass, without the stack. ---- */

static value stack_of(value reduction)
{
    value x = operand(reduction, 0);
    return is_widening_cast(x) ? operand(x, 0) : x;
}

static bool reduces_a_stack(value x)
{
    value stack = stack_of(x);
    bool does = stack->is.op == OP_CONCAT && onr_type_is_floating(x->type) &&
                (axis_set)x->is.integers[0] == axis_bit((int)stack->is.integers[0]);
    for (int i = 0; does && i < stack->is.operand_count; i++) {
        does = dim_is_always(operand(stack, i)->shape.sizes[stack->is.integers[0]], 1);
    }
    return does;
}

static value chain_of_pairs(value x)
{
    const opcode op = x->is.op == OP_REDUCE_MAXIMUM ? OP_MAXIMUM : OP_MINIMUM;
    value stack = stack_of(x);
    value chain = ir_cast(operand(stack, 0), x->type);
    for (int i = 1; i < stack->is.operand_count; i++) {
        chain = ir_binary(op, chain, ir_cast(operand(stack, i), x->type));
    }
    return chain;
}

/* ---- Its sign, and a test for NaN or infinity, read the bits of a 16-bit float, and need not
 * widen it. ---- */

static bool narrows_a_sign(value x)
{
    value sign = operand(x, 0);
    return sign->is.op == OP_SIGN && is_widening_cast(operand(sign, 0)) &&
           operand(operand(sign, 0), 0)->type == x->type;
}

static value sign_of_half(value x)
{
    return ir_unary(OP_SIGN, operand(operand(operand(x, 0), 0), 0));
}

static bool classifies_a_half(value x)
{
    return is_widening_cast(operand(x, 0)) &&
           (x->is.op == OP_IS_NAN ||
            (x->is.doubles[0] == INFINITY && x->is.doubles[1] == -INFINITY));
}

static value classify_bits(value x)
{
    value half = operand(operand(x, 0), 0);
    value infinity =
        ir_integer(x->graph, ONR_TYPE_UINT16, half->type == ONR_TYPE_FLOAT16 ? 0x7c00 : 0x7f80);
    value size =
        ir_binary(OP_BIT_AND, ir_binary(OP_BIT_CAST, half, infinity), ir_scalar(infinity, 0x7fff));
    return ir_binary(x->is.op == OP_IS_NAN ? OP_LESS : OP_EQUAL, infinity, size);
}

const family pointwise_families[] = {
    {OP_QUANTIZE, lower_quantization, has_float32_scale, .takes_any_type = true},
    {OP_DEQUANTIZE, .accepts = dequantizes_a_flip, .expand = dequantize_unflipped},
    {OP_DEQUANTIZE, lower_quantization, .accepts = has_float32_scale},
    {OP_FLIP_SIGN, .accepts = flips_needlessly, .takes_any_type = true, .expand = make_flipped},
    {OP_FLIP_SIGN, lower_quantization, .takes_any_type = true},
    {OP_DYNAMIC_GRID, .lower = lower_dynamic_grid},
    {OP_LOOK_UP, lower_int8_pointwise, .takes_any_type = true},
    {OP_QUANTIZED_POINTWISE, lower_int8_pointwise, .takes_any_type = true},
    {OP_REDUCE_MINIMUM, .accepts = reduces_a_stack, .takes_any_type = true,
     .expand = chain_of_pairs},
    {OP_REDUCE_MAXIMUM, .accepts = reduces_a_stack, .takes_any_type = true,
     .expand = chain_of_pairs},
    {OP_CAST, .accepts = narrows_a_sign, .takes_any_type = true, .expand = sign_of_half},
    {OP_IS_NAN, .accepts = classifies_a_half, .takes_any_type = true, .expand = classify_bits},
    {OP_IS_EITHER, .accepts = classifies_a_half, .takes_any_type = true, .expand = classify_bits},
    {OP_SIZES, lower_sizes, .takes_any_type = true},
    {0},
};
