/* Uses of cuBLASLt and cuDNN. */
#include "tests/cuda/standins/misuse.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static cublasLtMatrixLayoutOpaque_t layout(int rows, int columns, int leading)
{
    cublasLtMatrixLayoutOpaque_t opaque;
    CALL(cublasLtMatrixLayoutInit_internal, &opaque, sizeof opaque, CUDA_R_32F, rows, columns,
         leading);
    return opaque;
}

static cublasLtMatmulDescOpaque_t transposing_a(void)
{
    cublasLtMatmulDescOpaque_t operation;
    int32_t transposed = CUBLAS_OP_T;
    CALL(cublasLtMatmulDescInit_internal, &operation, sizeof operation,
         fault("tf32") ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
    CALL(cublasLtMatmulDescSetAttribute, &operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
         fault("attribute-size") ? 1 : sizeof transposed);
    return operation;
}

static void set_bias(cublasLtMatmulDesc_t operation, CUdeviceptr bias)
{
    const uint32_t epilogue = CUBLASLT_EPILOGUE_RELU_BIAS;
    CALL(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue,
         sizeof epilogue);
    CALL(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias,
         sizeof bias);
}

void use_matmul(void)
{
    /* By columns. 4097 needs more bits than TF32 has, and beta = 0 must hide the NaN. */
    const float a[] = {1, 2, 3, -1, 4, 5, 4097, -1, -1};
    const float b[] = {1, 0, 2, 0, 1, -1};
    float d[] = {NAN, NAN, NAN, NAN};
    const float alpha = 2;
    const float beta = 0;
    cublasLtHandle_t handle = NULL;
    CALL(cublasLtCreate, &handle);
    cublasLtMatmulDescOpaque_t operation = transposing_a();
    const CUdeviceptr bias = upload((const float[]){5, -6, 0}, 3 * sizeof(float));
    set_bias(&operation, bias);
    cublasLtMatrixLayoutOpaque_t a_layout = layout(3, 2, fault("leading-dimension") ? 2 : 4);
    cublasLtMatrixLayoutOpaque_t b_layout = layout(3, 2, 3 + fault("matmul-overrun"));
    cublasLtMatrixLayoutOpaque_t d_layout = layout(2, 2, 2);
    cublasLtMatmulPreferenceOpaque_t preference;
    uint64_t capacity = 1 << 20;
    CALL(cublasLtMatmulPreferenceInit_internal, &preference, sizeof preference);
    CALL(cublasLtMatmulPreferenceSetAttribute, &preference,
         CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &capacity, sizeof capacity);
    cublasLtMatmulHeuristicResult_t choice;
    int count = 0;
    CALL(cublasLtMatmulAlgoGetHeuristic, handle, &operation, &a_layout, &b_layout, &d_layout,
         &d_layout, &preference, 1, &choice, &count);
    if (fault("foreign-algorithm")) {
        a_layout = layout(3, 2, 3);
    }
    set_bias(&operation, bias + (fault("misaligned-bias") ? sizeof(float) : 0));
    CUdeviceptr workspace = 0;
    CALL(cuMemAlloc, &workspace, choice.workspaceSize);
    CUdeviceptr left = upload(a, sizeof a) + (fault("misaligned-operand") ? sizeof *a : 0);
    CUdeviceptr right = upload(b, sizeof b);
    CUdeviceptr result = upload(d, sizeof d);
    CALL(cublasLtMatmul, handle, &operation, &alpha, as_pointer(left), &a_layout, as_pointer(right),
         &b_layout, &beta, as_pointer(result), &d_layout, as_pointer(result), &d_layout,
         &choice.algo, as_pointer(workspace), choice.workspaceSize - fault("matmul-workspace"),
         stream);
    CALL(cuMemcpyDtoHAsync, d, result, sizeof d, stream);
    expect(d[0] == 19 && d[1] == 16390 && d[2] == 3 && d[3] == 0, "wrong matmul");
    CALL(cublasLtDestroy, handle);
}

typedef cudnnBackendDescriptor_t descriptor;

/* Two groups, a stride, a dilation, and more padding before than after. */
static const int64_t shapes[3][4] = {{2, 4, 5, 6}, {6, 2, 2, 3}, {2, 6, 3, 4}};
static const int64_t strides[] = {2, 1};
static const int64_t dilations[] = {1, 2};
static const int64_t before[] = {1, 1};
static const int64_t after[] = {0, 1}; /* With `before` in its place, the shapes are the same. */

enum {
    X,
    W,
    Y,
    CAPACITY = 256
};

#define FORWARD(name) CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_##name
#define DATA(name) CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_##name
#define FILTER(name) CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_##name

/* By the tensor that is computed. */
static const struct {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t names[6];
} directions[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     {DATA(DX), DATA(W), DATA(DY), DATA(CONV_DESC), DATA(ALPHA), DATA(BETA)}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     {FILTER(X), FILTER(DW), FILTER(DY), FILTER(CONV_DESC), FILTER(ALPHA), FILTER(BETA)}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     {FORWARD(X), FORWARD(W), FORWARD(Y), FORWARD(CONV_DESC), FORWARD(ALPHA), FORWARD(BETA)}},
};

static descriptor create(cudnnBackendDescriptorType_t type)
{
    descriptor created = NULL;
    CALL(cudnnBackendCreateDescriptor, type, &created);
    return created;
}

static descriptor finalize(descriptor target)
{
    CALL(cudnnBackendFinalize, target);
    return target;
}

static void set_integers(descriptor target, cudnnBackendAttributeName_t name, int count,
                         const int64_t *values)
{
    CALL(cudnnBackendSetAttribute, target, name, CUDNN_TYPE_INT64, count, values);
}

static void set_descriptor(descriptor target, cudnnBackendAttributeName_t name, descriptor value)
{
    CALL(cudnnBackendSetAttribute, target, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &value);
}

static descriptor describe_tensor(int64_t role)
{
    const int64_t *shape = shapes[role];
    int64_t steps[] = {shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1};
    descriptor tensor = create(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    CALL(cudnnBackendSetAttribute, tensor, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1,
         &(cudnnDataType_t){CUDNN_DATA_FLOAT});
    set_integers(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, 4, shape);
    set_integers(tensor, CUDNN_ATTR_TENSOR_STRIDES, 4, steps);
    set_integers(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, 1, &role);
    set_integers(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 1, &(int64_t){16});
    return finalize(tensor);
}

static descriptor describe_window(int result)
{
    const bool is_even = result == W && !fault("uneven-pads");
    descriptor window = create(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    CALL(cudnnBackendSetAttribute, window, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
         1, &(cudnnDataType_t){CUDNN_DATA_FLOAT});
    CALL(cudnnBackendSetAttribute, window, CUDNN_ATTR_CONVOLUTION_CONV_MODE,
         CUDNN_TYPE_CONVOLUTION_MODE, 1, &(cudnnConvolutionMode_t){CUDNN_CROSS_CORRELATION});
    set_integers(window, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 1, &(int64_t){2});
    set_integers(window, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 2, before);
    set_integers(window, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 2, is_even ? before : after);
    set_integers(window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 2, strides);
    set_integers(window, CUDNN_ATTR_CONVOLUTION_DILATIONS, 2, dilations);
    return finalize(window);
}

static descriptor describe_graph(cudnnHandle_t handle, int result)
{
    const cudnnBackendAttributeName_t *names = directions[result].names;
    descriptor parts[] = {describe_tensor(X), describe_tensor(W), describe_tensor(Y),
                          describe_window(result)};
    descriptor operation = create(directions[result].type);
    for (int i = 0; i < 4; i++) {
        set_descriptor(operation, names[i], parts[i]);
    }
    CALL(cudnnBackendSetAttribute, operation, names[4], CUDNN_TYPE_FLOAT, 1, &(float){1});
    CALL(cudnnBackendSetAttribute, operation, names[5], CUDNN_TYPE_FLOAT, 1, &(float){1});
    descriptor graph = create(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    set_descriptor(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, finalize(operation));
    for (int i = 0; i < 4; i++) {
        CALL(cudnnBackendDestroyDescriptor, parts[i]);
    }
    if (!fault("no-handle")) {
        CALL(cudnnBackendSetAttribute, graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE,
             1, &handle);
    }
    return finalize(graph);
}

/* The first plan that finalises and wants a workspace. */
static descriptor choose_plan(cudnnHandle_t handle, descriptor graph, int64_t *workspace_size)
{
    descriptor heuristics = create(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    set_descriptor(heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
    CALL(cudnnBackendSetAttribute, heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1,
         &(cudnnBackendHeurMode_t){CUDNN_HEUR_MODE_A});
    descriptor choices[32];
    for (int i = 0; i < 32; i++) {
        choices[i] = create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    }
    int64_t count = 0;
    CALL(cudnnBackendGetAttribute, finalize(heuristics), CUDNN_ATTR_ENGINEHEUR_RESULTS,
         CUDNN_TYPE_BACKEND_DESCRIPTOR, 32, &count, choices);
    for (int i = 0; i < count; i++) {
        descriptor plan = create(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        CALL(cudnnBackendSetAttribute, plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1,
             &handle);
        set_descriptor(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, choices[i]);
        if (FIND(cudnnBackendFinalize)(plan) == CUDNN_STATUS_SUCCESS) {
            CALL(cudnnBackendGetAttribute, plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                 CUDNN_TYPE_INT64, 1, &(int64_t){0}, workspace_size);
            if (*workspace_size > 1) {
                return plan;
            }
        }
    }
    expect(false, "no plan");
    return NULL;
}

/* Adds each product of two tensors' elements to the element of the third that it belongs with. */
static void convolve(float values[3][CAPACITY], int result)
{
    for (int y = 0; y < 2 * 6 * 3 * 4; y++) {
        int filter = y / 12 % 6;
        for (int tap = 0; tap < 2 * 2 * 3; tap++) {
            int64_t row = y / 4 % 3 * strides[0] + tap / 3 % 2 * dilations[0] - before[0];
            int64_t column = y % 4 * strides[1] + tap % 3 * dilations[1] - before[1];
            int64_t plane = y / 72 * 4 + filter / 3 * 2 + tap / 6;
            if (row >= 0 && row < 5 && column >= 0 && column < 6) {
                float *terms[] = {&values[X][plane * 30 + row * 6 + column],
                                  &values[W][filter * 12 + tap], &values[Y][y]};
                *terms[result] += *terms[(result + 1) % 3] * *terms[(result + 2) % 3];
            }
        }
    }
}

static void use_convolution(cudnnHandle_t handle, int result)
{
    int64_t workspace_size = 0;
    descriptor plan = choose_plan(handle, describe_graph(handle, result), &workspace_size);
    float values[3][CAPACITY];
    CUdeviceptr addresses[3];
    for (int role = X; role <= Y; role++) {
        for (int i = 0; i < CAPACITY; i++) {
            values[role][i] = (float)((i * i + role) % 11 - 5);
        }
        addresses[role] = upload(values[role], sizeof values[role]);
    }
    addresses[X] += fault("misaligned-tensor") ? sizeof(float) : 0;
    CUdeviceptr workspace = 0;
    CALL(cuMemAlloc, &workspace, workspace_size - fault("convolution-workspace"));
    descriptor pack = create(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    set_integers(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, 3,
                 (int64_t[]){X, W, Y + fault("wrong-uid")});
    CALL(cudnnBackendSetAttribute, pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
         3, addresses);
    CALL(cudnnBackendSetAttribute, pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1,
         &workspace);
    CALL(cudnnBackendExecute, handle, plan, finalize(pack));
    float received[CAPACITY];
    CALL(cuMemcpyDtoHAsync, received, addresses[result], sizeof received, stream);
    convolve(values, result);
    for (int i = 0; i < CAPACITY; i++) {
        expect(received[i] == values[result][i], "wrong convolution");
    }
}

void use_convolutions(void)
{
    cudnnHandle_t handle = NULL;
    CALL(cudnnCreate, &handle);
    CALL(cudnnSetStream, handle, stream);
    for (int result = Y; result >= X; result--) {
        use_convolution(handle, result);
    }
    CALL(cudnnDestroy, handle);
}
