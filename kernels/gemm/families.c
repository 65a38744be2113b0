/* Which nodes the kernels of this folder take. */
#include "kernels/gemm/block_quantized/block_quantized.h"
#include "kernels/gemm/int8/int8.h"
#include "kernels/gemm/lowerings.h"

const family gemm_families[] = {
    {OP_MATMUL, .accepts = is_outer_product, .takes_any_type = true,
     .expand = expand_outer_product},
    {OP_MATMUL, .accepts = is_narrow_matmul, .takes_any_type = true,
     .expand = expand_narrow_matmul},
    {OP_MATMUL, lower_matmul, .takes_any_type = true, .takes_epilogue = true},
    {OP_BLOCK_DEQUANTIZE, lower_block_dequantize, .accepts = accepts_block_dequantize},
    {OP_BLOCK_MATMUL, lower_block_matmul, accepts_block_matmul, .takes_epilogue = true},
    {OP_BLOCK_MATMUL_GRADIENT, lower_block_matmul_gradient, .accepts = accepts_block_matmul},
    {OP_EXPERT_MATMUL, lower_expert_matmul, .accepts = accepts_expert_matmul},
    {OP_EXPERT_BLOCK_MATMUL, lower_expert_matmul, .accepts = accepts_block_matmul},
    {OP_INTEGER_MATMUL, lower_integer_matmul, accepts_int8_matmul, .takes_epilogue = true,
     .takes_any_type = true},
    {0},
};
