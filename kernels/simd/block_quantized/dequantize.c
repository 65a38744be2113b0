/* Dequantization of block-quantized weights: from a panel, and from a row as it is stored. */
#include "graph/composites/block_matmul.h"
#include "kernels/simd/block_quantized/codes.h"

/* The level that each lane's lowest 4 bits pick. */
INLINE vector look_up(const float *levels, vector_bits codes)
{
#if defined(ISA_AVX512)
    return _mm512_permutexvar_ps((__m512i)codes, load(levels));
#elif defined(ISA_AVX2)
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(load(levels), (__m256i)codes),
                            _mm256_permutevar8x32_ps(load(levels + LANES), (__m256i)codes),
                            (vector)(codes << 28));
#elif defined(ISA_NEON)
    const vector_bits bytes = (codes & (CODEBOOK_LEVELS - 1)) * 0x04040404U + 0x03020100U;
    uint8x16x4_t entries;
    memcpy(&entries, levels, sizeof entries);
    return (vector)vqtbl4q_u8(entries, (uint8x16_t)bytes);
#else
    codes &= CODEBOOK_LEVELS - 1;
    return (vector){levels[codes[0]], levels[codes[1]], levels[codes[2]], levels[codes[3]]};
#endif
}

/* ---- Panels ---- */

/* Each word lies within one block. `levels` may be NULL. */
INLINE void dequantize_words(float *restrict floats, const block_panel *panel, int64_t first,
                             int64_t count, int bits, const float *restrict levels)
{
    const int per_word = WORD_BITS / bits;
    const int64_t width = round_up(panel->columns, LANES);
    const uint32_t *codes = panel->codes + first / per_word * PANEL_COLUMNS;
    int64_t block = first / panel->block_size;
    for (int64_t k = first; k < first + count; k += per_word, floats += per_word * width) {
        block += k == (block + 1) * panel->block_size;
        prefetch_ahead(codes, PREFETCH_WORDS);
        for (int i = 0; i * LANES < width; i++) {
            const vector_bits words = load_words(codes + i * LANES);
            const vector scales = block_scales(panel, block, i);
            const vector zero_points = block_zero_points(panel, bits, block, i);
            UNROLLED
            for (int j = 0; j < per_word; j++) {
                const vector steps = levels ? look_up(levels, words >> (j * bits))
                                            : code_at(words, bits, j) - zero_points;
                store(floats + j * width + i * LANES, steps * scales);
            }
        }
        codes += PANEL_COLUMNS;
    }
}

/* Any position may be in any block. */
INLINE void dequantize_positions(float *floats, const block_panel *panel, int64_t first,
                                 int64_t count, int bits)
{
    const int per_word = WORD_BITS / bits;
    const int64_t width = round_up(panel->columns, LANES);
    for (int64_t k = first; k < first + count; k++, floats += width) {
        const uint32_t *codes = panel->codes + k / per_word * PANEL_COLUMNS;
        const int64_t block = panel->groups ? panel->groups[k] : k / panel->block_size;
        for (int i = 0; i * LANES < width; i++) {
            const vector steps = code_at(load_words(codes + i * LANES), bits, k % per_word) -
                                 block_zero_points(panel, bits, block, i);
            store(floats + i * LANES, steps * block_scales(panel, block, i));
        }
    }
}

INLINE void dequantize_codes(float *floats, const block_panel *panel, int64_t first, int64_t count,
                             int bits)
{
    if (panel->groups || panel->block_size % (WORD_BITS / bits) != 0) {
        dequantize_positions(floats, panel, first, count, bits);
    } else {
        dequantize_words(floats, panel, first, count, bits, NULL);
    }
}

void FOR_ISA(dequantize_panel)(float *floats, const block_panel *panel, int64_t first,
                               int64_t count)
{
    const block_panel local = *panel;
    if (local.levels) {
        float levels[CODEBOOK_LEVELS];
        memcpy(levels, local.levels, sizeof levels);
        dequantize_words(floats, &local, first, count, 4, levels);
    } else if (local.bits == 2) {
        dequantize_codes(floats, &local, first, count, 2);
    } else if (local.bits == 4) {
        dequantize_codes(floats, &local, first, count, 4);
    } else {
        dequantize_codes(floats, &local, first, count, 8);
    }
}

/* ---- Rows ---- */

INLINE void split_bytes(uint32_t *restrict codes, const uint8_t *restrict bytes, int64_t count,
                        int bits, bool is_high_first)
{
    const int per_byte = 8 / bits;
    for (int64_t i = 0; i < divide_up(count, per_byte); i++) {
        const uint32_t byte = bytes[i];
        UNROLLED
        for (int j = 0; j < per_byte; j++) {
            codes[i * per_byte + j] = byte >> (is_high_first ? per_byte - 1 - j : j) * bits;
        }
    }
}

/* Each code goes into the low bits of a word. */
static void unpack_run(uint32_t *codes, const code_row *row, int64_t first, int64_t count)
{
    const int bits = row->is_packed ? row->bits : 8;
    const uint8_t *bytes = row->codes + first * bits / 8;
    if (row->levels) {
        split_bytes(codes, bytes, count, 4, true);
    } else if (bits == 2) {
        split_bytes(codes, bytes, count, 2, false);
    } else if (bits == 4) {
        split_bytes(codes, bytes, count, 4, false);
    } else {
        split_bytes(codes, bytes, count, 8, false);
    }
}

INLINE float zero_point_in_row(const code_row *row, int64_t block)
{
    if (!row->zero_points) {
        return middle_code(row->bits);
    }
    if (row->has_float_zero_points) {
        return ((const float *)row->zero_points)[block];
    }
    const uint64_t place = (uint64_t)block * (row->is_packed ? row->bits : 8);
    const unsigned byte = ((const uint8_t *)row->zero_points)[place / 8];
    return (float)((byte >> place % 8 ^ row->sign_bit) & ((1U << row->bits) - 1));
}

void FOR_ISA(dequantize_row)(float *floats, const code_row *given, int64_t first, int64_t count)
{
    const code_row row = *given;
    uint32_t codes[MAX_CODE_RUN];
    unpack_run(codes, &row, first, count);
    int64_t block = first / row.block_size;
    for (int64_t start = 0; start < count; block++) {
        const int64_t end = smaller(count, (block + 1) * row.block_size - first);
        const float zero_point = zero_point_in_row(&row, block);
        for (int64_t k = start; k < end; k += LANES) {
            const vector_bits words = (vector_bits)load_some((const float *)codes + k, end - k);
            const vector steps = row.levels
                                     ? look_up(row.levels, words)
                                     : code_at(words ^ row.sign_bit, row.bits, 0) - zero_point;
            store_some(floats + first + k, steps * row.scales[block], end - k);
        }
        start = end;
    }
}
