/* Interpolation: Resize along one axis, in the operand's own layout, and GridSample at arbitrary
 * points. */
#include "graph/composites/resampling.h"

#include "base/arithmetic.h"
#include "kernels/loop_nest.h"
#include "kernels/vision/loops.h"
#include "kernels/vision/lowerings.h"

enum {
    POINTS_AT_ONCE = 64
};

/* Its views are the result and the input, dense and in memory order, then the source indices and
 * any weights. */
typedef struct resampling {
    const simd *isa;
    int axis; /* As the views are arranged. */
} resampling;

static int64_t columns_after(const view *v, int axis)
{
    int64_t columns = 1;
    while (++axis < v->rank) {
        columns *= v->shape[axis];
    }
    return columns;
}

static int64_t taps_in(const view *places)
{
    return places->rank > 1 ? places->shape[places->rank - 1] : 1;
}

static void resample_rows(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const resampling *r = call->parameters;
    const view *views = call->views;
    const int64_t points = views[0].shape[r->axis];
    interpolation_job job = {.input_rows = views[1].shape[r->axis],
                             .columns = columns_after(views, r->axis),
                             .taps = taps_in(&views[2])};
    for (; first < end; first += job.points) {
        const int64_t point = first % points;
        job.points = smaller(end - first, points - point);
        job.input = (const float *)views[1].data + first / points * job.input_rows * job.columns;
        job.places = (const int64_t *)views[2].data + point * job.taps;
        job.weights = call->view_count > 3 ? (const float *)views[3].data + point * job.taps : NULL;
        job.output = (float *)views[0].data + first * job.columns;
        r->isa->vision->interpolate_rows(&job);
    }
}

static onr_status run_resample(const kernel_call *call)
{
    const resampling *r = call->parameters;
    const int64_t columns = columns_after(call->views, r->axis);
    run_ranges(call->workers, view_count(call->views) / columns,
               round_up(columns, r->isa->lanes) * taps_in(&call->views[2]), resample_rows,
               (void *)call);
    return ONR_OK;
}

static const kernel resample_kernel = {"resample", 0, NULL, .run = run_resample};

void lower_resample(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const axis_order row_major = order_row_major();
    placement input = lower_operand(l, operand(x, 0));
    const axis_order order = placement_order(&input);
    resampling r = {isa, 0};
    while (order.axes[r.axis] != x->is.integers[0]) {
        r.axis++;
    }
    placement placements[4];
    input = lower_operand_in(l, operand(x, 0), &order);
    placements[1] = placement_arranged(&input, &order);
    for (int i = 1; i < x->is.operand_count; i++) {
        placements[1 + i] = lower_operand_in(l, operand(x, i), &row_major);
    }
    const placement output = lower_result(l, x, &order);
    placements[0] = placement_arranged(&output, &order);
    lower_emit(l, &resample_kernel, x, &r, sizeof r, placements, 1 + x->is.operand_count);
}

/* Lists each pair of a point's taps. The views are the result and the operands, all row-major. */
static void cross_taps(const view *views, int64_t point, int64_t *places, float *weights)
{
    const int64_t down = taps_in(&views[2]);
    const int64_t across = taps_in(&views[3]);
    const int64_t *rows = (const int64_t *)views[2].data + point * down;
    const int64_t *columns = (const int64_t *)views[3].data + point * across;
    const float *row_weights = (const float *)views[4].data + point * down;
    const float *column_weights = (const float *)views[5].data + point * across;
    for (int64_t i = 0; i < down; i++) {
        for (int64_t j = 0; j < across; j++) {
            *places++ = (rows[i] | columns[j]) < 0 ? -1 : rows[i] * views[1].shape[2] + columns[j];
            *weights++ = row_weights[i] * column_weights[j];
        }
    }
}

static void sample_points(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const view *views = call->views;
    const int64_t points = views[0].shape[1];
    int64_t places[POINTS_AT_ONCE * MOST_SAMPLE_TAPS * MOST_SAMPLE_TAPS];
    float weights[COUNT_OF(places)];
    interpolation_job job = {.input_rows = views[1].shape[1] * views[1].shape[2],
                             .columns = views[1].shape[3],
                             .taps = taps_in(&views[2]) * taps_in(&views[3]),
                             .places = places,
                             .weights = weights};
    for (; first < end; first += job.points) {
        job.points = smaller(smaller(end - first, points - first % points), POINTS_AT_ONCE);
        for (int64_t i = 0; i < job.points; i++) {
            cross_taps(views, first + i, places + i * job.taps, weights + i * job.taps);
        }
        job.input = (const float *)views[1].data + first / points * views[1].strides[0];
        job.output = (float *)views[0].data + first * job.columns;
        isa_of(call)->vision->interpolate_rows(&job);
    }
}

static onr_status run_sample(const kernel_call *call)
{
    const int64_t *sizes = call->views[0].shape;
    const int64_t taps = taps_in(&call->views[2]) * taps_in(&call->views[3]);
    run_ranges(call->workers, sizes[0] * sizes[1], round_up(sizes[2], isa_of(call)->lanes) * taps,
               sample_points, (void *)call);
    return ONR_OK;
}

static const kernel sample_kernel = {"sample", 0, NULL, .run = run_sample};

void lower_sample(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const axis_order order = order_row_major();
    placement placements[6];
    for (int i = 0; i < x->is.operand_count; i++) {
        placements[1 + i] = lower_operand_in(l, operand(x, i), &order);
    }
    placements[0] = lower_result(l, x, &order);
    lower_step(isa, l, x, &sample_kernel, placements, 1 + x->is.operand_count);
}
