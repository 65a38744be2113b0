#include "cuda/ops/cudnn_plans.h"

#include <string.h>

#include "base/error.h"
#include "base/memory.h"

enum {
    MAX_CANDIDATES = 64,
    MAX_CACHED_ENGINES = 4096,
    MAX_OPERATIONS = 4,
    MAX_PARTS = 24
};

#define MAX_WORKSPACE ((int64_t)1 << 30)

typedef cudnnBackendDescriptor_t descriptor;

struct engine {
    convolution_problem problem;
    descriptor plan; /* NULL if cuDNN has none. */
    int64_t workspace_size;

    /* What the plan was made from, in order. cuDNN does not say that it may outlive them. */
    int part_count;
    descriptor parts[MAX_PARTS];
};

/* ---- Descriptors ---- */

typedef struct attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *elements;
} attribute;

/* Newer releases would rather have a description of the device than the handle, but only the handle
 * works in all of cuDNN 9. Nothing has replaced the request to keep a NaN. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
static const cudnnBackendAttributeName_t graph_handle = CUDNN_ATTR_OPERATIONGRAPH_HANDLE;
static const cudnnBackendAttributeName_t plan_handle = CUDNN_ATTR_EXECUTION_PLAN_HANDLE;
static const cudnnNanPropagation_t propagation = CUDNN_PROPAGATE_NAN;
static const attribute propagates_nan = {CUDNN_ATTR_POINTWISE_NAN_PROPAGATION,
                                         CUDNN_TYPE_NAN_PROPOGATION, 1, &propagation};
#pragma GCC diagnostic pop

static void destroy(descriptor made)
{
    if (made) {
        (void)cudnn.cudnnBackendDestroyDescriptor(made);
    }
}

/* Leaves NULL after a failure. */
static cudnnStatus_t describe(cudnnBackendDescriptorType_t kind, const attribute *attributes,
                              size_t count, descriptor *made)
{
    *made = NULL;
    cudnnStatus_t result = cudnn.cudnnBackendCreateDescriptor(kind, made);
    for (size_t i = 0; result == CUDNN_STATUS_SUCCESS && i < count; i++) {
        const attribute *a = &attributes[i];
        result = cudnn.cudnnBackendSetAttribute(*made, a->name, a->type, a->count, a->elements);
    }
    result = result == CUDNN_STATUS_SUCCESS ? cudnn.cudnnBackendFinalize(*made) : result;
    if (result != CUDNN_STATUS_SUCCESS) {
        destroy(*made);
        *made = NULL;
    }
    return result;
}

/* The first failure sticks, so the steps below need no checks between them. */
typedef struct builder {
    engine *made;
    cudnnHandle_t handle;
    cudnnStatus_t result;
} builder;

static descriptor add_part(builder *b, cudnnBackendDescriptorType_t kind,
                           const attribute *attributes, size_t count)
{
    descriptor part = NULL;
    if (b->result == CUDNN_STATUS_SUCCESS) {
        b->result = describe(kind, attributes, count, &part);
        b->made->parts[b->made->part_count++] = part;
    }
    return part;
}

static cudnnDataType_t library_type(int64_t type)
{
    switch (type) {
    case ONR_TYPE_FLOAT64:
        return CUDNN_DATA_DOUBLE;
    case ONR_TYPE_FLOAT16:
        return CUDNN_DATA_HALF;
    case ONR_TYPE_BFLOAT16:
        return CUDNN_DATA_BFLOAT16;
    default:
        return CUDNN_DATA_FLOAT;
    }
}

/* A virtual tensor passes between two operations, in float32, and takes an id after these. */
static const int64_t tensor_ids[MAX_ENGINE_TENSORS] = {1, 2, 3, 4, 5};

typedef struct tensor_form {
    int64_t id;
    const int64_t *sizes;
    const int64_t *strides;
    int64_t alignment;
} tensor_form;

static descriptor add_any_tensor(builder *b, tensor_form form)
{
    const convolution_problem *p = &b->made->problem;
    const bool is_virtual = form.id > MAX_ENGINE_TENSORS;
    const cudnnDataType_t type = is_virtual ? CUDNN_DATA_FLOAT : library_type(p->type);
    const attribute attributes[] = {
        {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type},
        {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, p->rank, form.sizes},
        {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, p->rank, form.strides},
        {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &form.id},
        {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &form.alignment},
        {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, &is_virtual},
    };
    return add_part(b, CUDNN_BACKEND_TENSOR_DESCRIPTOR, attributes, COUNT_OF(attributes));
}

static tensor_form form_of(const builder *b, tensor_role role)
{
    const convolution_problem *p = &b->made->problem;
    return (tensor_form){tensor_ids[role], p->sizes[role], p->strides[role], p->alignments[role]};
}

static descriptor add_tensor(builder *b, tensor_role role)
{
    return add_any_tensor(b, form_of(b, role));
}

static descriptor add_output(builder *b, bool is_virtual)
{
    tensor_form form = form_of(b, ROLE_OUTPUT);
    form.id = is_virtual ? MAX_ENGINE_TENSORS + 1 + b->made->part_count : form.id;
    return add_any_tensor(b, form);
}

static descriptor add_bias(builder *b)
{
    const convolution_problem *p = &b->made->problem;
    const int64_t channels = p->sizes[ROLE_OUTPUT][1];
    const int64_t outer = p->strides[ROLE_OUTPUT][p->rank - 1] > 1 ? channels : 1;
    const int64_t sizes[MAX_ENGINE_RANK] = {1, channels, 1, 1, 1};
    const int64_t strides[MAX_ENGINE_RANK] = {channels, 1, outer, outer, outer};
    return add_any_tensor(
        b, (tensor_form){tensor_ids[TENSOR_BIAS], sizes, strides, p->bias_alignment});
}

static descriptor add_residual(builder *b)
{
    tensor_form form = form_of(b, ROLE_OUTPUT);
    form.id = tensor_ids[TENSOR_RESIDUAL];
    form.alignment = b->made->problem.residual_alignment;
    return add_any_tensor(b, form);
}

/* Adds `addend` to *flowing or, with NULL, applies ReLU. That is replaced by the result. */
static descriptor add_pointwise(builder *b, descriptor *flowing, descriptor addend, bool is_last)
{
    const cudnnPointwiseMode_t mode = addend ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD;
    const cudnnDataType_t arithmetic = CUDNN_DATA_FLOAT;
    const attribute settings[] = {
        {CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &mode},
        {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, 1, &arithmetic},
        propagates_nan,
    };
    descriptor function =
        add_part(b, CUDNN_BACKEND_POINTWISE_DESCRIPTOR, settings, COUNT_OF(settings));
    descriptor input = *flowing;
    *flowing = add_output(b, !is_last);
    const attribute attributes[] = {
        {CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
         (const void *)&function},
        {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
         (const void *)&input},
        {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
         (const void *)flowing},
        {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
         (const void *)&addend},
    };
    return add_part(b, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, attributes,
                    COUNT_OF(attributes) - !addend);
}

static descriptor add_window(builder *b)
{
    const convolution_problem *p = &b->made->problem;
    const cudnnDataType_t sums = p->type == ONR_TYPE_FLOAT64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    const int64_t rank = p->rank - 2;
    const attribute attributes[] = {
        {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &sums},
        {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode},
        {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &rank},
        {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, rank, p->pads_before},
        {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, rank, p->pads_after},
        {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, rank, p->dilations},
        {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, rank, p->steps},
    };
    return add_part(b, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, attributes, COUNT_OF(attributes));
}

#define OPERATION(kind, prefix, input, filter, output)                                         \
    {                                                                                          \
        CUDNN_BACKEND_OPERATION_CONVOLUTION_##kind##_DESCRIPTOR,                               \
            {prefix##input, prefix##filter, prefix##output}, prefix##CONV_DESC, prefix##ALPHA, \
            prefix##BETA                                                                       \
    }

/* By the role that is computed. */
static const struct operation_names {
    cudnnBackendDescriptorType_t kind;
    cudnnBackendAttributeName_t tensors[ROLE_COUNT];
    cudnnBackendAttributeName_t window;
    cudnnBackendAttributeName_t alpha;
    cudnnBackendAttributeName_t beta;
} operations[ROLE_COUNT] = {
    [ROLE_INPUT] = OPERATION(BACKWARD_DATA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_, DX, W, DY),
    [ROLE_FILTER] =
        OPERATION(BACKWARD_FILTER, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_, X, DW, DY),
    [ROLE_OUTPUT] = OPERATION(FORWARD, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_, X, W, Y),
};

static descriptor add_operation(builder *b, descriptor output)
{
    static const double doubles[] = {1, 0};
    static const float floats[] = {1, 0};
    const struct operation_names *names = &operations[b->made->problem.computed];
    const bool is_double = b->made->problem.type == ONR_TYPE_FLOAT64;
    const cudnnBackendAttributeType_t real = is_double ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
    descriptor input = add_tensor(b, ROLE_INPUT);
    descriptor filter = add_tensor(b, ROLE_FILTER);
    descriptor window = add_window(b);
    const attribute attributes[] = {
        {names->tensors[ROLE_INPUT], CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, (const void *)&input},
        {names->tensors[ROLE_FILTER], CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, (const void *)&filter},
        {names->tensors[ROLE_OUTPUT], CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, (const void *)&output},
        {names->window, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, (const void *)&window},
        {names->alpha, real, 1, is_double ? (const void *)doubles : floats},
        {names->beta, real, 1, is_double ? (const void *)(doubles + 1) : floats + 1},
    };
    return add_part(b, names->kind, attributes, COUNT_OF(attributes));
}

/* Its compiled engines take an epilogue only in this order. */
static descriptor add_graph(builder *b)
{
    const convolution_problem *p = &b->made->problem;
    descriptor flowing = add_output(b, p->bias_alignment > 0);
    descriptor chain[MAX_OPERATIONS] = {add_operation(b, flowing)};
    int count = 1;
    if (p->residual_alignment > 0) {
        chain[count++] = add_pointwise(b, &flowing, add_residual(b), false);
    }
    if (p->bias_alignment > 0) {
        chain[count++] = add_pointwise(b, &flowing, add_bias(b), !p->has_relu);
    }
    if (p->has_relu) {
        chain[count++] = add_pointwise(b, &flowing, NULL, true);
    }
    const attribute attributes[] = {
        {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, (const void *)chain},
        {graph_handle, CUDNN_TYPE_HANDLE, 1, (const void *)&b->handle},
    };
    return add_part(b, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, attributes, COUNT_OF(attributes));
}

/* ---- Choosing ---- */

#define NOTE(name) (1U << CUDNN_##name)

/* Most float32 engines on tensor cores round to TF32 without a note that they convert. An FFT or a
 * Winograd transform lets a NaN or an outlier corrupt outputs whose windows do not hold it. */
static unsigned forbidden_numerics(const convolution_problem *p)
{
    const unsigned transforms = NOTE(NUMERICAL_NOTE_FFT) | NOTE(NUMERICAL_NOTE_WINOGRAD) |
                                NOTE(NUMERICAL_NOTE_WINOGRAD_TILE_4x4) |
                                NOTE(NUMERICAL_NOTE_WINOGRAD_TILE_6x6) |
                                NOTE(NUMERICAL_NOTE_WINOGRAD_TILE_13x13);
    const unsigned always = transforms | NOTE(NUMERICAL_NOTE_NONDETERMINISTIC) |
                            NOTE(NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) |
                            NOTE(NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION);
    const bool is_true_float = p->type == ONR_TYPE_FLOAT32 && !p->allows_tf32;
    return always | (is_true_float ? NOTE(NUMERICAL_NOTE_TENSOR_CORE) : 0);
}

/* An engine whose notes cannot be read is taken to have them all. */
static bool has_note(descriptor engine_facts, cudnnBackendAttributeName_t name,
                     cudnnBackendAttributeType_t type, unsigned wanted)
{
    int notes[32];
    int64_t count = 0;
    if (cudnn.cudnnBackendGetAttribute(engine_facts, name, type, COUNT_OF(notes), &count, notes) !=
        CUDNN_STATUS_SUCCESS) {
        return true;
    }
    bool has_one = false;
    for (int64_t i = 0; i < count; i++) {
        has_one |= notes[i] < 32 && (wanted >> notes[i] & 1);
    }
    return has_one;
}

static bool is_allowed(descriptor candidate, const convolution_problem *p)
{
    descriptor facts = NULL;
    int64_t count = 0;
    const bool is_fit = cudnn.cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR,
                                                           &facts) == CUDNN_STATUS_SUCCESS &&
                        cudnn.cudnnBackendGetAttribute(candidate, CUDNN_ATTR_ENGINECFG_ENGINE,
                                                       CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count,
                                                       (void *)&facts) == CUDNN_STATUS_SUCCESS &&
                        !has_note(facts, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                  CUDNN_TYPE_NUMERICAL_NOTE, forbidden_numerics(p)) &&
                        !has_note(facts, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                  NOTE(BEHAVIOR_NOTE_RUNTIME_COMPILATION));
    destroy(facts);
    return is_fit;
}

/* The heuristics also list engines that then decline, so a failure here is no error. */
static bool try_candidate(const builder *b, descriptor candidate)
{
    engine *e = b->made;
    const attribute attributes[] = {
        {plan_handle, CUDNN_TYPE_HANDLE, 1, (const void *)&b->handle},
        {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
         (const void *)&candidate},
    };
    int64_t count = 0;
    if (is_allowed(candidate, &e->problem) &&
        describe(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, attributes, COUNT_OF(attributes),
                 &e->plan) == CUDNN_STATUS_SUCCESS &&
        cudnn.cudnnBackendGetAttribute(e->plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                       CUDNN_TYPE_INT64, 1, &count,
                                       &e->workspace_size) == CUDNN_STATUS_SUCCESS &&
        e->workspace_size <= MAX_WORKSPACE) {
        return true;
    }
    destroy(e->plan);
    e->plan = NULL;
    return false;
}

static bool is_unsupported(cudnnStatus_t result)
{
    return CUDNN_STATUS_CATEGORY(result) == CUDNN_STATUS_NOT_SUPPORTED;
}

static int64_t list_candidates(builder *b, descriptor ranking, descriptor *candidates)
{
    int64_t count = 0;
    for (int i = 0; b->result == CUDNN_STATUS_SUCCESS && i < MAX_CANDIDATES; i++) {
        b->result =
            cudnn.cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &candidates[i]);
    }
    if (b->result == CUDNN_STATUS_SUCCESS) {
        b->result = cudnn.cudnnBackendGetAttribute(ranking, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                   CUDNN_TYPE_BACKEND_DESCRIPTOR, MAX_CANDIDATES,
                                                   &count, (void *)candidates);
    }
    return b->result == CUDNN_STATUS_SUCCESS ? count : 0;
}

/* The ranking is cuDNN's estimate. Nothing is timed. */
static void choose(builder *b, descriptor whole, cudnnBackendHeurMode_t mode)
{
    const attribute attributes[] = {
        {CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
         (const void *)&whole},
        {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode},
    };
    descriptor ranking =
        add_part(b, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, attributes, COUNT_OF(attributes));
    descriptor candidates[MAX_CANDIDATES] = {0};
    const int64_t count = list_candidates(b, ranking, candidates);
    for (int i = 0; i < MAX_CANDIDATES; i++) {
        if (i < count && !b->made->plan && try_candidate(b, candidates[i])) {
            b->made->parts[b->made->part_count++] = candidates[i];
        } else {
            destroy(candidates[i]);
        }
    }
    b->result = is_unsupported(b->result) ? CUDNN_STATUS_SUCCESS : b->result;
}

static onr_status build(cudnnHandle_t handle, engine *e)
{
    builder b = {e, handle, CUDNN_STATUS_SUCCESS};
    descriptor whole = add_graph(&b);
    if (is_unsupported(b.result)) {
        return ONR_OK;
    }
    choose(&b, whole, CUDNN_HEUR_MODE_A);
    /* However an epilogue is refused, it gets a pass of its own. That beats a slow engine too. */
    if (e->problem.bias_alignment > 0) {
        return ONR_OK;
    }
    if (!e->plan) {
        choose(&b, whole, CUDNN_HEUR_MODE_FALLBACK);
    }
    return cudnn_check(b.result, "prepare a convolution in cuDNN");
}

/* ---- The cache of engines ---- */

static void engine_free(engine *e)
{
    if (e) {
        destroy(e->plan);
        while (e->part_count > 0) {
            destroy(e->parts[--e->part_count]);
        }
        memory_free(e);
    }
}

static void evict_engines(engine_set *set)
{
    for (size_t i = 0; i < set->by_problem.capacity; i++) {
        engine_free(set->by_problem.slots[i].item);
    }
    table_free(&set->by_problem);
}

void engines_close(engine_set *set)
{
    evict_engines(set);
    if (set->handle) {
        (void)cudnn.cudnnDestroy(set->handle);
    }
}

onr_status engines_use_stream(const engine_set *set, CUstream stream)
{
    return set->handle
               ? cudnn_check(cudnn.cudnnSetStream(set->handle, stream), "give cuDNN a stream")
               : ONR_OK;
}

static onr_status prepare_set(engine_set *set, CUstream stream)
{
    onr_status status = ONR_OK;
    if (!set->handle) {
        cudnnHandle_t handle = NULL;
        status = cudnn_check(cudnn.cudnnCreate(&handle), "start cuDNN");
        if (status != ONR_OK) {
            return status;
        }
        status = cudnn_check(cudnn.cudnnSetStream(handle, stream), "give cuDNN a stream");
        if (status != ONR_OK) {
            (void)cudnn.cudnnDestroy(handle);
            return status;
        }
        set->handle = handle;
    }
    if (set->by_problem.count >= MAX_CACHED_ENGINES) {
        status = driver_check(driver.cuStreamSynchronize(stream), "finish the GPU's work");
        evict_engines(set);
    }
    return status;
}

static onr_status add_engine(engine_set *set, uint64_t hash, const convolution_problem *problem,
                             engine **added)
{
    engine *e = memory_allocate(1, sizeof *e);
    if (!e) {
        return fail_memory();
    }
    e->problem = *problem;
    onr_status status = build(set->handle, e);
    if (status == ONR_OK && !table_insert(&set->by_problem, hash, e)) {
        status = fail_memory();
    }
    if (status != ONR_OK) {
        engine_free(e);
        return status;
    }
    *added = e;
    return ONR_OK;
}

static bool solves(const void *item, const void *key)
{
    return memcmp(&((const engine *)item)->problem, key, sizeof(convolution_problem)) == 0;
}

onr_status engine_find(engine_set *set, CUstream stream, const convolution_problem *problem,
                       const engine **found)
{
    const uint64_t hash = hash_bytes(0, problem, sizeof *problem);
    engine *e = table_find(&set->by_problem, hash, solves, problem);
    onr_status status = e ? ONR_OK : prepare_set(set, stream);
    if (!e && status == ONR_OK) {
        status = add_engine(set, hash, problem, &e);
    }
    *found = e && e->plan ? e : NULL;
    return status;
}

size_t engine_workspace_size(const engine *e)
{
    return (size_t)e->workspace_size;
}

onr_status engine_run(const engine_set *set, const engine *e, void *const *tensors, void *workspace)
{
    const int count =
        ROLE_COUNT + (e->problem.bias_alignment > 0) + (e->problem.residual_alignment > 0);
    workspace = e->workspace_size > 0 ? workspace : NULL;
    const attribute attributes[] = {
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, (const void *)tensors},
        {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, tensor_ids},
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, (const void *)&workspace},
    };
    descriptor pointers = NULL;
    cudnnStatus_t result = describe(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, attributes,
                                    COUNT_OF(attributes), &pointers);
    if (result == CUDNN_STATUS_SUCCESS) {
        result = cudnn.cudnnBackendExecute(set->handle, e->plan, pointers);
    }
    onr_status status = cudnn_check(result, "run a convolution in cuDNN");
    destroy(pointers);
    return status;
}
