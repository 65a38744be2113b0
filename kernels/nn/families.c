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
    {0},
};
