#include "onnx/call.h"

const operator_row ml_feature_operators[] = {
    {0},
};
