#include "cuda/driver/gpu.h"

#include <stdio.h>

#include "base/error.h"

#define MEBIBYTE 1048576.0

onr_status gpu_enter(const gpu_device *gpu)
{
    return driver_check(driver.cuCtxPushCurrent(gpu->context), "use the GPU");
}

void gpu_leave(void)
{
    CUcontext left = NULL;
    (void)driver.cuCtxPopCurrent(&left);
}

/* ---- Memory ---- */

static onr_status fail_for_memory(const gpu_device *gpu, size_t size)
{
    size_t available = 0;
    size_t total = 0;
    (void)driver.cuMemGetInfo(&available, &total);
    return fail(ONR_ERROR_MEMORY,
                "%s (%s) has too little memory: %.1f MiB more are needed, and %.1f of its %.1f MiB "
                "are free; use smaller inputs or batches, or end other programs that use it",
                gpu->name, gpu->model_name, (double)size / MEBIBYTE, (double)available / MEBIBYTE,
                (double)total / MEBIBYTE);
}

static onr_status allocate(const device *self, size_t size, void **bytes)
{
    CUdeviceptr address = 0;
    onr_status status = gpu_enter(gpu_of(self));
    if (status == ONR_OK) {
        const CUresult result = driver.cuMemAlloc(&address, size);
        status = result == CUDA_ERROR_OUT_OF_MEMORY
                     ? fail_for_memory(gpu_of(self), size)
                     : driver_check(result, "allocate memory on the GPU");
        gpu_leave();
    }
    *bytes = (void *)(uintptr_t)address;
    return status;
}

/* Freeing must not replace the message of the error that led to it. */
static void free_bytes(const device *self, void *bytes)
{
    if (driver.cuCtxPushCurrent(gpu_of(self)->context) == CUDA_SUCCESS) {
        (void)driver.cuMemFree(gpu_address(bytes));
        gpu_leave();
    }
}

/* The driver's "synchronous" calls may return before the GPU has done the work. */
static onr_status finish_and_leave(CUresult result, const char *action)
{
    result = result == CUDA_SUCCESS ? driver.cuStreamSynchronize(NULL) : result;
    gpu_leave();
    return driver_check(result, action);
}

static onr_status clear(const device *self, void *bytes, size_t size)
{
    onr_status status = gpu_enter(gpu_of(self));
    return status == ONR_OK ? finish_and_leave(driver.cuMemsetD8(gpu_address(bytes), 0, size),
                                               "clear memory on the GPU")
                            : status;
}

static onr_status upload(const device *self, void *target, const void *source, size_t size)
{
    onr_status status = gpu_enter(gpu_of(self));
    return status == ONR_OK
               ? finish_and_leave(driver.cuMemcpyHtoD(gpu_address(target), source, size),
                                  "copy to the GPU")
               : status;
}

static onr_status download(const device *self, void *target, const void *source, size_t size)
{
    onr_status status = gpu_enter(gpu_of(self));
    return status == ONR_OK
               ? finish_and_leave(driver.cuMemcpyDtoH(target, gpu_address(source), size),
                                  "copy from the GPU")
               : status;
}

static onr_status copy_runs(const device *self, void *target, size_t target_pitch,
                            const void *source, size_t source_pitch, size_t size, size_t count)
{
    const onr_status status = gpu_enter(gpu_of(self));
    if (status != ONR_OK) {
        return status;
    }
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; result == CUDA_SUCCESS && i < count; i++) {
        result = driver.cuMemcpyDtoDAsync(gpu_address(target) + i * target_pitch,
                                          gpu_address(source) + i * source_pitch, size, NULL);
    }
    return finish_and_leave(result, "copy on the GPU");
}

static bool holds_byte(const gpu_device *gpu, CUdeviceptr address)
{
    unsigned kind = 0;
    int ordinal = -1;
    return driver.cuPointerGetAttribute(&kind, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) ==
               CUDA_SUCCESS &&
           driver.cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address) ==
               CUDA_SUCCESS &&
           kind == CU_MEMORYTYPE_DEVICE && ordinal == gpu->ordinal;
}

/* Only the ends are tested, since a span may rightly cover several mappings. */
static onr_status check(const device *self, const void *bytes, size_t size)
{
    const gpu_device *gpu = gpu_of(self);
    onr_status status = gpu_enter(gpu);
    if (status != ONR_OK) {
        return status;
    }
    if (!holds_byte(gpu, gpu_address(bytes))) {
        status =
            fail(ONR_ERROR_ARGUMENT, "the data to borrow is not in the memory of %s", gpu->name);
    } else if (!holds_byte(gpu, gpu_address(bytes) + size - 1)) {
        status = fail(ONR_ERROR_ARGUMENT,
                      "the shape needs %zu bytes, which run past the data on %s", size, gpu->name);
    }
    gpu_leave();
    return status;
}

/* ---- Opening ---- */

static onr_status find_gpu(int ordinal, CUdevice *found)
{
    int count = 0;
    CUresult result = driver.cuInit(0);
    result = result == CUDA_SUCCESS ? driver.cuDeviceGetCount(&count) : result;
    if (result == CUDA_ERROR_NO_DEVICE || (result == CUDA_SUCCESS && count == 0)) {
        return fail(ONR_ERROR_DEVICE, "the NVIDIA driver finds no GPU; check `nvidia-smi` and "
                                      "CUDA_VISIBLE_DEVICES, or use the cpu");
    }
    if (result == CUDA_SUCCESS && ordinal >= count) {
        return fail(ONR_ERROR_DEVICE, "there is no cuda:%d; the last GPU here is cuda:%d", ordinal,
                    count - 1);
    }
    result = result == CUDA_SUCCESS ? driver.cuDeviceGet(found, ordinal) : result;
    return driver_check(result, "start the NVIDIA driver");
}

static CUresult describe_gpu(CUdevice handle, gpu_device *gpu)
{
    int major = 0;
    int minor = 0;
    const struct {
        CUdevice_attribute attribute;
        int *number;
    } facts[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &gpu->multiprocessors},
    };
    CUresult result = driver.cuDeviceGetName(gpu->model_name, sizeof gpu->model_name - 1, handle);
    for (size_t i = 0; result == CUDA_SUCCESS && i < COUNT_OF(facts); i++) {
        result = driver.cuDeviceGetAttribute(facts[i].number, facts[i].attribute, handle);
    }
    gpu->architecture = 10 * major + minor;
    return result;
}

onr_status gpu_open(int ordinal, gpu_device *gpu)
{
    *gpu = (gpu_device){
        .memory = {gpu->name, allocate, free_bytes, clear, upload, download, copy_runs, check},
        .ordinal = ordinal,
    };
    (void)snprintf(gpu->name, sizeof gpu->name, "cuda:%d", ordinal);
    CUdevice handle = 0;
    onr_status status = library_load(LIBRARY_DRIVER);
    status = status == ONR_OK ? find_gpu(ordinal, &handle) : status;
    if (status == ONR_OK) {
        status = driver_check(describe_gpu(handle, gpu), "query the GPU");
    }
    if (status == ONR_OK) {
        status =
            driver_check(driver.cuDevicePrimaryCtxRetain(&gpu->context, handle), "open the GPU");
    }
    return status;
}
