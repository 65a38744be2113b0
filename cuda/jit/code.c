#include "cuda/jit/code.h"

#include <inttypes.h>
#include <stdio.h>

#include "cuda/jit/compile.h"

struct device_code {
    table by_body;
    ARRAY(gpu_function *) functions;
    CUmodule module;
};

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
    text_print(out, "constexpr int %s = %d;\n", name, number);
}

void declare_bool(text *out, const char *name, bool boolean)
{
    text_print(out, "constexpr bool %s = %s;\n", name, boolean ? "true" : "false");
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

const gpu_function *code_add(lowering *l, value x, const char *name, text *declarations,
                             const char *source)
{
    device_code **code = lower_code(l);
    if (!*code) {
        *code = memory_allocate(1, sizeof **code);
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

/* ---- Loading ---- */

static void write_program(text *out, const device_code *code)
{
    text_print(out, "%s%s%s%s", source_of_arguments, source_of_types, source_of_threads,
               source_of_pointwise_math);
    for (size_t i = 0; i < code->functions.count; i++) {
        const gpu_function *f = code->functions.items[i];
        text_print(out,
                   "\nnamespace %s_space {\n%s"
                   "extern \"C\" __global__ void __launch_bounds__(THREADS) "
                   "%s(const __grid_constant__ arguments given)\n{\n    run(given);\n}\n}\n",
                   f->name, text_string(&f->body), f->name);
    }
}

static onr_status load_cubin(const gpu_device *gpu, device_code *code, const storage *cubin)
{
    onr_status status = gpu_enter(gpu);
    if (status != ONR_OK) {
        return status;
    }
    CUmodule module = NULL;
    CUresult result = driver.cuModuleLoadData(&module, cubin->bytes);
    code->module = result == CUDA_SUCCESS ? module : NULL;
    for (size_t i = 0; result == CUDA_SUCCESS && i < code->functions.count; i++) {
        gpu_function *f = code->functions.items[i];
        result = driver.cuModuleGetFunction(&f->handle, module, f->name);
        text_free(&f->body);
    }
    gpu_leave();
    return driver_check(result, "load the kernels onto the GPU");
}

onr_status code_load(const accelerator *self, device_code *code, bool *was_compiled)
{
    const gpu_device *gpu = gpu_of(self->device);
    text program = {0};
    storage *cubin = NULL;
    write_program(&program, code);
    onr_status status = program.has_failed
                            ? fail_memory()
                            : compile_source(gpu, text_string(&program), &cubin, was_compiled);
    status = status == ONR_OK ? load_cubin(gpu, code, cubin) : status;
    storage_release(cubin);
    text_free(&program);
    return status;
}

void code_unload(const accelerator *self, device_code *code)
{
    if (code->module && driver.cuCtxPushCurrent(gpu_of(self->device)->context) == CUDA_SUCCESS) {
        (void)driver.cuModuleUnload(code->module);
        gpu_leave();
    }
    for (size_t i = 0; i < code->functions.count; i++) {
        text_free(&code->functions.items[i]->body);
        memory_free(code->functions.items[i]);
    }
    array_free(&code->functions);
    table_free(&code->by_body);
    memory_free(code);
}
