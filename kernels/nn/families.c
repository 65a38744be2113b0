/* Which nodes the kernels of this folder take. */
#include "kernels/nn/lowerings.h"

const family nn_families[] = {
    {OP_SOFTMAX, lower_softmax, .takes_epilogue = true, .converts_operand = true},
    {OP_LOG_SOFTMAX, lower_softmax, .takes_epilogue = true, .converts_operand = true},
    {OP_LAYER_NORM, lower_norm, .takes_epilogue = true, .converts_operand = true},
    {OP_RMS_NORM, lower_norm, .takes_epilogue = true, .converts_operand = true},
    {OP_ATTENTION, .lower = lower_attention},
    {OP_ROTARY, lower_rotary, .converts_operand = true},
    {OP_LINEAR_ATTENTION, .lower = lower_linear_attention},
    {OP_RECURRENT, .lower = lower_recurrent},
    {OP_ATTENTION_STATISTICS, .lower = lower_attention},
    {OP_ATTENTION_GRADIENT, .lower = lower_attention_gradient},
    {OP_RECURRENT_GATES, .lower = lower_recurrent},
    {OP_RECURRENT_GRADIENT, .lower = lower_recurrent_gradient},
    {OP_NORM_GRADIENT, .lower = lower_norm_gradient},
    {OP_SOFTMAX_GRADIENT, lower_softmax_gradient, .accepts = is_along_last_axis},
    {OP_CROSS_ENTROPY, .lower = lower_cross_entropy},
    {OP_ADAM, .lower = lower_adam},
    {0},
};
