/* Which nodes the kernels of this folder take. */
#include "kernels/conv/lowerings.h"
#include "kernels/gemm/int8/int8.h"

static bool accepts_int8_pool(value x)
{
    return x->type == ONR_TYPE_UINT8 && accepts_pool(x);
}

const family conv_families[] = {
    {OP_CONVOLUTION, lower_convolution, accepts_convolution, .takes_epilogue = true},
    {OP_CONVOLUTION_INPUT_GRADIENT, lower_input_gradient, accepts_convolution,
     .takes_epilogue = true},
    {OP_CONVOLUTION_WEIGHT_GRADIENT, lower_weight_gradient, .accepts = accepts_convolution},
    {OP_INTEGER_CONVOLUTION, lower_integer_convolution, accepts_integer_convolution,
     .takes_epilogue = true, .takes_any_type = true},
    {OP_MAX_POOL, lower_pool, .accepts = accepts_pool},
    {OP_MAX_POOL, lower_int8_pool, accepts_int8_pool, .takes_any_type = true},
    {OP_SUM_POOL, lower_pool, .accepts = accepts_pool},
    {OP_MAX_POOL_GRADIENT, lower_pool, .accepts = accepts_pool},
    {0},
};
