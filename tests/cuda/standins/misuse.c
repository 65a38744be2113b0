/* The list of faults, and the program's entry point. */
#include "tests/cuda/standins/misuse.h"

#include <dlfcn.h>
#include <stdio.h>

static const struct {
    const char *name;
    void (*use)(void);
} cases[] = {
    {"none", NULL},
    {"no-init", use_memory},
    {"no-context", use_memory},
    {"empty-allocation", use_memory},
    {"host-read", use_memory},
    {"copy-overrun", use_memory},
    {"copy-direction", use_memory},
    {"double-free", use_memory},
    {"destroyed-stream", use_memory},
    {"no-wait", use_memory},
    {"blocking-capture", use_graphs},
    {"upload-in-capture", use_graphs},
    {"wait-in-capture", use_graphs},
    {"destroyed-graph", use_graphs},
    {"unknown-option", use_kernels},
    {"damaged-image", use_kernels},
    {"other-architecture", use_kernels},
    {"host-pointer", use_kernels},
    {"overrun", use_kernels},
    {"far-overrun", use_kernels},
    {"use-after-free", use_kernels},
    {"misaligned-access", use_kernels},
    {"large-block", use_kernels},
    {"unloaded-module", use_kernels},
    {"divergent-barrier", use_kernels},
    {"divergent-shuffle", use_kernels},
    {"missing-barrier", use_kernels},
    {"leading-dimension", use_matmul},
    {"attribute-size", use_matmul},
    {"misaligned-operand", use_matmul},
    {"matmul-workspace", use_matmul},
    {"matmul-overrun", use_matmul},
    {"foreign-algorithm", use_matmul},
    {"misaligned-bias", use_matmul},
    {"tf32", use_matmul},
    {"no-handle", use_convolutions},
    {"wrong-uid", use_convolutions},
    {"uneven-pads", use_convolutions},
    {"misaligned-tensor", use_convolutions},
    {"convolution-workspace", use_convolutions},
};

static const char *chosen;
static void *library;
CUstream stream;

bool fault(const char *name)
{
    return strcmp(name, chosen) == 0;
}

void expect(bool condition, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, "misuse: %s\n", complaint);
        exit(1);
    }
}

any_function *find_function(const char *name)
{
    void *symbol = dlsym(library, name);
    expect(symbol, name);
    any_function *function = NULL;
    memcpy(&function, &symbol, sizeof symbol);
    return function;
}

void *as_pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

CUdeviceptr upload(const void *bytes, size_t size)
{
    CUdeviceptr address = 0;
    CALL(cuMemAlloc, &address, size);
    CALL(cuMemcpyHtoDAsync, address, bytes, size, stream);
    return address;
}

static void start(void)
{
    library = dlopen("$ORIGIN/libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    expect(library, "the stand-ins are not beside this program");
    CUdevice device = 0;
    CUcontext context = NULL;
    if (!fault("no-init")) {
        CALL(cuInit, 0);
    }
    CALL(cuDeviceGet, &device, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, device);
    if (!fault("no-context")) {
        CALL(cuCtxPushCurrent, context);
    }
    CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
}

int main(int count, char **arguments)
{
    expect(count == 2, "usage: misuse --list | CASE");
    chosen = arguments[1];
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (fault("--list")) {
            puts(cases[i].name);
        } else if (fault(cases[i].name) && cases[i].use) {
            start();
            cases[i].use();
            return 0;
        }
    }
    if (!fault("--list")) {
        expect(fault("none"), "no such case");
        start();
        use_memory();
        use_graphs();
        use_kernels();
        use_matmul();
        use_convolutions();
    }
    return 0;
}
