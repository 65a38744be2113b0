/* The input gradient of a convolution, which is also the transposed convolution (ConvTranspose).
 *
 * With stride 1 it is itself a convolution. Otherwise it is a GEMM and col2im: the GEMM gives each
 * output pixel's contribution for each tap, and each input pixel then sums the contributions that
 * fall on it, so nothing is multiplied by inserted zeros. A depthwise gradient skips the GEMM and
 * multiplies as it sums. */
#include "base/arithmetic.h"
#include "kernels/conv/geometry.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/panels.h"

enum {
    /* The covering windows are listed for this many pixels of a row at a time, and reused for all
     * of a task's rows. */
    LISTED_PIXELS = 128
};

/* The GEMM. Its result is [batch, space..., groups * taps * channels of a group]. */
static size_t bind_contributions(const kernel_call *call)
{
    gemm *g = call->state;
    const view *gradient = &call->views[1];
    const view *weight = &call->views[2];
    const int64_t groups = window_of(call->node).groups;
    for (int axis = 0; axis < gradient->rank - 1; axis++) {
        lattice_append(&g->rows, gradient->shape[axis], gradient->strides[axis]);
    }
    g->run_length = weight->shape[0] / groups;
    lattice_append(&g->groups, groups, g->run_length);
    for (int axis = 2; axis < weight->rank; axis++) {
        lattice_append(&g->groups, weight->shape[axis], 0);
    }
    return gemm_bind(call);
}

static const kernel contributions_kernel = {"input_gradient", sizeof(gemm), bind_contributions,
                                            .run = gemm_run};

/* Its views are the result, the contributions (or for a depthwise gradient the output's gradient),
 * and the packed weight. The taps are in reverse order in both of the last two. */
typedef struct col2im {
    window_geometry over;
    matrix_loops result;
    bool multiplies;
    int64_t taps;
    int64_t output_strides[WINDOW_AXES]; /* In the second view. */
    int64_t tap_strides[WINDOW_AXES];    /* In the contributions or the panel. */
    int64_t last_tap;                    /* The last tap's offset there. */
} col2im;

static size_t bind_col2im(const kernel_call *call)
{
    col2im *c = call->state;
    const view *source = &call->views[1];
    const size_t scratch = epilogue_bind(call, &c->result);
    c->over = geometry_between(call, source, &call->views[0]);
    c->multiplies = suits_depthwise(call->node);
    const int64_t tap_size = c->multiplies ? round_up(c->result.columns, epilogue_isa(call)->lanes)
                                           : c->result.columns / c->over.groups;
    int64_t stride = source->shape[source->rank - 1];
    c->taps = 1;
    for (int axis = WINDOW_AXES - 1; axis >= 0; axis--) {
        c->output_strides[axis] = stride;
        c->tap_strides[axis] = -c->taps * tap_size;
        stride *= c->over.axes[axis].output_size;
        c->taps *= c->over.axes[axis].taps;
    }
    c->last_tap = (c->taps - 1) * tap_size;
    return scratch;
}

/* Sets the job's counts and strides along one axis, and moves its pointers to the first window. */
static void follow_windows(const col2im *c, int axis, const covering_windows *covering,
                           reduce_job *job)
{
    row_grid *with_taps = c->multiplies ? &job->factors : &job->input;
    job->counts[axis] = covering->count;
    job->input.data += covering->first_output * c->output_strides[axis];
    job->input.strides[axis] = covering->output_step * c->output_strides[axis];
    with_taps->data += covering->first_tap * c->tap_strides[axis];
    with_taps->strides[axis] += covering->tap_step * c->tap_strides[axis];
}

/* `pixels` is part of one row of an image. */
static void sum_pixels(const kernel_call *call, const region *pixels,
                       const covering_windows *across)
{
    const col2im *c = call->state;
    const geometry_axis *axes = c->over.axes;
    const int64_t parts = c->multiplies ? 1 : c->over.groups;
    reduce_job line = {c->multiplies ? REDUCE_DOT : REDUCE_SUM, .columns = pixels->columns / parts,
                       .input.data = call->views[1].data, .factors.data = call->views[2].data};
    (c->multiplies ? &line.factors : &line.input)->data += c->last_tap;
    int64_t index = pixels->row / axes[2].input_size;
    for (int axis = 1; axis >= 0; axis--) {
        const covering_windows covering =
            geometry_covering(&axes[axis], index % axes[axis].input_size);
        follow_windows(c, axis, &covering, &line);
        index /= axes[axis].input_size;
    }
    line.input.data += index * call->views[1].strides[0];
    for (int64_t x = 0; x < pixels->rows; x++) {
        reduce_job job = line;
        follow_windows(c, 2, &across[x], &job);
        job.output = (float *)call->views[0].data + (pixels->row + x) * pixels->columns;
        for (int64_t part = 0; part < parts; part++) {
            epilogue_isa(call)->reduce_rows(&job);
            job.input.data += c->taps * job.columns;
            job.output += job.columns;
        }
    }
}

/* The strip that starts at x, in these rows. */
static void sum_strips(const kernel_call *call, int64_t x, int64_t first, int64_t end, int worker)
{
    const col2im *c = call->state;
    const geometry_axis *across = &c->over.axes[2];
    covering_windows covering[LISTED_PIXELS];
    region pixels = {.rows = smaller(LISTED_PIXELS, across->input_size - x),
                     .columns = c->result.columns};
    for (int64_t i = 0; i < pixels.rows; i++) {
        covering[i] = geometry_covering(across, x + i);
    }
    for (int64_t row = first; row < end; row++) {
        pixels.row = row * across->input_size + x;
        sum_pixels(call, &pixels, covering);
        epilogue_run(call, &c->result, pixels, worker);
    }
}

static int64_t strips_in_row(const col2im *c)
{
    return divide_up(c->over.axes[2].input_size, LISTED_PIXELS);
}

/* The items are the strips of each row in turn, so that a single long row is shared too. */
static void sum_rows(void *argument, int64_t first, int64_t end, int worker)
{
    const kernel_call *call = argument;
    const int64_t strips = strips_in_row(call->state);
    for (int64_t item = first; item < smaller(end, first + strips); item++) {
        sum_strips(call, item % strips * LISTED_PIXELS, item / strips,
                   item / strips + divide_up(end - item, strips), worker);
    }
}

static onr_status run_col2im(const kernel_call *call)
{
    const col2im *c = call->state;
    const int64_t row_size = c->over.axes[2].input_size * c->result.columns;
    run_ranges(call->workers, view_count(call->views) / row_size * strips_in_row(c),
               4 * row_size / strips_in_row(c), sum_rows, (void *)call);
    return ONR_OK;
}

static const kernel col2im_kernel = {"col2im", sizeof(col2im), bind_col2im, .run = run_col2im};

static placement lower_contributions(const simd *isa, lowering *l, value x,
                                     const placement *operands)
{
    const shape *weight = weight_shape(x);
    const axis_order order = order_channels_last(x->shape.rank);
    shape all = operand(x, 0)->shape;
    all.sizes[1] =
        dim_multiply(x->shape.sizes[1], shape_product(x->graph, weight, 2, weight->rank));
    const placement contributions = lower_temporary(l, x->type, &all, &order);
    const placement placements[] = {placement_arranged(&contributions, &order), operands[0],
                                    operands[1]};
    const epilogue none = {.rest.isa = isa};
    lower_emit(l, &contributions_kernel, x, &none, sizeof none, placements, 3);
    return placements[0];
}

void lower_input_gradient(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    if (is_flipped_convolution(x)) {
        lower_convolution(isa, l, fused);
        return;
    }
    if (suits_planar_convolution(isa, l, fused)) {
        lower_planar_convolution(isa, l, fused);
        return;
    }
    if (suits_upsampling(x)) {
        lower_upsampling(isa, l, fused);
        return;
    }
    anchor_step step = {&col2im_kernel, order_channels_last(x->shape.rank), .lacks_finish = true};
    step.operands[0] = lower_channels_last(l, operand(x, 0));
    if (suits_depthwise(x)) {
        step.operands[1] =
            lower_panels(l, x, (panel_form){isa->lanes, ONE_PANEL}, DEPTH_OF_ONE_CHANNEL);
    } else {
        step.operands[1] = lower_panels(l, x, gemm_panels(isa), DEPTH_OF_ONE_TAP);
        step.operands[0] = lower_contributions(isa, l, x, step.operands);
    }
    lower_with_epilogue(isa, l, fused, &step);
}
