/* The JIT code of a plan's kernels. Each kernel is some files of cuda/kernels/ after a few
 * generated declarations, in a namespace of its own. NVRTC compiles all that a binding wants
 * together. Sizes never appear in the source. The code owns its functions, and threads may share
 * it. */
#ifndef CUDA_JIT_CODE_H
#define CUDA_JIT_CODE_H

#include <stdatomic.h>

#include "cuda/driver/gpu.h"
#include "cuda/sources.h"
#include "runtime/backend.h"

typedef struct gpu_function {
    char name[48];
    text body;
    atomic_bool is_wanted;
    CUfunction handle; /* Once it is loaded. */
} gpu_function;

/* Finds or adds the kernel. It takes over the declarations. NULL fails x's graph. */
const gpu_function *code_add(lowering *l, value x, const char *name, text *declarations,
                             const char *source);

/* The same for one that is compiled only if a step that is being bound calls code_want(). */
const gpu_function *code_offer(lowering *l, value x, const char *name, text *declarations,
                               const char *source);
void code_want(const gpu_function *function);

/* For a function, or NULL, that x's step may choose at other sizes. It is compiled with the rest,
 * so that no later run stalls. */
void code_want_if_sizes_vary(value x, const gpu_function *function);

/* Each appends a declaration. */
void declare_type(text *out, const char *name, onr_type type);
void declare_number(text *out, const char *name, int number);
void declare_bool(text *out, const char *name, bool boolean);

/* Declares VIEWS, of which the first `count` are these, and their types as view_type<N>. */
void declare_views(text *out, int views, const placement *placements, int count);

/* The type's name in cuda/kernels/types.cu. */
const char *code_type_name(onr_type type);

/* A type of the same size, so that kernels which only move elements are shared. */
onr_type code_bits_type(onr_type type);

onr_status code_load(const gpu_device *gpu, device_code *code, bool *was_compiled);
void code_unload(const accelerator *self, device_code *code);

#endif
