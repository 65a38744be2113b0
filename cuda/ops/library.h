/* What cuBLASLt's and cuDNN's steps share: their parameters, and the epilogue they can fuse. */
#ifndef CUDA_OPS_LIBRARY_H
#define CUDA_OPS_LIBRARY_H

#include "cuda/ops/program.h"

/* activation(product + residual + bias), all in the product's type. */
typedef struct library_epilogue {
    bool has_bias;
    bool has_residual;
    bool has_relu;
    bool has_gelu; /* The tanh form. */
} library_epilogue;

/* A step with an epilogue has all these views, and one without has the first three. Its binding
 * gives ONR_ERROR_UNSUPPORTED, with no message, if the library offers nothing. */
enum {
    LIBRARY_BIAS = 3,
    LIBRARY_RESIDUAL,
    LIBRARY_VIEWS
};

enum {
    LIBRARY_STATE_SIZE = 3072
};

typedef struct library_parameters {
    const gpu_function *plain; /* For where the library offers nothing, and there is no epilogue. */
    bool allows_tf32;
    bool is_channels_last;
    bool is_padded; /* A convolution's input holds its padding. */
    library_epilogue epilogue;
} library_parameters;

static inline bool has_epilogue(const kernel_call *call)
{
    return call->view_count == LIBRARY_VIEWS;
}

typedef struct epilogue_match {
    library_epilogue epilogue;
    int bias; /* These two are the builder's views, or 0. */
    int residual;
} epilogue_match;

/* Whether a group's members are such an epilogue, with the bias along this axis. The results must
 * have been placed. */
bool match_library_epilogue(const program_builder *b, int feature_axis, epilogue_match *found);

#endif
