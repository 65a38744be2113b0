/* Matmul through cuBLASLt. It is column-major, so it computes the transposed GEMM: its A is our
 * second operand, its B our first, and its result lies in memory as ours does. */
#include "base/arithmetic.h"
#include "cuda/ops/product.h"

/* What NVIDIA advises for the newest GPUs. A matmul takes only what its algorithm needs. */
#define MAX_WORKSPACE ((uint64_t)32 << 20)

typedef struct matmul_state {
    bool is_plain;
    matmul_arguments plain;

    /* The arrays follow the step's views. */
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t layouts[3];
    cublasLtMatmulHeuristicResult_t choice;
    loops calls; /* Over the leading axes that one call cannot cover. */
    strided call_strides[3];
} matmul_state;

_Static_assert(sizeof(matmul_state) <= LIBRARY_STATE_SIZE, "a product's step must hold it");

/* ---- The plain kernel ---- */

static onr_status bind_plain(const kernel_call *call, matmul_state *state)
{
    if (has_epilogue(call)) {
        return ONR_ERROR_UNSUPPORTED;
    }
    const int last = call->views->rank - 1;
    view views[] = {call->views[0], call->views[1], call->views[2]};
    code_want(((const library_parameters *)call->parameters)->plain);
    state->is_plain = true;
    state->plain.depth = views[1].shape[last];
    state->plain.steps[0] = views[1].strides[last];
    state->plain.steps[1] = views[2].strides[last - 1];
    views[1].strides[last] = 0;
    views[2].strides[last - 1] = 0;
    loops_merge(views, 3, axes_between(0, last + 1), &state->plain.over, state->plain.views);
    return ONR_OK;
}

/* ---- Describing a GEMM ---- */

/* A stack of matrices, in our terms. */
typedef struct matrices {
    int64_t rows;
    int64_t columns;
    int64_t row_stride;
    int64_t column_stride;
    int64_t batch_stride;
    int64_t address_bits; /* The OR of all byte offsets of a matrix's start. */
} matrices;

typedef struct gemm_problem {
    matrices of[3];
    int64_t batch;
} gemm_problem;

static void drop_loop(matmul_state *state, int dropped)
{
    state->calls.count /= state->calls.sizes[dropped].size;
    state->calls.sizes[dropped] = loops_divisor(1);
}

/* Where the second operand is broadcast, the innermost batch axis may merge into the rows. */
static void take_rows(matmul_state *state, gemm_problem *p)
{
    matrices *a = &p->of[1];
    const int64_t size = state->calls.sizes[0].size;
    const int64_t step = state->call_strides[1].strides[0];
    const bool rows_go_on = a->rows == 1 ? step >= a->columns : step == a->rows * a->row_stride;
    if (size > 1 && state->call_strides[2].strides[0] == 0 && rows_go_on &&
        (a->columns == 1 || a->column_stride == 1)) {
        a->row_stride = step / a->rows;
        a->rows *= size;
        p->of[0].rows = a->rows;
        p->of[0].row_stride = p->of[0].columns;
        drop_loop(state, 0);
    }
}

static void take_batch(matmul_state *state, gemm_problem *p)
{
    int longest = 0;
    for (int loop = 1; loop < state->calls.rank; loop++) {
        longest = state->calls.sizes[loop].size > state->calls.sizes[longest].size ? loop : longest;
    }
    p->batch = state->calls.sizes[longest].size;
    for (int i = 0; i < 3; i++) {
        p->of[i].batch_stride = state->call_strides[i].strides[longest];
    }
    drop_loop(state, longest);
}

static gemm_problem arrange(const kernel_call *call, matmul_state *state)
{
    const int rows = call->views->rank - 2;
    gemm_problem p;
    loops_merge(call->views, 3, axes_between(0, rows), &state->calls, state->call_strides);
    for (int i = 0; i < 3; i++) {
        const view *v = &call->views[i];
        p.of[i] = (matrices){v->shape[rows], v->shape[rows + 1], v->strides[rows],
                             v->strides[rows + 1], .address_bits = call->offsets[i]};
    }
    p.of[0].address_bits |= has_epilogue(call) ? call->offsets[LIBRARY_RESIDUAL] : 0;
    take_rows(state, &p);
    for (int loop = 0; loop < state->calls.rank; loop++) {
        for (int i = 0; i < 3 && state->calls.sizes[loop].size > 1; i++) {
            p.of[i].address_bits |=
                state->call_strides[i].strides[loop] * (int64_t)onr_type_size(call->views->type);
        }
    }
    take_batch(state, &p);
    return p;
}

static bool is_transposed(const matrices *m)
{
    return m->columns > 1 && m->column_stride != 1;
}

static cudaDataType library_type(onr_type type)
{
    switch (type) {
    case ONR_TYPE_FLOAT64:
        return CUDA_R_64F;
    case ONR_TYPE_FLOAT16:
        return CUDA_R_16F;
    case ONR_TYPE_BFLOAT16:
        return CUDA_R_16BF;
    default:
        return CUDA_R_32F;
    }
}

static cublasStatus_t describe_layout(cublasLtMatrixLayout_t layout, const matrices *m,
                                      onr_type type, int32_t batch)
{
    const bool transposes = is_transposed(m);
    const int64_t inner = transposes ? m->rows : m->columns;
    const int64_t outer = transposes ? m->columns : m->rows;
    const int64_t leading = larger(transposes ? m->column_stride : m->row_stride, inner);
    cublasStatus_t result = cublas.cublasLtMatrixLayoutInit_internal(
        layout, sizeof *layout, library_type(type), (uint64_t)inner, (uint64_t)outer, leading);
    if (result == CUBLAS_STATUS_SUCCESS && batch > 1) {
        result = cublas.cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                                         &batch, sizeof batch);
    }
    if (result == CUBLAS_STATUS_SUCCESS && batch > 1) {
        result = cublas.cublasLtMatrixLayoutSetAttribute(
            layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &m->batch_stride, sizeof(int64_t));
    }
    return result;
}

static cublasStatus_t set_bias(cublasLtMatmulDesc_t operation, const void *bias)
{
    return cublas.cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                                 (const void *)&bias, sizeof bias);
}

/* The heuristics take the bias's alignment from its address, so they get one that has no more. */
static cublasStatus_t describe_epilogue(const kernel_call *call, cublasLtMatmulDesc_t operation)
{
    const library_epilogue *wanted = &((const library_parameters *)call->parameters)->epilogue;
    const uint32_t flags = (wanted->has_bias ? CUBLASLT_EPILOGUE_BIAS : 0) |
                           (wanted->has_relu ? CUBLASLT_EPILOGUE_RELU : 0) |
                           (wanted->has_gelu ? CUBLASLT_EPILOGUE_GELU : 0);
    cublasStatus_t result = CUBLAS_STATUS_SUCCESS;
    if (flags) {
        result = cublas.cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_EPILOGUE,
                                                       &flags, sizeof flags);
    }
    if (result == CUBLAS_STATUS_SUCCESS && wanted->has_bias) {
        const uintptr_t like =
            (uintptr_t)alignment_of(call->offsets[LIBRARY_BIAS], DEVICE_ALIGNMENT);
        result = set_bias(operation, (const void *)like);
    }
    return result;
}

static cublasStatus_t describe_operation(const kernel_call *call, const gemm_problem *p,
                                         cublasLtMatmulDesc_t operation)
{
    const library_parameters *parameters = call->parameters;
    const onr_type type = call->views->type;
    const bool is_double = type == ONR_TYPE_FLOAT64;
    cublasComputeType_t compute = is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
    if (type == ONR_TYPE_FLOAT32 && parameters->allows_tf32) {
        compute = CUBLAS_COMPUTE_32F_FAST_TF32;
    }
    cublasStatus_t result = cublas.cublasLtMatmulDescInit_internal(
        operation, sizeof *operation, compute, is_double ? CUDA_R_64F : CUDA_R_32F);
    for (int i = 1; result == CUBLAS_STATUS_SUCCESS && i < 3; i++) {
        const int32_t transposition = is_transposed(&p->of[i]) ? CUBLAS_OP_T : CUBLAS_OP_N;
        result = cublas.cublasLtMatmulDescSetAttribute(
            operation, i == 1 ? CUBLASLT_MATMUL_DESC_TRANSB : CUBLASLT_MATMUL_DESC_TRANSA,
            &transposition, sizeof transposition);
    }
    return result == CUBLAS_STATUS_SUCCESS ? describe_epilogue(call, operation) : result;
}

static uint32_t declared_alignment(const matrices *m)
{
    return (uint32_t)alignment_of(m->address_bits, DEVICE_ALIGNMENT);
}

static cublasStatus_t describe_preference(const gemm_problem *p,
                                          cublasLtMatmulPreference_t preference)
{
    const uint64_t workspace = MAX_WORKSPACE;
    const struct {
        cublasLtMatmulPreferenceAttributes_t attribute;
        uint32_t number;
    } limits[] = {
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, declared_alignment(&p->of[2])},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, declared_alignment(&p->of[1])},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, declared_alignment(&p->of[0])},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, declared_alignment(&p->of[0])},
        /* The other split-K schemes round partial sums to the result's type. */
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
    };
    cublasStatus_t result =
        cublas.cublasLtMatmulPreferenceInit_internal(preference, sizeof *preference);
    if (result == CUBLAS_STATUS_SUCCESS) {
        result = cublas.cublasLtMatmulPreferenceSetAttribute(
            preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace, sizeof workspace);
    }
    for (size_t i = 0; result == CUBLAS_STATUS_SUCCESS && i < COUNT_OF(limits); i++) {
        result = cublas.cublasLtMatmulPreferenceSetAttribute(preference, limits[i].attribute,
                                                             &limits[i].number, sizeof(uint32_t));
    }
    return result;
}

/* This uses the library's heuristics for the GPU, and times nothing. */
static cublasStatus_t choose_algorithm(const kernel_call *call, matmul_state *state)
{
    const gemm_problem p = arrange(call, state);
    if (p.batch > INT32_MAX) {
        return CUBLAS_STATUS_NOT_SUPPORTED;
    }
    cublasLtMatrixLayout_t layouts = state->layouts;
    cublasLtMatmulPreferenceOpaque_t preference;
    cublasStatus_t result = describe_operation(call, &p, &state->operation);
    for (int i = 0; result == CUBLAS_STATUS_SUCCESS && i < 3; i++) {
        result = describe_layout(&layouts[i], &p.of[i], call->views->type, (int32_t)p.batch);
    }
    result = result == CUBLAS_STATUS_SUCCESS ? describe_preference(&p, &preference) : result;
    if (result != CUBLAS_STATUS_SUCCESS) {
        return result;
    }
    int found = 0;
    result = cublas.cublasLtMatmulAlgoGetHeuristic(call->queue->cublas, &state->operation,
                                                   &layouts[2], &layouts[1], layouts, layouts,
                                                   &preference, 1, &state->choice, &found);
    return result == CUBLAS_STATUS_SUCCESS && found == 0 ? CUBLAS_STATUS_NOT_SUPPORTED : result;
}

/* ---- The step ---- */

static onr_status bind_matmul(const kernel_call *call, size_t *scratch_size)
{
    matmul_state *state = call->state;
    if (!onr_type_is_floating(call->node->type) || view_count(&call->views[1]) == 0) {
        return bind_plain(call, state);
    }
    if (!call->queue->cublas) {
        cublasLtHandle_t handle = NULL;
        onr_status status = cublas_check(cublas.cublasLtCreate(&handle), "start cuBLASLt");
        if (status != ONR_OK) {
            return status;
        }
        call->queue->cublas = handle;
    }
    const cublasStatus_t result = choose_algorithm(call, state);
    /* However an epilogue is refused, the matmul is tried without it. */
    if (result == CUBLAS_STATUS_NOT_SUPPORTED ||
        (result != CUBLAS_STATUS_SUCCESS && has_epilogue(call))) {
        call->queue->counters.fallbacks += !has_epilogue(call);
        return bind_plain(call, state);
    }
    call->cost->launches = state->calls.count;
    *scratch_size = state->choice.workspaceSize;
    return cublas_check(result, "prepare a matmul in cuBLASLt");
}

static onr_status call_library(const kernel_call *call, matmul_state *state, int64_t number)
{
    static const double doubles[] = {1, 0};
    static const float floats[] = {1, 0};
    const bool is_double = call->views->type == ONR_TYPE_FLOAT64;
    char *starts[] = {call->views[0].data, call->views[1].data, call->views[2].data};
    for (int loop = 0; loop < state->calls.rank; loop++) {
        const int64_t bytes =
            number % state->calls.sizes[loop].size * (int64_t)onr_type_size(call->views->type);
        number /= state->calls.sizes[loop].size;
        for (int i = 0; i < 3; i++) {
            starts[i] += bytes * state->call_strides[i].strides[loop];
        }
    }
    const bool adds = ((const library_parameters *)call->parameters)->epilogue.has_residual;
    const char *addend =
        adds ? (char *)call->views[LIBRARY_RESIDUAL].data + (starts[0] - (char *)call->views->data)
             : starts[0];
    cublasLtMatrixLayout_t layouts = state->layouts;
    const size_t workspace_size = state->choice.workspaceSize;
    return cublas_check(
        cublas.cublasLtMatmul(
            call->queue->cublas, &state->operation, is_double ? (const void *)doubles : floats,
            starts[2], &layouts[2], starts[1], &layouts[1],
            is_double ? (const void *)(doubles + !adds) : floats + !adds, addend, layouts,
            starts[0], layouts, &state->choice.algo, workspace_size ? call->scratch : NULL,
            workspace_size, call->queue->stream),
        "run a matmul in cuBLASLt");
}

static onr_status run_matmul(const kernel_call *call)
{
    const library_parameters *parameters = call->parameters;
    matmul_state *state = call->state;
    if (state->is_plain) {
        loops_set_pointers(call->views, 3, state->plain.views);
        return queue_launch_elements(call, parameters->plain, state->plain.over.count,
                                     &state->plain);
    }
    onr_status status = ONR_OK;
    if (parameters->epilogue.has_bias) {
        status = cublas_check(set_bias(&state->operation, call->views[LIBRARY_BIAS].data),
                              "run a matmul in cuBLASLt");
    }
    for (int64_t number = 0; status == ONR_OK && number < state->calls.count; number++) {
        status = call_library(call, state, number);
    }
    return status;
}

static const kernel library_kernel = {"cublaslt", sizeof(matmul_state), .run = run_matmul,
                                      .try_to_bind = bind_matmul};
static const kernel plain_kernel = {"plain_matmul", sizeof(matmul_state), .run = run_matmul,
                                    .try_to_bind = bind_matmul};

/* ---- Lowering ---- */

/* A stride is a constant times some sizes, so one that is positive now is never negative, and is
 * zero only for an empty operand. Views never overlap, so neither do the rows. */
static bool has_plain_matrices(const placement *p)
{
    bool has_unit_stride = false;
    for (int axis = p->shape.rank - 2; axis < p->shape.rank; axis++) {
        const bool is_trivial = dim_is_always(p->shape.sizes[axis], 1);
        if (!is_trivial && p->strides[axis]->present <= 0) {
            return false;
        }
        has_unit_stride |= is_trivial || dim_is_always(p->strides[axis], 1);
    }
    return has_unit_stride;
}

/* Leading axes that step unevenly would take a call each, which costs more than a copy. */
static bool has_even_batches(const placement *p)
{
    dim expected = NULL;
    for (int axis = p->shape.rank - 3; axis >= 0; axis--) {
        if (dim_is_always(p->shape.sizes[axis], 1) || dim_is_always(p->strides[axis], 0)) {
            continue;
        }
        if (p->strides[axis]->present <= 0 || (expected && p->strides[axis] != expected)) {
            return false;
        }
        expected = dim_multiply(p->strides[axis], p->shape.sizes[axis]);
    }
    return true;
}

static placement place_for_library(lowering *l, value x)
{
    const placement p = lower_operand(l, x);
    if (has_plain_matrices(&p) && has_even_batches(&p)) {
        return p;
    }
    /* A copy that keeps the innermost axis reads and writes whole lines. */
    const int rows = p.shape.rank - 2;
    const axis_order order =
        order_with_innermost(p.shape.rank, dim_is_always(p.strides[rows], 1) ? rows : rows + 1);
    return lower_operand_in(l, x, &order);
}

void cuda_lower_matmul(const precision *chosen, lowering *l, const group *fused)
{
    value x = fused->anchor;
    const bool uses_library = onr_type_is_floating(x->type);
    if (uses_library && !cuda_require(x, LIBRARY_CUBLAS)) {
        return;
    }
    text declarations = {0};
    declare_type(&declarations, "element", x->type);
    product_form form = {uses_library ? &library_kernel : &plain_kernel,
                         {code_offer(l, x, "matmul", &declarations, source_of_matmul),
                          .allows_tf32 = chosen->allows_tf32},
                         .order = order_row_major(),
                         .feature_axis = x->shape.rank - 1};
    for (int i = 0; i < 2; i++) {
        form.operands[i] = (uses_library ? place_for_library : lower_operand)(l, operand(x, i));
    }
    if (!uses_library) {
        lower_note_fallback(l);
    }
    cuda_lower_product(chosen, l, fused, &form);
}
