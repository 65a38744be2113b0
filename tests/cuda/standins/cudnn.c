/* cuDNN's handles, and the execution of plans. */
#include "tests/cuda/standins/cudnn.h"

#include <dlfcn.h>
#include <inttypes.h>

/* On the strict side: no engine is known to need more. */
enum {
    WORKSPACE_ALIGNMENT = 128
};

struct cudnnContext {
    handle header;
    CUstream stream;
};

static const char handle_kind[] = "cuDNN handle";

static void look_up(void *library, const char *name, void *function)
{
    void *symbol = dlsym(library, name);
    REQUIRE(symbol, "the real cuDNN has no %s", name);
    memcpy(function, &symbol, sizeof symbol);
}

const cudnn_functions *real_cudnn(void)
{
    static cudnn_functions functions;
    if (!functions.version) {
        /* cuDNN would load and unload it for each question, and it leaks each time. */
        REQUIRE(dlopen(CUDA_LIBRARY_FOLDER "/libnvrtc.so", RTLD_NOW | RTLD_LOCAL), "%s", dlerror());
        void *library = dlopen(CUDA_LIBRARY_FOLDER "/libcudnn.so.9", RTLD_NOW | RTLD_LOCAL);
        REQUIRE(library, "%s", dlerror());
        look_up(library, "cudnnGetVersion", &functions.version);
        look_up(library, "cudnnGetErrorString", &functions.error_string);
        look_up(library, "cudnnGetLastErrorString", &functions.last_error_string);
        look_up(library, "cudnnBackendCreateDescriptor", &functions.create);
        look_up(library, "cudnnBackendDestroyDescriptor", &functions.destroy);
        look_up(library, "cudnnBackendSetAttribute", &functions.set);
        look_up(library, "cudnnBackendGetAttribute", &functions.get);
        look_up(library, "cudnnBackendFinalize", &functions.finalize);
    }
    return &functions;
}

/* The header's version spares the loading of the real library where no convolution follows. */
size_t cudnnGetVersion(void)
{
    LOCKED;
    return setting("STANDIN_CUDNN_VERSION", CUDNN_VERSION);
}

const char *cudnnGetErrorString(cudnnStatus_t status)
{
    LOCKED;
    return real_cudnn()->error_string(status);
}

void cudnnGetLastErrorString(char *message, size_t max_size)
{
    LOCKED;
    real_cudnn()->last_error_string(message, max_size);
}

void check_cudnn_handle(cudnnHandle_t given)
{
    check_handle(given, handle_kind);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): `handle` is a type here. */
cudnnStatus_t cudnnCreate(cudnnHandle_t *created)
{
    LOCKED;
    *created = new_handle(handle_kind, sizeof **created);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t given)
{
    LOCKED;
    check_cudnn_handle(given);
    /* The real one synchronises the device. */
    finish_all_streams();
    given->header.destroyed = true;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t given, cudaStream_t streamId)
{
    LOCKED;
    check_cudnn_handle(given);
    check_stream(streamId);
    given->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

const char *direction_name(role result)
{
    static const char *const names[] = {
        [ROLE_X] = "data", [ROLE_W] = "filter", [ROLE_Y] = "forward"};
    return names[result];
}

static void append_notes(char *text, size_t capacity, unsigned notes, const char *const *names,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (notes >> i & 1) {
            size_t length = strlen(text);
            snprintf(text + length, capacity - length, " %s", names[i]);
        }
    }
}

static void log_execution(const descriptor_record *plan)
{
    /* In the order of cuDNN's enumerations. */
    static const char *const numerical[] = {"tensor_core",
                                            "down_convert_inputs",
                                            "reduced_precision_reduction",
                                            "fft",
                                            "nondeterministic",
                                            "winograd",
                                            "winograd_tile_4x4",
                                            "winograd_tile_6x6",
                                            "winograd_tile_13x13",
                                            "strict_nan_prop"};
    static const char *const behavior[] = {"runtime_compilation", "requires_filter_int8x32_reorder",
                                           "requires_bias_int8x32_reorder",
                                           "supports_cuda_graph_native_api", "cublaslt_dependency"};
    char notes[512] = "";
    append_notes(notes, sizeof notes, plan->numerical_notes, numerical, COUNT(numerical));
    append_notes(notes, sizeof notes, plan->behavior_notes, behavior, COUNT(behavior));
    log_event("convolution %s%s%s", direction_name(plan->operation.result),
              plan->operation.addend_count > 0 ? " fused" : "", notes);
}

static view bind_tensor(const char *name, const tensor_record *tensor,
                        const descriptor_record *pack)
{
    for (int i = 0; i < pack->uid_count; i++) {
        if (pack->uids[i] == tensor->uid) {
            view array = tensor->array;
            array.address = (uintptr_t)pack->pointers[i];
            require_operand(name, &array, tensor->alignment);
            return array;
        }
    }
    violation("the variant pack lacks %s, whose uid is %" PRId64, name, tensor->uid);
}

static void bind_epilogue(const operation_record *operation, const descriptor_record *pack,
                          convolution *task)
{
    const view *result = &task->tensors[task->result];
    task->has_relu = operation->has_relu;
    task->addend_count = operation->addend_count;
    for (int i = 0; i < task->addend_count; i++) {
        view *addend = &task->addends[i];
        *addend = bind_tensor("an addend", &operation->addends[i], pack);
        require_apart("the result and an addend", result, addend);
        for (int axis = 0; axis < result->rank; axis++) {
            addend->strides[axis] = addend->sizes[axis] == 1 ? 0 : addend->strides[axis];
            addend->sizes[axis] = result->sizes[axis];
        }
    }
}

static convolution bind_plan(const descriptor_record *plan, const descriptor_record *pack)
{
    static const char *const names[] = {"tensor x", "tensor w", "tensor y"};
    const operation_record *operation = &plan->operation;
    unsigned rounding =
        1U << CUDNN_NUMERICAL_NOTE_TENSOR_CORE | 1U << CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS;
    convolution task = {.result = operation->result,
                        .geometry = operation->geometry,
                        .alpha = operation->alpha,
                        .beta = operation->beta,
                        .as_tf32 = plan->numerical_notes & rounding,
                        .workspace = (uintptr_t)pack->workspace,
                        .workspace_size = plan->workspace_size};
    REQUIRE(pack->uid_count == ROLES + operation->addend_count &&
                pack->pointer_count == pack->uid_count,
            "the variant pack must have a uid and a pointer for each tensor that is not virtual");
    const window *over = &task.geometry;
    REQUIRE(task.result != ROLE_W ||
                memcmp(over->padding, over->padding_after, sizeof over->padding) == 0,
            "real engines get a filter's gradient wrong if the pads are uneven");
    for (role i = 0; i < ROLES; i++) {
        task.tensors[i] = bind_tensor(names[i], &operation->tensors[i], pack);
    }
    const view *result = &task.tensors[task.result];
    require_distinct_elements("the result", result);
    bind_epilogue(operation, pack, &task);
    for (role i = 0; i < ROLES; i++) {
        if (i != task.result) {
            require_apart("the result and an input", result, &task.tensors[i]);
        }
    }
    require_workspace(task.workspace, task.workspace_size, WORKSPACE_ALIGNMENT, task.tensors,
                      ROLES);
    return task;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t given, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack)
{
    LOCKED;
    check_cudnn_handle(given);
    const descriptor_record *plan = record_of(executionPlan);
    const descriptor_record *pack = record_of(variantPack);
    REQUIRE(plan->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR && plan->finalized,
            "the plan is not a finalised execution plan");
    REQUIRE(pack->type == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR && pack->finalized,
            "the pack is not a finalised variant pack");
    convolution task = bind_plan(plan, pack);
    *(convolution *)enqueue(given->stream, run_convolution, sizeof task) = task;
    log_execution(plan);
    return CUDNN_STATUS_SUCCESS;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
