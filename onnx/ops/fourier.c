#include "onnx/call.h"

const operator_row fourier_operators[] = {
    {0},
};
