#include "onnx/call.h"

const operator_row ml_tree_operators[] = {
    {0},
};
