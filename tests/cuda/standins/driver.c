/* The driver's start, devices, contexts and error names. */
#include "tests/cuda/standins/standins.h"

struct CUctx_st {
    bool retained;
};

static struct CUctx_st contexts[MAX_DEVICES];
/* Zero until cuInit succeeds. */
static int device_count;
static _Thread_local CUcontext context_stack[64];
static _Thread_local size_t context_depth;

void require_initialized(void)
{
    REQUIRE(device_count > 0, "cuInit has not succeeded");
}

int current_device(void)
{
    require_initialized();
    REQUIRE(context_depth > 0, "no context is current on this thread");
    return (int)(context_stack[context_depth - 1] - contexts);
}

int device_capability(void)
{
    return (int)setting("STANDIN_CAPABILITY", 90);
}

static void require_device(CUdevice device)
{
    require_initialized();
    REQUIRE(device >= 0 && device < device_count, "%d did not come from cuDeviceGet", device);
}

CUresult cuInit(unsigned int Flags)
{
    LOCKED;
    REQUIRE(Flags == 0, "the flags must be 0");
    if (device_count > 0) {
        return CUDA_SUCCESS;
    }
    int64_t count = setting("STANDIN_DEVICES", 1);
    REQUIRE(count <= MAX_DEVICES, "STANDIN_DEVICES is above %d", MAX_DEVICES);
    if (count == 0) {
        return CUDA_ERROR_NO_DEVICE;
    }
    reserve_device_memory();
    catch_faults();
    device_count = (int)count;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    LOCKED;
    *driverVersion = (int)setting("STANDIN_DRIVER_VERSION", 13000);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    LOCKED;
    require_initialized();
    *count = device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    LOCKED;
    require_initialized();
    if (ordinal < 0 || ordinal >= device_count) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    LOCKED;
    require_device(dev);
    REQUIRE(name && len > 0, "there is no room for the name");
    snprintf(name, len, "Stand-in GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    LOCKED;
    require_device(dev);
    switch (attrib) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *pi = device_capability() / 10;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        *pi = device_capability() % 10;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        *pi = (int)setting("STANDIN_MULTIPROCESSORS", 132);
        return CUDA_SUCCESS;
    default:
        violation("attribute %d is not modelled", attrib);
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    LOCKED;
    require_device(dev);
    contexts[dev].retained = true;
    *pctx = &contexts[dev];
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    LOCKED;
    require_initialized();
    bool known = false;
    for (int i = 0; i < device_count; i++) {
        known |= ctx == &contexts[i] && contexts[i].retained;
    }
    REQUIRE(known, "%p is not a retained context", (void *)ctx);
    REQUIRE(context_depth < COUNT(context_stack), "contexts are pushed and never popped");
    context_stack[context_depth++] = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
    LOCKED;
    int device = current_device();
    context_depth--;
    if (pctx) {
        *pctx = &contexts[device];
    }
    return CUDA_SUCCESS;
}

typedef struct {
    CUresult code;
    const char *name;
    const char *text;
} error_row;

static error_row describe(CUresult code)
{
    static const error_row rows[] = {
        {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
        {CUDA_ERROR_INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
        {CUDA_ERROR_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
        {CUDA_ERROR_NO_DEVICE, "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
        {CUDA_ERROR_INVALID_DEVICE, "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
        {CUDA_ERROR_INVALID_IMAGE, "CUDA_ERROR_INVALID_IMAGE", "device kernel image is invalid"},
        {CUDA_ERROR_NO_BINARY_FOR_GPU, "CUDA_ERROR_NO_BINARY_FOR_GPU",
         "no kernel image is available for execution on the device"},
        {CUDA_ERROR_NOT_FOUND, "CUDA_ERROR_NOT_FOUND", "named symbol not found"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        if (rows[i].code == code) {
            return rows[i];
        }
    }
    return (error_row){.code = code};
}

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
    *pStr = describe(error).name;
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    *pStr = describe(error).text;
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
