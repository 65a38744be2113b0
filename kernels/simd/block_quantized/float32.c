/* Block-quantized matmul with A in float32, and this instruction set's table of block_loops. */
#include "kernels/simd/block_quantized/codes.h"

enum {
    DIGITS = 1,
    DIGIT_BYTES = sizeof(float),
    HALF_BITS = WORD_BITS / 2
};

/* A code is masked in place in its half of the word, which saves a shift. That leaves it multiplied
 * by a power of two, by which staging has already divided its element of A. Each half has its own
 * accumulator. */
INLINE vector add_word(vector sums, vector_bits words, const char *elements, int bits)
{
    const int per_half = HALF_BITS / bits;
    const float *a = (const float *)elements;
    const vector_bits high_words = words >> HALF_BITS;
    vector high = as_floats(high_words & ((1U << bits) - 1)) * a[per_half];
    UNROLLED
    for (int i = 0; i < per_half; i++) {
        const uint32_t mask = ((1U << bits) - 1) << (i * bits);
        sums = multiply_add(as_floats(words & mask), splat(a[i]), sums);
        if (i > 0) {
            high = multiply_add(as_floats(high_words & mask), splat(a[per_half + i]), high);
        }
    }
    return sums + high;
}

INLINE vector block_sums(const vector *sums, int digits, float scale)
{
    (void)digits;
    (void)scale;
    return *sums;
}

#include "kernels/simd/block_quantized/microkernel.h"

static void stage_floats(void *staged, const float *row, int64_t depth, const block_panel *like)
{
    float factors[HALF_BITS];
    for (int i = 0; i < HALF_BITS; i++) {
        factors[i] = 1 / (float)(1 << (i * like->bits % HALF_BITS));
    }
    block_summary *summaries = staged;
    float *elements = (float *)(summaries + like->blocks);
    for (int64_t block = 0, k = 0; block < like->blocks; block++) {
        vector sums = {0};
        for (; k < (block + 1) * like->block_size; k += LANES) {
            const vector x = load_from(row, depth, k);
            store(elements + k, x * load(factors + k % HALF_BITS));
            sums += x;
        }
        summaries[block] = (block_summary){1, .sum = across_lanes(plus, sums)};
    }
}

static const block_method floats = {8, DIGIT_BYTES, stage_floats, multiply_blocks};

const block_loops FOR_ISA(block_loops) = {&floats,
                                          &FOR_ISA(block_int8),
                                          &FOR_ISA(block_int8_dot),
                                          &FOR_ISA(block_int24_dot),
                                          FOR_ISA(dequantize_panel),
                                          FOR_ISA(dequantize_row)};
