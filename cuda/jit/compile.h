/* Compiles CUDA source to a cubin for one GPU, through NVRTC and the disk cache. */
#ifndef CUDA_JIT_COMPILE_H
#define CUDA_JIT_COMPILE_H

#include "base/tensor/storage.h"
#include "cuda/driver/gpu.h"

/* Loads NVRTC, and fails unless it can compile for this GPU. */
onr_status compile_check(const gpu_device *gpu);

/* The caller releases the cubin with storage_release(). */
onr_status compile_source(const gpu_device *gpu, const char *source, storage **cubin,
                          bool *was_compiled);

#endif
