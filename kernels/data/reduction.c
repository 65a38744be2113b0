/* Sums, means, products, minima and maxima of a dense tensor, over any axes. A pass sees it as
 * [outer, count, inner], and reduces chunks of a fixed length along the middle. Further passes
 * reduce their results, and any other axes. That keeps a long sum accurate, parallel, and the same
 * on any number of threads. */
#include <stdalign.h>
#include <string.h>

#include "base/arithmetic.h"
#include "graph/build.h"
#include "kernels/data/copy.h"
#include "kernels/data/lowerings.h"
#include "kernels/loop_nest.h"
#include "kernels/pointwise/loops.h"
#include "kernels/reference/kernels.h"

enum {
    /* A chunk of a contiguous line, and the most that is converted at a time. */
    CHUNK_ELEMENTS = 4096,
    CHUNK_ROWS = 64,
    /* Rows that are read side by side: no more streams than the hardware prefetches. */
    STRIP_ROWS = 8,
    BAND_COLUMNS = 1024,
    LONGEST_TRANSPOSED = 8,
    /* Many narrow rows are read as fewer rows of up to this width, which fill their vectors. */
    FOLDED_BYTES = 256,
    FEWEST_FOLDED_ROWS = 16
};

typedef struct reduction {
    const simd *isa;
    axis_set axes;           /* As the views are arranged. */
    combine_kind first_kind; /* That of the first pass, which reads the operand. */
    combine_kind kind;
} reduction;

/* What is left to do: a shape, in which neighbours that are both reduced or both kept are one. */
typedef struct extents {
    int rank;
    int64_t sizes[MAX_RANK];
    axis_set reduced;
} extents;

typedef struct pass {
    int64_t outer;
    int64_t count;
    int64_t inner;
    int64_t fold;  /* So many positions along the middle axis are read as one row. */
    int64_t width; /* Of such a row. */
    int64_t chunk_rows;
    int64_t chunks;
    int64_t blocks; /* The positions along the outer axis that a work item has. */

    const simd *isa;
    const combine_loops *combine;
    onr_type input_type;
    onr_type type;
    const char *input;
    char *output;
    int64_t divisor;
} pass;

static extents extents_of(const kernel_call *call)
{
    const reduction *r = call->parameters;
    const view *input = &call->views[1];
    if (view_count(input) == 0) {
        return (extents){2, {view_count(call->views), 0}, axis_bit(1)};
    }
    extents all = {0};
    for (int axis = 0; axis < input->rank; axis++) {
        const axis_set is_reduced = (r->axes >> axis) & 1;
        if (input->shape[axis] == 1) {
            continue;
        }
        if (all.rank == 0 || all.reduced >> (all.rank - 1) != is_reduced) {
            all.reduced |= is_reduced << all.rank;
            all.sizes[all.rank++] = 1;
        }
        all.sizes[all.rank - 1] *= input->shape[axis];
    }
    return all.reduced ? all : (extents){2, {1, view_count(input)}, axis_bit(0)};
}

/* Takes the longest axis, which leaves the least for later passes. */
static pass next_pass(extents *left, onr_type type)
{
    int longest = __builtin_ctz(left->reduced);
    for (int axis = longest; axis < left->rank; axis++) {
        if ((left->reduced & axis_bit(axis)) && left->sizes[axis] > left->sizes[longest]) {
            longest = axis;
        }
    }
    pass p = {product_of(left->sizes, longest), left->sizes[longest],
              product_of(left->sizes + longest + 1, left->rank - longest - 1), .type = type};
    const int64_t fold = FOLDED_BYTES / (p.inner * (int64_t)onr_type_size(type));
    p.fold = p.inner > 1 && fold > 1 && p.count >= FEWEST_FOLDED_ROWS * fold ? fold : 1;
    p.width = p.fold * p.inner;
    p.chunk_rows = p.inner == 1 ? CHUNK_ELEMENTS : CHUNK_ROWS;
    p.chunks = larger(1, divide_up(p.count / p.fold, p.chunk_rows));
    left->sizes[longest] = p.chunks * p.fold;
    p.blocks = 1;
    if (left->sizes[longest] == 1) {
        left->reduced &= ~axis_bit(longest);
        p.blocks =
            p.inner > BAND_COLUMNS ? 1 : larger(1, CHUNK_ELEMENTS / larger(p.count * p.inner, 1));
    }
    return p;
}

/* Of the results of the first pass, which has the most, unless it is also the last. */
static size_t partial_bytes(extents left, onr_type type)
{
    const pass p = next_pass(&left, type);
    const size_t count = (size_t)(p.outer * p.chunks * p.width);
    return left.reduced ? memory_align(count * onr_type_size(type)) : 0;
}

typedef struct bound_reduction {
    extents all;
    size_t partial_bytes;
} bound_reduction;

static size_t bind_reduction(const kernel_call *call)
{
    bound_reduction *bound = call->state;
    bound->all = extents_of(call);
    bound->partial_bytes = partial_bytes(bound->all, call->views->type);
    return 2 * bound->partial_bytes;
}

/* Many short lines are transposed, so that each has a lane and not a vector to itself. */
static void combine_lines(const pass *p, const strip *whole, int64_t count)
{
    if (whole->rows == 0 || whole->rows > LONGEST_TRANSPOSED || count < 2 * LONGEST_TRANSPOSED) {
        p->combine->lines(whole->output, whole->input, count, whole->rows);
        return;
    }
    alignas(64) char transposed[CHUNK_ELEMENTS * sizeof(double)];
    copy_matrix(onr_type_size(p->type), whole->rows, count, (matrix){transposed, count, 1},
                (matrix){(char *)whole->input, 1, whole->rows});
    p->combine->columns(&(strip){whole->output, transposed, whole->rows, count, count, false});
}

/* Reduces [blocks, rows, columns] to a dense [blocks, columns]. */
static void combine_blocks(const pass *p, const strip *whole, int64_t blocks)
{
    if (p->inner == 1) {
        combine_lines(p, whole, blocks);
        return;
    }
    const int64_t size = (int64_t)onr_type_size(p->type);
    strip part = *whole;
    for (int64_t block = 0; block < blocks; block++) {
        part.output = (char *)whole->output + block * whole->columns * size;
        for (int64_t row = 0; row < whole->rows; row += STRIP_ROWS) {
            const int64_t place = (block * whole->rows + row) * whole->row_stride;
            part.input = (const char *)whole->input + place * size;
            part.rows = smaller(whole->rows - row, STRIP_ROWS);
            part.accumulates = whole->accumulates || row > 0;
            p->combine->columns(&part);
        }
    }
}

/* Several blocks, or a line, are few enough elements to be converted whole. */
static void convert_and_combine(const pass *p, const strip *whole, int64_t blocks)
{
    alignas(64) char converted[CHUNK_ELEMENTS * sizeof(double)];
    const int64_t input_step = whole->row_stride * (int64_t)onr_type_size(p->input_type);
    const int64_t step = whole->columns * (int64_t)onr_type_size(p->type);
    strip part = *whole;
    part.input = converted;
    part.row_stride = part.columns;
    for (int64_t done = 0; done < whole->rows; done += part.rows, part.accumulates = true) {
        part.rows = smaller(whole->rows - done, CHUNK_ELEMENTS / part.columns);
        const int64_t rows = blocks * part.rows;
        const int64_t adjacent = whole->row_stride == part.columns ? rows : 1;
        for (int64_t row = 0; row < rows; row += adjacent) {
            p->isa->elements->convert(p->input_type,
                                      (const char *)whole->input + (done + row) * input_step, 1,
                                      p->type, converted + row * step, 1, adjacent * part.columns);
        }
        combine_blocks(p, &part, blocks);
    }
}

static void combine_from(const pass *p, int64_t offset, strip *whole, int64_t blocks)
{
    whole->input = p->input + offset * (int64_t)onr_type_size(p->input_type);
    const bool converts = p->input_type != p->type && whole->rows > 0;
    (converts ? convert_and_combine : combine_blocks)(p, whole, blocks);
}

static void reduce_items(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const pass *p = argument;
    const int64_t bands = divide_up(p->width, BAND_COLUMNS);
    const int64_t rows = p->count / p->fold;
    for (int64_t index = first; index < end; index++) {
        const int64_t column = index % bands * BAND_COLUMNS;
        const int64_t chunk = index / bands % p->chunks;
        const int64_t outer = index / bands / p->chunks * p->blocks;
        const int64_t row = chunk * p->chunk_rows;
        const int64_t place = (outer * p->chunks + chunk) * p->width + column;
        const int64_t start = outer * p->count * p->inner;
        const int64_t blocks = smaller(p->blocks, p->outer - outer);
        strip whole = {.output = p->output + place * (int64_t)onr_type_size(p->type),
                       .rows = smaller(p->chunk_rows, rows - row),
                       .columns = smaller(BAND_COLUMNS, p->width - column),
                       .row_stride = p->width};
        combine_from(p, start + row * p->width + column, &whole, blocks);
        if (p->divisor != 1) {
            p->isa->data->divide(p->type, whole.output, blocks * whole.columns, p->divisor);
        }
        if (chunk == 0 && rows * p->fold < p->count) {
            /* Folding has left part of a row over. */
            strip rest = {whole.output, .rows = 1,
                          .columns = (p->count - rows * p->fold) * p->inner, .accumulates = true};
            combine_from(p, start + rows * p->width, &rest, 1);
        }
    }
}

static onr_status run_reduction(const kernel_call *call)
{
    const reduction *r = call->parameters;
    const bound_reduction *bound = call->state;
    const view *result = &call->views[0];
    const view *operand = &call->views[1];
    const char *input = operand->data;
    extents left = bound->all;
    for (size_t turn = 0; left.reduced; turn++) {
        pass p = next_pass(&left, result->type);
        p.isa = r->isa;
        p.combine = r->isa->data->combine[p.type][turn == 0 ? r->first_kind : r->kind];
        p.input_type = turn == 0 ? operand->type : p.type;
        p.input = input;
        p.output =
            left.reduced ? (char *)call->scratch + turn % 2 * bound->partial_bytes : result->data;
        const bool divides = !left.reduced && call->node->is.op == OP_REDUCE_MEAN;
        p.divisor = divides ? view_count(operand) / view_count(result) : 1;
        run_ranges(call->workers,
                   divide_up(p.outer, p.blocks) * p.chunks * divide_up(p.width, BAND_COLUMNS),
                   p.blocks * smaller(p.count, p.chunk_rows) * smaller(p.width, BAND_COLUMNS),
                   reduce_items, &p);
        input = p.output;
    }
    if (result->type == ONR_TYPE_BOOL && r->kind == COMBINE_MINIMUM && view_count(operand) == 0) {
        /* The loops are those of uint8, whose highest value is no bool. */
        memset(result->data, true, (size_t)view_count(result));
    }
    return ONR_OK;
}

static const kernel reduction_kernel = {"reduce", sizeof(bound_reduction), bind_reduction,
                                        .run = run_reduction};

/* ---- Lowering ---- */

combine_kind combine_kind_for(opcode op)
{
    switch (op) {
    case OP_REDUCE_PRODUCT:
    case OP_SCATTER_MULTIPLY:
        return COMBINE_PRODUCT;
    case OP_REDUCE_MINIMUM:
    case OP_SCATTER_MINIMUM:
        return COMBINE_MINIMUM;
    case OP_REDUCE_MAXIMUM:
    case OP_SCATTER_MAXIMUM:
        return COMBINE_MAXIMUM;
    default:
        return COMBINE_SUM;
    }
}

bool has_combine_loops(onr_type type, combine_kind kind)
{
    return (int)type < LANE_TYPE_COUNT && simd_plain.data->combine[type][kind];
}

/* A product is formed in another order than its factors', so float32 could overflow on the way to a
 * result that it holds. The mean of integers is that of their 64-bit sum. */
static onr_type accumulator_of(value x)
{
    if (type_is_integer(x->type) && x->is.op == OP_REDUCE_MEAN) {
        return type_is_unsigned(x->type) ? ONR_TYPE_UINT64 : ONR_TYPE_INT64;
    }
    if (onr_type_is_floating(x->type) && x->is.op == OP_REDUCE_PRODUCT) {
        return ONR_TYPE_FLOAT64;
    }
    if (has_combine_loops(x->type, combine_kind_for(x->is.op))) {
        return x->type;
    }
    return x->type == ONR_TYPE_UINT32 ? ONR_TYPE_INT64 : type_in_words(x->type);
}

bool needs_wider_reduction(value x)
{
    return accumulator_of(x) != x->type || (type_is_integer(x->type) && x->is.op == OP_REDUCE_MEAN);
}

value widen_reduction(value x)
{
    const axis_set axes = (axis_set)x->is.integers[0];
    value wide = ir_cast(operand(x, 0), accumulator_of(x));
    const opcode op = x->is.op;
    if (onr_type_is_floating(x->type)) {
        return ir_cast(ir_reduce(op, wide, axes), x->type);
    }
    value y = ir_reduce(op == OP_REDUCE_MEAN ? OP_REDUCE_SUM : op, wide, axes);
    if (op == OP_REDUCE_MEAN) {
        y = ir_divide(
            y, ir_size_like(y, dim_maximum(element_count_along(wide, axes), x->graph->dims->one)));
    } else if (op == OP_REDUCE_MINIMUM) {
        /* That of nothing is the highest value of the narrow type. */
        y = ir_binary(OP_MINIMUM, y,
                      ir_integer(x->graph, y->type, number_highest(x->type).integer));
    } else if (op == OP_REDUCE_MAXIMUM) {
        y = ir_binary(OP_MAXIMUM, y, ir_integer(x->graph, y->type, number_lowest(x->type).integer));
    }
    return ir_cast(y, x->type);
}

/* How a sum of x combines the elements of x's operand, or COMBINE_SUM if it cannot. */
static combine_kind norm_of(value x)
{
    const bool has_loops = has_combine_loops(x->type, COMBINE_SQUARES);
    if (has_loops && x->is.op == OP_MULTIPLY && operand(x, 0) == operand(x, 1)) {
        return COMBINE_SQUARES;
    }
    return has_loops && x->is.op == OP_ABS ? COMBINE_MAGNITUDES : COMBINE_SUM;
}

bool is_term_of_norm(const group *source)
{
    return !source->anchor && norm_of(source->result) != COMBINE_SUM &&
           (source->member_count == 1 ||
            (source->member_count == 2 && source->members[0]->is.op == OP_CAST));
}

void lower_reduction(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    value stored = operand(fused->source ? fused->source->members[0] : x, 0);
    const placement home = lower_operand_unaligned(l, stored);
    const axis_order order = placement_order(&home);
    reduction r = {isa, 0, combine_kind_for(x->is.op), combine_kind_for(x->is.op)};
    if (fused->source && is_term_of_norm(fused->source)) {
        r.first_kind = norm_of(fused->source->result);
    }
    for (int place = 0; place < x->shape.rank; place++) {
        r.axes |= x->is.integers[0] & axis_bit(order.axes[place]) ? axis_bit(place) : 0;
    }
    const placement input = lower_operand_in(l, stored, &order);
    const placement output = lower_result(l, x, &order);
    const placement placements[] = {placement_arranged(&output, &order),
                                    placement_arranged(&input, &order)};
    lower_emit(l, &reduction_kernel, x, &r, sizeof r, placements, 2);
}
