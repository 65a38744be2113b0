#include "kernels/gemm/block_quantized/multiplier.h"

#include "base/arithmetic.h"
#include "base/os/cpu.h"
#include "graph/build.h"
#include "kernels/gemm/block_quantized/block_quantized.h"
#include "kernels/gemm/block_quantized/packing.h"

enum {
    MAX_FLOAT_ROWS = 8, /* With more, dequantizing pays. */
    LONG_BLOCK = 64,
    /* Both are whole words at every bit width. A short piece stays in the L1 cache, and a long one
     * saves passes over the sums of many rows. */
    SHORT_PIECE_DEPTH = 64,
    PIECE_DEPTH = 256,
    MAX_SHORT_PIECE_ROWS = 48,
    /* The integer sum of a larger block could overflow. */
    MAX_INT8_BLOCK = 1 << 15
};

const block_loops *block_loops_for(const simd *isa, bool *has_dot)
{
#ifdef HAVE_ISA_AVX512
    if (isa == &simd_avx512) {
        *has_dot = cpu_has_avx512_vnni();
        return &block_loops_avx512;
    }
#endif
#ifdef HAVE_ISA_AVX2
    if (isa == &simd_avx2) {
        *has_dot = cpu_has_avx_vnni();
        return &block_loops_avx2;
    }
#endif
#ifdef HAVE_ISA_NEON
    if (isa == &simd_neon) {
        *has_dot = cpu_has_neon_dot();
        return &block_loops_neon;
    }
#endif
    *has_dot = false;
    return &block_loops_plain;
}

static void choose_method(block_multiplier *m, block_format format, bool has_dot)
{
    const block_method *int8 = has_dot ? m->loops->int8_dot : m->loops->int8;
    const bool fits = format.bits <= int8->max_code_bits && format.size <= MAX_INT8_BLOCK;
    if (fits && format.allows_int8) {
        m->method = int8;
        m->most_rows = INT64_MAX;
    } else if (fits && has_dot) {
        /* It has work to do at the end of each block, which with short blocks and many rows costs
         * more than dequantizing. */
        m->method = m->loops->int24_dot;
        m->most_rows = format.size >= LONG_BLOCK ? INT64_MAX : format.size;
    } else {
        m->method = m->loops->floats;
        m->most_rows = MAX_FLOAT_ROWS;
    }
    const int64_t block_bytes =
        (int64_t)sizeof(block_summary) + format.size * m->method->element_bytes;
    m->staged_stride = round_up(m->sizes.blocks * block_bytes, MEMORY_ALIGNMENT);
}

block_multiplier block_multiplier_for(const simd *isa, const block_weight *w, int64_t depth)
{
    const block_format format = w->format;
    const int64_t blocks = divide_up(depth, format.size);
    bool has_dot = false;
    block_multiplier m = {
        isa,
        block_loops_for(isa, &has_dot),
        .piece_bytes = (size_t)(PIECE_DEPTH * isa->panel_columns) * sizeof(float),
        .depth = depth,
        .sizes = {format.bits, format.size, blocks, .levels = codebook_levels(format.codebook)},
        .code_words = packed_words(w->codes->type, format.bits, blocks * format.size),
        .has_groups = w->groups != NULL};
    if (w->zero_points) {
        m.sizes.has_float_zero_points = onr_type_is_floating(w->zero_points->type);
        m.zero_point_words = packed_words(w->zero_points->type, format.bits, blocks);
    }
    if (!format.codebook && !w->groups && format.size % MIN_BLOCK == 0) {
        choose_method(&m, format, has_dot);
    }
    return m;
}

block_panel block_panel_at(const block_multiplier *m, const view *parts, int64_t column,
                           int64_t columns)
{
    block_panel panel = m->sizes;
    panel.columns = smaller(m->isa->panel_columns, columns);
    panel.codes = (const uint32_t *)parts[0].data + column * m->code_words;
    panel.scale_type = is_half(parts[1].type) ? parts[1].type : ONR_TYPE_FLOAT32;
    panel.scales = (const char *)parts[1].data +
                   column * panel.blocks * (int64_t)onr_type_size(panel.scale_type);
    if (m->zero_point_words > 0) {
        panel.zero_points = (const uint32_t *)parts[2].data + column * m->zero_point_words;
    }
    panel.groups = m->has_groups ? parts[3].data : NULL;
    return panel;
}

void block_multiply_dequantized(const block_multiplier *m, const block_job *whole, const float *a,
                                const int64_t *rows, float *piece)
{
    const int64_t step = whole->rows <= MAX_SHORT_PIECE_ROWS ? SHORT_PIECE_DEPTH : PIECE_DEPTH;
    for (int64_t k = 0; k < m->depth; k += step) {
        const int64_t depth = smaller(step, m->depth - k);
        const bool is_last = k + depth == m->depth;
        const microkernel_job job = {.a = a,
                                     .rows = rows,
                                     .row_count = whole->rows,
                                     .runs = &k,
                                     .run_count = 1,
                                     .run_length = depth,
                                     .a_step = 1,
                                     .b = piece,
                                     .b_depth = depth,
                                     .columns = whole->panel.columns,
                                     .output = whole->output,
                                     .output_stride = whole->output_stride,
                                     .accumulates = k > 0,
                                     .is_last = is_last,
                                     .finish = is_last ? whole->finish : (finish){0},
                                     .prefetch = piece};
        m->loops->dequantize(piece, &whole->panel, k, depth);
        m->isa->microkernel(&job);
    }
}
