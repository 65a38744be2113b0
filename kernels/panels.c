#include "kernels/panels.h"

#include <string.h>

#include "base/arithmetic.h"
#include "graph/window.h"
#include "kernels/copy.h"
#include "kernels/nest.h"

enum {
    /* Several panels are packed together, a few rows at a time, so that a row-major source is read
     * in runs longer than one panel is wide. */
    BAND_COLUMNS = 256,
    BAND_ROWS = 32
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
    nest matrices;
    int64_t depth;
    int64_t columns;
    int64_t band_columns;
    float *packed;
} packing;

/* Copies some rows of the outermost depth axis into one panel. */
static void pack_rows(const packing *p, const float *from, float *to, int64_t column, int64_t row,
                      int64_t rows)
{
    const view *source = p->source;
    const int rank = source->rank - p->first_depth_axis;
    const int64_t *strides = source->strides + p->first_depth_axis;
    const int64_t columns = smaller(p->form.columns, p->columns - column);
    const int64_t width = panel_width(p->form, column, p->columns);
    const int64_t row_size = p->depth / source->shape[p->first_depth_axis] * width;
    char *start =
        (char *)from + (row * strides[0] + column * strides[rank - 1]) * (int)sizeof *from;
    to += column * p->depth + row * row_size;
    if (columns < width) {
        memset(to, 0, (size_t)(rows * row_size) * sizeof *to);
    }
    if (rank == 2) {
        copy_matrix(sizeof *to, rows, columns, (matrix){(char *)to, width, 1},
                    (matrix){start, strides[0], strides[1]});
        return;
    }
    view target = {.data = to, .type = ONR_TYPE_FLOAT32, .rank = rank};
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
        const float *from = p->source->data;
        from += nest_offset(&p->matrices, p->source, index / bands);
        float *to = p->packed + index / bands * panels_size(p->form, p->depth, p->columns);
        const int64_t start = index % bands * p->band_columns;
        const int64_t stop = smaller(p->columns, start + p->band_columns);
        for (int64_t row = 0; row < rows; row += band_rows) {
            for (int64_t column = start; column < stop; column += p->form.columns) {
                pack_rows(p, from, to, column, row, smaller(band_rows, rows - row));
            }
        }
    }
}

static packing packing_of(panel_form form, const view *source, int depth_axes)
{
    const int last = source->rank - 1;
    packing p = {form, source, last - depth_axes, .depth = 1, .columns = source->shape[last]};
    p.matrices = nest_over(source->shape, p.first_depth_axis, source, 1);
    for (int axis = p.first_depth_axis; axis < last; axis++) {
        p.depth *= source->shape[axis];
    }
    p.band_columns = source->strides[last] == 1 ? BAND_COLUMNS : form.columns;
    return p;
}

void panels_pack(panel_form form, const view *source, int depth_axes, float *packed, pool *workers)
{
    packing p = packing_of(form, source, depth_axes);
    p.packed = packed;
    if (p.depth > 0) {
        run_ranges(workers, nest_count(&p.matrices) * divide_up(p.columns, p.band_columns),
                   p.depth * smaller(p.columns, p.band_columns), pack_bands, &p);
    }
}

/* ---- The second operand of a node ---- */

/* What a packer's variant holds. */
typedef union layout {
    struct {
        uint8_t lanes;
        uint8_t columns;
        uint16_t depth;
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
    lattice depth = {0};
    for (int i = 1; i < source->rank; i++) {
        int axis = wanted.depth == DEPTH_TAPS_OUTSIDE ? i % (source->rank - 1) + 1 : i;
        lattice_append(&depth, source->shape[axis], source->strides[axis]);
    }
    const int64_t outputs = source->shape[0] / wanted.groups;
    matrices->rank = 0;
    append_axis(matrices, wanted.groups, outputs * source->strides[0]);
    for (int axis = 0; axis < larger(depth.rank, 1); axis++) {
        append_axis(matrices, depth.rank ? depth.sizes[axis] : 1, depth.strides[axis]);
    }
    append_axis(matrices, outputs, source->strides[0]);
    return matrices->rank - 2;
}

static size_t packed_size(const view *source, int64_t variant)
{
    view matrices;
    int depth_axes = as_matrices(source, variant, &matrices);
    packing p = packing_of(form_of(variant), &matrices, depth_axes);
    return (size_t)(nest_count(&p.matrices) * panels_size(p.form, p.depth, p.columns)) *
           sizeof(float);
}

static void pack(const view *source, int64_t variant, void *packed, pool *workers)
{
    view matrices;
    int depth_axes = as_matrices(source, variant, &matrices);
    panels_pack(form_of(variant), &matrices, depth_axes, packed, workers);
}

static const packer panel_packer = {packed_size, pack};

static onr_status run_packing(const kernel_call *call)
{
    pack(&call->views[1], *(const int64_t *)call->parameters, call->views[0].data, call->workers);
    return ONR_OK;
}

static const kernel packing_kernel = {"pack", 0, NULL, run_packing};

placement lower_panels(lowering *l, value x, panel_form form, depth_order depth)
{
    value b = operand(x, 1);
    const int64_t groups = depth == DEPTH_TAPS_OUTSIDE ? window_of(x).groups : 1;
    const int64_t variant = (layout){{form.lanes, form.columns, depth, groups}}.variant;
    if (lower_is_weight(l, b)) {
        return lower_packed(l, b, &panel_packer, variant);
    }
    dim_table *dims = x->graph->dims;
    shape room = b->shape;
    dim *columns = &room.sizes[depth == DEPTH_OF_MATRIX ? room.rank - 1 : 0];
    const int64_t multiple = form.lanes * groups;
    *columns = dim_times(dim_divide_up(*columns, dim_constant(dims, multiple)), multiple);
    const axis_order order = order_row_major();
    placement placements[] = {lower_temporary(l, b->type, &room, &order), lower_operand(l, b)};
    lower_emit(l, &packing_kernel, x, &variant, sizeof variant, placements, 2);
    placements[0].shape = b->shape;
    return placements[0];
}
