/* Block-quantized matmul with integer activations: stages each block of A as int8 or as 24-bit
 * fixed point, and multiplies on processors without a dot-product instruction. */
#include "kernels/simd/block_quantized/codes.h"

enum {
    DIGITS = 1,
    DIGIT_BYTES = 1
};

INLINE void store_low_bytes(int8_t *bytes, vector_bits lanes)
{
    store_elements(bytes, truncated(lanes, 1, sizeof(float)), 1, LANES, LANES);
}

/* The lower bound keeps the reciprocal of a scale finite. */
INLINE float largest_magnitude(const float *row, int64_t depth, int64_t first, int64_t end)
{
    vector largest = splat(0x1p-100F);
    for (int64_t k = first; k < end; k += LANES) {
        largest = at_least(largest, absolute(load_from(row, depth, k)));
    }
    return across_lanes(at_least, largest);
}

INLINE block_summary quantize_block(int8_t *bytes, const float *row, int64_t depth, int64_t first,
                                    int64_t end, float largest, int bits)
{
    const float scale = largest / INT8_MAX;
    const float factor = 1 / scale;
    /* Adding this rounds a small float, and leaves it as an integer in the low bits. */
    const float shift = 0x1.8p23F;
    vector sums = {0};
    for (int64_t k = first; k < end; k += LANES) {
        const vector shifted = multiply_add(load_from(row, depth, k), splat(factor), splat(shift));
        store_low_bytes(bytes + k, (vector_bits)shifted);
        sums += shifted - shift;
    }
    /* A NaN or an infinity makes the sum NaN, and reaches the result through the scale. */
    const float sum = across_lanes(plus, sums);
    return isnan(sum) ? (block_summary){NAN, .sum = NAN}
                      : (block_summary){scale, scale * sum, (int32_t)sum * -(1 << (bits - 1))};
}

/* Rounds a block to 24-bit fixed point, whose unit is a power of two, and splits that into signed
 * digits of base 256. The error is at most a unit in the last place of its largest element. */
INLINE block_summary split_block(int8_t *bytes, int64_t digit_stride, const float *row,
                                 int64_t depth, int64_t first, int64_t end, float largest)
{
    /* The margin leaves room for the carries into the top digit. */
    const vector bound = splat(largest * 0x1.04p-22F);
    const float scale = ((vector)((vector_bits)bound & 0x7f800000U))[0];
    const float factor = 1 / scale;
    vector sums = {0};
    for (int64_t k = first; k < end; k += LANES) {
        const vector steps = round_lanes(load_from(row, depth, k) * factor);
        const vector_mask whole =
            __builtin_convertvector(at_least(splat(-0x1p23F), steps), vector_mask);
        const vector_mask digits = (whole + 0x8080) ^ 0x8080;
        UNROLLED
        for (int digit = 0; digit < INT24_DIGITS; digit++) {
            store_low_bytes(bytes + digit * digit_stride + k, (vector_bits)digits >> 8 * digit);
        }
        sums += steps;
    }
    return (block_summary){scale, .sum = scale * across_lanes(plus, sums)};
}

/* Masking a word gives one plane: a code from each of its four bytes. This reorders A so that the
 * elements that a plane multiplies are adjacent. */
static void sort_into_planes(int8_t *bytes, int64_t count, int bits)
{
    static const uint8_t orders[][SHUFFLED_BYTES] = {
        {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15},
        {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15}};
    vector_bytes places;
    for (int i = 0; i < VECTOR_BYTES; i += SHUFFLED_BYTES) {
        memcpy((char *)&places + i, orders[bits == 4], SHUFFLED_BYTES);
    }
    for (int64_t k = 0; k < count; k += VECTOR_BYTES) {
        const vector_bits given = load_elements(bytes + k, 1, VECTOR_BYTES, count - k);
        store_elements(bytes + k, shuffle_bytes(given, places), 1, VECTOR_BYTES, count - k);
    }
}

/* In two passes, which shortens the chains of instructions enough for blocks to overlap. */
INLINE void stage_digits(void *staged, const float *row, int64_t depth, const block_panel *like,
                         int digits)
{
    block_summary *summaries = staged;
    int8_t *bytes = (int8_t *)(summaries + like->blocks);
    const int64_t size = like->block_size;
    const int64_t count = like->blocks * size;
    const int bits = like->bits;
    for (int64_t k = 0, block = 0; k < count; k += size, block++) {
        summaries[block].scale = largest_magnitude(row, depth, k, k + size);
    }
    for (int64_t k = 0, block = 0; k < count; k += size, block++) {
        const float largest = summaries[block].scale;
        summaries[block] = digits == 1
                               ? quantize_block(bytes, row, depth, k, k + size, largest, bits)
                               : split_block(bytes, count, row, depth, k, k + size, largest);
    }
    if (bits < 8) {
        sort_into_planes(bytes, digits * count, bits);
    }
}

void FOR_ISA(quantize_row)(void *staged, const float *row, int64_t depth, const block_panel *like)
{
    stage_digits(staged, row, depth, like, 1);
}

void FOR_ISA(split_row)(void *staged, const float *row, int64_t depth, const block_panel *like)
{
    stage_digits(staged, row, depth, like, INT24_DIGITS);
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

const block_method FOR_ISA(block_int8) = {4, DIGIT_BYTES, FOR_ISA(quantize_row), multiply_blocks};

#else

const block_method FOR_ISA(block_int8) = {0};

#endif
