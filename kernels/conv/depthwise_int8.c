/* int8 depthwise convolution. A dot-product instruction sums the elements of a 32-bit word, so the
 * input rows under the kernel are first interleaved into planes of words, a piece of a row at a
 * time.
 *
 * Groups with too few outputs to fill a GEMM's vectors use the same loop. Their words are those of
 * a GEMM's input, each repeated for the outputs of its group. */
#include "base/arithmetic.h"
#include "kernels/conv/geometry.h"
#include "kernels/gemm/int8/int8.h"
#include "kernels/gemm/int8/operands.h"
#include "kernels/gemm/int8/step.h"
#include "kernels/pointwise/loops.h"
#include "kernels/workspace.h"

enum {
    /* A piece's words should stay in the L1 cache. */
    PIECE_WORDS = 4096,
    PIECE_UNIT = 7 /* Pixels: the strip of the inner loop. */
};

typedef struct int8_depthwise {
    window_geometry over;
    matrix_loops result;
    int64_t group_words; /* Of a pixel, for narrow groups. Otherwise 0. */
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
    const int64_t rows = state->over.axes[1].taps;
    state->planes = state->group_words ? rows * state->group_words
                                       : divide_up(rows, gemm_loops_of(call)->steps);
    const int64_t units = PIECE_WORDS / (state->planes * channels) / across->stride / PIECE_UNIT;
    state->piece_pixels = smaller(larger(units, 1) * PIECE_UNIT, across->output_size);
    /* A whole vector may be read, or written, from the last channel on. */
    const int64_t words = span_of(across, state->piece_pixels) * channels;
    state->plane_words =
        round_up(words + REPEAT_OVERRUN / (int64_t)sizeof(uint32_t), MEMORY_ALIGNMENT);
    const int64_t planes = state->planes * pool_size(call->workers);
    return state->epilogue_bytes + (size_t)(planes * state->plane_words) * sizeof(uint32_t);
}

static size_t bind_narrow_groups(const kernel_call *call)
{
    const view *staged = &call->views[1];
    ((int8_depthwise *)call->state)->group_words =
        staged->shape[staged->rank - 1] / gemm_loops_of(call)->steps / window_of(call->node).groups;
    return bind_int8_depthwise(call);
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

/* The same for narrow groups, whose input is staged inside its padding. */
static void repeat_piece(const kernel_call *call, int64_t row, int64_t first, int64_t pixels,
                         uint32_t *words)
{
    const int8_depthwise *state = call->state;
    const geometry_axis *down = &state->over.axes[1];
    const geometry_axis *across = &state->over.axes[2];
    const view *staged = &call->views[1];
    const int64_t groups = state->over.groups;
    const int64_t corner = row / down->output_size * staged->strides[0] +
                           row % down->output_size * down->stride * down->input_stride +
                           first * across->stride * across->input_stride;
    for (int64_t tap = 0; tap < down->taps; tap++) {
        const char *line = address_of(staged->data, staged->type,
                                      corner + tap * down->dilation * down->input_stride);
        for (int64_t word = 0; word < state->group_words; word++, words += state->plane_words) {
            epilogue_isa(call)->elements->repeat(
                sizeof *words, words, line + word * (int64_t)sizeof *words, state->group_words,
                span_of(across, pixels) * groups, state->result.columns / groups);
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
            if (state->group_words) {
                repeat_piece(call, row, first, job.pixels, words);
            } else {
                interleave_piece(call, row, first, job.pixels, (uint8_t)job.post_ops.a_zero, words);
            }
            gemm_loops_of(call)->depthwise(&job);
        }
        epilogue_run(call, &state->result, (region){row * width, 0, width, channels}, worker);
    }
}

static onr_status run_int8_depthwise(const kernel_call *call)
{
    const int8_depthwise *state = call->state;
    const geometry_axis *axes = state->over.axes;
    const int64_t row_cost =
        axes[2].output_size * state->result.columns * axes[2].taps * state->planes;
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

static const kernel narrow_groups_kernel = {"int8_depthwise", sizeof(int8_depthwise),
                                            bind_narrow_groups, .run = run_int8_depthwise};

bool suits_int8_narrow_groups(const simd *isa, value x)
{
    const window over = window_of(x);
    return over.rank <= 2 && over.groups > 1 && operand(x, INT8_B)->shape.sizes[1]->lowest > 0 &&
           x->shape.sizes[1]->highest / over.groups <= isa->lanes / 4;
}

void lower_int8_narrow_groups(const simd *isa, lowering *l, const group *fused)
{
    const int8_gemm_loops *words = int8_gemm_loops_for(isa);
    placement operands[2];
    operands[0] = lower_staged(isa, words, l, fused->anchor, false);
    operands[1] = lower_int8_panels(isa, words, l, fused->anchor, WEIGHT_NARROW_GROUPS);
    lower_int8_step(isa, words, l, fused, &narrow_groups_kernel, operands);
}
