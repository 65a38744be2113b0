/* The CPU back end: tuned float32 kernels for each instruction set, over the reference ones. */
#ifndef KERNELS_BACKEND_H
#define KERNELS_BACKEND_H

#include "runtime/backend.h"

/* `isa` is "avx512", "avx2", "neon", "plain", "reference" or "auto", which means $ONNXRUN_ISA if
 * that is set, and otherwise the best that this processor has. An unknown name is
 * ONR_ERROR_ARGUMENT, and one that this processor or build lacks is ONR_ERROR_DEVICE. The back end
 * is static, and its name is the instruction set's. */
onr_status cpu_backend(const char *isa, const backend **chosen);

/* Replaces a back end from cpu_backend() with its variant for "f32", "bf16" or "i16", unless that
 * would only be slower on this processor. */
onr_status cpu_backend_at(const char *precision, const backend **chosen);

#endif
