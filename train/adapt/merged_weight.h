/* A weight plus its LoRA update, computed a block of rows at a time while a file is written. */
#ifndef TRAIN_ADAPT_MERGED_WEIGHT_H
#define TRAIN_ADAPT_MERGED_WEIGHT_H

#include "base/os/output_file.h"
#include "kernels/simd.h"
#include "runtime/kernel.h"

/* The memory that the weights of one file share. A zeroed one is empty. */
typedef struct merge_space {
    const simd *isa;
    size_t size;
    char *memory;
} merge_space;

/* weight + scale * left right. It borrows the tensors, which may be unaligned. */
typedef struct merged_weight {
    byte_source source; /* Of its elements, in the weight's type. */
    const merge_space *space;
    const onr_tensor *weight;
    view left;
    view right;
    float scale;
} merged_weight;

/* `a` and `b` are as in train/adapt/lora.h, and `is_transposed` says that the weight is [outputs,
 * inputs]. It makes room for itself in the space. */
onr_status merged_weight_create(merge_space *space, const onr_tensor *weight, bool is_transposed,
                                const onr_tensor *a, const onr_tensor *b, double scale,
                                merged_weight *merged);

void merge_space_free(merge_space *space);

#endif
