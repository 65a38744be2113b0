/* The bf16 microkernel and conversions, for AVX512-BF16 and in plain C. The two AVX512-BF16
 * instructions are inline assembly, so that the file compiles without that extension. */
#include "base/arithmetic.h"
#include "kernels/gemm/rounded/formats.h"
#include "kernels/simd/loops.h"

#if defined(ISA_AVX512) || defined(ISA_PLAIN)

#define HIGH_HALF 0xffff0000U

/* Round to nearest, ties to even. */
INLINE vector_bits round_to_high_half(vector x)
{
    const vector_bits bits = (vector_bits)x;
    const vector_bits rounded = bits + 0x7fffU + (bits >> 16 & 1U);
    return (vector_bits)select_lanes(is_nan(x), splat(NAN), (vector)rounded) & HIGH_HALF;
}

static void convert_panel(float *words, const float *floats, int64_t rows, int64_t width,
                          const float *scales)
{
    (void)scales;
    for (int64_t row = 0; row < rows; row += 2, words += width, floats += 2 * width) {
        for (int64_t i = 0; i < width; i += LANES) {
            const vector first = load(floats + i);
            const vector second = row + 1 < rows ? load(floats + width + i) : splat(0);
            store(words + i,
                  (vector)(round_to_high_half(first) >> 16 | round_to_high_half(second)));
        }
    }
}

#ifdef ISA_AVX512

INLINE vector add_step(vector a, vector b, vector sums)
{
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}

INLINE __m512i convert_two(vector first, vector second)
{
    __m512i halves;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(halves) : "v"(first), "v"(second));
    return halves;
}

INLINE void convert_run(char *halves, const float *floats, int64_t count)
{
    for (; count >= 2 * LANES; count -= 2 * LANES, floats += 2 * LANES, halves += sizeof(vector)) {
        _mm512_storeu_si512(halves, convert_two(load(floats), load(floats + LANES)));
    }
    if (count > 0) {
        const vector second = count > LANES ? load_some(floats + LANES, count - LANES) : splat(0);
        _mm512_mask_storeu_epi16(halves, (1U << count) - 1,
                                 convert_two(load_some(floats, count), second));
    }
}

#else

INLINE vector add_step(vector a, vector b, vector sums)
{
    sums += (vector)((vector_bits)a & HIGH_HALF) * (vector)((vector_bits)b & HIGH_HALF);
    return sums + (vector)((vector_bits)a << 16) * (vector)((vector_bits)b << 16);
}

INLINE void convert_run(char *halves, const float *floats, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        const vector_bits rounded = round_to_high_half(load_some(floats + i, count - i));
        for (int lane = 0; lane < smaller(LANES, count - i); lane++, halves += sizeof(uint16_t)) {
            const uint16_t half = (uint16_t)(rounded[lane] >> 16);
            memcpy(halves, &half, sizeof half);
        }
    }
}

#endif

static void convert_rows(const microkernel_job *job, float *scales)
{
    (void)scales;
    const int64_t half = sizeof(uint16_t);
    const int64_t length = job->run_length;
    const bool ends_oddly = job->run_count * length % 2 == 1;
    for (int64_t row = 0; row < job->row_count; row++) {
        char *halves = (char *)(job->output + row * job->output_stride);
        const float *floats = job->a + job->rows[row];
        for (int64_t run = 0; run < job->run_count; run++, halves += length * half) {
            convert_run(halves, floats + job->runs[run], length);
        }
        if (ends_oddly) {
            memset(halves, 0, half);
        }
    }
}

INLINE void store_tile(const microkernel_job *job, const sum_block *block)
{
    finish_sums(&job->finish, block, job->output);
}

#include "kernels/simd/microkernel.h"

const operand_format FOR_ISA(bf16) = {multiply_rows, convert_rows, NULL, convert_panel};

#ifdef ISA_AVX512
const operand_format bf16_amx = {bf16_amx_gemm, convert_rows, NULL, convert_panel};
#endif

#endif
