#include "onnx/call.h"

const operator_row container_operators[] = {
    {0},
};
