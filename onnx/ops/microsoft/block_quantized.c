/* Block-quantized weights (such as int4, FP4 and NF4), with a scale and a zero point for each
 * block. */
#include <inttypes.h>

#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "graph/composites/block_matmul.h"
#include "onnx/ops/lists.h"
#include "onnx/ops/microsoft/microsoft.h"

int code_bits(const call *c, const char *name)
{
    int64_t bits = integer_attribute(c, name, 4);
    if (bits != 2 && bits != 4 && bits != 8) {
        graph_fail(c->graph, "%s must be 2, 4 or 8, but is %" PRId64, name, bits);
        return 8;
    }
    return (int)bits;
}

int64_t block_size_of(const call *c)
{
    int64_t size = positive_attribute(c, "block_size", 128);
    if (size < 16 || (size & (size - 1)) != 0) {
        graph_fail(c->graph, "block_size must be a power of two, 16 or more, but is %" PRId64,
                   size);
    }
    return size;
}

bool allows_int8(const call *c)
{
    return integer_attribute(c, "accuracy_level", 0) == 4;
}

dim bytes_for(dim count, int bits)
{
    return dim_divide_up(count, dim_constant(count->table, 8 / bits));
}

bool require_packed_bytes(value x, const char *what)
{
    if (x->type != ONR_TYPE_UINT8) {
        graph_fail(x->graph, "%s must be uint8, not %s", what, onr_type_name(x->type));
    }
    return !graph_has_failed(x->graph);
}

/* ---- MatMulNBits ---- */

enum {
    INPUT_WEIGHT = 1,
    INPUT_SCALES,
    INPUT_ZERO_POINTS,
    INPUT_BLOCK_NUMBERS,
    INPUT_BIAS
};

/* The weight has a row of `depth` numbers for each of the result's columns. */
typedef struct blocked_weight {
    int bits;
    dim columns;
    dim depth;
    dim block_size;
    dim blocks; /* In a row. */
} blocked_weight;

/* Older files hold the same elements as a vector. */
static value as_rows(const blocked_weight *w, value x, const char *what, dim width)
{
    if (!dim_equal(element_count(x), dim_multiply(w->columns, width))) {
        return graph_fail(x->graph, "%s is %s, but needs %" PRId64 " rows of %" PRId64, what,
                          shape_text(&x->shape).characters, w->columns->present, width->present);
    }
    return reshaped(x, w->columns, width);
}

/* In rows, as ir_block_matmul() takes them. NULL if there are none. */
static value weight_zero_points(const call *c, const blocked_weight *w)
{
    value given = input(c, INPUT_ZERO_POINTS);
    if (!given) {
        return NULL;
    }
    if (onr_type_is_floating(given->type)) {
        return as_rows(w, given, "zero_points", w->blocks);
    }
    if (given->type != ONR_TYPE_UINT8) {
        return graph_fail(c->graph, "zero_points must be uint8 or floating, not %s",
                          onr_type_name(given->type));
    }
    return as_rows(w, given, "zero_points", bytes_for(w->blocks, w->bits));
}

/* g_idx, through a table of the blocks, so that any other number fails the run. */
static value read_groups(const call *c, const blocked_weight *w)
{
    value numbers = input(c, INPUT_BLOCK_NUMBERS);
    /* It may go on to the end of the last block. */
    dim padded = dim_multiply(w->blocks, w->block_size);
    if (numbers->shape.rank == 1 && dim_equal(numbers->shape.sizes[0], padded)) {
        numbers = ir_slice(numbers, 0, constant_size(c, 0), w->depth, 1);
    }
    require_one_each(numbers, "g_idx", w->depth, "columns of A");
    numbers = without_wraparound(as_indices(numbers), w->blocks);
    return ir_gather(ir_iota(c->graph, w->blocks), 0, 1, &numbers);
}

static value times_weight(const call *c, const blocked_weight *w, value a)
{
    dim padded = dim_multiply(w->blocks, w->block_size);
    block_weight weight = {
        .format = {w->bits, w->block_size->present, .allows_int8 = allows_int8(c)}};
    weight.codes = as_rows(w, input(c, INPUT_WEIGHT), "B", bytes_for(padded, w->bits));
    weight.scales = as_rows(w, input(c, INPUT_SCALES), "scales", w->blocks);
    weight.zero_points = weight_zero_points(c, w);
    weight.groups = input(c, INPUT_BLOCK_NUMBERS) ? read_groups(c, w) : NULL;
    if (weight.groups && !weight.zero_points) {
        weight.zero_points = ir_full_like(weight.scales, 1 << (w->bits - 1));
    }
    return ir_block_matmul(a, &weight);
}

static value matmul_by_blocks(const call *c)
{
    refuse_flag(c, "weight_prepacked");
    blocked_weight w = {.bits = code_bits(c, "bits"),
                        .columns = constant_size(c, positive_attribute(c, "N", 1)),
                        .depth = constant_size(c, positive_attribute(c, "K", 1)),
                        .block_size = constant_size(c, block_size_of(c))};
    w.blocks = dim_divide_up(w.depth, w.block_size);
    value a = ir_widen(input(c, 0));
    if (!require_rank(a, "A", 1, MAX_RANK)) {
        return &c->graph->invalid;
    }
    shape result = a->shape;
    if (!dim_equal(result.sizes[result.rank - 1], w.depth)) {
        return graph_fail(c->graph, "A is %s, but K is %" PRId64, shape_text(&result).characters,
                          w.depth->present);
    }
    if (!require_packed_bytes(input(c, INPUT_WEIGHT), "B")) {
        return &c->graph->invalid;
    }
    result.sizes[result.rank - 1] = w.columns;
    /* An empty weight stands for a projection that is left out. */
    value y = dim_is(element_count(input(c, INPUT_WEIGHT)), 0)
                  ? ir_broadcast(ir_scalar(a, 0), &result)
                  : times_weight(c, &w, a);
    value bias = input(c, INPUT_BIAS) ? ir_widen(input(c, INPUT_BIAS)) : NULL;
    return ir_cast(plus_bias(y, bias), input(c, 0)->type);
}

/* ---- MatMulBnb4 ---- */

/* In a shorter block, a scale would take more memory than its codes. */
enum {
    SHORTEST_BLOCK = 8
};

/* All `count` elements, as one row. */
static block_weight bitsandbytes_weight(const call *c, dim count)
{
    const int64_t kind = integer_attribute(c, "quant_type", 0);
    if (kind != 0 && kind != 1) {
        graph_fail(c->graph, "quant_type must be 0 (FP4) or 1 (NF4), but is %" PRId64, kind);
    }
    const block_weight w = {{4, block_size_of(c), .codebook = kind ? CODEBOOK_NF4 : CODEBOOK_FP4},
                            reshaped(input(c, 1), element_count(input(c, 1))),
                            .scales = reshaped(ir_widen(input(c, 2)), element_count(input(c, 2)))};
    (void)(require_packed_bytes(w.codes, "B") &&
           require_one_each(w.codes, "B", bytes_for(count, 4), "pairs of weights") &&
           require_one_each(w.scales, "absmax",
                            dim_divide_up(count, constant_size(c, w.format.size)), "blocks"));
    return w;
}

/* The blocks run on from one row to the next, so they are cut into smaller ones of this size, which
 * divides the depth. */
static block_weight cut_into_rows(const call *c, block_weight w, dim rows, dim depth, int64_t size)
{
    dim blocks = dim_divide_down(depth, constant_size(c, size));
    dim count = dim_multiply(rows, blocks);
    const dim parts[] = {w.scales->shape.sizes[0],
                         dim_minimum(constant_size(c, w.format.size / size), count)};
    const shape repeated = shape_from_dims(c->graph, COUNT_OF(parts), parts);
    value scales = ir_broadcast(ir_unsqueeze(w.scales, axis_bit(1)), &repeated);
    scales = ir_slice(reshaped(scales, element_count(scales)), 0, constant_size(c, 0), count, 1);
    w.scales = reshaped(scales, rows, blocks);
    w.codes = reshaped(w.codes, rows, bytes_for(depth, 4));
    w.format.size = size;
    return w;
}

static value bitsandbytes_matmul(const call *c)
{
    dim rows = constant_size(c, positive_attribute(c, "N", 1));
    dim depth = constant_size(c, positive_attribute(c, "K", 1));
    block_weight w = bitsandbytes_weight(c, dim_multiply(rows, depth));
    value a = ir_widen(input(c, 0));
    if (graph_has_failed(c->graph) || !require_rank(a, "A", 1, MAX_RANK)) {
        return &c->graph->invalid;
    }
    const bool is_transposed = flag_attribute(c, "transB", true);
    const int64_t size = smaller(w.format.size, depth->present & -depth->present);
    if (is_transposed && size >= SHORTEST_BLOCK &&
        dim_equal(a->shape.sizes[a->shape.rank - 1], depth)) {
        w = cut_into_rows(c, w, rows, depth, size);
        return ir_cast(ir_block_matmul(a, &w), input(c, 0)->type);
    }
    value weight = reshaped(ir_block_dequantize(&w, dim_multiply(rows, depth)), rows, depth);
    return ir_cast(ir_matmul(a, is_transposed ? ir_transpose(weight) : weight), input(c, 0)->type);
}

/* ---- GatherBlockQuantized ---- */

typedef struct blocked_table {
    int bits;    /* 8 unless a byte holds several numbers. */
    shape sizes; /* Counted in numbers. */
    int gathered_axis;
    int blocked_axis;
    dim block_size;
    shape blocks;
    value indices;   /* Not negative, and all within the table. */
    value is_inside; /* Whether each was, before it was replaced. */
} blocked_table;

static blocked_table read_table(const call *c)
{
    value data = input(c, 0);
    int rank = data->shape.rank;
    blocked_table t = {.bits = data->type == ONR_TYPE_UINT8 ? code_bits(c, "bits") : 8,
                       .sizes = data->shape,
                       .gathered_axis = axis_attribute(c, "gather_axis", 0, rank),
                       .blocked_axis = axis_attribute(c, "quantize_axis", 1, rank)};
    bool is_compact = type_is_compact_integer(data->type) || type_is_compact_float(data->type);
    if (data->type != ONR_TYPE_UINT8 && !is_compact) {
        graph_fail(c->graph,
                   "the data must be uint8, a narrower integer or a float of up to 8 bits, not %s",
                   onr_type_name(data->type));
    }
    if (graph_has_failed(c->graph)) {
        return t;
    }
    if (t.bits < 8 && (t.gathered_axis == rank - 1 || t.blocked_axis != rank - 1)) {
        graph_fail(c->graph, "the last axis of packed data must be quantize_axis, and cannot be "
                             "gather_axis");
    }
    t.sizes.sizes[rank - 1] = dim_times(t.sizes.sizes[rank - 1], 8 / t.bits);
    dim length = t.sizes.sizes[t.blocked_axis];
    bool is_whole = type_holds_fractions(data->type) && integer_attribute(c, "block_size", 1) == 0;
    t.block_size =
        is_whole ? dim_maximum(length, constant_size(c, 1)) : constant_size(c, block_size_of(c));
    t.blocks = t.sizes;
    t.blocks.sizes[t.blocked_axis] = dim_divide_up(length, t.block_size);
    return t;
}

/* The scales or zero points of the gathered numbers, one for each. */
static value gathered_blocks(const blocked_table *t, value x)
{
    graph *g = x->graph;
    value block_size = ir_size(g, t->block_size);
    if (t->gathered_axis == t->blocked_axis) {
        value numbers = ir_divide(t->indices, block_size);
        return ir_gather(x, t->gathered_axis, 1, &numbers);
    }
    x = ir_gather(x, t->gathered_axis, 1, &t->indices);
    int axis = t->blocked_axis;
    axis += axis > t->gathered_axis ? t->indices->shape.rank - 1 : 0;
    value numbers = ir_divide(ir_iota(g, t->sizes.sizes[t->blocked_axis]), block_size);
    return ir_gather(x, axis, 1, &numbers);
}

/* One for each block. */
static value table_scales(const call *c, const blocked_table *t)
{
    value scales = input(c, 2);
    if (!onr_type_is_floating(scales->type)) {
        return graph_fail(c->graph, "scales must be floating, not %s", onr_type_name(scales->type));
    }
    require_rank(scales, "scales", t->blocks.rank, t->blocks.rank);
    require_broadcasts_to(scales, "scales", &t->blocks);
    return ir_broadcast(scales, &t->blocks);
}

/* The same, but packed like the data. */
static value table_zero_points(const call *c, const blocked_table *t)
{
    value given = input(c, 3);
    onr_type type = input(c, 0)->type;
    if (!given) {
        value middle =
            ir_number(c->graph, ONR_TYPE_FLOAT32, type == ONR_TYPE_UINT8 ? 1 << (t->bits - 1) : 0);
        return ir_broadcast(middle, &t->blocks);
    }
    shape wanted = t->blocks;
    wanted.sizes[wanted.rank - 1] = bytes_for(wanted.sizes[wanted.rank - 1], t->bits);
    if (given->type != type || !shapes_equal(&given->shape, &wanted)) {
        return graph_fail(c->graph, "zero_points must be %s %s, but is %s %s", onr_type_name(type),
                          shape_text(&wanted).characters, onr_type_name(given->type),
                          shape_text(&given->shape).characters);
    }
    return given;
}

static value gathered(const blocked_table *t, value x)
{
    return ir_gather(x, t->gathered_axis, 1, &t->indices);
}

/* Zero where the index was out of range. */
static value only_inside(const blocked_table *t, value x)
{
    return graph_has_failed(x->graph)
               ? x
               : only_where(align_at_axis(t->is_inside, t->gathered_axis, x->shape.rank), x);
}

/* The usual form, an embedding table: whole rows are gathered, with the blocks along them. */
static value dequantized_rows(const call *c, const blocked_table *t)
{
    value data = input(c, 0);
    const compact_format *compact = compact_format_of(data->type);
    block_weight rows = {
        .format = {compact ? compact->bits : t->bits, .size = dim_value(t->block_size)}};
    rows.codes = gathered(t, data);
    rows.scales = ir_widen(gathered(t, table_scales(c, t)));
    if (input(c, 3) || (compact && compact->kind == COMPACT_UNSIGNED)) {
        rows.zero_points = gathered(t, table_zero_points(c, t));
    }
    /* An integer times a scale of zero is zero, but a float8 may be NaN. */
    const bool is_finite = !type_is_compact_float(data->type);
    rows.scales = is_finite ? only_inside(t, rows.scales) : rows.scales;
    value y = ir_block_dequantize(&rows, t->sizes.sizes[t->blocked_axis]);
    return is_finite ? y : only_inside(t, y);
}

static value dequantized_elements(const call *c, const blocked_table *t)
{
    value zero_points = gathered_blocks(t, table_zero_points(c, t));
    value scales = ir_widen(gathered_blocks(t, table_scales(c, t)));
    return only_inside(t, ir_dequantize_codes(gathered(t, input(c, 0)), zero_points, scales));
}

/* Only what is gathered is dequantized. Unlike Gather, it gives zeros for an index out of range. */
static value gather_blocks(const call *c)
{
    blocked_table t = read_table(c);
    value indices = as_indices(input(c, 1));
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    value zero = ir_scalar(indices, 0);
    value count = ir_size(c->graph, t.sizes.sizes[t.gathered_axis]);
    indices = ir_where(ir_binary(OP_LESS, indices, zero), ir_add(indices, count), indices);
    t.is_inside = ir_binary(OP_AND, ir_binary(OP_LESS_OR_EQUAL, zero, indices),
                            ir_binary(OP_LESS, indices, count));
    t.indices = ir_where(t.is_inside, indices, zero);
    const bool takes_rows = t.blocked_axis == t.sizes.rank - 1 && t.gathered_axis != t.blocked_axis;
    value y = takes_rows ? dequantized_rows(c, &t) : dequantized_elements(c, &t);
    return ir_cast(y, input(c, 2)->type);
}

const operator_row microsoft_block_operators[] = {
    {MICROSOFT("GatherBlockQuantized", ANY_TYPE, 3, 4, gather_blocks),
     .settings = INPUT(0) | INPUT(2),
     ATTRIBUTES(INT("bits"), INT("block_size"), INT("gather_axis"), INT("quantize_axis"))},
    {MICROSOFT("MatMulBnb4", FLOATING, 3, 3, bitsandbytes_matmul), .settings = INPUT(2),
     ATTRIBUTES(INT("K", REQUIRED), INT("N", REQUIRED), INT("block_size", REQUIRED),
                INT("quant_type", REQUIRED), INT("training_mode"), INT("transB"))},
    {MICROSOFT("MatMulNBits", FLOATING, 3, 6, matmul_by_blocks), .parameters = INPUT(INPUT_BIAS),
     .settings = INPUT(INPUT_SCALES) | INPUT(INPUT_ZERO_POINTS),
     ATTRIBUTES(INT("K", REQUIRED), INT("N", REQUIRED), INT("bits"), INT("block_size", REQUIRED),
                INT("accuracy_level"), INT("weight_prepacked"))},
    {0},
};
