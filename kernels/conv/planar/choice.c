/* Chooses between the planar kernels and the channels-last ones. Only fixed sizes count, so that
 * the choice, and with it the rounding, does not depend on which input came first. */
#include <math.h>

#include "base/arithmetic.h"
#include "kernels/conv/geometry.h"
#include "kernels/conv/planar/loops.h"
#include "runtime/layout.h"

enum {
    MOST_PHASES = 4096,
    CACHED_ELEMENTS = 1 << 18,
    FEW_CHANNELS = 8,
    MANY_CHANNELS = 32,
    SHORT_ROW = 8
};

/* Costs are in vector multiply-adds, for one pixel of the result. These are for one element. */
static const double cached_transpose_cost = 1.3;
static const double uncached_transpose_cost = 2.5;
static const double moving_cost = 0.5; /* To the stage, or from registers. */
static const double interleaving_cost = 1.5;
/* And this is for gathering one group of one pixel from a GEMM's contributions. */
static const double col2im_cost = 50;

typedef struct problem {
    double lanes;
    double groups;
    double inputs; /* Channels of a group. */
    double outputs;
    double taps;         /* That reach one output. */
    double input_pixels; /* For each of the result's. */
    double phases;
    bool may_slide;
    double occupancy; /* The part of a strip that a row fills. */
} problem;

static problem problem_of(const simd *isa, value x)
{
    const window over = window_of(x);
    const bool is_transposed = x->is.op == OP_CONVOLUTION_INPUT_GRADIENT;
    problem p = {(double)isa->lanes,
                 (double)over.groups,
                 (double)operand(x, 0)->shape.sizes[1]->present / (double)over.groups,
                 (double)x->shape.sizes[1]->present / (double)over.groups,
                 .taps = 1,
                 .input_pixels = 1,
                 .phases = 1};
    double width = 1;
    for (int axis = 0; axis < over.rank; axis++) {
        const double stride = (double)over.strides[axis];
        const double phases = is_transposed ? stride : 1;
        p.taps *= (double)over.kernel[axis] / phases;
        p.input_pixels *= is_transposed ? 1 / stride : stride;
        p.phases *= phases;
        const bool is_one_row = p.taps == 1 && p.input_pixels == 1;
        width = (is_one_row ? width : 1) * (double)x->shape.sizes[2 + axis]->highest / phases;
    }
    p.may_slide = p.outputs == 1 && over.rank > 1 && over.dilations[over.rank - 2] == 1 &&
                  over.kernel[over.rank - 2] > 2;
    p.occupancy = width / (fmax(ceil(width / p.lanes), 1) * p.lanes);
    return p;
}

/* A tile of one or two channels is bound by its unaligned loads. */
static double planar_cost(const problem *p)
{
    const double tap_cost = fmax(p->outputs * 1.1, p->may_slide ? 1.5 : 3);
    const double staging = moving_cost * p->inputs * p->input_pixels;
    const double stores = (p->phases > 1 ? interleaving_cost : moving_cost) * p->outputs;
    return p->groups * (p->inputs * p->taps * tap_cost / p->lanes + staging + stores) /
           p->occupancy;
}

/* For each of its pixels. */
static double transpose_cost(value x)
{
    dim channels = x->shape.sizes[1];
    const bool is_large =
        shape_product(x->graph, &x->shape, 1, x->shape.rank)->lowest > CACHED_ELEMENTS;
    const double cost = is_large ? uncached_transpose_cost : cached_transpose_cost;
    return channels->present > 1 ? (double)channels->present * cost : 0;
}

/* With a stride, only a short and undilated kernel loads an input once for all its taps. */
static double depthwise_tap_cost(value x)
{
    const window over = window_of(x);
    const int last = over.rank - 1;
    const bool slides =
        over.strides[last] == 1 || (over.kernel[last] <= 7 && over.dilations[last] == 1);
    return slides || x->is.op != OP_CONVOLUTION ? 1.6 : 3.5;
}

static double channels_last_cost(const simd *isa, lowering *l, value x, const problem *p)
{
    const bool shares_vectors = suits_depthwise(x) || suits_narrow_groups(isa, l, x);
    const double vectors = shares_vectors
                               ? ceil(p->groups * p->outputs / p->lanes) * depthwise_tap_cost(x)
                               : p->groups * fmax(ceil(p->outputs / p->lanes), 1.3);
    const double sums = vectors * p->inputs * p->taps;
    if (x->is.op == OP_CONVOLUTION_INPUT_GRADIENT && !is_flipped_convolution(x) &&
        !suits_upsampling(x)) {
        return sums + col2im_cost * (shares_vectors ? 1 : p->groups) + 4 * vectors * p->taps;
    }
    return suits_winograd(x) || suits_winograd_in_3d(l, x) ? sums / 2 : sums;
}

bool suits_planar_convolution(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    const window over = window_of(x);
    const problem p = problem_of(isa, x);
    const bool can_stage = x->is.op == OP_CONVOLUTION_INPUT_GRADIENT
                               ? p.phases <= MOST_PHASES
                               : over.strides[over.rank - 1] <= MOST_STAGED_STRIDE;
    if (fused->source || !can_stage || !(p.occupancy > 0)) {
        return false;
    }
    /* What follows is likely another convolution, unless this is an output. */
    const bool starts_planar = !lies_channels_last(l, operand(x, 0));
    const bool ends_planar = lower_reaches_output(l, fused->result);
    const double before = transpose_cost(operand(x, 0)) * p.input_pixels;
    const double after = transpose_cost(x);
    const double planar =
        planar_cost(&p) + (starts_planar ? 0 : before) + (ends_planar ? 0 : after);
    const double channels_last = channels_last_cost(isa, l, x, &p) + (starts_planar ? before : 0) +
                                 (ends_planar ? after : 0);
    /* Inside a network a close call goes to the kernels that also fuse residuals and concats. */
    return planar * (starts_planar || ends_planar ? 1 : 2) < channels_last;
}

bool suits_planar_pool(lowering *l, value x)
{
    const shape *input = &operand(x, 0)->shape;
    if (lies_channels_last(l, operand(x, 0))) {
        return input->sizes[1]->highest < FEW_CHANNELS;
    }
    return x->type != ONR_TYPE_FLOAT32 || input->sizes[1]->lowest < MANY_CHANNELS ||
           input->sizes[input->rank - 1]->highest >= SHORT_ROW;
}

/* A transposed convolution to a few channels with long windows far apart, such as an inverse STFT,
 * has too few sums in each phase. But its windows are wide enough to be a matmul's columns. */
bool suits_overlap_add(value x)
{
    const window over = window_of(x);
    const int last = over.rank - 1;
    return over.groups == 1 && x->shape.sizes[1]->highest < FEW_CHANNELS &&
           over.strides[last] >= 4 && over.kernel[last] >= 8 && over.dilations[last] == 1;
}
