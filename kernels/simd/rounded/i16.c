/* The i16 microkernel and conversions: see kernels/gemm/rounded/formats.h. NEON has none, since it
 * multiplies int16 no faster than float32. */
#include "kernels/gemm/rounded/formats.h"
#include "kernels/simd/nn/lines.h"
#include "kernels/simd/pointwise/widths.h"

#ifndef ISA_NEON

/* The square root of INT32_MAX is 46,340. The rest is room for rounding. */
#define LONGEST_NORM 46000.0F
#define HIGHEST_INTEGER 32767.0F

/* A line with a smaller peak is scaled as if it had this one, so that its factor is finite. */
#define LEAST_PEAK 0x1p-100F

/* ---- Scales ---- */

INLINE vector scales_of(vector peaks, vector squares, int64_t depth)
{
    /* Where the squares may have left float32's range, the peak bounds the norm. */
    const vector norms_over_peaks =
        select_lanes((peaks > 1e-15F) & (peaks < 1e15F), square_root(squares) / peaks,
                     splat(sqrtf((float)depth)));
    const vector scales =
        at_least(peaks, splat(LEAST_PEAK)) *
        at_least(norms_over_peaks * (1 / LONGEST_NORM), splat(1 / HIGHEST_INTEGER));
    return select_lanes(is_nan(squares) | (peaks == INFINITY), splat(NAN),
                        select_lanes(peaks == 0, splat(0), scales));
}

/* The integers, in the low half of each lane. With a scale of 0 or NaN they do not matter. */
INLINE vector_bits integers_of(vector x, vector factors)
{
    return (vector_bits)multiply_add(x, factors, splat(0x1.8p23F));
}

typedef struct line_sizes {
    vector peaks;
    vector squares;
} line_sizes;

INLINE void add_to_sizes(line_sizes *sizes, vector x)
{
    sizes->peaks = at_least(sizes->peaks, absolute(x));
    sizes->squares = multiply_add(x, x, sizes->squares);
}

/* ---- B ---- */

static void survey_panel(column_survey *survey, const float *floats, int64_t rows, int64_t width)
{
    survey->depth += rows;
    for (int64_t i = 0; i < width; i += LANES) {
        line_sizes sizes = {load(survey->peaks + i), load(survey->squares + i)};
        for (int64_t row = 0; row < rows; row++) {
            add_to_sizes(&sizes, load(floats + row * width + i));
        }
        store(survey->peaks + i, sizes.peaks);
        store(survey->squares + i, sizes.squares);
        store(survey->scales + i, scales_of(sizes.peaks, sizes.squares, survey->depth));
    }
}

static void convert_panel(float *words, const float *floats, int64_t rows, int64_t width,
                          const float *scales)
{
    vector factors[MAX_PANEL_COLUMNS / LANES];
    for (int64_t i = 0; i < width; i += LANES) {
        factors[i / LANES] = 1 / load(scales + i);
    }
    for (int64_t row = 0; row < rows; row += 2, words += width, floats += 2 * width) {
        for (int64_t i = 0; i < width; i += LANES) {
            const vector second = row + 1 < rows ? load(floats + width + i) : splat(0);
            store(words + i, (vector)((integers_of(load(floats + i), factors[i / LANES]) & 0xffff) |
                                      integers_of(second, factors[i / LANES]) << 16));
        }
    }
}

/* ---- A ---- */

INLINE line_sizes sizes_of_row(const microkernel_job *job, const float *row)
{
    line_sizes chains[CHAINS] = {0};
    for (int64_t run = 0; run < job->run_count; run++) {
        const float *floats = row + job->runs[run];
        int64_t i = 0;
        for (; i + CHAINS * LANES <= job->run_length; i += CHAINS * LANES) {
            UNROLLED
            for (int chain = 0; chain < CHAINS; chain++) {
                add_to_sizes(&chains[chain], load(floats + i + chain * LANES));
            }
        }
        for (; i < job->run_length; i += LANES) {
            add_to_sizes(chains, load_some(floats + i, job->run_length - i));
        }
    }
    UNROLLED
    for (int chain = 1; chain < CHAINS; chain++) {
        chains->peaks = at_least(chains->peaks, chains[chain].peaks);
        chains->squares += chains[chain].squares;
    }
    return *chains;
}

INLINE void convert_run(char *halves, const float *floats, int64_t count, vector factor)
{
    const int size = sizeof(int16_t);
    int64_t i = 0;
#ifdef ISA_AVX2
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        const __m256i both =
            _mm256_packs_epi32(_mm256_cvtps_epi32(load(floats + i) * factor),
                               _mm256_cvtps_epi32(load(floats + i + LANES) * factor));
        _mm256_storeu_si256((void *)(halves + i * size), _mm256_permute4x64_epi64(both, 0xd8));
    }
#endif
    for (; i < count; i += LANES) {
        const vector_bits integers = integers_of(load_some(floats + i, count - i), factor);
        store_elements(halves + i * size, truncated(integers, size, sizeof(float)), size, LANES,
                       count - i);
    }
}

/* At most LANES rows, whose scales are worked out together. */
INLINE void convert_batch(const microkernel_job *job, int64_t first, int64_t rows, float *scales)
{
    const int64_t depth = job->run_count * job->run_length;
    vector peaks[LANES];
    vector squares[LANES];
    for (int64_t row = 0; row < rows; row++) {
        const line_sizes sizes = sizes_of_row(job, job->a + job->rows[first + row]);
        peaks[row] = sizes.peaks;
        squares[row] = sizes.squares;
    }
    const vector own =
        scales_of(FOR_ISA(highest_each)(peaks, rows), FOR_ISA(sum_each)(squares, rows), depth);
    store_some(scales + first, own, rows);
    const vector factors = 1 / own;
    for (int64_t row = 0; row < rows; row++) {
        char *halves = (char *)(job->output + (first + row) * job->output_stride);
        for (int64_t run = 0; run < job->run_count; run++) {
            convert_run(halves, job->a + job->rows[first + row] + job->runs[run], job->run_length,
                        splat(factors[row]));
            halves += job->run_length * (int64_t)sizeof(int16_t);
        }
        if (depth % 2 == 1) {
            memset(halves, 0, sizeof(int16_t));
        }
    }
}

static void convert_rows(const microkernel_job *given, float *scales)
{
    const microkernel_job job = *given;
    const int64_t batch = rows_in_batch(job.run_count * job.run_length);
    for (int64_t first = 0; first < job.row_count; first += batch) {
        convert_batch(&job, first, smaller(batch, job.row_count - first), scales);
    }
}

/* ---- The microkernel ---- */

INLINE vector add_step(vector a, vector b, vector sums)
{
#if defined(ISA_AVX512)
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#elif defined(ISA_AVX2)
    const __m256i products = _mm256_madd_epi16((__m256i)a, (__m256i)b);
    __asm__ volatile("vpaddd %1, %0, %0" : "+x"(sums) : "x"(products));
    return sums;
#else
    const vector_mask low =
        ((vector_mask)((vector_bits)a << 16) >> 16) * ((vector_mask)((vector_bits)b << 16) >> 16);
    const vector_mask high = ((vector_mask)a >> 16) * ((vector_mask)b >> 16);
    return (vector)((vector_bits)sums + (vector_bits)low + (vector_bits)high);
#endif
}

/* Each block of K is summed exactly, and the output holds the earlier blocks' total as floats. */
#define ADDS_EARLIER_SUMS_LAST true

/* Masks make a partial vector nearly free. */
#ifdef ISA_AVX512
#define SHARES_TILE_CODE true
#endif

INLINE void store_tile(const microkernel_job *job, const sum_block *block)
{
    const operand_scales *scales = job->post_ops;
    UNROLLED
    for (int i = 0; i < block->vectors; i++) {
        const vector columns = load(scales->columns + block->column + i * LANES);
        UNROLLED
        for (int row = 0; row < block->rows; row++) {
            vector *sum = &block->sums[row * block->vectors + i];
            *sum = as_floats((vector_bits)*sum) * (columns * scales->rows[block->row + row]);
        }
    }
    if (job->accumulates) {
        read_sums(block, job->output + block->place, block->stride, true);
    }
    finish_sums(&job->finish, block, job->output);
}

#include "kernels/simd/microkernel.h"

const operand_format FOR_ISA(i16) = {multiply_rows, convert_rows, survey_panel, convert_panel};

#endif
