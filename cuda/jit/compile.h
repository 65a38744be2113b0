/* Turns CUDA source into machine code for one card, through NVRTC and the disk cache. */
#ifndef CUDA_JIT_COMPILE_H
#define CUDA_JIT_COMPILE_H

#include "base/tensor/storage.h"
#include "cuda/driver/gpu.h"

/* Loads NVRTC, and fails unless it can compile for this card. */
onr_status compile_check(const gpu *card);

/* The image is for storage_release(). */
onr_status compile_source(const gpu *card, const char *source, storage **image, bool *was_compiled);

#endif
