#include "onnx/call.h"

const operator_row ngram_operators[] = {
    {0},
};
