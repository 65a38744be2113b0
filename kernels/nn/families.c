/* Which nodes the kernels of this folder take. */
#include "kernels/nn/lowerings.h"

const family nn_families[] = {
    {OP_SOFTMAX, .lower = lower_softmax},
    {OP_LOG_SOFTMAX, .lower = lower_softmax},
    {OP_LAYER_NORM, .lower = lower_norm},
    {OP_RMS_NORM, .lower = lower_norm},
    {OP_ATTENTION, .lower = lower_attention},
    {OP_RECURRENT, .lower = lower_recurrent},
    {0},
};
