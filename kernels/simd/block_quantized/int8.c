/* Block-quantized matmul with int8 activations: quantizes each block of A, and multiplies on
 * processors without a dot-product instruction. */
#include "kernels/simd/block_quantized/codes.h"

enum {
    ELEMENT_BYTES = 1,
    MIN_BLOCK = 16
};

typedef int8_t lane_bytes __attribute__((vector_size(LANES)));
typedef int8_t byte_run __attribute__((vector_size(MIN_BLOCK)));

static block_summary quantize_block(int8_t *bytes, const float *row, int64_t depth, int64_t first,
                                    int64_t end)
{
    vector largest = {0};
    for (int64_t k = first; k < end; k += LANES) {
        largest = at_least(largest, absolute(load_from(row, depth, k)));
    }
    /* The lower bound keeps the factor finite. */
    const float scale = across_lanes(at_least, at_least(largest, splat(0x1p-100F))) / INT8_MAX;
    const float factor = 1 / scale;
    /* Adding this rounds a small float, and leaves it as an integer in the low bits. */
    const float shift = 0x1.8p23F;
    vector sums = {0};
    for (int64_t k = first; k < end; k += LANES) {
        const vector shifted = multiply_add(load_from(row, depth, k), splat(factor), splat(shift));
        const lane_bytes rounded = __builtin_convertvector((vector_mask)shifted, lane_bytes);
        memcpy(bytes + k, &rounded, sizeof rounded);
        sums += shifted - shift;
    }
    /* A NaN or an infinity reaches the result through the sum. */
    return (block_summary){scale, scale * across_lanes(plus, sums)};
}

/* Masking a word gives one plane: a code from each of its four bytes. This reorders A so that the
 * elements that a plane multiplies are adjacent. */
INLINE void sort_into_planes(int8_t *bytes, int64_t count, int planes)
{
    for (int64_t k = 0; k < count; k += MIN_BLOCK) {
        byte_run given;
        memcpy(&given, bytes + k, sizeof given);
        byte_run sorted = given;
        UNROLLED
        for (int i = 0; i < MIN_BLOCK; i++) {
            sorted[i] = given[i / (4 * planes) * 4 * planes + i % 4 * planes + i / 4 % planes];
        }
        memcpy(bytes + k, &sorted, sizeof sorted);
    }
}

void FOR_ISA(quantize_row)(void *staged, const float *row, int64_t depth, const block_panel *like)
{
    block_summary *summaries = staged;
    int8_t *bytes = (int8_t *)(summaries + like->blocks);
    const int64_t size = like->block_size;
    const int64_t blocks = like->blocks;
    for (int64_t block = 0; block < blocks; block++) {
        summaries[block] = quantize_block(bytes, row, depth, block * size, (block + 1) * size);
    }
    if (like->bits == 2) {
        sort_into_planes(bytes, blocks * size, 4);
    } else if (like->bits == 4) {
        sort_into_planes(bytes, blocks * size, 2);
    }
}

#if defined(ISA_AVX512) || defined(ISA_AVX2)

typedef int16_t vector_pairs __attribute__((vector_size(sizeof(vector))));

#if defined(ISA_AVX512)
#define multiply_pairs(x, y) ((vector_pairs)_mm512_maddubs_epi16((__m512i)(x), (__m512i)(y)))
#define add_pairs(x) ((vector_bits)_mm512_madd_epi16((__m512i)(x), _mm512_set1_epi16(1)))
#else
#define multiply_pairs(x, y) ((vector_pairs)_mm256_maddubs_epi16((__m256i)(x), (__m256i)(y)))
#define add_pairs(x) ((vector_bits)_mm256_madd_epi16((__m256i)(x), _mm256_set1_epi16(1)))
#endif

/* 16-bit sums cannot overflow with codes of up to 4 bits. */
INLINE vector add_word(vector sums, vector_bits words, const char *elements, int bits)
{
    vector_pairs pairs = {0};
    UNROLLED
    for (int plane = 0; plane < 8 / bits; plane++) {
        pairs += multiply_pairs(plane_codes(words, bits, plane), plane_elements(elements, plane));
    }
    return (vector)((vector_bits)sums + add_pairs(pairs));
}

#define block_sums integer_block_sums
#include "kernels/simd/block_quantized/microkernel.h"

const block_method FOR_ISA(block_int8) = {4, ELEMENT_BYTES, FOR_ISA(quantize_row), multiply_blocks};

#else

const block_method FOR_ISA(block_int8) = {0};

#endif
