/* The operators that split each string into a row of pieces. Their table rows are in strings.c. */
#ifndef ONNX_OPS_TEXT_TOKENS_H
#define ONNX_OPS_TEXT_TOKENS_H

#include "graph/ops/host/call.h"
#include "onnx/trace/call.h"

value string_split(const call *c);
value tokenizer(const call *c);

#endif
