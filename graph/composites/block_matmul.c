#include "graph/composites/block_matmul.h"

#include <string.h>

#include "base/tensor/compact_types.h"
#include "graph/build.h"
#include "graph/rules.h"

/* ---- Codes ---- */

const float *codebook_levels(codebook which)
{
    /* NF4's levels are quantiles of a normal distribution. */
    static const float levels[][CODEBOOK_LEVELS] = {
        [CODEBOOK_FP4] = {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, -0.0F,
                          -1.0F / 192, -2.0F / 3, -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F},
        [CODEBOOK_NF4] = {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
                          -0.091050036F, 0, 0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F,
                          0.44070983F, 0.562617F, 0.72295684F, 1},
    };
    return which == CODEBOOK_NONE ? NULL : levels[which];
}

/* The first `count` elements of the last two axes, as one. */
static value joined(value x, dim count)
{
    graph *g = x->graph;
    if (graph_has_failed(g)) {
        return x;
    }
    const int last = x->shape.rank - 2;
    shape rows = shape_from_dims(g, last, x->shape.sizes);
    shape_append(g, &rows, shape_product(g, &x->shape, last, last + 2));
    return ir_slice(ir_reshape(x, &rows), last, dim_constant(g->dims, 0), count, 1);
}

/* With a further axis for the codes of a byte, the lowest first. */
static value split_bytes(value bytes, int bits)
{
    graph *g = bytes->graph;
    value shifts =
        ir_times(ir_cast(ir_iota(g, dim_constant(g->dims, 8 / bits)), bytes->type), bits);
    value shifted =
        ir_binary(OP_SHIFT_RIGHT, ir_unsqueeze(bytes, axis_bit(bytes->shape.rank)), shifts);
    return ir_binary(OP_BIT_AND, shifted, ir_scalar(bytes, (1 << bits) - 1));
}

value ir_unpack_codes(value bytes, int bits, dim count)
{
    return joined(split_bytes(bytes, bits), count);
}

value ir_dequantize_codes(value codes, value zero_points, value scales)
{
    value steps = ir_subtract(ir_cast(codes, scales->type), ir_cast(zero_points, scales->type));
    return ir_multiply(steps, scales);
}

static value levels_of(const block_weight *w, dim depth)
{
    graph *g = w->codes->graph;
    onr_tensor *stored = NULL;
    if (tensor_allocate(ONR_TYPE_FLOAT32, 1, &(int64_t){CODEBOOK_LEVELS}, &stored) != ONR_OK) {
        return graph_fail_memory(g);
    }
    memcpy(stored->data, codebook_levels(w->format.codebook), tensor_bytes(stored));
    value levels = ir_constant(g, stored);
    onr_tensor_release(stored);
    value pairs = ir_flip(split_bytes(w->codes, w->format.bits), w->codes->shape.rank);
    value codes = ir_cast(joined(pairs, depth), ONR_TYPE_INT64);
    return ir_gather(levels, 0, 1, &codes);
}

/* Codes or zero points, one in each element. */
static value unpacked(const block_weight *w, value x, dim count)
{
    return x->type == ONR_TYPE_UINT8 && w->format.bits < 8
               ? ir_unpack_codes(x, w->format.bits, count)
               : ir_slice(x, last_axis(x), dim_constant(count->table, 0), count, 1);
}

/* ---- Nodes ---- */

value block_weight_node(opcode op, value a, const block_weight *w, value experts, dim depth)
{
    const value given[] = {a, w->codes, w->scales, w->zero_points, w->groups, experts};
    value operands[COUNT_OF(given)];
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(given); i++) {
        operands[count] = given[i];
        count += given[i] != NULL;
    }
    const block_format f = w->format;
    const int64_t integers[] = {f.bits, f.size, f.allows_int8, f.codebook};
    return ir_node(w->codes->graph, &(recipe){.op = op,
                                              .operand_count = count,
                                              .operands = operands,
                                              .integer_count = COUNT_OF(integers),
                                              .integers = integers,
                                              .size_count = depth ? 1 : 0,
                                              .sizes = &depth});
}

value ir_block_dequantize(const block_weight *weight, dim depth)
{
    return block_weight_node(OP_BLOCK_DEQUANTIZE, NULL, weight, NULL, depth);
}

value ir_block_matmul(value a, const block_weight *weight)
{
    return block_weight_node(OP_BLOCK_MATMUL, a, weight, NULL, NULL);
}

block_weight block_weight_of(value x)
{
    const int64_t *integers = x->is.integers;
    const int first = x->is.op != OP_BLOCK_DEQUANTIZE;
    const value *parts = x->is.operands + first;
    const int count = x->is.operand_count - first - (x->is.op == OP_EXPERT_BLOCK_MATMUL);
    return (block_weight){{(int)integers[0], integers[1], integers[2], (codebook)integers[3]},
                          parts[0],
                          parts[1],
                          count > 2 ? parts[2] : NULL,
                          count > 3 ? parts[3] : NULL};
}

/* ---- Dequantization ---- */

static void infer_block_dequantize(node *n)
{
    value scales = block_weight_of(n).scales;
    if (require_floating(scales)) {
        n->type = scales->type;
        n->shape.sizes[last_axis(n)] = n->is.sizes[0];
    }
}

int block_default_zero_point(const block_weight *w)
{
    const compact_format *compact = compact_format_of(w->codes->type);
    const bool is_unsigned =
        compact ? compact->kind == COMPACT_UNSIGNED : w->codes->type == ONR_TYPE_UINT8;
    return is_unsigned && !w->format.codebook ? 1 << (w->format.bits - 1) : 0;
}

/* One for each block. */
static value zero_points_of(const block_weight *w)
{
    if (w->zero_points) {
        return unpacked(w, w->zero_points, w->scales->shape.sizes[last_axis(w->scales)]);
    }
    return ir_full_like(w->scales, block_default_zero_point(w));
}

/* [..., blocks, block size] */
static value cut_into_blocks(const block_weight *w, value numbers)
{
    graph *g = numbers->graph;
    const int last = last_axis(w->scales);
    dim depth = numbers->shape.sizes[last];
    shape blocks = w->scales->shape;
    shape_append(g, &blocks, dim_minimum(dim_constant(g->dims, w->format.size), depth));
    dim before[MAX_RANK];
    dim after[MAX_RANK];
    for (int axis = 0; axis <= last; axis++) {
        before[axis] = after[axis] = dim_constant(g->dims, 0);
    }
    after[last] = dim_subtract(shape_product(g, &blocks, last, blocks.rank), depth);
    return ir_reshape(ir_pad(numbers, before, after, ir_scalar(numbers, 0)), &blocks);
}

static value decompose_block_dequantize(value n)
{
    const block_weight w = block_weight_of(n);
    const int last = last_axis(n);
    dim depth = n->is.sizes[0];
    value numbers = w.format.codebook ? levels_of(&w, depth) : unpacked(&w, w.codes, depth);
    value zero_points = zero_points_of(&w);
    if (w.groups) {
        return ir_dequantize_codes(numbers, ir_gather(zero_points, last, 1, &w.groups),
                                   ir_gather(w.scales, last, 1, &w.groups));
    }
    const axis_set within = axis_bit(last + 1);
    return joined(ir_dequantize_codes(cut_into_blocks(&w, ir_cast(numbers, n->type)),
                                      ir_unsqueeze(zero_points, within),
                                      ir_unsqueeze(w.scales, within)),
                  depth);
}

const rules block_dequantize_rules = {.name = "block_dequantize",
                                      .infer = infer_block_dequantize,
                                      .decompose = decompose_block_dequantize,
                                      .integers_label = "format",
                                      .jvp = jvp_by_decomposition,
                                      .vjp = vjp_by_decomposition};

/* ---- Matmul ---- */

static void infer_block_matmul(node *n)
{
    const block_weight w = block_weight_of(n);
    if (require_floating(n) && require_floating(w.scales)) {
        n->shape.sizes[last_axis(n)] = w.codes->shape.sizes[0];
    }
}

static value dequantized_weight(value n, dim depth)
{
    block_weight w = block_weight_of(n);
    w.scales = ir_cast(w.scales, n->type);
    return ir_block_dequantize(&w, depth);
}

static dim depth_of(value n)
{
    return operand(n, 0)->shape.sizes[last_axis(n)];
}

static value decompose_block_matmul(value n)
{
    return ir_matmul(operand(n, 0), ir_transpose(dequantized_weight(n, depth_of(n))));
}

/* Through the decomposition, a dequantized weight would be kept for the backward pass. */
static value block_matmul_vjp(value n, int index, value g)
{
    const block_weight w = block_weight_of(n);
    return index == 0 ? block_weight_node(OP_BLOCK_MATMUL_GRADIENT, g, &w, NULL, depth_of(n))
                      : vjp_by_decomposition(n, index, g);
}

const rules block_matmul_rules = {.name = "block_matmul",
                                  .infer = infer_block_matmul,
                                  .decompose = decompose_block_matmul,
                                  .integers_label = "format",
                                  .jvp = jvp_by_decomposition,
                                  .vjp = block_matmul_vjp};

static void infer_block_matmul_gradient(node *n)
{
    n->shape.sizes[last_axis(n)] = n->is.sizes[0];
}

static value decompose_block_matmul_gradient(value n)
{
    return ir_matmul(operand(n, 0), dequantized_weight(n, n->is.sizes[0]));
}

const rules block_matmul_gradient_rules = {
    "block_matmul_gradient", infer_block_matmul_gradient, DERIVATIVES_BY_DECOMPOSITION,
    .decompose = decompose_block_matmul_gradient, .integers_label = "format"};
