#include "cuda/jit/compile.h"

#include <stdio.h>

#include "cuda/jit/disk_cache.h"

static onr_status nvrtc_check(nvrtcResult result)
{
    if (result == NVRTC_SUCCESS) {
        return ONR_OK;
    }
    return fail(result == NVRTC_ERROR_OUT_OF_MEMORY ? ONR_ERROR_MEMORY : ONR_ERROR_DEVICE,
                "cannot compile the GPU's kernels: %s", nvrtc.nvrtcGetErrorString(result));
}

static onr_status check_architecture(const gpu_device *gpu, const int *supported, int count)
{
    for (int i = 0; i < count; i++) {
        if (supported[i] == gpu->architecture) {
            return ONR_OK;
        }
    }
    int major = 0;
    int minor = 0;
    (void)nvrtc.nvrtcVersion(&major, &minor);
    const bool is_gpu_old = count > 0 && gpu->architecture < supported[0];
    return fail(ONR_ERROR_DEVICE,
                "NVRTC %d.%d is too %s for %s (%s), whose compute capability is %d.%d; install "
                "%s CUDA toolkit",
                major, minor, is_gpu_old ? "new" : "old", gpu->name, gpu->model_name,
                gpu->architecture / 10, gpu->architecture % 10,
                is_gpu_old ? "an older" : "a newer");
}

onr_status compile_check(const gpu_device *gpu)
{
    /* The kernels' arguments are __grid_constant__, which older GPUs lack. */
    if (gpu->architecture < 70) {
        return fail(ONR_ERROR_DEVICE, "%s (%s) has compute capability %d.%d, and 7.0 is needed",
                    gpu->name, gpu->model_name, gpu->architecture / 10, gpu->architecture % 10);
    }
    library_choose_release(gpu->architecture);
    int count = 0;
    onr_status status = library_load(LIBRARY_NVRTC);
    status = status == ONR_OK ? nvrtc_check(nvrtc.nvrtcGetNumSupportedArchs(&count)) : status;
    if (status != ONR_OK) {
        return status;
    }
    int *supported = memory_allocate((size_t)count, sizeof *supported);
    if (!supported) {
        return fail_memory();
    }
    status = nvrtc_check(nvrtc.nvrtcGetSupportedArchs(supported));
    status = status == ONR_OK ? check_architecture(gpu, supported, count) : status;
    memory_free(supported);
    return status;
}

static void add_log_to_error(nvrtcProgram program)
{
    size_t size = 0;
    (void)nvrtc.nvrtcGetProgramLogSize(program, &size);
    char *log_text = size > 1 ? memory_allocate(size, 1) : NULL;
    if (log_text && nvrtc.nvrtcGetProgramLog(program, log_text) == NVRTC_SUCCESS) {
        error_set("%s: %s", onr_last_error(), log_text);
    }
    memory_free(log_text);
}

static onr_status take_cubin(nvrtcProgram program, storage **cubin)
{
    size_t size = 0;
    onr_status status = nvrtc_check(nvrtc.nvrtcGetCUBINSize(program, &size));
    status = status == ONR_OK ? storage_create(size, cubin) : status;
    if (status == ONR_OK) {
        status = nvrtc_check(nvrtc.nvrtcGetCUBIN(program, (char *)(*cubin)->bytes));
    }
    if (status != ONR_OK) {
        storage_release(*cubin);
        *cubin = NULL;
    }
    return status;
}

static onr_status run_nvrtc(const char *source, const char *const *options, int option_count,
                            storage **cubin)
{
    nvrtcProgram program = NULL;
    onr_status status =
        nvrtc_check(nvrtc.nvrtcCreateProgram(&program, source, "onnxrun.cu", 0, NULL, NULL));
    if (status != ONR_OK) {
        return status;
    }
    status = nvrtc_check(nvrtc.nvrtcCompileProgram(program, option_count, options));
    if (status == ONR_OK) {
        status = take_cubin(program, cubin);
    } else {
        add_log_to_error(program);
    }
    (void)nvrtc.nvrtcDestroyProgram(&program);
    return status;
}

static void write_key(text *key, const char *source, const char *const *options, int option_count)
{
    int major = 0;
    int minor = 0;
    (void)nvrtc.nvrtcVersion(&major, &minor);
    text_print(key, "NVRTC %d.%d", major, minor);
    for (int i = 0; i < option_count; i++) {
        text_print(key, " %s", options[i]);
    }
    text_print(key, "\n%s", source);
}

onr_status compile_source(const gpu_device *gpu, const char *source, storage **cubin,
                          bool *was_compiled)
{
    char architecture[48];
    (void)snprintf(architecture, sizeof architecture, "--gpu-architecture=sm_%d",
                   gpu->architecture);
    /* Contracting one node's multiply with the next one's add would change results such as a
     * floor's. The kernels call fma() where they want it. */
    const char *const options[] = {architecture, "--std=c++17", "--fmad=false",
                                   "--device-as-default-execution-space"};
    text key = {0};
    write_key(&key, source, options, COUNT_OF(options));
    onr_status status = key.has_failed ? fail_memory() : ONR_OK;
    *cubin = status == ONR_OK ? disk_cache_read(&key) : NULL;
    *was_compiled = status == ONR_OK && !*cubin;
    if (*was_compiled) {
        status = run_nvrtc(source, options, COUNT_OF(options), cubin);
    }
    if (*was_compiled && status == ONR_OK) {
        disk_cache_write(&key, *cubin);
    }
    text_free(&key);
    return status;
}
