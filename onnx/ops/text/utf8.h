/* Tensors of UTF-8 text. */
#ifndef ONNX_OPS_TEXT_UTF8_H
#define ONNX_OPS_TEXT_UTF8_H

#include "formats/utf8.h"
#include "graph/ops/host/call.h"

/* Fails for the first element of a tensor of strings that is not valid. */
onr_status utf8_require(const onr_tensor *strings);

/* Maps each character of x by itself, by Unicode's simple case mappings. */
value utf8_change_case(value x, bool to_upper);

#endif
