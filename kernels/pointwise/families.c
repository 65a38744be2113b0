/* Which nodes the kernels of this folder take, apart from those that fit a program. */
#include "kernels/gemm/int8/int8.h"
#include "kernels/pointwise/program.h"

const family pointwise_families[] = {
    {OP_QUANTIZE, lower_int8_pointwise, accepts_conversion, .takes_any_type = true},
    {OP_DEQUANTIZE, lower_int8_pointwise, .accepts = accepts_conversion},
    {OP_FLIP_SIGN, lower_int8_pointwise, .takes_any_type = true},
    {OP_LOOK_UP, lower_int8_pointwise, .takes_any_type = true},
    {OP_QUANTIZED_POINTWISE, lower_int8_pointwise, .takes_any_type = true},
    {OP_SIZES, lower_sizes, .takes_any_type = true},
    {0},
};
