/* Packs B, the weight of an int8 GEMM, into panels, and computes its column sums. */
#include <string.h>

#include "base/arithmetic.h"
#include "graph/ops/window.h"
#include "kernels/data/copy.h"
#include "kernels/gemm/int8/operands.h"
#include "kernels/gemm/panels.h"
#include "kernels/loop_nest.h"

/* What a packer's variant holds. */
typedef union layout {
    struct {
        uint8_t lanes;
        uint8_t columns;
        uint8_t steps;
        uint8_t kind;
        uint32_t groups;
    };
    int64_t variant;
} layout;

/* A row of a panel is one word of the summed axis, under one tap. */
typedef struct packing {
    panel_form form;
    int64_t steps;
    const uint8_t *source;
    uint8_t flip;
    lattice matrices;
    lattice taps;
    int64_t summed;
    int64_t summed_stride;
    int64_t columns;
    int64_t column_stride;
    int64_t depth; /* In words. */
    uint32_t *packed;
    const int8_gemm_loops *words; /* NULL for a weight, which is packed only once. */
} packing;

static packing packing_of(const view *b, int64_t variant)
{
    const layout wanted = {.variant = variant};
    packing p = {
        {wanted.lanes, wanted.columns}, wanted.steps, b->data, .flip = weight_shift(b->type)};
    const int last = b->rank - 1;
    int summed_axis = 1;
    int columns_axis = 0;
    if (wanted.kind == WEIGHT_MATRICES) {
        summed_axis = last - 1;
        columns_axis = last;
        for (int axis = 0; axis < summed_axis; axis++) {
            lattice_append(&p.matrices, b->shape[axis], b->strides[axis]);
        }
    } else if (wanted.kind == WEIGHT_DEPTHWISE) {
        summed_axis = last - 1;
        lattice_append(&p.taps, b->shape[last], b->strides[last]);
    } else if (wanted.kind == WEIGHT_NARROW_GROUPS) {
        for (int axis = last; axis >= 2; axis--) {
            lattice_append(&p.taps, b->shape[axis], b->strides[axis]);
        }
    } else {
        lattice_append(&p.matrices, wanted.groups, b->shape[0] / wanted.groups * b->strides[0]);
        for (int axis = 2; axis <= last; axis++) {
            lattice_append(&p.taps, b->shape[axis], b->strides[axis]);
        }
    }
    p.summed = b->shape[summed_axis];
    p.summed_stride = b->strides[summed_axis];
    p.columns = b->shape[columns_axis] / wanted.groups;
    p.column_stride = b->strides[columns_axis];
    p.depth = lattice_count(&p.taps) * divide_up(p.summed, p.steps);
    return p;
}

/* Fills a row of a panel with `count` elements to a word, and adds those to the columns' sums. */
static inline void pack_row(const packing *p, const uint8_t *source, int64_t columns, int64_t count,
                            int bits, uint32_t *restrict row, uint32_t *restrict sums)
{
    for (int64_t column = 0; column < columns; column++, source += p->column_stride) {
        uint32_t word = 0;
        uint32_t sum = 0;
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++) {
            const uint32_t element = (uint32_t)(int8_t)(source[i * p->summed_stride] ^ p->flip);
            word |= (element & ((1U << bits) - 1)) << i * bits;
            sum += element;
        }
        row[column] = word;
        sums[column] += sum;
    }
}

/* For a matrix of which either axis is contiguous. Returns false for any other. */
static bool interleave_panel(const packing *p, const uint8_t *source, int64_t columns,
                             int64_t width, uint32_t *panel)
{
    const bool has_words = p->steps == MAX_WORD_STEPS && p->summed_stride == 1 &&
                           (p->summed | p->column_stride) % MAX_WORD_STEPS == 0;
    if (has_words) {
        copy_matrix(sizeof *panel, p->depth, columns, (matrix){(char *)panel, width, 1},
                    (matrix){(char *)source, 1, p->column_stride / MAX_WORD_STEPS});
        return true;
    }
    for (int64_t k = 0; p->column_stride == 1 && k < p->summed; k += p->steps, panel += width) {
        const uint8_t *rows[MAX_WORD_STEPS];
        for (int64_t i = 0; i < MAX_WORD_STEPS; i++) {
            rows[i] = k + i < p->summed ? source + (k + i) * p->summed_stride : NULL;
        }
        p->words->interleave(panel, rows, p->flip, columns);
    }
    return p->column_stride == 1;
}

static void pack_panel(const packing *p, int64_t which, int64_t column)
{
    const int64_t columns = smaller(p->form.columns, p->columns - column);
    const int64_t width = panel_width(p->form, column, p->columns);
    const int64_t matrix_size = panels_size(p->form, p->depth, p->columns);
    uint32_t *row = p->packed + which * matrix_size + column * p->depth;
    uint32_t *sums = p->packed + lattice_count(&p->matrices) * matrix_size +
                     which * round_up(p->columns, p->form.lanes) + column;
    memset(sums, 0, (size_t)width * sizeof *sums);
    if (columns < width) {
        memset(row, 0, (size_t)(width * p->depth) * sizeof *row);
    }
    const int64_t start = lattice_offset(&p->matrices, which) + column * p->column_stride;
    if (p->words && lattice_count(&p->taps) == 1 &&
        interleave_panel(p, p->source + start, columns, width, row)) {
        p->words->finish_panel(row, p->depth, width, p->flip, sums);
        return;
    }
    for (int64_t tap = 0; tap < lattice_count(&p->taps); tap++) {
        const int64_t tap_start = start + lattice_offset(&p->taps, tap);
        for (int64_t k = 0; k < p->summed; k += p->steps, row += width) {
            const uint8_t *source = p->source + tap_start + k * p->summed_stride;
            const int64_t count = smaller(p->steps, p->summed - k);
            if (count == MAX_WORD_STEPS) {
                pack_row(p, source, columns, MAX_WORD_STEPS, 8, row, sums);
            } else {
                pack_row(p, source, columns, count, (int)(32 / p->steps), row, sums);
            }
        }
    }
}

static void pack_panels(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const packing p = *(const packing *)argument;
    const int64_t panels = divide_up(p.columns, p.form.columns);
    for (int64_t index = first; index < end; index++) {
        pack_panel(&p, index / panels, index % panels * p.form.columns);
    }
}

static size_t packed_size(const view *source, int64_t variant)
{
    const packing p = packing_of(source, variant);
    const int64_t words = lattice_count(&p.matrices) * panels_size(p.form, p.depth + 1, p.columns);
    return (size_t)words * sizeof(uint32_t);
}

static void pack_with(const int8_gemm_loops *words, const view *source, int64_t variant,
                      void *packed, pool *workers)
{
    packing p = packing_of(source, variant);
    p.packed = packed;
    p.words = words;
    run_ranges(workers, lattice_count(&p.matrices) * divide_up(p.columns, p.form.columns),
               p.depth * p.steps * p.form.columns, pack_panels, &p);
}

static void pack(const view *source, int64_t variant, void *packed, pool *workers)
{
    pack_with(NULL, source, variant, packed, workers);
}

static const packer int8_packer = {packed_size, .pack = pack};

typedef struct packing_step {
    const int8_gemm_loops *words;
    layout wanted;
} packing_step;

static onr_status run_int8_packing(const kernel_call *call)
{
    const packing_step *step = call->parameters;
    pack_with(step->words, &call->views[1], step->wanted.variant, call->views[0].data,
              call->workers);
    return ONR_OK;
}

static const kernel int8_packing_kernel = {"pack", .run = run_int8_packing};

/* What packed_size() gives, in words. */
static dim packed_words(value b, layout wanted)
{
    graph *g = b->graph;
    const int last = b->shape.rank - 1;
    const bool is_matrices = wanted.kind == WEIGHT_MATRICES;
    const int summed_axis = is_matrices || wanted.kind == WEIGHT_DEPTHWISE ? last - 1 : 1;
    dim groups = dim_constant(g->dims, wanted.groups);
    dim matrices = is_matrices ? shape_product(g, &b->shape, 0, summed_axis) : groups;
    dim taps = shape_product(g, &b->shape, summed_axis + 1, is_matrices ? last : last + 1);
    dim words = dim_divide_up(b->shape.sizes[summed_axis], dim_constant(g->dims, wanted.steps));
    dim columns = dim_divide_down(b->shape.sizes[is_matrices ? last : 0], groups);
    dim width =
        dim_times(dim_divide_up(columns, dim_constant(g->dims, wanted.lanes)), wanted.lanes);
    return dim_multiply(dim_multiply(matrices, width), dim_plus(dim_multiply(taps, words), 1));
}

placement lower_int8_panels(const simd *isa, const int8_gemm_loops *words, lowering *l, value x,
                            weight_kind kind)
{
    value b = operand(x, INT8_B);
    const int64_t columns = kind >= WEIGHT_DEPTHWISE ? isa->lanes : isa->panel_columns;
    const int64_t groups = kind == WEIGHT_FILTERS ? window_of(x).groups : 1;
    const layout wanted = {{isa->lanes, columns, words->steps, kind, groups}};
    if (lower_is_weight(l, b)) {
        return lower_packed(l, b, &int8_packer, wanted.variant);
    }
    dim count = packed_words(b, wanted);
    const shape packed_shape = shape_from_dims(x->graph, 1, &count);
    const axis_order order = order_row_major();
    placement placements[] = {lower_temporary(l, ONR_TYPE_INT32, &packed_shape, &order),
                              lower_operand(l, b)};
    const packing_step step = {words, wanted};
    lower_emit(l, &int8_packing_kernel, x, &step, sizeof step, placements, 2);
    placements[0].shape = b->shape;
    return placements[0];
}
