/* Sampling at arbitrary points, for GridSample and DeformConv. The taps are listed for a block of
 * points at a time, and serve all the channels. */
#include "kernels/data/copy.h"
#include "kernels/loop_nest.h"
#include "kernels/vision/images.h"
#include "kernels/vision/loops.h"
#include "kernels/vision/lowerings.h"
#include "kernels/workspace.h"
#include "runtime/layout.h"

enum {
    TABLE_ENTRIES = 2048,
    MOST_BLOCK_POINTS = 256,
    TILE_CHANNELS = 32
};

/* Its views are the result [images, channels, points], the images, the positions and any factors.
 */
typedef struct sampling {
    images source;
    int64_t taps;
    int64_t block_points;
    int64_t blocks; /* Of an image. */

    /* Offsets in a workspace, and its size. */
    int64_t places_at;
    int64_t weights_at;
    int64_t tile_at;
    int64_t workspace_bytes;
} sampling;

typedef struct sampling_run {
    const kernel_call *call;
    const void *images;
} sampling_run;

static size_t bind_sample(const kernel_call *call)
{
    static const int64_t axis_taps[] = {
        [SAMPLE_NEAREST] = 1, [SAMPLE_LINEAR] = 2, [SAMPLE_CUBIC] = 4};
    sampling *s = call->state;
    const int64_t *sizes = call->views->shape;
    const size_t size = onr_type_size(call->views->type);
    s->taps = 1;
    for (int axis = 2; axis < call->views[1].rank; axis++) {
        s->taps *= axis_taps[sampler_of(call->node).mode];
    }
    const double points = (double)(sizes[0] * sizes[2]);
    s->source = images_bind(call, points * (double)s->taps, points);
    s->block_points = smaller(TABLE_ENTRIES / s->taps, MOST_BLOCK_POINTS);
    s->blocks = divide_up(sizes[2], s->block_points);
    s->places_at = workspace_add(&s->workspace_bytes, TABLE_ENTRIES, sizeof(int32_t));
    s->weights_at = workspace_add(&s->workspace_bytes, TABLE_ENTRIES, size);
    s->tile_at = workspace_add(&s->workspace_bytes, TILE_CHANNELS * s->block_points, size);
    return (size_t)s->source.bytes + workspace_total(call, s->workspace_bytes);
}

/* `point` counts those of all the images. */
static void list_taps(const kernel_call *call, int64_t point, const tap_table *at)
{
    const view *x = &call->views[1];
    sampling_job job = {sampler_of(call->node), .rank = x->rank - 2};
    for (int axis = 0; axis < job.rank; axis++) {
        job.sizes[axis] = x->shape[2 + axis];
        job.positions[axis] = address_of(call->views[2 + axis].data, x->type, point);
    }
    if (call->view_count > 2 + job.rank) {
        job.factors = address_of(call->views[2 + job.rank].data, x->type, point);
    }
    interpolation_in(isa_of(call), x->type)->list_taps(&job, at);
}

/* `output` has a row for each point, and must be contiguous along the axis that the images are. */
static void sum_taps(const kernel_call *call, const tap_table *at, void *input, int64_t channels,
                     matrix output)
{
    const images *source = &((const sampling *)call->state)->source;
    const interpolation_loops *loops = interpolation_in(isa_of(call), call->views->type);
    if (source->pixel_stride > 1) {
        loops->sum_rows(&(row_sum_job){
            at, channels, {input, source->pixel_stride}, {output.data, output.row_stride}});
    } else {
        loops->sum_elements(&(element_sum_job){at, channels,
                                               .input = {input, source->channel_stride},
                                               .output = {output.data, output.column_stride}});
    }
}

static void sample_block(const sampling_run *run, int64_t image, int64_t point, const tap_table *at,
                         char *tile)
{
    const sampling *s = run->call->state;
    const view *result = run->call->views;
    const int64_t channels = result->shape[1];
    const bool sums_rows = s->source.pixel_stride > 1;
    const bool is_direct = result->strides[sums_rows ? 1 : 2] <= 1;
    for (int64_t channel = 0, count = 0; channel < channels; channel += count) {
        count = is_direct ? channels : smaller(TILE_CHANNELS, channels - channel);
        void *input =
            address_of(run->images, result->type,
                       image * s->source.image_stride + channel * s->source.channel_stride);
        const int64_t place =
            image * result->strides[0] + channel * result->strides[1] + point * result->strides[2];
        const matrix output = {address_of(result->data, result->type, place), result->strides[2],
                               result->strides[1]};
        if (is_direct) {
            sum_taps(run->call, at, input, count, output);
        } else if (sums_rows) {
            sum_taps(run->call, at, input, count, (matrix){tile, count, 1});
            copy_matrix(onr_type_size(result->type), count, at->points,
                        (matrix){output.data, output.column_stride, 1}, (matrix){tile, 1, count});
        } else {
            const matrix planes = {tile, 1, at->points};
            sum_taps(run->call, at, input, count, planes);
            copy_matrix(onr_type_size(result->type), at->points, count, output, planes);
        }
    }
}

static void sample_blocks(void *argument, int64_t first, int64_t end, int worker)
{
    const sampling_run *run = argument;
    const sampling *s = run->call->state;
    const int64_t points = run->call->views->shape[2];
    char *workspace = (char *)run->call->scratch + s->source.bytes + worker * s->workspace_bytes;
    tap_table at = {(int32_t *)(workspace + s->places_at),
                    s->taps > 1 ? workspace + s->weights_at : NULL, s->taps,
                    .stride = s->block_points};
    for (int64_t index = first; index < end; index++) {
        const int64_t image = index / s->blocks;
        const int64_t point = index % s->blocks * s->block_points;
        at.points = smaller(s->block_points, points - point);
        list_taps(run->call, image * points + point, &at);
        sample_block(run, image, point, &at, workspace + s->tile_at);
    }
}

static onr_status run_sample(const kernel_call *call)
{
    const sampling *s = call->state;
    const int64_t *sizes = call->views->shape;
    sampling_run run = {call, images_prepare(call, &s->source)};
    run_ranges(call->workers, sizes[0] * s->blocks,
               smaller(s->block_points, sizes[2]) * s->taps * larger(sizes[1], FEW_CHANNELS),
               sample_blocks, &run);
    return ONR_OK;
}

static const kernel sample_kernel = {"sample", sizeof(sampling), bind_sample, .run = run_sample};

void lower_sample(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const axis_order row_major = order_row_major();
    const bool is_planar = x->shape.sizes[1]->highest < FEW_CHANNELS || lower_reaches_output(l, x);
    const axis_order order = is_planar ? row_major : order_channels_last(x->shape.rank);
    placement placements[3 + WINDOW_AXES];
    placements[1] = lower_images(l, operand(x, 0));
    for (int i = 1; i < x->is.operand_count; i++) {
        placements[1 + i] = lower_operand_in(l, operand(x, i), &row_major);
    }
    placements[0] = lower_result(l, x, &order);
    lower_step(isa, l, x, &sample_kernel, placements, 1 + x->is.operand_count);
}
