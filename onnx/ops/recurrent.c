#include "onnx/call.h"

const operator_row recurrent_operators[] = {
    {0},
};
