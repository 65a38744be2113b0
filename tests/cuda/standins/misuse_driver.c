/* Uses of the driver and NVRTC. */
#include "tests/cuda/standins/misuse.h"

#include <stdio.h>

enum {
    THREADS = 256,
    BLOCKS = 3
};

/* Each block sums the square roots of its numbers. */
static const char source[] =
    "namespace sum_space {\n"
    "struct arguments { const float *x; float *y; int barrier_limit, shuffle_limit, wait; };\n"
    "extern \"C\" __global__ void __launch_bounds__(256) "
    "sum(const __grid_constant__ arguments given)\n"
    "{\n"
    "    __shared__ float parts[8];\n"
    "    float x = given.x[blockIdx.x * blockDim.x + threadIdx.x];\n"
    "    float sum = half_to_float(float_to_half(sqrt(x)));\n"
    "    for (int step = 16; step > 0 && threadIdx.x < given.shuffle_limit; step /= 2)\n"
    "        sum += __shfl_xor_sync(0xffffffffU, sum, step);\n"
    "    parts[threadIdx.x / 32] = sum;\n"
    "    if (threadIdx.x >= given.barrier_limit) return;\n"
    "    if (given.wait) __syncthreads();\n"
    "    if (threadIdx.x != 100) return;\n"
    "    given.y[blockIdx.x] = 0;\n"
    "    for (float part : parts) given.y[blockIdx.x] += part;\n"
    "}\n"
    "}\n";

typedef struct {
    CUdeviceptr x;
    CUdeviceptr y;
    int barrier_limit;
    int shuffle_limit;
    int wait;
} sum_arguments;

/* Work in a blocking stream is ordered with the legacy stream on both sides. */
static void use_blocking_stream(CUdeviceptr address)
{
    CUstream blocking = NULL;
    unsigned char bytes[2] = {0};
    CALL(cuStreamCreate, &blocking, CU_STREAM_DEFAULT);
    CALL(cuMemsetD8, address, 5, 2);
    CALL(cuMemsetD8Async, address, 6, 1, blocking);
    CALL(cuMemcpyDtoH, bytes, address, 2);
    expect(bytes[0] == 6 && bytes[1] == 5, "wrong order of streams");
}

void use_memory(void)
{
    int sent[4] = {1, 2, 3, 4};
    int received[5] = {0};
    CUdeviceptr address = upload(sent, fault("empty-allocation") ? 0 : sizeof sent);
    sent[3] = 0;
    if (fault("destroyed-stream")) {
        CALL(cuStreamDestroy, stream);
    }
    if (!fault("no-wait")) {
        CALL(cuStreamSynchronize, stream);
    }
    if (fault("host-read")) {
        printf("%d\n", *(const int *)as_pointer(address));
    }
    if (fault("copy-direction")) {
        CALL(cuMemcpyHtoD, (uintptr_t)received, as_pointer(address), sizeof sent);
    }
    CALL(cuMemcpyDtoH, received, address, sizeof sent + fault("copy-overrun"));
    expect(received[0] == 1 && received[3] == 4, "wrong copy");
    use_blocking_stream(address);
    CALL(cuMemFree, address);
    if (fault("double-free")) {
        CALL(cuMemFree, address);
    }
}

static CUmodule load_module(void)
{
    const char *options[] = {fault("other-architecture") ? "--gpu-architecture=sm_80"
                                                         : "--gpu-architecture=sm_90",
                             fault("unknown-option") ? "--quickly" : "--std=c++17", "--fmad=false",
                             "--device-as-default-execution-space"};
    nvrtcProgram program = NULL;
    size_t size = 0;
    CALL(nvrtcCreateProgram, &program, source, "sum.cu", 0, NULL, NULL);
    nvrtcResult compiled = FIND(nvrtcCompileProgram)(program, 4, options);
    CALL(nvrtcGetProgramLogSize, program, &size);
    char *log = malloc(size);
    CALL(nvrtcGetProgramLog, program, log);
    expect(compiled == NVRTC_SUCCESS, log);
    free(log);
    CALL(nvrtcGetCUBINSize, program, &size);
    char *image = malloc(size);
    CALL(nvrtcGetCUBIN, program, image);
    CALL(nvrtcDestroyProgram, &program);
    image[size / 2] ^= fault("damaged-image");
    CUmodule module = NULL;
    CUresult loaded = FIND(cuModuleLoadData)(&module, image);
    free(image);
    const char *name = NULL;
    CALL(cuGetErrorName, loaded, &name);
    expect(loaded == CUDA_SUCCESS, name);
    return module;
}

/* What is captured runs once for each launch, and not before. */
void use_graphs(void)
{
    unsigned char bytes[2] = {1, 2};
    const CUdeviceptr address = upload(bytes, sizeof bytes);
    CUstream capturing = NULL;
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    CALL(cuStreamCreate, &capturing,
         fault("blocking-capture") ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING);
    CALL(cuStreamBeginCapture, capturing, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    CALL(cuMemcpyDtoDAsync, address, address + 1, 1, capturing);
    CALL(cuMemsetD8Async, address + 1, 3, 1, capturing);
    if (fault("upload-in-capture")) {
        CALL(cuMemcpyHtoDAsync, address, bytes, 1, capturing);
    }
    if (fault("wait-in-capture")) {
        CALL(cuStreamSynchronize, capturing);
    }
    CALL(cuStreamEndCapture, capturing, &graph);
    CALL(cuGraphInstantiateWithFlags, &executable, graph, 0);
    CALL(cuGraphDestroy, graph);
    for (int launches = 0; launches < 3; launches++) {
        CALL(cuMemcpyDtoHAsync, bytes, address, sizeof bytes, stream);
        expect(bytes[0] == 1 + launches, "wrong replay");
        if (fault("destroyed-graph")) {
            CALL(cuGraphExecDestroy, executable);
        }
        CALL(cuGraphLaunch, executable, stream);
    }
    CALL(cuGraphExecDestroy, executable);
}

void use_kernels(void)
{
    CUmodule module = load_module();
    CUfunction function = NULL;
    CALL(cuModuleGetFunction, &function, module, "sum");
    float x[BLOCKS * THREADS];
    float y[BLOCKS] = {0};
    for (int i = 0; i < BLOCKS * THREADS; i++) {
        x[i] = (float)(i * i);
    }
    sum_arguments given = {upload(x, sizeof x), upload(y, sizeof y),
                           THREADS - fault("divergent-barrier"),
                           THREADS - fault("divergent-shuffle"), !fault("missing-barrier")};
    given.x = fault("host-pointer") ? (uintptr_t)x : given.x;
    given.x += fault("far-overrun") ? sizeof *x : fault("misaligned-access");
    given.y += fault("overrun") ? sizeof *y : 0;
    if (fault("use-after-free")) {
        CALL(cuMemFree, given.x);
    }
    if (fault("unloaded-module")) {
        CALL(cuModuleUnload, module);
    }
    void *parameters[] = {&given};
    CALL(cuLaunchKernel, function, BLOCKS, 1, 1, THREADS + fault("large-block"), 1, 1, 0, stream,
         parameters, NULL);
    CALL(cuStreamSynchronize, stream);
    CALL(cuMemcpyDtoHAsync, y, given.y, sizeof y, stream);
    for (int block = 0; block < BLOCKS; block++) {
        int sum = block * THREADS * THREADS + THREADS * (THREADS - 1) / 2;
        expect(y[block] == (float)sum, "wrong sum");
    }
    CALL(cuModuleUnload, module);
}
