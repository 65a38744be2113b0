/* cuBLASLt's handles, heuristic and matmul. */
#include "tests/cuda/standins/cublaslt.h"

#include <inttypes.h>

enum {
    A,
    B,
    C,
    D,
    OPERANDS
};

enum {
    WANTED_WORKSPACE = 4096,
    WORKSPACE_ALIGNMENT = 256
};

typedef struct {
    uint32_t tag;
    uint32_t alignments[OPERANDS];
    uint32_t bias_alignment;
    uint64_t workspace;
    uint64_t problem_hash;
} algorithm_record;

typedef struct {
    cublasComputeType_t compute;
    const char *name;
    cudaDataType scale;
    cudaDataType input;
    cudaDataType output;
} type_row;

typedef struct {
    /* A is [batch, m, k], B is [batch, n, k], and C and D are [batch, n, m]. */
    view operands[OPERANDS];
    const type_row *types;
    uint32_t epilogue;
    uintptr_t bias;
    uint64_t hash;
    double alpha;
    double beta;
    uintptr_t workspace;
    size_t workspace_size;
} matmul_task;

static const type_row type_rows[] = {
    {CUBLAS_COMPUTE_32F, "CUBLAS_COMPUTE_32F", CUDA_R_32F, CUDA_R_32F, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F, "CUBLAS_COMPUTE_32F", CUDA_R_32F, CUDA_R_16F, CUDA_R_16F},
    {CUBLAS_COMPUTE_32F, "CUBLAS_COMPUTE_32F", CUDA_R_32F, CUDA_R_16F, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F, "CUBLAS_COMPUTE_32F", CUDA_R_32F, CUDA_R_16BF, CUDA_R_16BF},
    {CUBLAS_COMPUTE_32F, "CUBLAS_COMPUTE_32F", CUDA_R_32F, CUDA_R_16BF, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F_FAST_TF32, "CUBLAS_COMPUTE_32F_FAST_TF32", CUDA_R_32F, CUDA_R_32F,
     CUDA_R_32F},
    {CUBLAS_COMPUTE_64F, "CUBLAS_COMPUTE_64F", CUDA_R_64F, CUDA_R_64F, CUDA_R_64F},
};

static const char handle_kind[] = "cuBLASLt handle";
static const char *const operand_names[] = {"A", "B", "C", "D"};

size_t cublasLtGetVersion(void)
{
    return CUBLAS_VERSION;
}

const char *cublasLtGetStatusString(cublasStatus_t status)
{
    switch (status) {
    case CUBLAS_STATUS_SUCCESS:
        return "success";
    case CUBLAS_STATUS_NOT_SUPPORTED:
        return "the requested functionality is not supported";
    default:
        return "<unknown>";
    }
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle)
{
    LOCKED;
    *lightHandle = new_handle(handle_kind, sizeof(handle));
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle)
{
    LOCKED;
    check_handle(lightHandle, handle_kind);
    /* The real one synchronises the device. */
    finish_all_streams();
    ((handle *)lightHandle)->destroyed = true;
    return CUBLAS_STATUS_SUCCESS;
}

static element_type element_of(cudaDataType type)
{
    switch (type) {
    case CUDA_R_32F:
        return ELEMENT_F32;
    case CUDA_R_64F:
        return ELEMENT_F64;
    case CUDA_R_16F:
        return ELEMENT_F16;
    case CUDA_R_16BF:
        return ELEMENT_BF16;
    default:
        violation("data type %d is not modelled", type);
    }
}

static const type_row *find_types(const operation_record *operation, const layout_record *layouts)
{
    for (const type_row *row = type_rows; row < type_rows + COUNT(type_rows); row++) {
        if (operation->compute_type == (int)row->compute &&
            operation->scale_type == (int)row->scale && layouts[A].type == (int)row->input &&
            layouts[B].type == (int)row->input && layouts[C].type == (int)row->output &&
            layouts[D].type == (int)row->output) {
            return row;
        }
    }
    violation("compute type %d and scale type %d don't go with data types %d, %d, %d and %d",
              operation->compute_type, operation->scale_type, layouts[A].type, layouts[B].type,
              layouts[C].type, layouts[D].type);
}

static view view_of(const char *name, const layout_record *layout, bool by_rows)
{
    REQUIRE(layout->rows > 0 && layout->columns > 0 && layout->batch > 0, "%s is empty", name);
    REQUIRE(layout->leading >= layout->rows,
            "the leading dimension of %s, %" PRId64 ", is less than its %" PRId64 " rows", name,
            layout->leading, layout->rows);
    REQUIRE(layout->batch_stride >= 0, "the batch stride of %s is negative", name);
    view array = {0, element_of(layout->type), 3, {layout->batch}, {layout->batch_stride}};
    int row_axis = by_rows ? 1 : 2;
    array.sizes[row_axis] = layout->rows;
    array.strides[row_axis] = 1;
    array.sizes[3 - row_axis] = layout->columns;
    array.strides[3 - row_axis] = layout->leading;
    return array;
}

static void check_shapes(const view *operands)
{
    for (int i = 0; i < OPERANDS; i++) {
        REQUIRE(operands[i].sizes[0] == operands[D].sizes[0], "the batch counts differ");
    }
    REQUIRE(operands[A].sizes[2] == operands[B].sizes[2], "the inner sizes of A and B differ");
    for (int i = C; i <= D; i++) {
        REQUIRE(operands[i].sizes[2] == operands[A].sizes[1] &&
                    operands[i].sizes[1] == operands[B].sizes[1],
                "%s doesn't have the shape of A times B", operand_names[i]);
    }
    require_distinct_elements("D", &operands[D]);
}

static matmul_task describe(cublasLtMatmulDesc_t descriptor, const cublasLtMatrixLayout_t *given)
{
    operation_record operation;
    layout_record layouts[OPERANDS];
    read_record(&operation, sizeof operation, descriptor, OPERATION_TAG);
    bool by_rows[OPERANDS] = {operation.transposes[A] == CUBLAS_OP_N,
                              operation.transposes[B] == CUBLAS_OP_T};
    matmul_task problem = {0};
    for (int i = 0; i < OPERANDS; i++) {
        read_record(&layouts[i], sizeof layouts[i], given[i], LAYOUT_TAG);
        problem.operands[i] = view_of(operand_names[i], &layouts[i], by_rows[i]);
    }
    check_shapes(problem.operands);
    problem.types = find_types(&operation, layouts);
    problem.epilogue = operation.epilogue;
    problem.bias = operation.bias;
    operation.bias = 0;
    problem.hash = hash_bytes(hash_bytes(0, &operation, sizeof operation), layouts, sizeof layouts);
    return problem;
}

static bool is_supported(const view *array, uint32_t alignment)
{
    for (int axis = 1; axis < array->rank; axis++) {
        if (array->sizes[axis] > INT32_MAX || array->strides[axis] > INT32_MAX) {
            return false;
        }
    }
    return alignment >= element_size(array->type);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int *returnAlgoCount)
{
    LOCKED;
    check_handle(lightHandle, handle_kind);
    REQUIRE(requestedAlgoCount > 0, "no algorithm is requested");
    preference_record preferences;
    read_record(&preferences, sizeof preferences, preference, PREFERENCE_TAG);
    matmul_task problem =
        describe(operationDesc, (cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc});
    algorithm_record algorithm = {.tag = ALGORITHM_TAG, .problem_hash = problem.hash};
    algorithm.workspace =
        preferences.workspace < WANTED_WORKSPACE ? preferences.workspace : WANTED_WORKSPACE;
    /* It takes the bias to be as aligned as the address that it has now. */
    algorithm.bias_alignment = 1U << __builtin_ctzll(problem.bias | WORKSPACE_ALIGNMENT);
    *returnAlgoCount = 0;
    if (problem.epilogue != CUBLASLT_EPILOGUE_DEFAULT && refuses_epilogues()) {
        return problem.epilogue == CUBLASLT_EPILOGUE_BIAS ? CUBLAS_STATUS_NOT_SUPPORTED
                                                          : CUBLAS_STATUS_INVALID_VALUE;
    }
    for (int i = 0; i < OPERANDS; i++) {
        if (!is_supported(&problem.operands[i], preferences.alignments[i])) {
            return CUBLAS_STATUS_NOT_SUPPORTED;
        }
        algorithm.alignments[i] = preferences.alignments[i];
    }
    heuristicResultsArray[0] = (cublasLtMatmulHeuristicResult_t){
        .workspaceSize = algorithm.workspace, .state = CUBLAS_STATUS_SUCCESS, .wavesCount = 1};
    memcpy(&heuristicResultsArray[0].algo, &algorithm, sizeof algorithm);
    *returnAlgoCount = 1;
    return CUBLAS_STATUS_SUCCESS;
}

static view matrix_at(const view *array, int64_t index)
{
    view matrix = *array;
    matrix.address += index * array->strides[0] * element_size(array->type);
    matrix.sizes[0] = 1;
    return matrix;
}

/* It has D's type and an element for each of D's rows. */
static view bias_of(const matmul_task *task)
{
    const view *d = &task->operands[D];
    return (view){task->bias, d->type, 3, {1, d->sizes[1], d->sizes[2]}, {0, 0, 1}};
}

static void multiply(const matmul_task *task, int64_t index)
{
    view matrices[OPERANDS];
    for (int i = 0; i < OPERANDS; i++) {
        matrices[i] = matrix_at(&task->operands[i], index);
    }
    bool as_tf32 = task->types->compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    int64_t rows = matrices[A].sizes[1];
    int64_t columns = matrices[B].sizes[1];
    int64_t depth = matrices[A].sizes[2];
    double *a = gather(&matrices[A], as_tf32);
    double *b = gather(&matrices[B], as_tf32);
    double *sums = zeroed(rows * columns * sizeof *sums);
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++) {
            sums[column * rows + row] = dot(a + row * depth, b + column * depth, depth);
        }
    }
    const view bias = bias_of(task);
    const fused_epilogue after = {task->epilogue & CUBLASLT_EPILOGUE_BIAS ? &bias : NULL, NULL,
                                  task->epilogue & CUBLASLT_EPILOGUE_RELU,
                                  task->epilogue & CUBLASLT_EPILOGUE_GELU};
    blend(&matrices[D], task->alpha, sums, task->beta, &matrices[C], &after);
    free(sums);
    free(b);
    free(a);
}

static void run_matmul(void *queued)
{
    const matmul_task *task = queued;
    poison_workspace(task->workspace, task->workspace_size);
    for (int64_t index = 0; index < task->operands[D].sizes[0]; index++) {
        multiply(task, index);
    }
}

static void check_operands(matmul_task *task, const algorithm_record *algorithm)
{
    view *operands = task->operands;
    if (task->beta == 0 && !operands[C].address) {
        operands[C] = operands[D];
    }
    for (int i = 0; i < OPERANDS; i++) {
        require_operand(operand_names[i], &operands[i], algorithm->alignments[i]);
    }
    if (task->epilogue & CUBLASLT_EPILOGUE_BIAS) {
        const view bias = bias_of(task);
        require_operand("the bias", &bias, algorithm->bias_alignment);
        require_apart("the bias and D", &bias, &operands[D]);
    }
    require_apart("A and D", &operands[A], &operands[D]);
    require_apart("B and D", &operands[B], &operands[D]);
    if (operands[C].address == operands[D].address) {
        REQUIRE(memcmp(operands[C].strides, operands[D].strides, sizeof operands->strides) == 0,
                "C and D are one matrix with two layouts");
    } else {
        require_apart("C and D", &operands[C], &operands[D]);
    }
    REQUIRE(task->workspace_size >= algorithm->workspace,
            "the workspace has %zu bytes but the algorithm needs %" PRIu64, task->workspace_size,
            algorithm->workspace);
    require_workspace(task->workspace, task->workspace_size, WORKSPACE_ALIGNMENT, operands,
                      OPERANDS);
}

static double read_scale(const char *name, const matmul_task *task, const void *scale)
{
    element_type type = element_of(task->types->scale);
    require_host_pointer(name, scale);
    require_aligned(name, (uintptr_t)scale, element_size(type));
    return load_element(type, scale, 0);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): A to D are indices here. */
cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t Adesc,
                              const void *b, cublasLtMatrixLayout_t Bdesc, const void *beta,
                              const void *c, cublasLtMatrixLayout_t Cdesc, void *d,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspaceSizeInBytes, cudaStream_t stream)
{
    LOCKED;
    check_handle(lightHandle, handle_kind);
    matmul_task task =
        describe(computeDesc, (cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc});
    algorithm_record algorithm;
    read_record(&algorithm, sizeof algorithm, algo, ALGORITHM_TAG);
    REQUIRE(algorithm.problem_hash == task.hash, "the algorithm was chosen for other descriptors");
    const void *addresses[] = {a, b, c, d};
    for (int i = 0; i < OPERANDS; i++) {
        task.operands[i].address = (uintptr_t)addresses[i];
    }
    task.alpha = read_scale("alpha", &task, alpha);
    task.beta = read_scale("beta", &task, beta);
    task.workspace = (uintptr_t)workspace;
    task.workspace_size = workspaceSizeInBytes;
    check_operands(&task, &algorithm);
    *(matmul_task *)enqueue(stream, run_matmul, sizeof task) = task;
    log_event("matmul %s", task.types->name);
    return CUBLAS_STATUS_SUCCESS;
}
