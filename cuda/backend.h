/* The CUDA back end. It loads none of NVIDIA's libraries until a GPU is asked for, and this header
 * needs none of their headers. What it returns lives as long as the process. */
#ifndef CUDA_BACKEND_H
#define CUDA_BACKEND_H

#include "runtime/backend.h"

/* Opens the GPU if need be. A failure says what is missing, and what to do about it. */
onr_status cuda_device(int ordinal, const device **found);

/* For a device from cuda_device(). `precision_name` is "f32", "tf32", "f16" or "bf16". */
onr_status cuda_backend(const device *gpu, const char *precision_name, const backend **found);

#endif
