#include "onnx/call.h"

const operator_row loop_operators[] = {
    {0},
};
