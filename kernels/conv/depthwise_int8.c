/* int8 depthwise convolution. A dot-product instruction sums the elements of a 32-bit word, so the
 * input rows under the kernel are first interleaved into planes of words, a piece of a row at a
 * time. */
#include "base/arithmetic.h"
#include "kernels/conv/geometry.h"
#include "kernels/gemm/int8/int8.h"
#include "kernels/gemm/int8/operands.h"
#include "kernels/gemm/int8/step.h"

enum {
    /* A piece's words should stay in the L1 cache. */
    PIECE_WORDS = 4096,
    PIECE_UNIT = 7 /* Pixels: the strip of the inner loop. */
};

typedef struct int8_depthwise {
    window_geometry over;
    matrix_loops result;
    int64_t planes;
    int64_t piece_pixels;
    int64_t plane_words;
    size_t epilogue_bytes;
} int8_depthwise;

static size_t bind_int8_depthwise(const kernel_call *call)
{
    int8_depthwise *state = call->state;
    state->over = geometry_of(call);
    state->epilogue_bytes =
        (size_t)round_up((int64_t)epilogue_bind(call, &state->result), MEMORY_ALIGNMENT);
    const geometry_axis *across = &state->over.axes[2];
    const int64_t channels = state->result.columns;
    state->planes = divide_up(state->over.axes[1].taps, gemm_loops_of(call)->steps);
    const int64_t units = PIECE_WORDS / (state->planes * channels) / across->stride / PIECE_UNIT;
    state->piece_pixels = smaller(larger(units, 1) * PIECE_UNIT, across->output_size);
    /* A whole vector may be read from the last channel on. */
    const int64_t words = span_of(across, state->piece_pixels) * channels;
    state->plane_words = round_up(words + epilogue_isa(call)->lanes, MEMORY_ALIGNMENT);
    const int64_t planes = state->planes * pool_size(call->workers);
    return state->epilogue_bytes + (size_t)(planes * state->plane_words) * sizeof(uint32_t);
}

/* Interleaves the input under some pixels of an output row. Padding holds the zero point. */
static void interleave_piece(const kernel_call *call, int64_t row, int64_t first, int64_t pixels,
                             uint8_t zero, uint32_t *words)
{
    static const uint8_t *const padding[MAX_WORD_STEPS] = {0};
    const int8_gemm_loops *loops = gemm_loops_of(call);
    const int8_depthwise *state = call->state;
    const geometry_axis *down = &state->over.axes[1];
    const geometry_axis *across = &state->over.axes[2];
    const int64_t channels = state->result.columns;
    const int64_t span = span_of(across, pixels);
    const int64_t start = first * across->stride - across->pad;
    const int64_t from = smaller(larger(-start, 0), span);
    const int64_t to = smaller(larger(across->input_size - start, from), span);
    const int64_t corner =
        row / down->output_size * call->views[1].strides[0] + (start + from) * channels;
    const int64_t top = row % down->output_size * down->stride - down->pad;
    for (int64_t tap = 0; tap < down->taps; tap += loops->steps, words += state->plane_words) {
        const uint8_t *rows[MAX_WORD_STEPS] = {0};
        for (int64_t i = 0; i < smaller(loops->steps, down->taps - tap); i++) {
            const int64_t y = top + (tap + i) * down->dilation;
            if (y >= 0 && y < down->input_size && from < to) {
                rows[i] = (const uint8_t *)call->views[1].data + corner + y * down->input_stride;
            }
        }
        if (from > 0) {
            loops->interleave(words, padding, zero, from * channels);
        }
        loops->interleave(words + from * channels, rows, zero, (to - from) * channels);
        if (to < span) {
            loops->interleave(words + to * channels, padding, zero, (span - to) * channels);
        }
    }
}

static void convolve_int8_rows(void *argument, int64_t first_row, int64_t end_row, int worker)
{
    const kernel_call *call = argument;
    const int8_depthwise *state = call->state;
    const geometry_axis *across = &state->over.axes[2];
    const int64_t channels = state->result.columns;
    const int64_t width = across->output_size;
    uint32_t *words = (uint32_t *)((char *)call->scratch + state->epilogue_bytes);
    words += worker * state->planes * state->plane_words;
    int8_depthwise_job job = {.words = words,
                              .planes = state->planes,
                              .plane_stride = state->plane_words,
                              .weights = call->views[2].data,
                              .taps = across->taps,
                              .tap_stride = across->dilation * channels,
                              .pixel_stride = across->stride * channels,
                              .channels = channels};
    const int64_t weights = job.planes * job.taps * round_up(channels, epilogue_isa(call)->lanes);
    for (int64_t row = first_row; row < end_row; row++) {
        job.pixels = state->piece_pixels;
        for (int64_t next = 0; next < width; next += job.pixels) {
            /* A piece shorter than a strip would be slow, so the last may overlap. */
            job.pixels = smaller(job.pixels, round_up(width - next, PIECE_UNIT));
            const int64_t first = smaller(next, width - job.pixels);
            job.post_ops = int8_epilogue_at(call, row * width + first, 0);
            job.post_ops.column_sums = (const int32_t *)job.weights + weights;
            interleave_piece(call, row, first, job.pixels, (uint8_t)job.post_ops.a_zero, words);
            gemm_loops_of(call)->depthwise(&job);
        }
        epilogue_run(call, &state->result, (region){row * width, 0, width, channels}, worker);
    }
}

static onr_status run_int8_depthwise(const kernel_call *call)
{
    const int8_depthwise *state = call->state;
    const geometry_axis *axes = state->over.axes;
    const int64_t row_cost = axes[2].output_size * state->result.columns * axes[2].taps;
    run_ranges(call->workers, call->views[0].shape[0] * axes[1].output_size, row_cost,
               convolve_int8_rows, (void *)call);
    return ONR_OK;
}

static const kernel int8_depthwise_kernel = {"int8_depthwise", sizeof(int8_depthwise),
                                             bind_int8_depthwise, .run = run_int8_depthwise};

void lower_int8_depthwise(const simd *isa, lowering *l, const group *fused)
{
    const int8_gemm_loops *words = int8_gemm_loops_for(isa);
    placement operands[2];
    operands[0] = lower_channels_last(l, operand(fused->anchor, INT8_A));
    operands[1] = lower_int8_panels(isa, words, l, fused->anchor, WEIGHT_DEPTHWISE);
    lower_int8_step(isa, words, l, fused, &int8_depthwise_kernel, operands);
}
