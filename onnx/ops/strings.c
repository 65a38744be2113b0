#include "onnx/call.h"

const operator_row string_operators[] = {
    {0},
};
