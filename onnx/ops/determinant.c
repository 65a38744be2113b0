#include "onnx/call.h"

const operator_row determinant_operators[] = {
    {0},
};
