/* Which nodes the kernels of this folder take. */
#include "kernels/conv/lowerings.h"
#include "kernels/gemm/int8/int8.h"

static bool has_floats(value x)
{
    return operand(x, 0)->type == ONR_TYPE_FLOAT32 || operand(x, 0)->type == ONR_TYPE_FLOAT64;
}

static bool accepts_col2im(value x)
{
    return has_floats(x) && accepts_pool(x);
}

/* It stores its pads, as a convolution does. */
static bool accepts_planar_pool(value x)
{
    return has_floats(x) && accepts_convolution(x);
}

static bool accepts_int8_pool(value x)
{
    return x->type == ONR_TYPE_UINT8 && accepts_pool(x);
}

static void lower_pool_in_its_layout(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    if (accepts_convolution(x) && suits_planar_pool(l, x)) {
        lower_planar_pool(isa, l, fused);
    } else if (x->type == ONR_TYPE_UINT8) {
        lower_int8_pool(isa, l, fused);
    } else {
        lower_pool(isa, l, fused);
    }
}

const family conv_families[] = {
    {OP_CONVOLUTION_INPUT_GRADIENT, .accepts = suits_overlap_add, .expand = expand_input_gradient},
    {OP_CONVOLUTION, lower_convolution, accepts_convolution, .takes_epilogue = true},
    {OP_CONVOLUTION_INPUT_GRADIENT, lower_input_gradient, accepts_convolution,
     .takes_epilogue = true},
    {OP_CONVOLUTION_WEIGHT_GRADIENT, lower_weight_gradient, .accepts = accepts_convolution},
    {OP_INTEGER_CONVOLUTION, lower_integer_convolution, accepts_integer_convolution,
     .takes_epilogue = true, .takes_any_type = true},
    {OP_COL2IM, lower_col2im, accepts_col2im, .takes_any_type = true},

    {OP_MAX_POOL, .accepts = is_global_pool, .expand = expand_global_pool, .takes_any_type = true},
    {OP_SUM_POOL, .accepts = is_global_pool, .expand = expand_global_pool, .takes_any_type = true},
    {OP_MAX_POOL, lower_pool_in_its_layout, .accepts = accepts_pool},
    {OP_MAX_POOL, lower_pool_in_its_layout, accepts_int8_pool, .takes_any_type = true},
    {OP_MAX_POOL, lower_planar_pool, accepts_planar_pool, .takes_any_type = true},
    {OP_SUM_POOL, lower_pool_in_its_layout, .accepts = accepts_pool},
    {OP_SUM_POOL, lower_planar_pool, accepts_planar_pool, .takes_any_type = true},
    {OP_MAX_POOL_INDICES, lower_planar_pool, accepts_planar_pool, .takes_any_type = true},
    {OP_MAX_POOL_GRADIENT, lower_pool, .accepts = accepts_pool},

    {OP_CONVOLUTION, .expand = expand_convolution, .takes_any_type = true},
    {OP_CONVOLUTION_INPUT_GRADIENT, .expand = expand_input_gradient, .takes_any_type = true},
    {OP_CONVOLUTION_WEIGHT_GRADIENT, .expand = expand_weight_gradient, .takes_any_type = true},
    {OP_MAX_POOL, .expand = expand_pool, .takes_any_type = true},
    {OP_SUM_POOL, .expand = expand_pool, .takes_any_type = true},
    {OP_MAX_POOL_INDICES, .expand = expand_max_pool_indices, .takes_any_type = true},
    {OP_MAX_POOL_GRADIENT, .expand = expand_max_pool_gradient, .takes_any_type = true},
    {OP_MAX_POOL_TANGENT, .expand = expand_max_pool_tangent, .takes_any_type = true},
    {0},
};
