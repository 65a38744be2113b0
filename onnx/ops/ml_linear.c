#include "onnx/call.h"

const operator_row ml_linear_operators[] = {
    {0},
};
