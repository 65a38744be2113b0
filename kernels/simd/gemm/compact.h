/* The microkernel in little code, for the types other than float32. A file includes this after it
 * has defined add_step(), as kernels/simd/microkernel.h describes. */
#ifndef KERNELS_SIMD_GEMM_COMPACT_H
#define KERNELS_SIMD_GEMM_COMPACT_H

#include "kernels/simd/gemm/types.h"

/* A tile enters and leaves its registers through a copy in memory. Inlining the epilogue and the
 * partial vectors would make the code several times as large, to save a few percent where K is
 * short. */
#define COMPACT_TILES true

INLINE sum_block copy_of(const sum_block *block, vector *sums)
{
    return (sum_block){sums,         block->rows,   block->vectors, block->last_lanes,
                       block->place, block->stride, block->column,  block->row};
}

INLINE void load_tile(const microkernel_job *job, const sum_block *block)
{
    vector sums[TILE_ROWS * PANEL_VECTORS];
    const sum_block copy = copy_of(block, sums);
    FOR_ISA(resume_tile)(job, &copy);
    UNROLLED
    for (int i = 0; i < block->rows * block->vectors; i++) {
        block->sums[i] = sums[i];
    }
}

INLINE void store_tile(const microkernel_job *job, const sum_block *block)
{
    vector sums[TILE_ROWS * PANEL_VECTORS];
    UNROLLED
    for (int i = 0; i < block->rows * block->vectors; i++) {
        sums[i] = block->sums[i];
    }
    const sum_block copy = copy_of(block, sums);
    FOR_ISA(finish_tile)(job, &copy);
}

#include "kernels/simd/microkernel.h"

#if PANEL_ELEMENT_BYTES == 2
static void widen_panel(float *floats, const void *halves, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        store(floats + i, load_stored(PANEL_TYPE, halves, i));
    }
}
#endif

#endif
