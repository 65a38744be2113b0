#include "cuda/jit/code.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "cuda/jit/compile.h"

struct device_code {
    table by_body;
    ARRAY(gpu_function *) functions;
    pthread_mutex_t lock; /* Of the modules, and the functions' handles. */
    ARRAY(CUmodule) modules;
};

typedef ARRAY(gpu_function *) function_list;

/* ---- Writing ---- */

const char *code_type_name(onr_type type)
{
    static const char *const names[] = {
        [ONR_TYPE_FLOAT32] = "float",    [ONR_TYPE_FLOAT64] = "double",
        [ONR_TYPE_FLOAT16] = "half",     [ONR_TYPE_BFLOAT16] = "bfloat",
        [ONR_TYPE_INT8] = "signed char", [ONR_TYPE_UINT8] = "unsigned char",
        [ONR_TYPE_INT16] = "short",      [ONR_TYPE_UINT16] = "unsigned short",
        [ONR_TYPE_INT32] = "int",        [ONR_TYPE_UINT32] = "unsigned",
        [ONR_TYPE_INT64] = "i64",        [ONR_TYPE_UINT64] = "u64",
        [ONR_TYPE_BOOL] = "boolean",     [ONR_TYPE_STRING] = "complex128",
        [ONR_TYPE_INT4] = "sbits4",      [ONR_TYPE_UINT4] = "ubits4",
        [ONR_TYPE_INT2] = "sbits2",      [ONR_TYPE_UINT2] = "ubits2",
    };
    /* The others have their own names there. CUDA uses int4 and the like for vector types. */
    return (size_t)type < COUNT_OF(names) && names[type] ? names[type] : onr_type_name(type);
}

onr_type code_bits_type(onr_type type)
{
    switch (onr_type_size(type)) {
    case 1:
        return ONR_TYPE_UINT8;
    case 2:
        return ONR_TYPE_UINT16;
    case 4:
        return ONR_TYPE_UINT32;
    case 8:
        /* A complex64 is aligned only as its parts are. */
        return type == ONR_TYPE_COMPLEX64 ? type : ONR_TYPE_UINT64;
    default:
        return type;
    }
}

void declare_type(text *out, const char *name, onr_type type)
{
    text_print(out, "typedef %s %s;\n", code_type_name(type), name);
}

void declare_number(text *out, const char *name, int number)
{
    text_print(out, "[[maybe_unused]] constexpr int %s = %d;\n", name, number);
}

void declare_bool(text *out, const char *name, bool boolean)
{
    text_print(out, "[[maybe_unused]] constexpr bool %s = %s;\n", name, boolean ? "true" : "false");
}

void declare_views(text *out, int views, const placement *placements, int count)
{
    declare_number(out, "VIEWS", views);
    text_print(out, "template <int N> using view_type = typename nth_type<N");
    for (int i = 0; i < count; i++) {
        text_print(out, ", %s", code_type_name(placements[i].type));
    }
    text_print(out, ">::type;\n");
}

static bool has_body(const void *item, const void *key)
{
    return text_equal(&((const gpu_function *)item)->body, key);
}

/* Takes over the body if the function is new. NULL if memory runs out. */
static const gpu_function *intern(device_code *code, const char *name, text *body)
{
    const uint64_t hash = hash_bytes(0, body->bytes.items, body->bytes.count);
    gpu_function *found = table_find(&code->by_body, hash, has_body, body);
    if (found) {
        return found;
    }
    found = memory_allocate(1, sizeof *found);
    if (!found || !array_push(&code->functions, found)) {
        memory_free(found);
        return NULL;
    }
    (void)snprintf(found->name, sizeof found->name, "%s_%016" PRIx64, name, hash);
    found->body = *body;
    *body = (text){0};
    return table_insert(&code->by_body, hash, found) ? found : NULL;
}

const gpu_function *code_offer(lowering *l, value x, const char *name, text *declarations,
                               const char *source)
{
    device_code **code = lower_code(l);
    if (!*code && (*code = memory_allocate(1, sizeof **code))) {
        (*code)->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    }
    text_print(declarations, "%s", source);
    const gpu_function *found =
        *code && !declarations->has_failed ? intern(*code, name, declarations) : NULL;
    text_free(declarations);
    if (!found) {
        graph_fail_memory(x->graph);
    }
    return found;
}

void code_want(const gpu_function *function)
{
    atomic_store(&((gpu_function *)function)->is_wanted, true);
}

void code_want_if_sizes_vary(value x, const gpu_function *function)
{
    int64_t sizes[MAX_RANK];
    if (function && !shape_is_static(&x->shape, sizes)) {
        code_want(function);
    }
}

const gpu_function *code_add(lowering *l, value x, const char *name, text *declarations,
                             const char *source)
{
    const gpu_function *function = code_offer(l, x, name, declarations, source);
    if (function) {
        code_want(function);
    }
    return function;
}

/* ---- Loading ---- */

static void write_module(text *out, const function_list *functions)
{
    text_print(out, "%s%s%s%s%s%s", source_of_arguments, source_of_types, source_of_threads,
               source_of_pointwise_math, source_of_packs, source_of_tensor_cores);
    for (size_t i = 0; i < functions->count; i++) {
        const gpu_function *f = functions->items[i];
        text_print(out,
                   "\nnamespace %s_space {\n%s"
                   "extern \"C\" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS) "
                   "%s(const __grid_constant__ arguments given)\n{\n    run(given);\n}\n}\n",
                   f->name, text_string(&f->body), f->name);
    }
}

static onr_status load_cubin(device_code *code, const function_list *functions,
                             const storage *cubin)
{
    if (!array_reserve(&code->modules, code->modules.count + 1)) {
        return fail_memory();
    }
    CUmodule *module = &code->modules.items[code->modules.count];
    CUresult result = driver.cuModuleLoadData(module, cubin->bytes);
    code->modules.count += result == CUDA_SUCCESS;
    for (size_t i = 0; result == CUDA_SUCCESS && i < functions->count; i++) {
        gpu_function *f = functions->items[i];
        result = driver.cuModuleGetFunction(&f->handle, *module, f->name);
    }
    return driver_check(result, "load the kernels onto the GPU");
}

static onr_status load_functions(const gpu_device *gpu, device_code *code,
                                 const function_list *functions, bool *was_compiled)
{
    text source = {0};
    storage *cubin = NULL;
    write_module(&source, functions);
    onr_status status = source.has_failed
                            ? fail_memory()
                            : compile_source(gpu, text_string(&source), &cubin, was_compiled);
    status = status == ONR_OK ? load_cubin(code, functions, cubin) : status;
    for (size_t i = 0; status == ONR_OK && i < functions->count; i++) {
        text_free(&functions->items[i]->body);
    }
    storage_release(cubin);
    text_free(&source);
    return status;
}

onr_status code_load(const gpu_device *gpu, device_code *code, bool *was_compiled)
{
    function_list missing = {0};
    onr_status status = ONR_OK;
    pthread_mutex_lock(&code->lock);
    for (size_t i = 0; status == ONR_OK && i < code->functions.count; i++) {
        gpu_function *f = code->functions.items[i];
        if (atomic_load(&f->is_wanted) && !f->handle && !array_push(&missing, f)) {
            status = fail_memory();
        }
    }
    if (status == ONR_OK && missing.count > 0) {
        status = load_functions(gpu, code, &missing, was_compiled);
    }
    pthread_mutex_unlock(&code->lock);
    array_free(&missing);
    return status;
}

void code_unload(const accelerator *self, device_code *code)
{
    if (driver.cuCtxPushCurrent(gpu_of(self->device)->context) == CUDA_SUCCESS) {
        for (size_t i = 0; i < code->modules.count; i++) {
            (void)driver.cuModuleUnload(code->modules.items[i]);
        }
        gpu_leave();
    }
    for (size_t i = 0; i < code->functions.count; i++) {
        text_free(&code->functions.items[i]->body);
        memory_free(code->functions.items[i]);
    }
    array_free(&code->modules);
    array_free(&code->functions);
    table_free(&code->by_body);
    memory_free(code);
}
