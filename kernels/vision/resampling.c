/* Resize along one or two axes, in the operand's own layout and from any type to any other.
 *
 * In memory the operand is [outer, down, middle, across, inner]. A tile of the result is a band of
 * rows (down) by a chunk of points (across). The input rows that it needs are each resampled across
 * once, into lines that stay in the cache, and its rows are then sums of those lines. With only one
 * axis, that is `across`. Then, or without weights, the lines are the result. */
#include <string.h>

#include "base/tensor/types.h"
#include "kernels/data/copy.h"
#include "kernels/loop_nest.h"
#include "kernels/pointwise/loops.h"
#include "kernels/vision/loops.h"
#include "kernels/vision/lowerings.h"
#include "kernels/workspace.h"
#include "runtime/layout.h"

enum {
    CHUNK_ELEMENTS = 2048,
    TILE_ELEMENTS = 32768,
    MOST_BAND_ROWS = 128,
    /* With fewer inner elements than this, vectors run across the points. */
    WIDE_POINT = 8
};

enum {
    ACROSS,
    DOWN
};

/* Views 0 and 1 are the result and the input, dense and in the order of memory. */
typedef struct resampling_parameters {
    const simd *isa;
    int axis_count;
    int axes[2];    /* As the views are arranged. */
    int places[2];  /* The index of a view. */
    int weights[2]; /* Likewise, or 0. */
} resampling_parameters;

typedef struct resampling {
    const interpolation_loops *loops;
    int64_t lanes;
    bool has_weights;
    onr_type source_type;
    onr_type type; /* That it computes in. */
    onr_type target_type;
    int64_t planes; /* outer * middle. */
    int64_t middle;
    int64_t inner;
    int64_t input_sizes[2];
    int64_t sizes[2];
    int64_t taps[2];
    int64_t tile[2];
    int64_t spread; /* The entries that a point has in the table across: 1, or else `inner`. */
    bool is_narrow;
    int64_t converted_capacity;

    /* Offsets in a workspace, and its size. */
    int64_t places_at[2];
    int64_t weights_at[2];
    int64_t span_starts_at;
    int64_t line_rows_at;
    int64_t converted_at;
    int64_t lines_at;
    int64_t sums_at;
    int64_t workspace_bytes;
} resampling;

static int64_t sizes_between(const view *v, int first, int end)
{
    return product_of(v->shape + first, end - first);
}

/* What is only moved passes as 32-bit words, or else as bytes. */
static void choose_types(const kernel_call *call, resampling *r)
{
    const resampling_parameters *given = call->parameters;
    r->has_weights = given->weights[ACROSS] != 0;
    if (r->has_weights) {
        r->source_type = call->views[1].type;
        r->type = call->views[given->weights[ACROSS]].type;
        r->target_type = call->views[0].type;
        return;
    }
    const int64_t bytes = r->inner * (int64_t)onr_type_size(call->views->type);
    r->source_type = r->type = r->target_type = bytes % 4 == 0 ? ONR_TYPE_FLOAT32 : ONR_TYPE_UINT8;
    r->inner = bytes / (int64_t)onr_type_size(r->type);
}

static int64_t table_stride(const resampling *r, int which)
{
    return round_up(r->tile[which] * (which == ACROSS ? r->spread : 1), TABLE_ALIGNMENT);
}

static void plan_workspace(resampling *r)
{
    const size_t size = onr_type_size(r->type);
    const int64_t line = r->tile[ACROSS] * r->inner;
    const int64_t most_lines = r->tile[DOWN] * larger(r->taps[DOWN], 1);
    int64_t *bytes = &r->workspace_bytes;
    for (int which = ACROSS; which <= DOWN; which++) {
        const int64_t entries = r->taps[which] * table_stride(r, which);
        r->places_at[which] = workspace_add(bytes, entries, sizeof(int32_t));
        r->weights_at[which] = workspace_add(bytes, entries, size);
    }
    r->span_starts_at =
        workspace_add(bytes, r->taps[ACROSS] * table_stride(r, ACROSS) / r->lanes, sizeof(int32_t));
    r->line_rows_at = workspace_add(bytes, most_lines, sizeof(int64_t));
    r->lines_at =
        workspace_add(bytes, r->has_weights ? r->tile[DOWN] * r->taps[DOWN] * line : 0, size);
    r->converted_capacity = larger(r->input_sizes[ACROSS] * r->inner, TILE_ELEMENTS / 4);
    r->converted_at =
        workspace_add(bytes, r->source_type != r->type ? r->converted_capacity : 0, size);
    r->sums_at = workspace_add(bytes, r->target_type != r->type ? r->tile[DOWN] * line : 0, size);
}

static size_t bind_resample(const kernel_call *call)
{
    const resampling_parameters *given = call->parameters;
    resampling *r = call->state;
    const view *views = call->views;
    for (int which = 0; which < given->axis_count; which++) {
        r->input_sizes[which] = views[1].shape[given->axes[which]];
        r->sizes[which] = views[0].shape[given->axes[which]];
        r->taps[which] = views[given->places[which]].shape[0];
    }
    r->inner = sizes_between(views, given->axes[ACROSS] + 1, views->rank);
    r->planes = r->middle = 1;
    if (given->axis_count == 2) {
        r->middle = sizes_between(views, given->axes[DOWN] + 1, given->axes[ACROSS]);
        r->planes = sizes_between(views, 0, given->axes[DOWN]) * r->middle;
    } else {
        r->input_sizes[DOWN] = r->sizes[DOWN] = sizes_between(views, 0, given->axes[ACROSS]);
    }
    choose_types(call, r);
    r->loops = interpolation_in(given->isa, r->type);
    r->lanes = r->type == ONR_TYPE_UINT8 ? BYTE_LANES : r->loops->lanes;
    r->is_narrow = r->inner < smaller(WIDE_POINT, r->lanes);
    r->spread = r->is_narrow ? r->inner : 1;
    r->tile[ACROSS] = smaller(r->sizes[ACROSS], larger(CHUNK_ELEMENTS / r->inner, 1));
    const int64_t rows = larger(TILE_ELEMENTS / (r->tile[ACROSS] * r->inner), 1);
    r->tile[DOWN] = smaller(r->sizes[DOWN], smaller(rows, MOST_BAND_ROWS));
    plan_workspace(r);
    return workspace_total(call, r->workspace_bytes);
}

/* ---- The tables of a tile ---- */

/* What a worker keeps from one tile to the next. */
typedef struct tile {
    const kernel_call *call;
    const resampling *r;
    char *workspace;
    int64_t first[2]; /* Its first point and row, or -1 before any table is made. */
    tap_table tables[2];
    int64_t input_first;    /* The places across count from this one. */
    element_sum_job narrow; /* Its length is that of the input that they cover, in any case. */
    int64_t *line_rows;     /* The row of the input that each line is made from. */
    int64_t line_count;
} tile;

/* Starts a table, with the weights in place. Returns its first place in the operand. */
static const int64_t *start_table(tile *t, int which, int64_t first)
{
    const resampling_parameters *given = t->call->parameters;
    const resampling *r = t->r;
    const int64_t spread = which == ACROSS ? r->spread : 1;
    const int64_t points = smaller(r->tile[which], r->sizes[which] - first);
    tap_table *at = &t->tables[which];
    *at = (tap_table){(int32_t *)(t->workspace + r->places_at[which]), NULL, r->taps[which],
                      points * spread, table_stride(r, which)};
    t->first[which] = first;
    if (given->weights[which]) {
        const size_t size = onr_type_size(r->type);
        const view *weights = &t->call->views[given->weights[which]];
        at->weights =
            memset(t->workspace + r->weights_at[which], 0, (size_t)(at->taps * at->stride) * size);
        for (int64_t i = 0; i < spread; i++) {
            copy_matrix(size, at->taps, points,
                        (matrix){address_of(at->weights, r->type, i), at->stride, spread},
                        (matrix){address_of(weights->data, r->type, first), r->sizes[which], 1});
        }
    }
    return (const int64_t *)t->call->views[given->places[which]].data + first;
}

/* Leaves the job without spans if a gather would be faster. */
static void find_spans(tile *t)
{
    const tap_table *at = &t->tables[ACROSS];
    const int64_t lanes = t->r->lanes;
    const int64_t count = at->taps * at->stride / lanes;
    const int64_t length = t->narrow.input_length;
    int32_t *starts = (int32_t *)(t->workspace + t->r->span_starts_at);
    int64_t longest = 1;
    for (int64_t i = 0; i < count; i++) {
        int64_t lowest = length;
        int64_t highest = -1;
        for (int64_t lane = 0; lane < lanes; lane++) {
            const int32_t place = at->places[i * lanes + lane];
            lowest = smaller(lowest, (uint32_t)place);
            highest = larger(highest, place);
        }
        starts[i] = (int32_t)lowest;
        longest = larger(longest, highest + 1 - lowest);
    }
    t->narrow.span_vectors = divide_up(longest, lanes);
    const int64_t latest = larger(length - t->narrow.span_vectors * lanes, 0);
    for (int64_t i = 0; i < count; i++) {
        starts[i] = (int32_t)smaller(starts[i], latest);
    }
    t->narrow.span_starts =
        lanes >= FEWEST_SPAN_LANES && t->narrow.span_vectors <= lanes / 2 ? starts : NULL;
}

static void list_across(tile *t, int64_t first)
{
    const resampling *r = t->r;
    const int64_t *places = start_table(t, ACROSS, first);
    const tap_table *at = &t->tables[ACROSS];
    const int64_t points = at->points / r->spread;
    int64_t lowest = r->input_sizes[ACROSS];
    int64_t end = 0;
    for (int64_t tap = 0; tap < at->taps; tap++) {
        for (int64_t point = 0; point < points; point++) {
            const int64_t place = places[tap * r->sizes[ACROSS] + point];
            lowest = place >= 0 && place < lowest ? place : lowest;
            end = larger(end, place + 1);
        }
    }
    t->input_first = smaller(lowest, end);
    t->narrow.input_length = (end - t->input_first) * r->inner;
    memset(at->places, -1, (size_t)(at->taps * at->stride) * sizeof(int32_t));
    for (int64_t tap = 0; tap < at->taps; tap++) {
        for (int64_t i = 0; i < r->spread; i++) {
            for (int64_t point = 0; point < points; point++) {
                const int64_t place = places[tap * r->sizes[ACROSS] + point];
                at->places[tap * at->stride + point * r->spread + i] =
                    place < 0 ? -1 : (int32_t)((place - lowest) * r->spread + i);
            }
        }
    }
    if (r->is_narrow) {
        find_spans(t);
    }
}

/* Neighbouring rows share most of their taps, so only the latest lines are searched. */
static int32_t line_for(tile *t, int64_t row)
{
    for (int64_t line = t->line_count - 1; line >= larger(t->line_count - t->r->taps[DOWN], 0);
         line--) {
        if (t->line_rows[line] == row) {
            return (int32_t)line;
        }
    }
    t->line_rows[t->line_count] = row;
    return (int32_t)t->line_count++;
}

/* Whether the lines are summed, and are not themselves the result. */
static bool sums_down(const resampling *r)
{
    return r->has_weights && r->taps[DOWN] > 0;
}

static void list_down(tile *t, int64_t first)
{
    const resampling *r = t->r;
    const int64_t *places = r->taps[DOWN] > 0 ? start_table(t, DOWN, first) : NULL;
    const tap_table *at = &t->tables[DOWN];
    t->first[DOWN] = first;
    t->line_count = sums_down(r) ? 0 : smaller(r->tile[DOWN], r->sizes[DOWN] - first);
    if (!sums_down(r)) {
        for (int64_t line = 0; line < t->line_count; line++) {
            t->line_rows[line] = places ? places[line] : first + line;
        }
        return;
    }
    for (int64_t point = 0; point < at->points; point++) {
        for (int64_t tap = 0; tap < at->taps; tap++) {
            const int64_t row = places[tap * t->r->sizes[DOWN] + point];
            at->places[tap * at->stride + point] = row < 0 ? -1 : line_for(t, row);
        }
    }
}

/* ---- Its elements ---- */

static strided_rows rows_from(strided_rows rows, onr_type type, int64_t row)
{
    return (strided_rows){address_of(rows.data, type, row * rows.stride), rows.stride};
}

static void convert_rows(const tile *t, onr_type source_type, strided_rows source,
                         onr_type target_type, strided_rows target, int64_t rows, int64_t columns)
{
    const simd *isa = ((const resampling_parameters *)t->call->parameters)->isa;
    if (source.stride == columns && target.stride == columns) {
        columns *= rows;
        rows = 1;
    }
    for (int64_t row = 0; row < rows; row++) {
        isa->elements->convert(source_type, rows_from(source, source_type, row).data, 1,
                               target_type, rows_from(target, target_type, row).data, 1, columns);
    }
}

static void sum_wide_points(const tile *t, void *input, void *output)
{
    const resampling *r = t->r;
    const tap_table *at = &t->tables[ACROSS];
    if (r->type != ONR_TYPE_UINT8) {
        r->loops->sum_rows(&(row_sum_job){at, r->inner, {input, r->inner}, {output, r->inner}});
        return;
    }
    for (int64_t point = 0; point < at->points; point++) {
        memcpy((char *)output + point * r->inner, (char *)input + at->places[point] * r->inner,
               (size_t)r->inner);
    }
}

/* `numbers` are those of the input's rows, or NULL if they are consecutive. */
static void sum_across(tile *t, strided_rows input, const int64_t *numbers, strided_rows output,
                       int64_t rows)
{
    const resampling *r = t->r;
    const simd *isa = ((const resampling_parameters *)t->call->parameters)->isa;
    if (r->is_narrow) {
        t->narrow.rows = rows;
        t->narrow.input_rows = numbers;
        t->narrow.input = input;
        t->narrow.output = output;
        (r->type == ONR_TYPE_UINT8 ? isa->vision->pick_bytes : r->loops->sum_elements)(&t->narrow);
        return;
    }
    for (int64_t row = 0; row < rows; row++) {
        sum_wide_points(t, rows_from(input, r->type, numbers ? numbers[row] : row).data,
                        rows_from(output, r->type, row).data);
    }
}

static void convert_lines(const tile *t, strided_rows input, const int64_t *numbers,
                          strided_rows converted, int64_t rows)
{
    const resampling *r = t->r;
    for (int64_t row = 0, count = 0; row < rows; row += count) {
        for (count = 1; row + count < rows && numbers[row + count] == numbers[row] + count;) {
            count++;
        }
        convert_rows(t, r->source_type, rows_from(input, r->source_type, numbers[row]), r->type,
                     rows_from(converted, r->type, row), count, converted.stride);
    }
}

static void make_lines(tile *t, strided_rows input, strided_rows lines)
{
    const resampling *r = t->r;
    if (r->source_type == r->type) {
        sum_across(t, input, t->line_rows, lines, t->line_count);
        return;
    }
    const strided_rows converted = {t->workspace + r->converted_at, t->narrow.input_length};
    const int64_t most = r->converted_capacity / larger(converted.stride, 1);
    for (int64_t line = 0; line < t->line_count; line += most) {
        const int64_t count = smaller(most, t->line_count - line);
        convert_lines(t, input, t->line_rows + line, converted, count);
        sum_across(t, converted, NULL, rows_from(lines, r->type, line), count);
    }
}

/* The rows of one plane of a view, from a point on. */
static strided_rows plane_of(const resampling *r, const view *v, onr_type type,
                             const int64_t *sizes, int64_t plane, int64_t point)
{
    const int64_t length = sizes[ACROSS] * r->inner;
    const int64_t row = plane / r->middle * sizes[DOWN] * r->middle + plane % r->middle;
    return (strided_rows){address_of(v->data, type, row * length + point * r->inner),
                          r->middle * length};
}

static void resample_tile(tile *t, int64_t plane, int64_t row)
{
    const resampling *r = t->r;
    const view *views = t->call->views;
    const int64_t rows = smaller(r->tile[DOWN], r->sizes[DOWN] - row);
    const int64_t columns = t->tables[ACROSS].points * (r->is_narrow ? 1 : r->inner);
    const strided_rows input =
        plane_of(r, &views[1], r->source_type, r->input_sizes, plane, t->input_first);
    const strided_rows result = rows_from(
        plane_of(r, views, r->target_type, r->sizes, plane, t->first[ACROSS]), r->target_type, row);
    const strided_rows sums =
        r->target_type == r->type ? result : (strided_rows){t->workspace + r->sums_at, columns};
    const strided_rows lines =
        sums_down(r) ? (strided_rows){t->workspace + r->lines_at, columns} : sums;
    if (t->first[DOWN] != row) {
        list_down(t, row);
    }
    make_lines(t, input, lines);
    if (sums_down(r)) {
        r->loops->sum_rows(&(row_sum_job){&t->tables[DOWN], columns, lines, sums});
    }
    if (r->target_type != r->type) {
        if (type_is_integer(r->target_type)) {
            r->loops->round_into(sums.data, rows * columns, range_of_integers(r->target_type));
        }
        convert_rows(t, r->type, sums, r->target_type, result, rows, columns);
    }
}

/* The chunk changes least often, since its table costs the most. */
static void resample_tiles(void *argument, int64_t first, int64_t end, int worker)
{
    const kernel_call *call = argument;
    const resampling *r = call->state;
    const int64_t bands = divide_up(r->sizes[DOWN], r->tile[DOWN]);
    tile t = {call, r, (char *)call->scratch + worker * r->workspace_bytes, .first = {-1, -1}};
    t.narrow.at = &t.tables[ACROSS];
    t.line_rows = (int64_t *)(t.workspace + r->line_rows_at);
    for (int64_t index = first; index < end; index++) {
        const int64_t point = index / bands / r->planes * r->tile[ACROSS];
        if (t.first[ACROSS] != point) {
            list_across(&t, point);
        }
        resample_tile(&t, index / bands % r->planes, index % bands * r->tile[DOWN]);
    }
}

static onr_status run_resample(const kernel_call *call)
{
    const resampling *r = call->state;
    const int64_t tiles = divide_up(r->sizes[ACROSS], r->tile[ACROSS]) * r->planes *
                          divide_up(r->sizes[DOWN], r->tile[DOWN]);
    const int64_t elements = r->tile[DOWN] * r->tile[ACROSS] * r->inner;
    run_ranges(call->workers, tiles, elements * (r->taps[ACROSS] + r->taps[DOWN]), resample_tiles,
               (void *)call);
    return ONR_OK;
}

static const kernel resample_kernel = {"resample", sizeof(resampling), bind_resample,
                                       .run = run_resample};

void lower_resample(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const axis_order row_major = order_row_major();
    placement input = lower_operand(l, stored_operand(fused));
    /* An output is row-major, so the transpose goes on whichever side is the smaller. */
    const bool transposes_input =
        lower_reaches_output(l, x) &&
        element_count(x)->lowest >= element_count(stored_operand(fused))->lowest;
    const axis_order order = transposes_input ? row_major : placement_order(&input);
    input = lower_operand_in(l, stored_operand(fused), &order);
    placement placements[6] = {[1] = placement_arranged(&input, &order)};
    int count = 2;
    resampling_parameters made = {.isa = isa};
    for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
        for (int i = 0; i < x->is.integer_count; i++) {
            const resampled_axis along = resampled_axis_of(x, i);
            if (along.axis != order.axes[axis]) {
                continue;
            }
            const int which = made.axis_count++;
            made.axes[which] = axis;
            made.places[which] = count;
            placements[count++] = lower_operand_in(l, along.places, &row_major);
            if (along.weights) {
                made.weights[which] = count;
                placements[count++] = lower_operand_in(l, along.weights, &row_major);
            }
        }
    }
    const placement output = lower_result(l, x, &order);
    placements[0] = placement_arranged(&output, &order);
    lower_emit(l, &resample_kernel, x, &made, sizeof made, placements, count);
}
