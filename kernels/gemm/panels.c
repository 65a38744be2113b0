#include "kernels/gemm/panels.h"

#include <string.h>

#include "base/arithmetic.h"
#include "graph/build.h"
#include "graph/ops/window.h"
#include "kernels/data/copy.h"
#include "kernels/loop_nest.h"

enum {
    /* Several panels are packed together, a few rows at a time, so that a row-major source is read
     * in runs longer than one panel is wide. */
    BAND_COLUMNS = 256,
    BAND_ROWS = 32,
    MIN_PANEL_COLUMNS = 8,
    /* A smaller weight stays in the cache, where widening it would only cost time. */
    LEAST_NARROWED = 1 << 16,
    /* A column is slow to read from its panel. With this many elements, that is little beside what
     * a model then does with it. */
    SHORTEST_GATHERED_COLUMN = 256
};

int64_t panels_size(panel_form form, int64_t depth, int64_t columns)
{
    return depth * round_up(columns, form.lanes);
}

int64_t panel_width(panel_form form, int64_t column, int64_t columns)
{
    return columns - column >= form.columns ? form.columns : round_up(columns - column, form.lanes);
}

typedef struct packing {
    panel_form form;
    const view *source;
    int first_depth_axis;
    loop_nest matrices;
    int64_t depth;
    int64_t columns;
    int64_t band_columns;
    int64_t size;                 /* Of an element. */
    const operand_format *format; /* NULL unless the elements are rounded. */
    void *packed;
} packing;

/* Copies some rows of the outermost depth axis into one panel. */
static void pack_rows(const packing *p, char *from, char *to, int64_t column, int64_t row,
                      int64_t rows)
{
    const view *source = p->source;
    const int rank = source->rank - p->first_depth_axis;
    const int64_t *strides = source->strides + p->first_depth_axis;
    const int64_t columns = smaller(p->form.columns, p->columns - column);
    const int64_t width = panel_width(p->form, column, p->columns);
    const int64_t row_size = p->depth / source->shape[p->first_depth_axis] * width;
    char *start = from + (row * strides[0] + column * strides[rank - 1]) * p->size;
    to += (column * p->depth + row * row_size) * p->size;
    if (columns < width) {
        memset(to, 0, (size_t)(rows * row_size * p->size));
    }
    if (rank == 2) {
        copy_matrix((size_t)p->size, rows, columns, (matrix){to, width, 1},
                    (matrix){start, strides[0], strides[1]});
        return;
    }
    view target = {.data = to, .type = source->type, .rank = rank};
    view part = {.data = start};
    for (int64_t axis = rank - 1, stride = 1; axis >= 0; axis--) {
        target.shape[axis] = source->shape[p->first_depth_axis + axis];
        target.strides[axis] = stride;
        part.strides[axis] = strides[axis];
        stride *= axis == rank - 1 ? width : target.shape[axis];
    }
    target.shape[0] = rows;
    target.shape[rank - 1] = columns;
    copy_view(&target, &part, NULL);
}

static void pack_bands(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const packing *p = argument;
    const int64_t bands = divide_up(p->columns, p->band_columns);
    const int64_t rows = p->source->shape[p->first_depth_axis];
    const int64_t band_rows = p->band_columns > p->form.columns ? BAND_ROWS : rows;
    for (int64_t index = first; index < end; index++) {
        char *from = p->source->data;
        from += loop_nest_offset(&p->matrices, p->source, index / bands) * p->size;
        char *to = p->packed;
        to += index / bands * panels_size(p->form, p->depth, p->columns) * p->size;
        const int64_t start = index % bands * p->band_columns;
        const int64_t stop = smaller(p->columns, start + p->band_columns);
        for (int64_t row = 0; row < rows; row += band_rows) {
            for (int64_t column = start; column < stop; column += p->form.columns) {
                pack_rows(p, from, to, column, row, smaller(band_rows, rows - row));
            }
        }
    }
}

/* Some rows of a panel, counting through all the depth axes, as floats. */
static void gather_rows(const packing *p, const float *from, int64_t column, int64_t first,
                        int64_t end, float *rows)
{
    const view *source = p->source;
    const int inner = source->rank - 2;
    const int64_t *strides = source->strides;
    const int64_t columns = smaller(p->form.columns, p->columns - column);
    const int64_t width = panel_width(p->form, column, p->columns);
    lattice depth = {0};
    for (int axis = p->first_depth_axis; axis <= inner; axis++) {
        lattice_append(&depth, source->shape[axis], strides[axis]);
    }
    if (columns < width) {
        memset(rows, 0, (size_t)((end - first) * width) * sizeof *rows);
    }
    for (int64_t row = first; row < end;) {
        const int64_t count = smaller(end - row, source->shape[inner] - row % source->shape[inner]);
        const int64_t start = lattice_offset(&depth, row) + column * strides[inner + 1];
        copy_matrix(
            sizeof *rows, count, columns,
            (matrix){(char *)(rows + (row - first) * width), width, 1},
            (matrix){(char *)from + start * (int)sizeof *from, strides[inner], strides[inner + 1]});
        row += count;
    }
}

/* One pass over a band of panels: the survey of their columns, or else their conversion to `words`.
 */
static void round_band(const packing *p, const float *from, int64_t start, column_survey *surveys,
                       float *words, bool is_survey)
{
    const int64_t stop = smaller(p->columns, start + p->band_columns);
    float rows[BAND_ROWS * MAX_PANEL_COLUMNS];
    for (int64_t row = 0; row < p->depth; row += BAND_ROWS) {
        const int64_t count = smaller(BAND_ROWS, p->depth - row);
        column_survey *survey = surveys;
        for (int64_t column = start; column < stop; column += p->form.columns, survey++) {
            const int64_t width = panel_width(p->form, column, p->columns);
            gather_rows(p, from, column, row, row + count, rows);
            if (is_survey) {
                p->format->survey_panel(survey, rows, count, width);
            } else {
                p->format->convert_panel(words + column * words_for(p->depth) + row / 2 * width,
                                         rows, count, width, survey->scales);
            }
        }
    }
}

static void pack_rounded_bands(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const packing *p = argument;
    const int64_t bands = divide_up(p->columns, p->band_columns);
    const int64_t matrix_words = panels_size(p->form, words_for(p->depth), p->columns);
    const int64_t width = panels_size(p->form, 1, p->columns);
    for (int64_t index = first; index < end; index++) {
        const float *from = p->source->data;
        from += loop_nest_offset(&p->matrices, p->source, index / bands);
        const int64_t start = index % bands * p->band_columns;
        column_survey surveys[BAND_COLUMNS / MIN_PANEL_COLUMNS];
        if (p->format->survey_panel) {
            memset(surveys, 0, (size_t)(p->band_columns / p->form.columns) * sizeof *surveys);
            round_band(p, from, start, surveys, NULL, true);
            float *scales = (float *)p->packed + loop_nest_count(&p->matrices) * matrix_words +
                            index / bands * width + start;
            for (int64_t i = 0; i < smaller(p->band_columns, width - start); i++) {
                scales[i] = surveys[i / p->form.columns].scales[i % p->form.columns];
            }
        }
        round_band(p, from, start, surveys, (float *)p->packed + index / bands * matrix_words,
                   false);
    }
}

static packing packing_of(panel_form form, const view *source, int depth_axes)
{
    const int last = source->rank - 1;
    packing p = {form, source, last - depth_axes, .columns = source->shape[last]};
    p.size = (int64_t)onr_type_size(source->type);
    p.matrices = loop_nest_over(source->shape, p.first_depth_axis, source, 1);
    p.depth = product_of(source->shape + p.first_depth_axis, depth_axes);
    if (form.columns == ONE_PANEL) {
        p.form.columns = round_up(larger(p.columns, 1), form.lanes);
    }
    p.band_columns = round_up(source->strides[last] == 1 ? BAND_COLUMNS : 1, p.form.columns);
    return p;
}

static void pack_with(range_task *task, packing p, void *packed, pool *workers)
{
    p.packed = packed;
    if (p.depth > 0) {
        run_ranges(workers, loop_nest_count(&p.matrices) * divide_up(p.columns, p.band_columns),
                   p.depth * smaller(p.columns, p.band_columns), task, &p);
    }
}

/* `rows` are those of a panel. */
static size_t bytes_of(const packing *p, int64_t rows)
{
    return (size_t)(loop_nest_count(&p->matrices) * panels_size(p->form, rows, p->columns) *
                    p->size);
}

size_t panels_bytes(panel_form form, const view *source, int depth_axes)
{
    const packing p = packing_of(form, source, depth_axes);
    return bytes_of(&p, p.depth);
}

void panels_pack(panel_form form, const view *source, int depth_axes, void *packed, pool *workers)
{
    pack_with(pack_bands, packing_of(form, source, depth_axes), packed, workers);
}

void strips_pack(const float *source, int64_t stride, int64_t rows, int64_t depth, float *packed)
{
    for (int64_t k = 0; k < depth; k += BAND_ROWS) {
        for (int64_t row = 0; row < rows; row += STRIP_ROWS) {
            copy_matrix(sizeof *packed, smaller(BAND_ROWS, depth - k),
                        smaller(STRIP_ROWS, rows - row),
                        (matrix){(char *)(packed + row * depth + k * STRIP_ROWS), STRIP_ROWS, 1},
                        (matrix){(char *)(source + k * stride + row), stride, 1});
        }
    }
}

void strip_offsets(int64_t first_row, int64_t rows, int64_t depth, int64_t *offsets)
{
    for (int64_t row = first_row; row < first_row + rows; row++) {
        *offsets++ = row / STRIP_ROWS * STRIP_ROWS * depth + row % STRIP_ROWS;
    }
}

/* ---- Packing a node's second operand ---- */

/* What a packer's variant holds. */
typedef union layout {
    struct {
        uint8_t lanes;
        uint8_t columns;
        uint8_t depth;
        bool is_flipped : 1;
        uint8_t precision : 2;
        uint32_t groups;
    };
    int64_t variant;
} layout;

static panel_form form_of(int64_t variant)
{
    const layout wanted = {.variant = variant};
    return (panel_form){wanted.lanes, wanted.columns};
}

static void append_axis(view *v, int64_t size, int64_t stride)
{
    v->shape[v->rank] = size;
    v->strides[v->rank++] = stride;
}

/* Sets the view that panels_pack() wants, and returns the count of its depth axes. */
static int as_matrices(const view *source, int64_t variant, view *matrices)
{
    const layout wanted = {.variant = variant};
    *matrices = *source;
    if (wanted.depth == DEPTH_OF_MATRIX) {
        return 1;
    }
    /* `summed` is the axis of the channels that the node reads, and the other is of those it
     * writes. */
    const int summed = wanted.is_flipped && wanted.depth != DEPTH_OF_ONE_CHANNEL ? 0 : 1;
    const int64_t sizes[] = {source->shape[0] / wanted.groups, source->shape[1]};
    lattice taps = {0};
    for (int axis = 2; axis < source->rank; axis++) {
        const int64_t stride = source->strides[axis];
        lattice_append(&taps, source->shape[axis], wanted.is_flipped ? -stride : stride);
        if (wanted.is_flipped) {
            matrices->data = view_slice(matrices, axis, source->shape[axis] - 1, 1).data;
        }
    }
    const bool has_channels =
        sizes[summed] != 1 || taps.rank == 0 || wanted.depth == DEPTH_OF_ONE_TAP;
    matrices->rank = 0;
    append_axis(matrices, wanted.groups, sizes[0] * source->strides[0]);
    if (has_channels && wanted.depth == DEPTH_CHANNELS_OUTSIDE) {
        append_axis(matrices, sizes[summed], source->strides[summed]);
    }
    for (int axis = 0; axis < taps.rank; axis++) {
        append_axis(matrices, taps.sizes[axis], taps.strides[axis]);
    }
    if (has_channels && wanted.depth != DEPTH_CHANNELS_OUTSIDE) {
        append_axis(matrices, sizes[summed], source->strides[summed]);
    }
    append_axis(matrices, sizes[1 - summed], source->strides[1 - summed]);
    return wanted.depth == DEPTH_OF_ONE_TAP ? 1 : matrices->rank - 2;
}

/* It points to `matrices`. */
static packing packing_for(const view *source, int64_t variant, view *matrices)
{
    const int depth_axes = as_matrices(source, variant, matrices);
    packing p = packing_of(form_of(variant), matrices, depth_axes);
    p.format = operand_format_for(&simd_plain, (layout){.variant = variant}.precision);
    return p;
}

static size_t packed_size(const view *source, int64_t variant)
{
    view matrices;
    const packing p = packing_for(source, variant, &matrices);
    return bytes_of(&p, p.format ? words_for(p.depth) + (p.format->survey_panel != NULL) : p.depth);
}

static void pack(const view *source, int64_t variant, void *packed, pool *workers)
{
    view matrices;
    const packing p = packing_for(source, variant, &matrices);
    pack_with(p.format ? pack_rounded_bands : pack_bands, p, packed, workers);
}

/* Of the first matrix. */
static packed_line find_column(const view *source, int64_t variant, int64_t column)
{
    const layout wanted = {.variant = variant};
    const int64_t depth = source->shape[source->rank - 2];
    if (wanted.depth != DEPTH_OF_MATRIX || wanted.precision != PRECISION_F32 ||
        wanted.columns == ONE_PANEL || depth < SHORTEST_GATHERED_COLUMN) {
        return (packed_line){.run = 0};
    }
    const int64_t first = column - column % wanted.columns;
    return (packed_line){.axis = 0,
                         .offset = first * depth + column - first,
                         .run = 1,
                         .stride =
                             panel_width(form_of(variant), first, source->shape[source->rank - 1])};
}

static const packer panel_packer = {packed_size, pack, .find_line = find_column};
static const packer narrowing_packer = {packed_size, pack, LEAST_NARROWED, find_column};

static onr_status run_packing(const kernel_call *call)
{
    pack(&call->views[1], *(const int64_t *)call->parameters, call->views[0].data, call->workers);
    return ONR_OK;
}

static const kernel packing_kernel = {"pack", 0, NULL, .run = run_packing};

static placement lower_form(lowering *l, value x, value b, panel_form form, depth_order depth,
                            const packer *weight_packer, cpu_precision precision)
{
    const bool is_flipped = x->is.op == OP_CONVOLUTION_INPUT_GRADIENT;
    const bool is_grouped = depth != DEPTH_OF_MATRIX && depth != DEPTH_OF_ONE_CHANNEL;
    const int64_t groups = is_grouped ? window_of(x).groups : 1;
    layout wanted = {.variant = 0};
    wanted.lanes = (uint8_t)form.lanes;
    wanted.columns = (uint8_t)form.columns;
    wanted.depth = depth;
    wanted.is_flipped = is_flipped;
    wanted.precision = precision;
    wanted.groups = (uint32_t)groups;
    const int64_t variant = wanted.variant;
    if (lower_is_weight(l, b) && (depth != DEPTH_OF_MATRIX || lower_keeps_packed_matrices(l))) {
        return lower_packed(l, b, weight_packer, variant);
    }
    dim_table *dims = x->graph->dims;
    shape packed_shape = b->shape;
    const int axis = depth == DEPTH_OF_MATRIX ? packed_shape.rank - 1 : is_flipped && is_grouped;
    const int64_t multiple = form.lanes * (axis == 0 ? groups : 1);
    dim *columns = &packed_shape.sizes[axis];
    *columns = dim_times(dim_divide_up(*columns, dim_constant(dims, multiple)), multiple);
    const axis_order order = order_row_major();
    placement placements[] = {lower_temporary(l, b->type, &packed_shape, &order),
                              lower_operand(l, b)};
    lower_emit(l, &packing_kernel, x, &variant, sizeof variant, placements, 2);
    placements[0].shape = b->shape;
    return placements[0];
}

placement lower_panels(lowering *l, value x, panel_form form, depth_order depth)
{
    return lower_form(l, x, operand(x, 1), form, depth, &panel_packer, PRECISION_F32);
}

placement lower_stored_panels(const simd *isa, lowering *l, value x, panel_form form,
                              depth_order depth)
{
    value b = operand(x, 1);
    const bool stays_half = is_widening_cast(b) && lower_is_weight(l, b);
    return lower_form(l, x, stays_half ? operand(b, 0) : b, form, depth,
                      widens_quickly(isa) ? &narrowing_packer : &panel_packer, PRECISION_F32);
}

placement lower_rounded_panels(lowering *l, value x, panel_form form, depth_order depth,
                               cpu_precision precision)
{
    return lower_form(l, x, operand(x, 1), form, depth, &panel_packer, precision);
}
