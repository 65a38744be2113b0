/* Depthwise convolution: a strip of neighbouring pixels by one vector of channels at a time. */
#include "base/arithmetic.h"
#include "kernels/simd/loops.h"

enum {
    STRIP = 7,
    WIDEST_KERNEL = 7
};

INLINE void finish_strip(const depthwise_job *job, vector *sums, int64_t first, int64_t channel,
                         int64_t count)
{
    const sum_block block = {sums,          STRIP,  1, count, first * job->channels + channel,
                             job->channels, channel};
    finish_some_sums(&job->finish, &block, job->output, job->output_width - first);
}

/* Any kernel. */
INLINE void general_strip(const depthwise_job *job, int64_t first, int64_t channel)
{
    const int64_t count = job->channels - channel;
    const float *weight = job->weights + channel * job->taps;
    vector sums[STRIP] = {0};
    for (int64_t row = 0; row < job->kernel_rows; row++) {
        const float *input = job->input + row * job->input_step + channel;
        for (int64_t tap = 0; tap < job->kernel_width; tap++, weight += LANES) {
            UNROLLED
            for (int pixel = 0; pixel < STRIP; pixel++) {
                int64_t x = (first + pixel) * job->stride + tap * job->dilation - job->pad;
                if (x >= 0 && x < job->input_width) {
                    vector seen = load_some(input + x * job->channels, count);
                    sums[pixel] = multiply_add(seen, load(weight), sums[pixel]);
                }
            }
        }
    }
    finish_strip(job, sums, first, channel, count);
}

/* With the kernel's width and stride known, each input is loaded once for all the pixels that see
 * it. Bit i of `present` says whether the strip's input i is inside the row. */
INLINE void sliding_strip(const depthwise_job *job, int64_t first, int64_t channel, int width,
                          int stride, uint32_t present, int64_t count)
{
    const int64_t channels = job->channels;
    const float *weight = job->weights + channel * job->taps;
    vector sums[STRIP] = {0};
    for (int64_t row = 0; row < job->kernel_rows; row++, weight += width * LANES) {
        int64_t place = row * job->input_step + (first * stride - job->pad) * channels + channel;
        vector weights[WIDEST_KERNEL];
        UNROLLED
        for (int tap = 0; tap < width; tap++) {
            weights[tap] = load(weight + tap * LANES);
        }
        UNROLLED
        for (int x = 0; x < (STRIP - 1) * stride + width; x++, place += channels) {
            CONCEAL(place);
            if (!(present >> x & 1)) {
                continue;
            }
            vector seen = load_some(job->input + place, count);
            UNROLLED
            for (int pixel = 0; pixel < STRIP; pixel++) {
                int tap = x - pixel * stride;
                if (tap >= 0 && tap < width) {
                    sums[pixel] = multiply_add(seen, weights[tap], sums[pixel]);
                }
            }
        }
    }
    finish_strip(job, sums, first, channel, count);
}

INLINE void sliding_strips(const depthwise_job *job, int64_t first, int width, int stride)
{
    const int span = (STRIP - 1) * stride + width;
    const int64_t start = first * stride - job->pad;
    const int64_t from = smaller(larger(-start, 0), span);
    const int64_t to = smaller(larger(job->input_width - start, from), span);
    const uint32_t present = (1U << to) - (1U << from);
    int64_t channel = 0;
    for (; to - from == span && channel + LANES <= job->channels; channel += LANES) {
        sliding_strip(job, first, channel, width, stride, UINT32_MAX, LANES);
    }
    for (; channel + LANES <= job->channels; channel += LANES) {
        sliding_strip(job, first, channel, width, stride, present, LANES);
    }
    if (channel < job->channels) {
        sliding_strip(job, first, channel, width, stride, present, job->channels & (LANES - 1));
    }
}

static void general_strips(const depthwise_job *job, int64_t first)
{
    for (int64_t channel = 0; channel < job->channels; channel += LANES) {
        general_strip(job, first, channel);
    }
}

#define SLIDING_KERNELS(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1)

#define DEFINE_STRIPS(width, stride)                                               \
    static void strips_##width##_##stride(const depthwise_job *job, int64_t first) \
    {                                                                              \
        sliding_strips(job, first, width, stride);                                 \
    }
#define LIST_STRIPS(width, stride) [width][stride] = strips_##width##_##stride,

SLIDING_KERNELS(DEFINE_STRIPS)

typedef void strip_loop(const depthwise_job *job, int64_t first);

static strip_loop *const strip_loops[WIDEST_KERNEL + 1][3] = {SLIDING_KERNELS(LIST_STRIPS)};

void FOR_ISA(depthwise)(const depthwise_job *job)
{
    bool may_slide = job->dilation == 1 && job->kernel_width <= WIDEST_KERNEL && job->stride <= 2;
    strip_loop *sliding = may_slide ? strip_loops[job->kernel_width][job->stride] : NULL;
    for (int64_t first = 0; first < job->output_width; first += STRIP) {
        (sliding ? sliding : general_strips)(job, first);
    }
}
