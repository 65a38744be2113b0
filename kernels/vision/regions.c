/* RoiAlign and MaxRoiPool, a region at a time. A bin's taps are all pairs of those along its two
 * axes, so only those two short lists are ever stored. */
#include "graph/composites/regions.h"

#include <math.h>

#include "base/error.h"
#include "kernels/data/copy.h"
#include "kernels/loop_nest.h"
#include "kernels/vision/images.h"
#include "kernels/vision/loops.h"
#include "kernels/vision/lowerings.h"
#include "kernels/workspace.h"

enum {
    TILE_CHANNELS = 64
};

/* The node's operands follow the result, in order. */
enum {
    VIEW_IMAGE_NUMBERS = 2,
    VIEW_FIRST,
    VIEW_BIN,
    VIEW_COUNT
};

typedef struct region_pool {
    images source;
    int64_t most[2]; /* Samples or elements in any bin. */
    int64_t cost;    /* Of a tile of the average region. */

    /* Offsets in a workspace, and its size. */
    int64_t bins_at[2];
    int64_t taps_at[2];
    int64_t tile_at;
    int64_t workspace_bytes;
} region_pool;

typedef struct region_run {
    const kernel_call *call;
    const void *images;
} region_run;

static region_pooling pooling_of(const kernel_call *call)
{
    return (region_pooling)call->node->is.integers[0];
}

static onr_status bind_regions(const kernel_call *call, size_t *scratch_size)
{
    region_pool *p = call->state;
    const int64_t *sizes = call->views->shape;
    const double bins = (double)(sizes[2] * sizes[3]);
    const double taps_per_sample = pooling_of(call) == REGION_LARGEST_ELEMENT ? 1 : 2;
    double reads = 0;
    for (int i = 0; i < call->node->is.size_count; i += SIZES_PER_CLASS) {
        const int64_t *class = call->sizes + i;
        reads += (double)class[0] * (double)class[1] * (double)class[2] * bins * taps_per_sample;
        p->most[0] = larger(p->most[0], class[1]);
        p->most[1] = larger(p->most[1], class[2]);
    }
    p->source = images_bind(call, reads, 0);
    p->cost = (int64_t)fmin(reads / (double)sizes[0] * (double)smaller(sizes[1], TILE_CHANNELS),
                            INT32_MAX);
    for (int axis = 0; axis < 2; axis++) {
        const double taps = 2 * (double)p->most[axis] * (double)sizes[2 + axis];
        if (taps > (double)MAX_ELEMENTS / sizeof(bin_tap)) {
            return fail(ONR_ERROR_MEMORY, "a region needs %g samples along an axis", taps / 2);
        }
        p->bins_at[axis] = workspace_add(&p->workspace_bytes, sizes[2 + axis], sizeof(bin_taps));
        p->taps_at[axis] = workspace_add(&p->workspace_bytes, (int64_t)taps, sizeof(bin_tap));
    }
    p->tile_at =
        workspace_add(&p->workspace_bytes, sizes[2] * sizes[3] * smaller(sizes[1], TILE_CHANNELS),
                      onr_type_size(call->views->type));
    *scratch_size = (size_t)p->source.bytes + workspace_total(call, p->workspace_bytes);
    return ONR_OK;
}

/* ---- The taps, as graph/composites/regions.c defines them ---- */

/* A region along one axis. */
typedef struct extent {
    bool is_float32;
    bool averages;
    double first;
    double bin;
    double count;
    int64_t most;
    int64_t size; /* Of the image. */
    int64_t stride;
} extent;

/* Each step is rounded to the node's type, since that decides which elements a bin has. */
static double rounded(const extent *e, double x)
{
    return e->is_float32 ? (float)x : x;
}

/* Neighbouring samples share their elements, which a sum need read only once. */
static void add_tap(const extent *e, bin_taps *bin, int64_t place, double weight)
{
    if (place < 0 || place >= e->size) {
        bin->reads_zero = true;
        return;
    }
    const int64_t offset = place * e->stride;
    for (int64_t i = larger(bin->count - 2, 0); e->averages && i < bin->count; i++) {
        if (bin->taps[i].offset == offset) {
            bin->taps[i].weight += weight;
            return;
        }
    }
    bin->taps[bin->count++] = (bin_tap){offset, weight};
}

static void list_samples(const extent *e, int64_t index, bin_taps *bin)
{
    const double divisor = e->count > 1 ? e->count : 1;
    const double share = e->averages ? 1 / divisor : 1;
    const double start = rounded(e, e->first + rounded(e, (double)index * e->bin));
    const double last = (double)(e->size - 1);
    bin->reads_zero = !(e->count > 0);
    for (int64_t sample = 0; (double)sample < e->count && sample < e->most; sample++) {
        const double along = rounded(e, ((double)sample + 0.5) * e->bin);
        double position = rounded(e, start + rounded(e, along / divisor));
        if (!(position >= -1 && position <= (double)e->size)) {
            bin->reads_zero = true;
            continue;
        }
        position = position <= 0 ? 0 : position < last ? position : last;
        const int64_t below = (int64_t)position;
        const double fraction = position - (double)below;
        add_tap(e, bin, below, (1 - fraction) * share);
        add_tap(e, bin, below + 1, fraction * share);
    }
}

static void list_elements(const extent *e, int64_t index, bin_taps *bin)
{
    const double start = rounded(e, e->first + floor(rounded(e, (double)index * e->bin)));
    const double end = rounded(e, e->first + ceil(rounded(e, (double)(index + 1) * e->bin)));
    if (start < end && start < (double)e->size) {
        for (int64_t place = start > 0 ? (int64_t)start : 0;
             (double)place < end && place < e->size && bin->count < e->most; place++) {
            add_tap(e, bin, place, 1);
        }
    }
    bin->reads_zero = bin->count == 0;
}

static double number_in(const view *pairs, int axis, int64_t region)
{
    const int64_t place = axis * pairs->strides[0] + region * pairs->strides[1];
    return pairs->type == ONR_TYPE_FLOAT32 ? ((const float *)pairs->data)[place]
                                           : ((const double *)pairs->data)[place];
}

static const bin_taps *list_bins(const kernel_call *call, int64_t region, int axis, char *workspace)
{
    const region_pool *p = call->state;
    const view *views = call->views;
    const extent e = {views->type == ONR_TYPE_FLOAT32,
                      pooling_of(call) == REGION_MEAN_OF_SAMPLES,
                      number_in(&views[VIEW_FIRST], axis, region),
                      number_in(&views[VIEW_BIN], axis, region),
                      number_in(&views[VIEW_COUNT], axis, region),
                      p->most[axis],
                      views[1].shape[2 + axis],
                      p->source.pixel_stride * (axis == 0 ? views[1].shape[3] : 1)};
    bin_taps *bins = (bin_taps *)(workspace + p->bins_at[axis]);
    bin_tap *taps = (bin_tap *)(workspace + p->taps_at[axis]);
    for (int64_t i = 0; i < views->shape[2 + axis]; taps += bins[i++].count) {
        bins[i] = (bin_taps){.taps = taps};
        (pooling_of(call) == REGION_LARGEST_ELEMENT ? list_elements : list_samples)(&e, i,
                                                                                    &bins[i]);
    }
    return bins;
}

/* ---- The step ---- */

static void pool_tiles(void *argument, int64_t first, int64_t end, int worker)
{
    const region_run *run = argument;
    const kernel_call *call = run->call;
    const region_pool *p = call->state;
    const view *result = call->views;
    const view *numbers = &call->views[VIEW_IMAGE_NUMBERS];
    const int64_t channels = result->shape[1];
    const int64_t bins = result->shape[2] * result->shape[3];
    const int64_t tiles = divide_up(channels, TILE_CHANNELS);
    char *workspace = (char *)call->scratch + p->source.bytes + worker * p->workspace_bytes;
    region_job job = {pooling_of(call) != REGION_MEAN_OF_SAMPLES,
                      .bin_counts = {result->shape[2], result->shape[3]},
                      .channel_stride = p->source.channel_stride, .output = workspace + p->tile_at};
    for (int64_t index = first; index < end; index++) {
        const int64_t region = index / tiles;
        const int64_t channel = index % tiles * TILE_CHANNELS;
        for (int axis = 0; axis < 2 && (index == first || channel == 0); axis++) {
            job.bins[axis] = list_bins(call, region, axis, workspace);
        }
        const int64_t image = ((const int64_t *)numbers->data)[region * numbers->strides[0]];
        job.input = address_of(run->images, result->type,
                               image * p->source.image_stride + channel * job.channel_stride);
        job.channels = smaller(TILE_CHANNELS, channels - channel);
        interpolation_in(isa_of(call), result->type)->pool_bins(&job);
        void *target = address_of(result->data, result->type, (region * channels + channel) * bins);
        copy_matrix(onr_type_size(result->type), job.channels, bins, (matrix){target, bins, 1},
                    (matrix){job.output, 1, job.channels});
    }
}

static onr_status run_regions(const kernel_call *call)
{
    const region_pool *p = call->state;
    const int64_t *sizes = call->views->shape;
    region_run run = {call, images_prepare(call, &p->source)};
    run_ranges(call->workers, sizes[0] * divide_up(sizes[1], TILE_CHANNELS), p->cost, pool_tiles,
               &run);
    return ONR_OK;
}

static const kernel regions_kernel = {"pool_regions", sizeof(region_pool), .run = run_regions,
                                      .try_to_bind = bind_regions};

void lower_pool_regions(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const axis_order order = order_row_major();
    placement placements[VIEW_COUNT + 1];
    placements[1] = lower_images(l, operand(x, 0));
    for (int i = VIEW_IMAGE_NUMBERS; i <= VIEW_COUNT; i++) {
        placements[i] = lower_operand(l, operand(x, i - 1));
    }
    placements[0] = lower_result(l, x, &order);
    lower_step(isa, l, x, &regions_kernel, placements, COUNT_OF(placements));
}
