/* Direct planar convolution, and the transposed one. It serves groups with too few outputs to fill
 * a vector of channels, and NCHW tensors whose transposes would cost as much as the arithmetic.
 *
 * A tile's input is first staged: copied inside zeros, with its columns sorted by their remainder
 * modulo the stride, so that each tap of a strip of outputs is one load. A transposed convolution
 * is instead one with stride 1 for each remainder (phase) of its outputs' positions, over the taps
 * that reach that phase. */
#include <stdlib.h>
#include <string.h>

#include "kernels/conv/geometry.h"
#include "kernels/conv/planar/bands.h"
#include "kernels/conv/planar/loops.h"
#include "kernels/gemm/driver.h"
#include "kernels/vision/loops.h"
#include "kernels/workspace.h"

enum {
    SMALL_TILE_FLOATS = 6144, /* Groups are taken together up to this, which fits the L1 cache. */
    TILES_PER_THREAD = 4
};

/* A phase's outputs are numbered by *steps*. Step i of phase p is the output i * phases + p, and
 * its taps read the input from i * stride + lowest on, for `reach` elements. */
typedef struct planar_axis {
    geometry_axis window;
    int64_t input_size;
    int64_t output_size;
    int64_t stride;
    int64_t phases;
    int64_t lowest;
    int64_t reach;
    int64_t input_stride; /* With one tap and no pad, it skips what no window sees. */
    int64_t tile_steps;
    int64_t staged_size;
    int64_t staged_stride; /* For the columns, that from one remainder to the next. */
} planar_axis;

typedef struct planar_convolution {
    planar_axis axes[WINDOW_AXES];
    matrix_loops result;
    bool is_transposed;
    bool slides; /* See planar_job. */
    int64_t groups;
    int64_t inputs; /* Channels of a group. */
    int64_t outputs;
    int64_t taps;
    int64_t phases;
    int axis; /* Of the bands. */
    int64_t bands;
    int64_t tile_groups;
    int64_t staged_plane;
    int64_t input_area;
    int64_t output_area;

    /* Offsets in the scratch memory, then in a workspace, and its size. */
    int64_t taps_at;
    int64_t phase_ends_at;
    int64_t workspaces_at;
    int64_t staged_at;
    int64_t strips_at;
    int64_t workspace_bytes;
} planar_convolution;

static planar_axis axis_for(const geometry_axis *along, bool is_transposed, int64_t input_stride)
{
    const int64_t extent = (along->taps - 1) * along->dilation;
    planar_axis made = {
        *along, along->input_size, along->output_size, along->stride,
        1,      -along->pad,       extent + 1,         .input_stride = input_stride};
    if (is_transposed) {
        made.input_size = along->output_size;
        made.output_size = along->input_size;
        made.stride = 1;
        made.phases = along->stride;
        made.lowest = divide_down(along->pad - extent + along->stride - 1, along->stride);
        made.reach = divide_up(along->pad, along->stride) - made.lowest + 1;
    } else if (along->taps == 1 && along->pad == 0 && along->stride < along->input_size) {
        made.input_size = divide_up(along->input_size, along->stride);
        made.input_stride *= along->stride;
        made.stride = 1;
    }
    return made;
}

static int64_t steps_along(const planar_axis *along)
{
    return divide_up(along->output_size, along->phases);
}

static bool is_identity(const planar_axis *along)
{
    return along->window.taps == 1 && along->window.stride == 1 && along->window.pad == 0 &&
           along->input_size == along->output_size;
}

/* Without a window, the rows of a plane are one long row. */
static void merge_rows(planar_axis *axes)
{
    for (int axis = 1; axis >= 0 && is_identity(&axes[axis]) && is_identity(&axes[2]); axis--) {
        axes[2].input_size = axes[2].output_size *= axes[axis].output_size;
        axes[axis].input_size = axes[axis].output_size = 1;
    }
}

/* Taps that are a stride apart must be able to see the same row. */
static bool suits_sliding(const planar_axis *down)
{
    const geometry_axis *along = &down->window;
    return steps_along(down) >= STRIP_MULTIPLE - 2 && along->stride % along->dilation == 0 &&
           along->taps > along->stride / along->dilation;
}

static void lay_out_stage(planar_convolution *c)
{
    c->staged_plane = 1;
    for (int axis = WINDOW_AXES - 1; axis >= 0; axis--) {
        planar_axis *along = &c->axes[axis];
        const int64_t steps =
            round_up(along->tile_steps, axis == 1 && c->slides ? STRIP_MULTIPLE : 1);
        along->staged_size = (steps - 1) * along->stride + along->reach;
        along->staged_stride =
            axis == 2 ? divide_up(along->staged_size, along->stride) : c->staged_plane;
        c->staged_plane = along->staged_stride * (axis == 2 ? along->stride : along->staged_size);
    }
}

/* A band fits a part of the L2 cache, unless it would then be mostly the rows that it shares. */
static void choose_tiles(planar_convolution *c, int64_t images, int64_t threads, int64_t lanes)
{
    int64_t steps[WINDOW_AXES];
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        steps[axis] = c->axes[axis].tile_steps = steps_along(&c->axes[axis]);
    }
    lay_out_stage(c);
    const int64_t floats = larger(c->inputs * c->staged_plane + c->outputs * c->output_area, 1);
    c->axis = band_axis(c->axes[0].output_size, c->axes[1].output_size);
    planar_axis *along = &c->axes[c->axis];
    const int64_t shares =
        threads > 1 ? divide_up(threads * TILES_PER_THREAD, images * c->groups) : 1;
    /* So few outputs are bound by reading the stage, which each phase does again. */
    const int64_t capacity =
        c->outputs <= 2 && c->phases > 1 ? SMALL_TILE_FLOATS : cache_floats() / 4;
    const int64_t cached = steps[c->axis] / divide_up(floats, capacity);
    const int64_t band =
        smaller(larger(cached, along->reach / along->stride), divide_up(steps[c->axis], shares));
    const int64_t multiple = c->axis == 2   ? STRIP_MULTIPLE * lanes
                             : c->axis == 1 ? (c->slides ? STRIP_MULTIPLE : 4)
                                            : 1;
    along->tile_steps = smaller(steps[c->axis], round_up(larger(band, 1), multiple));
    c->bands = divide_up(steps[c->axis], along->tile_steps);
    c->tile_groups = smaller(c->groups, larger(SMALL_TILE_FLOATS / floats, 1));
    lay_out_stage(c);
}

static int64_t staged_floats(const planar_convolution *c)
{
    return c->tile_groups * c->inputs * c->staged_plane + LINE_SLACK_BYTES / (int64_t)sizeof(float);
}

static size_t bind_planar_convolution(const kernel_call *call)
{
    planar_convolution *c = call->state;
    const view *views = call->views;
    const int64_t lanes = epilogue_isa(call)->lanes;
    c->is_transposed = call->node->is.op == OP_CONVOLUTION_INPUT_GRADIENT;
    const window_geometry over =
        geometry_of_planes(call, &views[c->is_transposed], &views[!c->is_transposed]);
    c->groups = over.groups;
    c->inputs = views[1].shape[1] / over.groups;
    c->outputs = views[0].shape[1] / over.groups;
    c->taps = c->phases = 1;
    c->input_area = c->output_area = 1;
    for (int axis = WINDOW_AXES - 1; axis >= 0; axis--) {
        const geometry_axis *along = &over.axes[axis];
        c->axes[axis] = axis_for(along, c->is_transposed, c->input_area);
        c->input_area *= c->is_transposed ? along->output_size : along->input_size;
        c->output_area *= c->axes[axis].output_size;
        c->taps *= over.axes[axis].taps;
        c->phases *= c->axes[axis].phases;
    }
    merge_rows(c->axes);
    c->slides = c->outputs == 1 && suits_sliding(&c->axes[1]);
    /* Each band stages its own input, which a small convolution cannot repay. */
    const bool is_small = (double)view_count(views) * (double)(c->inputs * c->taps) <
                          (double)c->phases * MIN_TASK_WORK;
    choose_tiles(c, views->shape[0], is_small ? 1 : pool_size(call->workers), lanes);

    int64_t bytes = 0;
    workspace_add(&bytes, (int64_t)epilogue_bind(call, &c->result), 1);
    c->taps_at = workspace_add(&bytes, c->inputs * c->taps, sizeof(planar_tap));
    c->phase_ends_at = workspace_add(&bytes, c->phases, sizeof(int64_t));
    c->workspaces_at = bytes;
    const int64_t strips = c->axes[0].tile_steps * round_up(c->axes[1].tile_steps, STRIP_MULTIPLE) *
                           divide_up(c->axes[2].tile_steps, lanes);
    c->staged_at = workspace_add(&c->workspace_bytes, staged_floats(c), sizeof(float));
    c->strips_at =
        workspace_add(&c->workspace_bytes, strips + STRIP_MULTIPLE, sizeof(planar_strip));
    return (size_t)bytes + workspace_total(call, c->workspace_bytes);
}

/* ---- The taps of each phase ---- */

/* Where a tap lies from the first element that its step reads, or -1 if it misses the phase. */
static int64_t tap_position(const planar_convolution *c, const planar_axis *along, int64_t phase,
                            int64_t tap)
{
    if (!c->is_transposed) {
        return tap * along->window.dilation;
    }
    const int64_t moved = phase + along->window.pad - tap * along->window.dilation;
    return moved % along->phases == 0 ? moved / along->phases - along->lowest : -1;
}

static void split_phase(const planar_convolution *c, int64_t phase, int64_t *parts)
{
    for (int axis = WINDOW_AXES - 1; axis >= 0; phase /= c->axes[axis--].phases) {
        parts[axis] = phase % c->axes[axis].phases;
    }
}

/* From one tap of a run to the next, in the kernel's rows. */
static int64_t run_step(const planar_convolution *c)
{
    const geometry_axis *down = &c->axes[1].window;
    return (c->is_transposed ? -down->stride : down->stride) / down->dilation;
}

/* The length of the run that starts at this row of the kernel, or 0 if an earlier run has it. The
 * rows that may share loads are split evenly. */
static int64_t run_from(const planar_convolution *c, int64_t row)
{
    if (!c->slides) {
        return 1;
    }
    const int64_t taps = c->axes[1].window.taps;
    const int64_t step = llabs(run_step(c));
    const int64_t position = c->is_transposed ? taps - 1 - row : row;
    const int64_t count = divide_up(taps - position % step, step);
    const int64_t length = even_part(count, LONGEST_RUN);
    return position / step % length == 0 ? smaller(length, count - position / step) : 0;
}

/* For one channel. Returns their count. */
static int64_t list_window(const planar_convolution *c, int64_t phase, planar_tap *taps)
{
    const planar_axis *axes = c->axes;
    int64_t parts[WINDOW_AXES];
    split_phase(c, phase, parts);
    int64_t count = 0;
    for (int64_t i = 0; i < axes[0].window.taps; i++) {
        const int64_t z = tap_position(c, &axes[0], parts[0], i);
        for (int64_t j = 0; z >= 0 && j < axes[1].window.taps; j++) {
            const int64_t y = tap_position(c, &axes[1], parts[1], j);
            const int64_t run = y >= 0 ? run_from(c, j) : 0;
            for (int64_t k = 0; run > 0 && k < axes[2].window.taps; k++) {
                const int64_t x = tap_position(c, &axes[2], parts[2], k);
                if (x >= 0) {
                    taps[count++] = (planar_tap){
                        z * axes[0].staged_stride + y * axes[1].staged_stride +
                            x % axes[2].stride * axes[2].staged_stride + x / axes[2].stride,
                        (i * axes[1].window.taps + j) * axes[2].window.taps + k, run};
                }
            }
        }
    }
    return count;
}

static void list_taps(const kernel_call *call)
{
    const planar_convolution *c = call->state;
    planar_tap *taps = (planar_tap *)((char *)call->scratch + c->taps_at);
    int64_t *ends = (int64_t *)((char *)call->scratch + c->phase_ends_at);
    const int64_t weight_stride = c->taps * (c->is_transposed ? c->outputs : 1);
    int64_t end = 0;
    for (int64_t phase = 0; phase < c->phases; ends[phase++] = end) {
        const int64_t count = c->inputs > 0 ? list_window(c, phase, taps + end) : 0;
        for (int64_t i = end + count; i < end + count * c->inputs; i++) {
            taps[i] = taps[i - count];
            taps[i].input += c->staged_plane;
            taps[i].weight += weight_stride;
        }
        end += count * c->inputs;
    }
}

/* ---- A tile ---- */

typedef struct tile {
    const kernel_call *call;
    float *staged;
    planar_strip *strips;
    int64_t image;
    int64_t group;
    int64_t groups;
    int64_t first_steps[WINDOW_AXES];
    interval filled; /* The part of the stage, along the bands' axis, that is not zeros. */
    int64_t counts[WINDOW_AXES]; /* The steps that the strips are listed for. */
    int64_t strip_count;
} tile;

static void stage_tile(tile *t)
{
    const planar_convolution *c = t->call->state;
    const planar_axis *axes = c->axes;
    const int64_t area = c->input_area;
    const int64_t strides[] = {axes[0].input_stride, axes[1].input_stride};
    const int64_t stride = axes[2].stride;
    int64_t starts[WINDOW_AXES];
    interval inside[WINDOW_AXES];
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        starts[axis] = t->first_steps[axis] * axes[axis].stride + axes[axis].lowest;
        inside[axis] = steps_inside(starts[axis], 1, axes[axis].staged_size,
                                    (interval){0, axes[axis].input_size});
    }
    if (inside[c->axis].first > t->filled.first || inside[c->axis].end < t->filled.end) {
        memset(t->staged, 0, (size_t)staged_floats(c) * sizeof(float));
    }
    t->filled = inside[c->axis];
    block_job job = {
        {t->groups * c->inputs},
        .source_strides = {area, strides[0], strides[1]},
        .target_strides = {c->staged_plane, axes[0].staged_stride, axes[1].staged_stride},
        .step = stride * axes[2].input_stride};
    int64_t source = (t->image * c->groups + t->group) * c->inputs * area;
    int64_t target = 0;
    for (int axis = 0; axis < 2; axis++) {
        job.counts[1 + axis] = inside[axis].end - inside[axis].first;
        source += (starts[axis] + inside[axis].first) * strides[axis];
        target += inside[axis].first * axes[axis].staged_stride;
    }
    const int64_t end = smaller(inside[2].first + stride, inside[2].end);
    for (int64_t x = inside[2].first; x < end && job.counts[1] * job.counts[2] > 0; x++) {
        job.source =
            (const float *)t->call->views[1].data + source + (starts[2] + x) * axes[2].input_stride;
        job.target = t->staged + target + x % stride * axes[2].staged_stride + x / stride;
        job.columns = divide_up(inside[2].end - x, stride);
        epilogue_isa(t->call)->vision->planar->stage(&job);
    }
}

/* Their outputs count from the first one. */
static void list_strips(tile *t)
{
    const planar_convolution *c = t->call->state;
    const planar_axis *axes = c->axes;
    const int64_t lanes = epilogue_isa(t->call)->lanes;
    const int64_t *counts = t->counts;
    const int64_t together = c->slides ? STRIP_MULTIPLE : 1;
    t->strip_count = 0;
    for (int64_t z = 0; z < counts[0]; z++) {
        const int64_t plane = z * axes[0].phases * axes[1].output_size;
        for (int64_t top = 0; top < counts[1]; top += together) {
            for (int64_t x = 0; x < counts[2]; x += lanes) {
                for (int64_t y = top; y < top + together; y++) {
                    const int64_t row = plane + y * axes[1].phases;
                    const planar_strip strip = {z * axes[0].stride * axes[0].staged_stride +
                                                    y * axes[1].stride * axes[1].staged_stride + x,
                                                row * axes[2].output_size + x * axes[2].phases,
                                                smaller(lanes, counts[2] - x)};
                    t->strips[t->strip_count++] = y < counts[1] ? strip : (planar_strip){0};
                }
            }
        }
    }
    memset(t->strips + t->strip_count, 0, STRIP_MULTIPLE * sizeof(planar_strip));
}

/* Lists its strips, unless they are those of the last phase or band, as most are. Returns the
 * offset of its first output in a plane. */
static int64_t select_phase(tile *t, int64_t phase)
{
    const planar_convolution *c = t->call->state;
    int64_t starts[WINDOW_AXES];
    split_phase(c, phase, starts);
    int64_t corner = 0;
    bool is_listed = true;
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        const planar_axis *along = &c->axes[axis];
        const int64_t start = starts[axis] + t->first_steps[axis] * along->phases;
        const int64_t count =
            steps_inside(start, along->phases, along->tile_steps, (interval){0, along->output_size})
                .end;
        is_listed &= t->counts[axis] == count;
        t->counts[axis] = count;
        corner = corner * along->output_size + start;
    }
    if (!is_listed) {
        list_strips(t);
    }
    return t->strip_count > 0 ? corner : 0;
}

static void convolve_phase(const tile *t, int64_t phase, int64_t corner)
{
    const kernel_call *call = t->call;
    const planar_convolution *c = call->state;
    const int64_t *ends = (const int64_t *)((const char *)call->scratch + c->phase_ends_at);
    const int64_t first_tap = phase > 0 ? ends[phase - 1] : 0;
    planar_job job = {.taps = (const planar_tap *)((const char *)call->scratch + c->taps_at) +
                              first_tap,
                      .tap_count = ends[phase] - first_tap,
                      .strips = t->strips,
                      .strip_count = t->strip_count,
                      .channels = c->outputs,
                      .weight_stride = c->taps * (c->is_transposed ? 1 : c->inputs),
                      .channel_stride = c->output_area,
                      .output_step = c->axes[2].phases,
                      .slides = c->slides,
                      .row_step = c->axes[1].stride * c->axes[1].staged_stride,
                      .weight_step = run_step(c) * c->axes[2].window.taps};
    for (int64_t i = 0; i < t->groups; i++) {
        const int64_t which = t->group + i;
        job.input = t->staged + i * c->inputs * c->staged_plane;
        job.weights = (const float *)call->views[2].data + which * c->outputs * c->inputs * c->taps;
        job.output = (float *)call->views[0].data + corner +
                     (t->image * c->groups + which) * c->outputs * job.channel_stride;
        job.finish = epilogue_finish(call, 0, which * c->outputs);
        epilogue_isa(call)->vision->planar->convolve(&job);
    }
}

/* Runs the epilogue on consecutive elements of the result. */
static void finish_elements(const kernel_call *call, int64_t first, int64_t count, int worker)
{
    const matrix_loops *result = &((const planar_convolution *)call->state)->result;
    while (count > 0) {
        region part = {first / result->columns, first % result->columns, 1, 0};
        part.columns = smaller(count, result->columns - part.column);
        part.rows = part.columns == result->columns ? count / result->columns : 1;
        epilogue_run(call, result, part, worker);
        first += part.rows * part.columns;
        count -= part.rows * part.columns;
    }
}

static void finish_tile(const tile *t, int worker)
{
    const planar_convolution *c = t->call->state;
    const planar_axis *along = &c->axes[c->axis];
    const int64_t area = c->output_area;
    const int64_t channel = (t->image * c->groups + t->group) * c->outputs;
    if (c->bands == 1) {
        finish_elements(t->call, channel * area, t->groups * c->outputs * area, worker);
        return;
    }
    const int64_t row = area / along->output_size;
    const int64_t first = t->first_steps[c->axis] * along->phases;
    const int64_t rows = smaller(along->tile_steps * along->phases, along->output_size - first);
    for (int64_t i = 0; i < t->groups * c->outputs; i++) {
        finish_elements(t->call, (channel + i) * area + first * row, rows * row, worker);
    }
}

static void convolve_tiles(void *argument, int64_t first, int64_t end, int worker)
{
    const kernel_call *call = argument;
    const planar_convolution *c = call->state;
    const int64_t blocks = divide_up(c->groups, c->tile_groups);
    char *workspace = (char *)call->scratch + c->workspaces_at + worker * c->workspace_bytes;
    tile t = {call, (float *)(workspace + c->staged_at), (planar_strip *)(workspace + c->strips_at),
              .filled = {0, INT64_MAX}};
    for (int64_t index = first; index < end; index++) {
        const int64_t band = index % c->bands;
        t.first_steps[c->axis] = band * c->axes[c->axis].tile_steps;
        t.group = index / c->bands % blocks * c->tile_groups;
        t.groups = smaller(c->tile_groups, c->groups - t.group);
        t.image = index / c->bands / blocks;
        stage_tile(&t);
        for (int64_t phase = 0; phase < c->phases; phase++) {
            convolve_phase(&t, phase, select_phase(&t, phase));
        }
        finish_tile(&t, worker);
    }
}

static onr_status run_planar_convolution(const kernel_call *call)
{
    const planar_convolution *c = call->state;
    const int64_t tiles = call->views->shape[0] * divide_up(c->groups, c->tile_groups) * c->bands;
    const int64_t depth = smaller(c->inputs * c->taps / c->phases, INT16_MAX);
    list_taps(call);
    run_ranges(call->workers, tiles, view_count(call->views) / tiles * (2 + depth / 4),
               convolve_tiles, (void *)call);
    return ONR_OK;
}

static const kernel planar_kernel = {"planar_convolution", sizeof(planar_convolution),
                                     bind_planar_convolution, .run = run_planar_convolution};

void lower_planar_convolution(const simd *isa, lowering *l, const group *fused)
{
    anchor_step step = {&planar_kernel, order_row_major(), .is_planar = true};
    for (int i = 0; i < 2; i++) {
        step.operands[i] = lower_operand_in(l, operand(fused->anchor, i), &step.order);
    }
    lower_with_epilogue(isa, l, fused, &step);
}
