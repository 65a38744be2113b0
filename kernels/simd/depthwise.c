/* Depthwise convolution: a strip of neighbouring pixels by one vector of channels at a time. */
#include "base/arithmetic.h"
#include "kernels/simd/loops.h"

enum {
    STRIP = 7,
    MAX_KERNEL_WIDTH = 7
};

INLINE void finish_strip(const depthwise_job *job, vector *sums, int64_t first, int64_t channel,
                         int64_t count)
{
    const sum_block block = {sums,
                             STRIP,
                             1,
                             count,
                             first * job->output_stride + channel,
                             job->output_stride,
                             .column = channel};
    prefetch_later_sums(&job->finish, &block, job->output, STRIP);
    finish_some_sums(&job->finish, &block, job->output, job->output_width - first);
}

/* Any kernel. */
INLINE void general_strip(const depthwise_job *job, int64_t first, int64_t channel, bool has_groups)
{
    const int64_t count = job->channels - channel;
    const int64_t turns = has_groups ? job->group_width : 1;
    const float *weight = job->weights + channel * job->weight_count;
    vector sums[STRIP] = {0};
    for (int64_t row = 0; row < job->kernel_rows; row++) {
        const float *input = job->input + row * job->input_step + channel;
        for (int turn = 0; turn < turns; turn++) {
            for (int64_t tap = 0; tap < job->kernel_width; tap++, weight += LANES) {
                UNROLLED
                for (int pixel = 0; pixel < STRIP; pixel++) {
                    int64_t x = (first + pixel) * job->stride + tap * job->dilation - job->pad;
                    if (x >= 0 && x < job->input_width) {
                        vector seen = load_some(input + x * job->input_stride, count);
                        seen = has_groups ? swap_lanes_by(seen, turn) : seen;
                        sums[pixel] = multiply_add(seen, load(weight), sums[pixel]);
                    }
                }
            }
        }
    }
    finish_strip(job, sums, first, channel, count);
}

static void general_strips(const depthwise_job *job)
{
    for (int64_t first = 0; first < job->output_width; first += STRIP) {
        for (int64_t channel = 0; channel < job->channels; channel += LANES) {
            if (job->group_width > 1) {
                general_strip(job, first, channel, true);
            } else {
                general_strip(job, first, channel, false);
            }
        }
    }
}

/* The compile-time constants of a specialised kernel. */
typedef struct form {
    int width;
    int stride;
    bool has_groups;
} form;

INLINE int span_of(form known)
{
    return (STRIP - 1) * known.stride + known.width;
}

/* Adds one row of the kernel, in one turn. Each input is loaded once for all the pixels that see
 * it. Bit i of `present` says whether the strip's input i is inside the row. */
INLINE void add_kernel_row(vector *sums, form known, const float *input, int64_t input_stride,
                           const float *weight, int turn, uint32_t present, int64_t count)
{
    vector weights[MAX_KERNEL_WIDTH];
    UNROLLED
    for (int tap = 0; tap < known.width; tap++) {
        weights[tap] = load(weight + tap * LANES);
    }
    UNROLLED
    for (int x = 0; x < span_of(known); x++, input += input_stride) {
        OPAQUE(input);
        if (__builtin_expect(!(present >> x & 1), 0)) {
            continue;
        }
        vector seen = load_some(input, count);
        seen = known.has_groups ? swap_lanes_by(seen, turn) : seen;
        KEEP_IN_REGISTER(seen);
        UNROLLED
        for (int pixel = 0; pixel < STRIP; pixel++) {
            int tap = x - pixel * known.stride;
            if (tap >= 0 && tap < known.width) {
                sums[pixel] = multiply_add(seen, weights[tap], sums[pixel]);
            }
        }
    }
}

INLINE void sliding_strip(const depthwise_job *job, int64_t first, int64_t channel, form known,
                          uint32_t present, int64_t count)
{
    const int64_t turns = known.has_groups ? job->group_width : 1;
    const float *weight = job->weights + channel * job->weight_count;
    const float *input =
        job->input + (first * known.stride - job->pad) * job->input_stride + channel;
    vector sums[STRIP] = {0};
    for (int64_t row = 0; row < job->kernel_rows; row++, input += job->input_step) {
        for (int turn = 0; turn < turns; turn++, weight += known.width * LANES) {
            add_kernel_row(sums, known, input, job->input_stride, weight, turn, present, count);
        }
    }
    finish_strip(job, sums, first, channel, count);
}

INLINE void sliding_vectors(const depthwise_job *job, int64_t first, form known, uint32_t present)
{
    for (int64_t channel = 0; channel + LANES <= job->channels; channel += LANES) {
        sliding_strip(job, first, channel, known, present, LANES);
    }
}

/* Which inputs exist, of a strip's that start at this pixel of the row. */
INLINE uint32_t present_from(const depthwise_job *job, int64_t start, form known)
{
    const int64_t from = smaller(larger(-start, 0), span_of(known));
    const int64_t to = smaller(larger(job->input_width - start, from), span_of(known));
    return (1U << to) - (1U << from);
}

INLINE void sliding_strips(const depthwise_job *job, form known)
{
    const int span = span_of(known);
    const uint32_t all = (1U << span) - 1;
    /* Only unusually wide padding, or a row that ends in the strip, removes a middle input. */
    const int margin = known.width / 2;
    const uint32_t middle = all >> 2 * margin << margin;
    const int64_t tail = job->channels & (LANES - 1);
    for (int64_t first = 0; first < job->output_width; first += STRIP) {
        const uint32_t present = present_from(job, first * known.stride - job->pad, known);
        if ((present & middle) == middle) {
            uint32_t edges = present;
            OPAQUE(edges);
            sliding_vectors(job, first, known, edges | middle);
        } else {
            sliding_vectors(job, first, known, present);
        }
        if (tail > 0) {
            sliding_strip(job, first, job->channels - tail, known, present, tail);
        }
    }
}

/* A kernel of any width, with a stride of 1, slides in pieces. Returns the first tap that is left.
 */
INLINE int64_t add_pieces(const depthwise_job *job, vector *sums, form piece, const float *input,
                          const float *weight, int64_t start, int64_t tap, int64_t count)
{
    for (; tap + piece.width <= job->kernel_width; tap += piece.width) {
        add_kernel_row(sums, piece, input + (start + tap) * job->input_stride, job->input_stride,
                       weight + tap * LANES, 0, present_from(job, start + tap, piece), count);
    }
    return tap;
}

INLINE void long_strip(const depthwise_job *job, int64_t first, int64_t channel, int64_t count)
{
    const int64_t start = first - job->pad;
    const float *weight = job->weights + channel * job->weight_count;
    vector sums[STRIP] = {0};
    for (int64_t row = 0; row < job->kernel_rows; row++, weight += job->kernel_width * LANES) {
        const float *input = job->input + row * job->input_step + channel;
        const form longest = {MAX_KERNEL_WIDTH, 1, false};
        int64_t tap = add_pieces(job, sums, longest, input, weight, start, 0, count);
        tap = add_pieces(job, sums, (form){2, 1, false}, input, weight, start, tap, count);
        (void)add_pieces(job, sums, (form){1, 1, false}, input, weight, start, tap, count);
    }
    finish_strip(job, sums, first, channel, count);
}

static void long_strips(const depthwise_job *job)
{
    for (int64_t first = 0; first < job->output_width; first += STRIP) {
        int64_t channel = 0;
        for (; channel + LANES <= job->channels; channel += LANES) {
            long_strip(job, first, channel, LANES);
        }
        if (channel < job->channels) {
            long_strip(job, first, channel, job->channels - channel);
        }
    }
}

/* Few processors run the plain kernels, so those have only the commonest. */
#ifdef ISA_PLAIN
#define SLIDING_KERNELS(X) X(3, 1, 0) X(3, 2, 0)
#else
#define SLIDING_KERNELS(X) \
    X(3, 1, 0) X(3, 2, 0) X(5, 1, 0) X(5, 2, 0) X(7, 1, 0) X(7, 2, 0) X(3, 1, 1) X(3, 2, 1)
#endif

#define DEFINE_STRIPS(width, stride, has_groups)                                   \
    static void strips_##width##_##stride##_##has_groups(const depthwise_job *job) \
    {                                                                              \
        sliding_strips(job, (form){width, stride, has_groups});                    \
    }
#define LIST_STRIPS(width, stride, has_groups) \
    [width][stride][has_groups] = strips_##width##_##stride##_##has_groups,

SLIDING_KERNELS(DEFINE_STRIPS)

typedef void strip_loop(const depthwise_job *job);

static strip_loop *const strip_loops[MAX_KERNEL_WIDTH + 1][3][2] = {SLIDING_KERNELS(LIST_STRIPS)};

void FOR_ISA(depthwise)(const depthwise_job *job)
{
    bool may_slide =
        job->dilation == 1 && job->kernel_width <= MAX_KERNEL_WIDTH && job->stride <= 2;
    strip_loop *sliding =
        may_slide ? strip_loops[job->kernel_width][job->stride][job->group_width > 1] : NULL;
    const bool slides_in_pieces = job->dilation == 1 && job->stride == 1 && job->group_width == 1;
    (sliding ? sliding : slides_in_pieces ? long_strips : general_strips)(job);
}
