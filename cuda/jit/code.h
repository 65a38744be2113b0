/* The JIT module of a plan's kernels. Each kernel is a file of cuda/kernels/ after a few generated
 * declarations, in a namespace of its own, and NVRTC compiles them all together once the plan is
 * lowered. Sizes never appear in the source. The module owns its functions. */
#ifndef CUDA_JIT_CODE_H
#define CUDA_JIT_CODE_H

#include "cuda/driver/gpu.h"
#include "cuda/sources.h"
#include "runtime/backend.h"

typedef struct gpu_function {
    char name[48];
    text body;
    CUfunction handle; /* Once the code is loaded. */
} gpu_function;

/* Finds or adds the kernel. It takes over the declarations. NULL fails x's graph. */
const gpu_function *code_add(lowering *l, value x, const char *name, text *declarations,
                             const char *source);

/* Each appends a declaration. */
void declare_type(text *out, const char *name, onr_type type);
void declare_number(text *out, const char *name, int number);
void declare_bool(text *out, const char *name, bool boolean);

/* The type's name in cuda/kernels/types.cu. */
const char *code_type_name(onr_type type);

/* A type of the same size, so that kernels which only move elements are shared. */
onr_type code_bits_type(onr_type type);

onr_status code_load(const accelerator *self, device_code *code, bool *was_compiled);
void code_unload(const accelerator *self, device_code *code);

#endif
