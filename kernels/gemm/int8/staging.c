/* Stages A, the activations of an int8 GEMM, when the microkernel cannot read them in place: pads
 * them, and widens them to 16 bits if there is no dot-product instruction. Both views end with an
 * axis of pixels (or rows) and an axis of channels. */
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/conv/geometry.h"
#include "kernels/gemm/int8/operands.h"

typedef struct staging {
    const int8_loops *loops;
    const int8_gemm_loops *words;
    int64_t groups;
} staging;

typedef struct staging_job {
    const staging *how;
    const view *target;
    const view *source;
    int64_t before[MAX_RANK];
    int64_t size; /* Of an element of the target. */
    uint8_t zero;
} staging_job;

static void fill(const staging_job *s, char *target, int64_t count)
{
    if (s->size == 1) {
        memset(target, s->zero, (size_t)count);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        ((uint16_t *)target)[i] = s->zero;
    }
}

static void copy_run(const staging_job *s, char *target, const uint8_t *source, int64_t stride,
                     int64_t count)
{
    if (stride == 1 && s->size == 1) {
        memcpy(target, source, (size_t)count);
    } else if (stride == 1) {
        s->how->loops->widen((uint16_t *)target, source, count);
    } else if (s->size == 1) {
        for (int64_t i = 0; i < count; i++) {
            target[i] = (char)source[i * stride];
        }
    } else {
        for (int64_t i = 0; i < count; i++) {
            ((uint16_t *)target)[i] = source[i * stride];
        }
    }
}

static void copy_pixels(const staging_job *s, char *target, const uint8_t *source, int64_t count)
{
    const int last = s->source->rank - 1;
    const int64_t groups = s->how->groups;
    const int64_t channels = s->source->shape[last] / groups;
    const int64_t padded_channels = s->target->shape[last] / groups;
    const int64_t stride = s->source->strides[last];
    const int64_t pixel_stride = s->source->strides[last - 1];
    if (channels == padded_channels && stride == 1 && pixel_stride == groups * channels) {
        copy_run(s, target, source, 1, count * pixel_stride);
        return;
    }
    /* A planar image whose channels fit one word. */
    if (groups * padded_channels == s->how->words->steps && pixel_stride == 1) {
        const uint8_t *planes[MAX_WORD_STEPS] = {0};
        for (int64_t channel = 0; channel < channels; channel++) {
            planes[channel] = source + channel * stride;
        }
        s->how->words->interleave((uint32_t *)target, planes, s->zero, count);
        return;
    }
    if (channels < padded_channels) {
        fill(s, target, count * groups * padded_channels);
    }
    for (int64_t pixel = 0; pixel < count; pixel++) {
        for (int64_t which = 0; which < groups; which++, target += padded_channels * s->size) {
            copy_run(s, target, source + pixel * pixel_stride + which * channels * stride, stride,
                     channels);
        }
    }
}

/* The source's line of pixels for one of the target's, or NULL if that is all padding. */
static const uint8_t *source_line(const staging_job *s, int64_t line)
{
    int64_t offset = 0;
    for (int axis = s->target->rank - 3; axis >= 0; axis--) {
        const int64_t position = line % s->target->shape[axis] - s->before[axis];
        if (position < 0 || position >= s->source->shape[axis]) {
            return NULL;
        }
        offset += position * s->source->strides[axis];
        line /= s->target->shape[axis];
    }
    return (const uint8_t *)s->source->data + offset;
}

static void stage_pixels(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const staging_job *s = argument;
    const int axis = s->target->rank - 2;
    const int64_t width = s->target->shape[axis];
    const int64_t channels = s->target->shape[axis + 1];
    while (first < end) {
        const int64_t count = smaller(end - first, width - first % width);
        const int64_t start = first % width - s->before[axis];
        const uint8_t *line = source_line(s, first / width);
        const int64_t from = line ? smaller(larger(-start, 0), count) : count;
        const int64_t to = smaller(larger(s->source->shape[axis] - start, from), count);
        char *target = (char *)s->target->data + first * channels * s->size;
        fill(s, target, from * channels);
        if (from < to) {
            copy_pixels(s, target + from * channels * s->size,
                        line + (start + from) * s->source->strides[axis], to - from);
        }
        fill(s, target + to * channels * s->size, (count - to) * channels);
        first += count;
    }
}

static onr_status run_staging(const kernel_call *call)
{
    const view *target = &call->views[0];
    staging_job s = {call->parameters, target, &call->views[1],
                     .size = (int64_t)onr_type_size(target->type),
                     .zero = *(const uint8_t *)call->views[2].data};
    for (int axis = 1; call->node->is.op == OP_INTEGER_CONVOLUTION && axis < target->rank - 1;
         axis++) {
        s.before[axis] = call->sizes[axis - 1];
    }
    const int64_t channels = target->shape[target->rank - 1];
    run_ranges(call->workers, view_count(target) / channels, channels, stage_pixels, &s);
    return ONR_OK;
}

static const kernel staging_kernel = {"stage", .run = run_staging};

placement lower_staged(const simd *isa, const int8_gemm_loops *words, lowering *l, value x,
                       bool widens_itself)
{
    value a = operand(x, INT8_A);
    const bool is_convolution = x->is.op == OP_INTEGER_CONVOLUTION;
    const window over = is_convolution ? window_of(x) : (window){.groups = 1};
    shape staged = padded_shape(&a->shape, &over);
    dim *channels = &staged.sizes[column_axis(x)];
    const int64_t multiple = over.groups * words->steps;
    *channels =
        dim_times(dim_divide_up(*channels, dim_constant(x->graph->dims, multiple)), multiple);

    const axis_order order = order_with_innermost(staged.rank, column_axis(x));
    const bool is_8_bit = words->steps == MAX_WORD_STEPS;
    if ((is_8_bit || widens_itself) && shapes_identical(&staged, &a->shape)) {
        const placement dense = lower_operand_in(l, a, &order);
        return placement_arranged(&dense, &order);
    }
    const placement source = lower_operand(l, a);
    const placement target =
        lower_temporary(l, is_8_bit ? ONR_TYPE_UINT8 : ONR_TYPE_UINT16, &staged, &order);
    const placement placements[] = {placement_arranged(&target, &order),
                                    placement_arranged(&source, &order),
                                    lower_operand(l, operand(x, INT8_A_ZERO))};
    const staging how = {int8_loops_for(isa), words, over.groups};
    lower_emit(l, &staging_kernel, x, &how, sizeof how, placements, COUNT_OF(placements));
    return placements[0];
}
