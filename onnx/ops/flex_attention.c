#include "onnx/call.h"

const operator_row flex_attention_operators[] = {
    {0},
};
