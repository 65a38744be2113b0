/* The part of QDQ fusion for weight-only quantization. */
#ifndef GRAPH_PASSES_FUSE_QDQ_WEIGHTS_H
#define GRAPH_PASSES_FUSE_QDQ_WEIGHTS_H

#include "graph/passes/passes.h"

/* Turns each matmul by a dequantized constant into a block matmul, where `keeps` accepts that. */
void keep_weights_quantized(computation *c, composite_test *keeps, const void *argument);

#endif
