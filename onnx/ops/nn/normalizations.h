/* What onnx/ops/nn/normalizations.c shares with ONNX Runtime's fused normalisations. */
#ifndef ONNX_OPS_NN_NORMALIZATIONS_H
#define ONNX_OPS_NN_NORMALIZATIONS_H

#include "onnx/trace/call.h"

/* In float32 or wider, with size 1 along the normalised axes. */
typedef struct norm_statistics {
    value mean;
    value inverse_deviation;
} norm_statistics;

/* Over the axes from `axis` on. An RMS norm is not centred, and takes its mean to be zero. */
norm_statistics statistics_of(value x, int axis, double epsilon, bool is_centred);

#endif
