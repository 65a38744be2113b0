#include "onnx/call.h"

const operator_row ml_label_operators[] = {
    {0},
};
