/* The input gradient of a convolution, which is also the transposed convolution.
 *
 * With stride 1 it is a convolution itself. Otherwise one product gives each output pixel's share
 * for each of its taps, and then each input pixel collects the shares that fall on it, so nothing
 * is multiplied by inserted zeros. A depthwise gradient multiplies as it collects. */
#include "base/arithmetic.h"
#include "kernels/conv/geometry.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/panels.h"

enum {
    /* Contacts along a row are worked out this many at a time, for all of a task's rows. */
    LISTED_PIXELS = 128
};

/* The result is [batch, space..., groups * taps * channels of a group]. */
static size_t bind_shares(const kernel_call *call)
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

static const kernel shares_kernel = {"input_gradient", sizeof(gemm), bind_shares, .run = gemm_run};

/* Its views are the result, the shares or a depthwise gradient, and the panels, whose taps are in
 * reverse order like the shares'. */
typedef struct collection {
    window_geometry over;
    sweep result;
    bool multiplies;
    int64_t taps;
    int64_t output_strides[WINDOW_AXES]; /* In the second view. */
    int64_t tap_strides[WINDOW_AXES];    /* In the shares, or in the panel. */
    int64_t last_tap;                    /* Its offset there. */
} collection;

static size_t bind_collection(const kernel_call *call)
{
    collection *c = call->state;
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

/* Sets the job's boxes along one axis, and moves their starts. */
static void follow_contacts(const collection *c, int axis, const contact_range *contacts,
                            fold_job *job)
{
    box *with_taps = c->multiplies ? &job->factors : &job->input;
    job->counts[axis] = contacts->count;
    job->input.data += contacts->first_output * c->output_strides[axis];
    job->input.strides[axis] = contacts->output_step * c->output_strides[axis];
    with_taps->data += contacts->first_tap * c->tap_strides[axis];
    with_taps->strides[axis] += contacts->tap_step * c->tap_strides[axis];
}

/* `pixels` is part of one row of an image. */
static void collect_pixels(const kernel_call *call, const region *pixels,
                           const contact_range *across)
{
    const collection *c = call->state;
    const geometry_axis *axes = c->over.axes;
    const int64_t parts = c->multiplies ? 1 : c->over.groups;
    fold_job line = {c->multiplies ? FOLD_PRODUCTS : FOLD_SUM, .columns = pixels->columns / parts,
                     .input.data = call->views[1].data, .factors.data = call->views[2].data};
    (c->multiplies ? &line.factors : &line.input)->data += c->last_tap;
    int64_t index = pixels->row / axes[2].input_size;
    for (int axis = 1; axis >= 0; axis--) {
        const contact_range contacts =
            geometry_contacts(&axes[axis], index % axes[axis].input_size);
        follow_contacts(c, axis, &contacts, &line);
        index /= axes[axis].input_size;
    }
    line.input.data += index * call->views[1].strides[0];
    for (int64_t x = 0; x < pixels->rows; x++) {
        fold_job job = line;
        follow_contacts(c, 2, &across[x], &job);
        job.output = (float *)call->views[0].data + (pixels->row + x) * pixels->columns;
        for (int64_t part = 0; part < parts; part++) {
            epilogue_isa(call)->fold_rows(&job);
            job.input.data += c->taps * job.columns;
            job.output += job.columns;
        }
    }
}

static void collect_rows(void *argument, int64_t first, int64_t end, int worker)
{
    const kernel_call *call = argument;
    const collection *c = call->state;
    const geometry_axis *across = &c->over.axes[2];
    contact_range contacts[LISTED_PIXELS];
    for (int64_t x = 0; x < across->input_size; x += LISTED_PIXELS) {
        region pixels = {.rows = smaller(LISTED_PIXELS, across->input_size - x),
                         .columns = c->result.columns};
        for (int64_t i = 0; i < pixels.rows; i++) {
            contacts[i] = geometry_contacts(across, x + i);
        }
        for (int64_t row = first; row < end; row++) {
            pixels.row = row * across->input_size + x;
            collect_pixels(call, &pixels, contacts);
            epilogue_run(call, &c->result, pixels, worker);
        }
    }
}

static onr_status run_collection(const kernel_call *call)
{
    const collection *c = call->state;
    const int64_t row_size = c->over.axes[2].input_size * c->result.columns;
    run_ranges(call->workers, view_count(call->views) / row_size, 4 * row_size, collect_rows,
               (void *)call);
    return ONR_OK;
}

static const kernel collection_kernel = {"collect", sizeof(collection), bind_collection,
                                         .run = run_collection};

static placement lower_shares(const simd *isa, lowering *l, value x, const placement *operands)
{
    const shape *weight = weight_shape(x);
    const axis_order order = order_channels_last(x->shape.rank);
    shape all = operand(x, 0)->shape;
    all.sizes[1] =
        dim_multiply(x->shape.sizes[1], shape_product(x->graph, weight, 2, weight->rank));
    const placement shares = lower_temporary(l, x->type, &all, &order);
    const placement placements[] = {placement_arranged(&shares, &order), operands[0], operands[1]};
    const epilogue none = {.rest.isa = isa};
    lower_emit(l, &shares_kernel, x, &none, sizeof none, placements, 3);
    return placements[0];
}

void lower_input_gradient(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    if (is_mirrored_convolution(x)) {
        lower_convolution(isa, l, fused);
        return;
    }
    anchor_step step = {&collection_kernel, order_channels_last(x->shape.rank),
                        .lacks_finish = true};
    step.operands[0] = lower_channels_last(l, operand(x, 0));
    if (suits_depthwise(x)) {
        step.operands[1] =
            lower_panels(l, x, (panel_form){isa->lanes, ONE_PANEL}, DEPTH_OF_ONE_CHANNEL);
    } else {
        step.operands[1] = lower_panels(l, x, gemm_panels(isa), DEPTH_OF_ONE_TAP);
        step.operands[0] = lower_shares(isa, l, x, step.operands);
    }
    lower_with_epilogue(isa, l, fused, &step);
}
