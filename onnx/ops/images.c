#include "onnx/call.h"

const operator_row image_operators[] = {
    {0},
};
