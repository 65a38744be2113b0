/* The int8 loops other than GEMM: table lookup, add and multiply, and max pooling. */
#include "kernels/simd/int8/convert.h"

#ifdef X86
/* A shuffle (pshufb) looks up 16 entries, and gives zero for a negative index. So each sixteenth of
 * the table is stored XORed with the one before, and an index XORs together all the parts up to its
 * own. */
static int64_t look_up_vectors(uint8_t *output, const uint8_t *input, int64_t count,
                               const uint8_t *entries)
{
    enum {
        PART = 16,
        PARTS_IN_HALF = UINT8_VALUES / PART / 2
    };
    x86_integers parts[2 * PARTS_IN_HALF];
    __m128i before = {0};
    UNROLLED
    for (int i = 0; i < 2 * PARTS_IN_HALF; i++) {
        const __m128i own = _mm_loadu_si128((const void *)(entries + i * PART));
        parts[i] = repeat_128_bits(_mm_xor_si128(own, before));
        before = i + 1 == PARTS_IN_HALF ? _mm_setzero_si128() : own;
    }
    int64_t done = 0;
    for (; done + (int64_t)sizeof(vector) <= count; done += sizeof(vector)) {
        x86_integers low;
        memcpy(&low, input + done, sizeof low);
        x86_integers high = low ^ X86(set1_epi8)(INT8_MIN);
        x86_integers found = {0};
        UNROLLED
        for (int i = 0; i < PARTS_IN_HALF; i++) {
            found ^= X86(shuffle_epi8)(parts[i], low) ^
                     X86(shuffle_epi8)(parts[PARTS_IN_HALF + i], high);
            low = X86(subs_epi8)(low, X86(set1_epi8)(PART));
            high = X86(subs_epi8)(high, X86(set1_epi8)(PART));
        }
        memcpy(output + done, &found, sizeof found);
    }
    return done;
}
#elif defined(ISA_NEON)
static int64_t look_up_vectors(uint8_t *output, const uint8_t *input, int64_t count,
                               const uint8_t *entries)
{
    enum {
        PART = sizeof(uint8x16x4_t)
    };
    int64_t done = 0;
    for (; done + (int64_t)sizeof(vector) <= count; done += sizeof(vector)) {
        const uint8x16_t indices = vld1q_u8(input + done);
        uint8x16_t found = indices;
        UNROLLED
        for (int first = 0; first < UINT8_VALUES; first += PART) {
            found = vqtbx4q_u8(found, vld1q_u8_x4(entries + first), indices - (uint8_t)first);
        }
        vst1q_u8(output + done, found);
    }
    return done;
}
#endif

static void look_up(uint8_t *output, const uint8_t *input, int64_t count, const uint8_t *entries)
{
    int64_t i = 0;
#ifndef ISA_PLAIN
    i = look_up_vectors(output, input, count, entries);
#endif
    for (; i < count; i++) {
        output[i] = entries[input[i]];
    }
}

INLINE vector centred_bytes(const int8_rows *from, int64_t row, int64_t column, int64_t count,
                            float zero, uint8_t flip)
{
    const uint8_t *start = from->data + row * from->row_stride;
    const vector_bits bytes =
        from->step ? load_bytes(start + column, count) : *start | (vector_bits){0};
    return as_floats(bytes ^ flip) - zero;
}

INLINE vector combine_some(const combination_job *job, int64_t row, int64_t column, int64_t count,
                           uint8_t flip)
{
    const combination *how = &job->how;
    const vector p = centred_bytes(&job->a, row, column, count, how->a_zero, flip);
    const vector q = centred_bytes(&job->b, row, column, count, how->b_zero, flip);
    const vector factor = multiply_add(q, splat(how->joint_factor), splat(how->a_factor));
    return multiply_add(p, factor, q * how->b_factor);
}

INLINE void combine_flipped(const combination_job *given, uint8_t flip)
{
    const combination_job job = *given;
    for (int64_t row = 0; row < job.rows; row++) {
        uint8_t *output = job.output + row * job.columns;
        int64_t column = 0;
        for (; column + QUARTERS * LANES <= job.columns; column += QUARTERS * LANES) {
            vector floats[QUARTERS];
            UNROLLED
            for (int i = 0; i < QUARTERS; i++) {
                floats[i] = combine_some(&job, row, column + i * LANES, LANES, flip);
            }
            const vector_bits bytes =
                round_to_quarters(floats, QUARTERS, job.how.result).whole ^ flip * 0x01010101U;
            memcpy(output + column, &bytes, sizeof bytes);
        }
        for (; column < job.columns; column += LANES) {
            const int64_t left = job.columns - column;
            const vector floats = combine_some(&job, row, column, left, flip);
            store_lane_bytes(output + column,
                             round_to_quarters(&floats, 1, job.how.result).of[0] ^ flip, left);
        }
    }
}

static void combine(const combination_job *job)
{
    if (job->is_signed) {
        combine_flipped(job, SIGN_FLIP);
    } else {
        combine_flipped(job, 0);
    }
}

static void widen(uint16_t *restrict output, const uint8_t *restrict input, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        output[i] = input[i];
    }
}

static void widen_rows(const microkernel_job *job, float *scales)
{
    (void)scales;
    for (int64_t row = 0; row < job->row_count; row++) {
        widen((uint16_t *)(job->output + row * job->output_stride),
              (const uint8_t *)job->a + job->rows[row], job->run_length);
    }
}

INLINE void pool_columns(const int8_pool_job *job, int64_t column, int64_t count)
{
    uint8_t best[sizeof(vector)] = {0};
    for (int64_t deep = 0; deep < job->counts[0]; deep++) {
        for (int64_t down = 0; down < job->counts[1]; down++) {
            const uint8_t *seen = job->input + deep * job->strides[0] + down * job->strides[1];
            for (int64_t across = 0; across < job->counts[2]; across++) {
#pragma GCC unroll 1
                for (int64_t i = 0; i < count; i++) {
                    const uint8_t other = seen[across * job->strides[2] + column + i];
                    best[i] = other > best[i] ? other : best[i];
                }
            }
        }
    }
    memcpy(job->output + column, best, (size_t)count);
}

static void pool(const int8_pool_job *job)
{
    const int64_t width = sizeof(vector);
    int64_t column = 0;
    for (; column + width <= job->columns; column += width) {
        pool_columns(job, column, width);
    }
    if (column < job->columns) {
        pool_columns(job, column, job->columns & (width - 1));
    }
}

const int8_loops FOR_ISA(int8_loops) = {
    .look_up = look_up,
    .combine = combine,
    .widen = widen,
    .widen_rows = widen_rows,
    .pool = pool,
    .without_dot = &FOR_ISA(int16_gemm_loops),
#ifndef ISA_PLAIN
    .with_dot = &FOR_ISA(dot_gemm_loops),
#endif
};
