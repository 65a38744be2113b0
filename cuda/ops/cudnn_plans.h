/* cuDNN's execution plans for convolutions, made through its graph API and cached by problem. A set
 * serves one stream, and owns its handle and plans. */
#ifndef CUDA_OPS_CUDNN_PLANS_H
#define CUDA_OPS_CUDNN_PLANS_H

#include "base/table.h"
#include "cuda/driver/libraries.h"

enum {
    MAX_ENGINE_RANK = 5
};

/* The three tensors of a convolution, whichever of them is to be computed. */
typedef enum tensor_role {
    ROLE_INPUT,
    ROLE_FILTER,
    ROLE_OUTPUT,
    ROLE_COUNT
} tensor_role;

/* A forward convolution's epilogue has two more. */
enum {
    TENSOR_BIAS = ROLE_COUNT,
    TENSOR_RESIDUAL,
    MAX_ENGINE_TENSORS
};

/* It is compared as bytes, so all its fields are 64-bit and those past the rank are zero. */
typedef struct convolution_problem {
    int64_t computed; /* A role. */
    int64_t type;
    int64_t allows_tf32;
    int64_t rank; /* 4 or 5. */
    int64_t sizes[ROLE_COUNT][MAX_ENGINE_RANK];
    int64_t strides[ROLE_COUNT][MAX_ENGINE_RANK];
    int64_t alignments[ROLE_COUNT];
    int64_t pads_before[MAX_ENGINE_RANK - 2];
    int64_t pads_after[MAX_ENGINE_RANK - 2];
    int64_t steps[MAX_ENGINE_RANK - 2];
    int64_t dilations[MAX_ENGINE_RANK - 2];

    /* The epilogue, relu(output + residual + bias). Each is 0 if that part is absent, and there is
     * none without a bias. */
    int64_t bias_alignment;
    int64_t residual_alignment;
    int64_t has_relu;
} convolution_problem;

typedef struct engine engine;

/* Zeroed, it is empty and ready. */
typedef struct engine_set {
    cudnnHandle_t handle;
    table by_problem;
} engine_set;

/* Finds the best-ranked engine that is deterministic, as precise as asked, and already compiled, or
 * sets NULL if there is none. It lasts until the next search. */
onr_status engine_find(engine_set *set, CUstream stream, const convolution_problem *problem,
                       const engine **found);

size_t engine_workspace_size(const engine *e);

/* The tensors are in the order of their roles. */
onr_status engine_run(const engine_set *set, const engine *e, void *const *tensors,
                      void *workspace);

/* Moves the set to another stream. */
onr_status engines_use_stream(const engine_set *set, CUstream stream);

void engines_close(engine_set *set);

#endif
