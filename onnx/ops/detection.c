#include "onnx/call.h"

const operator_row detection_operators[] = {
    {0},
};
