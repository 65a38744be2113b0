/* Direct 3x3 convolution of one patch: the fallback when the Winograd transforms would corrupt
 * it. */
#include "kernels/simd/loops.h"
#include "kernels/simd/pointwise/narrow_floats.h"

/* Adds one tap, over all the channels, to a row of sums. Padding is left out, not multiplied. */
INLINE void add_tap(vector sums[PATCH_OUTPUTS][FILTER_VECTORS], const float *const *pixels,
                    const points_job *gemms, int64_t place, int vectors)
{
    const float *inputs[PATCH_OUTPUTS];
    vector totals[PATCH_OUTPUTS][FILTER_VECTORS] = {0};
    for (int x = 0; x < PATCH_OUTPUTS; x++) {
        inputs[x] = pixels[x] ? pixels[x] : gemms->inputs; /* Any readable floats will do. */
    }
    for (int64_t channel = 0; channel < gemms->channels; channel++) {
        vector taps[FILTER_VECTORS];
        UNROLLED
        for (int i = 0; i < vectors; i++) {
            taps[i] = load_stored(gemms->tap_type, gemms->taps, place + i * LANES);
        }
        place += PATCH_TAPS * vectors * LANES;
        UNROLLED
        for (int x = 0; x < PATCH_OUTPUTS; x++) {
            UNROLLED
            for (int i = 0; i < vectors; i++) {
                totals[x][i] = multiply_add(splat(inputs[x][channel]), taps[i], totals[x][i]);
            }
        }
    }
    UNROLLED
    for (int x = 0; x < PATCH_OUTPUTS; x++) {
        UNROLLED
        for (int i = 0; i < vectors; i++) {
            sums[x][i] += pixels[x] ? totals[x][i] : splat(0);
        }
    }
}

INLINE void convolve_row(const patch_job *job, const float *const *pixels, const points_job *gemms,
                         int64_t row, int vectors)
{
    vector sums[PATCH_OUTPUTS][FILTER_VECTORS] = {0};
    for (int tap = 0; tap < PATCH_TAPS; tap++) {
        add_tap(sums, pixels + (row + tap / FILTER_SIDE) * PATCH_INPUTS + tap % FILTER_SIDE, gemms,
                tap * vectors * LANES, vectors);
    }
    for (int64_t x = 0; x < job->columns; x++) {
        const sum_block block = {sums[x], 1, vectors, job->channels - (vectors - 1) * LANES,
                                 .place = row * job->row_stride + x * job->column_stride};
        finish_sums(&job->finish, &block, job->output);
    }
}

void FOR_ISA(convolve_patch)(const patch_job *job, const float *const *pixels,
                             const points_job *gemms)
{
    for (int64_t row = 0; row < job->rows; row++) {
        if (job->channels <= LANES) {
            convolve_row(job, pixels, gemms, row, 1);
        } else {
            convolve_row(job, pixels, gemms, row, FILTER_VECTORS);
        }
    }
}
