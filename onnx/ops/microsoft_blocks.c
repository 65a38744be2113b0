#include "onnx/call.h"

const operator_row microsoft_block_operators[] = {
    {0},
};
