/* Multiplies rows of A by one panel of a packed block-quantized weight, on one thread.
 *
 * A few float rows, as in decoding, multiply the quantized weights (codes) directly, at memory
 * speed. So does any number of rows if the format lets A be quantized to int8. With more float
 * rows, as in prefill, or with a codebook or irregular blocks, each panel is dequantized a piece at
 * a time for the float32 microkernel. */
#ifndef KERNELS_GEMM_BLOCK_QUANTIZED_MULTIPLIER_H
#define KERNELS_GEMM_BLOCK_QUANTIZED_MULTIPLIER_H

#include "graph/composites/block_matmul.h"
#include "kernels/lowerings.h"
#include "kernels/simd/block_quantized/loops.h"

enum {
    MAX_TASK_ROWS = 192 /* A multiple of both microkernels' heights. */
};

typedef struct block_multiplier {
    const simd *isa;
    const block_loops *loops;
    /* For up to `most_rows` rows, which it stages first. Any more need the weight dequantized. */
    const block_method *method;
    int64_t most_rows;
    int64_t staged_stride; /* In bytes. */
    size_t piece_bytes;    /* The scratch memory of a thread that dequantizes. */
    int64_t depth;
    block_panel sizes;
    int64_t code_words; /* For one column. */
    int64_t zero_point_words;
    bool has_groups;
} block_multiplier;

block_multiplier block_multiplier_for(const simd *isa, const block_weight *w, int64_t depth);

/* The panel from this column on, with at most `columns` of them. `parts` are the views of the
 * packed codes and scales, and then of any zero points and groups. */
block_panel block_panel_at(const block_multiplier *m, const view *parts, int64_t column,
                           int64_t columns);

/* Does a job whose rows are not staged, but start at these offsets in `a`. */
void block_multiply_dequantized(const block_multiplier *m, const block_job *whole, const float *a,
                                const int64_t *rows, float *piece);

#endif
