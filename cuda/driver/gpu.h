/* One GPU, with its memory. It uses the primary context, which it shares with any other CUDA code
 * in the process, and it is never closed. */
#ifndef CUDA_DRIVER_GPU_H
#define CUDA_DRIVER_GPU_H

#include "base/tensor/device.h"
#include "cuda/driver/libraries.h"

enum {
    MAX_GPUS = 64
};

typedef struct gpu_device {
    device memory;
    char name[16];
    char model_name[128];
    int ordinal;
    int architecture; /* 90 for compute capability 9.0. */
    int multiprocessors;
    CUcontext context;
} gpu_device;

/* Loads the driver if need be. Callers must serialize their calls. */
onr_status gpu_open(int ordinal, gpu_device *gpu);

static inline const gpu_device *gpu_of(const device *memory)
{
    return (const gpu_device *)memory;
}

/* Makes the GPU's context current on this thread, until gpu_leave() restores the caller's. They
 * nest. */
onr_status gpu_enter(const gpu_device *gpu);
void gpu_leave(void);

/* The runtime holds device addresses as pointers, which it never dereferences. */
static inline CUdeviceptr gpu_address(const void *pointer)
{
    return (CUdeviceptr)(uintptr_t)pointer;
}

#endif
