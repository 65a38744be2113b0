/* Col2Im. A tile is a band of one plane, or several whole planes if they are small. It is zeroed,
 * and then the operand is added to it while it is in the cache, in runs along the last axis: of
 * windows, or else of taps, whichever is contiguous. */
#include <string.h>

#include "kernels/conv/geometry.h"
#include "kernels/conv/planar/bands.h"
#include "kernels/conv/planar/loops.h"
#include "kernels/vision/loops.h"
#include "kernels/workspace.h"

enum {
    TILE_ELEMENTS = 4096
};

/* The window's input is the result here, and its outputs are the operand's windows. */
typedef struct folding {
    window_geometry over;
    int64_t planes;
    int64_t area;
    int64_t taps;
    bool runs_along_taps;
    int axis; /* Of the bands. */
    int64_t band;
    int64_t tile_planes;
} folding;

static size_t bind_col2im(const kernel_call *call)
{
    folding *f = call->state;
    f->over = geometry_of_planes(call, &call->views[1], &call->views[0]);
    const geometry_axis *axes = f->over.axes;
    f->planes = call->views->shape[0] * call->views->shape[1];
    f->area = view_count(call->views) / f->planes;
    f->taps = call->views[1].shape[1] / call->views[0].shape[1];
    f->runs_along_taps = call->views[1].strides[1] == 1 && axes[2].taps > 1;
    f->axis = band_axis(axes[0].input_size, axes[1].input_size);
    const geometry_axis *along = &axes[f->axis];
    /* Many windows, or a tap would add too little to a band to be worth a call. */
    const int64_t band = larger(TILE_ELEMENTS / (f->area / along->input_size), 16 * along->stride);
    f->band = smaller(band, along->input_size);
    f->tile_planes =
        f->runs_along_taps ? 1 : smaller(f->planes, larger(TILE_ELEMENTS / f->area, 1));
    return 0;
}

/* Evenly spaced elements of the operand, and where they are added. */
typedef struct pairing {
    int64_t count;
    int64_t source;
    int64_t source_stride;
    int64_t target;
    int64_t target_stride;
} pairing;

typedef struct tile {
    const kernel_call *call;
    pairing planes;
    interval bounds[WINDOW_AXES];
} tile;

static int64_t window_stride(const tile *t, int axis)
{
    const view *source = &t->call->views[1];
    const int place = source->rank - WINDOW_AXES + axis;
    return place >= 2 ? source->strides[place] : 0;
}

/* One tap of each window, where it falls inside the tile. */
static pairing windows_at(const tile *t, int axis, int64_t tap)
{
    const geometry_axis *along = &((const folding *)t->call->state)->over.axes[axis];
    const int64_t start = tap * along->dilation - along->pad;
    const interval inside = steps_inside(start, along->stride, along->output_size, t->bounds[axis]);
    const int64_t count = inside.end - inside.first;
    if (count == 0) {
        return (pairing){0};
    }
    return (pairing){count, inside.first * window_stride(t, axis), window_stride(t, axis),
                     (start + inside.first * along->stride) * along->input_stride,
                     count > 1 ? along->stride * along->input_stride : 1};
}

/* Each pairing is a loop, and the last is the run. `tap` is where the loops start. */
static void add_block(const tile *t, int64_t tap, const pairing loops[WINDOW_AXES + 1])
{
    const view *views = t->call->views;
    const pairing *run = &loops[WINDOW_AXES];
    block_job job = {.columns = run->count, .step = run->target_stride};
    int64_t source = t->planes.source + tap * views[1].strides[1] + run->source;
    int64_t target = t->planes.target + run->target;
    for (int i = 0; i < WINDOW_AXES; i++) {
        if (loops[i].count == 0 || run->count == 0) {
            return;
        }
        job.counts[i] = loops[i].count;
        job.source_strides[i] = loops[i].source_stride;
        job.target_strides[i] = loops[i].target_stride;
        source += loops[i].source;
        target += loops[i].target;
    }
    job.source = address_of(views[1].data, views->type, source);
    job.target = address_of(views->data, views->type, target);
    const planar_loops *all = isa_of(t->call)->vision->planar;
    (views->type == ONR_TYPE_FLOAT32 ? all->add_float32 : all->add_float64)(&job);
}

/* A load that overlaps the last store would stall, so with narrow rows the planes go inside. */
static void add_runs_of_windows(const tile *t, int64_t first_tap, pairing deep, pairing down)
{
    const geometry_axis *across = &((const folding *)t->call->state)->over.axes[2];
    const pairing planes = {t->planes.count, 0, t->planes.source_stride, 0,
                            t->planes.target_stride};
    const bool is_narrow = across->input_size < isa_of(t->call)->lanes;
    for (int64_t tap = 0; tap < across->taps; tap++) {
        add_block(t, first_tap + tap,
                  (const pairing[]){deep, is_narrow ? down : planes, is_narrow ? planes : down,
                                    windows_at(t, 2, tap)});
    }
}

/* The windows that lie wholly inside the tile are added together. */
static void add_runs_of_taps(const tile *t, int64_t first_tap, pairing deep, pairing down)
{
    const geometry_axis *across = &((const folding *)t->call->state)->over.axes[2];
    const interval bounds = t->bounds[2];
    const int64_t reach = (across->taps - 1) * across->dilation;
    const interval ending =
        steps_inside(reach - across->pad, across->stride, across->output_size, bounds);
    const int64_t end = steps_inside(-across->pad, across->stride, across->output_size,
                                     (interval){-across->pad, bounds.end})
                            .end;
    for (int64_t index = ending.first, count = 0; index < end; index += count) {
        const int64_t start = index * across->stride - across->pad;
        const interval taps = steps_inside(start, across->dilation, across->taps, bounds);
        count = taps.end - taps.first == across->taps ? ending.end - index : 1;
        const pairing along = {count, index * window_stride(t, 2), window_stride(t, 2), start,
                               across->stride};
        const pairing run = {taps.end - taps.first, taps.first, 1, taps.first * across->dilation,
                             across->dilation};
        add_block(t, first_tap, (const pairing[]){deep, down, along, run});
    }
}

static void add_taps(const tile *t)
{
    const folding *f = t->call->state;
    const geometry_axis *axes = f->over.axes;
    for (int64_t line = 0; line < axes[0].taps * axes[1].taps; line++) {
        (f->runs_along_taps ? add_runs_of_taps : add_runs_of_windows)(
            t, line * axes[2].taps, windows_at(t, 0, line / axes[1].taps),
            windows_at(t, 1, line % axes[1].taps));
    }
}

static void fold_tiles(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const folding *f = call->state;
    const view *source = &call->views[1];
    const int64_t channels = call->views->shape[1];
    const int64_t size = f->over.axes[f->axis].input_size;
    const int64_t bands = divide_up(size, f->band);
    const int64_t row = f->area / size;
    tile t = {.call = call};
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        t.bounds[axis].end = f->over.axes[axis].input_size;
    }
    for (int64_t index = first; index < end; index++) {
        const int64_t plane = index / bands * f->tile_planes;
        const int64_t start = index % bands * f->band;
        const int64_t rows = smaller(f->band, size - start);
        t.bounds[f->axis] = (interval){start, start + rows};
        t.planes = (pairing){smaller(f->tile_planes, f->planes - plane),
                             plane / channels * source->strides[0] +
                                 plane % channels * f->taps * source->strides[1],
                             view_count(source) / f->planes, plane * f->area, f->area};
        memset(address_of(call->views->data, source->type, t.planes.target + start * row), 0,
               (size_t)(t.planes.count * rows * row) * onr_type_size(source->type));
        add_taps(&t);
    }
}

static onr_status run_col2im(const kernel_call *call)
{
    const folding *f = call->state;
    const int64_t tiles =
        divide_up(f->planes, f->tile_planes) * divide_up(f->over.axes[f->axis].input_size, f->band);
    const int64_t elements = view_count(&call->views[0]) + view_count(&call->views[1]);
    run_ranges(call->workers, tiles, elements / tiles, fold_tiles, (void *)call);
    return ONR_OK;
}

static const kernel col2im_kernel = {"planar_col2im", sizeof(folding), bind_col2im,
                                     .run = run_col2im};

void lower_col2im(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const window over = window_of(x);
    const bool has_runs = over.kernel[over.rank - 1] > 1 && lies_channels_last(l, operand(x, 0));
    const axis_order order = has_runs ? order_channels_last(x->shape.rank) : order_row_major();
    lower_planar_step(isa, l, x, &order, &col2im_kernel);
}
