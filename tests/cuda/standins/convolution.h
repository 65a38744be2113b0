/* A convolution or one of its gradients, as cuDNN's descriptors state it, and its arithmetic. */
#ifndef TESTS_CUDA_STANDINS_CONVOLUTION_H
#define TESTS_CUDA_STANDINS_CONVOLUTION_H

#include "tests/cuda/standins/standins.h"

/* The tensors of the forward convolution. A gradient takes the place of its tensor. */
typedef enum {
    ROLE_X,
    ROLE_W,
    ROLE_Y,
    ROLES
} role;

enum {
    MAX_SPATIAL = MAX_RANK - 2,
    MAX_ADDENDS = 2
};

typedef struct {
    int64_t padding[MAX_SPATIAL];
    int64_t padding_after[MAX_SPATIAL];
    int64_t strides[MAX_SPATIAL];
    int64_t dilations[MAX_SPATIAL];
    /* True convolution, as opposed to cross-correlation. */
    bool flipped;
} window;

typedef struct {
    view tensors[ROLES];
    role result;
    window geometry;
    double alpha;
    double beta;
    bool as_tf32;
    view addends[MAX_ADDENDS]; /* With the result's sizes. */
    int addend_count;
    bool has_relu;
    uintptr_t workspace;
    size_t workspace_size;
} convolution;

/* Takes a `convolution`, from the queue. */
void run_convolution(void *queued);

#endif
