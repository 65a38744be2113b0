#include "graph/composites/block_matmul.h"

#include "graph/build.h"
#include "graph/rules.h"

block_format block_format_of(value block_matmul)
{
    const int64_t *integers = block_matmul->is.integers;
    return (block_format){(int)integers[0], integers[1], integers[2]};
}

value ir_unpack_codes(value bytes, int bits, dim count)
{
    graph *g = bytes->graph;
    if (bits == 8 || graph_has_failed(g)) {
        return bytes;
    }
    int last = bytes->shape.rank - 1;
    dim per_byte = dim_constant(g->dims, 8 / bits);
    value shifts = ir_times(ir_cast(ir_iota(g, per_byte), bytes->type), bits);
    value shifted = ir_binary(OP_SHIFT_RIGHT, ir_unsqueeze(bytes, axis_bit(last + 1)), shifts);
    value codes = ir_binary(OP_BIT_AND, shifted, ir_scalar(bytes, (1 << bits) - 1));
    shape joined = bytes->shape;
    joined.sizes[last] = dim_multiply(joined.sizes[last], per_byte);
    return ir_slice(ir_reshape(codes, &joined), last, dim_constant(g->dims, 0), count, 1);
}

value ir_dequantize_codes(value codes, value zero_points, value scales)
{
    value steps = ir_subtract(ir_cast(codes, scales->type), ir_cast(zero_points, scales->type));
    return ir_multiply(steps, scales);
}

static void infer_block_matmul(node *n)
{
    if (require_floating(n) && require_floating(operand(n, BLOCK_SCALES))) {
        n->shape.sizes[n->shape.rank - 1] = operand(n, BLOCK_CODES)->shape.sizes[0];
    }
}

/* To broadcast against [columns, blocks, block size]. */
static value zero_points_of(value n, int bits, dim blocks)
{
    if (n->is.operand_count <= BLOCK_ZERO_POINTS) {
        return ir_integer(n->graph, ONR_TYPE_UINT8, 1 << (bits - 1));
    }
    value given = operand(n, BLOCK_ZERO_POINTS);
    return ir_unsqueeze(
        given->type == ONR_TYPE_UINT8 ? ir_unpack_codes(given, bits, blocks) : given, axis_bit(2));
}

static value decompose_block_matmul(value n)
{
    graph *g = n->graph;
    const block_format format = block_format_of(n);
    value a = operand(n, 0);
    value scales = ir_cast(operand(n, BLOCK_SCALES), n->type);
    shape blocks = scales->shape;
    shape_append(g, &blocks, dim_constant(g->dims, format.size));
    shape rows = scales->shape;
    rows.sizes[1] = dim_times(rows.sizes[1], format.size);

    value codes = ir_unpack_codes(operand(n, BLOCK_CODES), format.bits, rows.sizes[1]);
    value weight = ir_dequantize_codes(ir_reshape(codes, &blocks),
                                       zero_points_of(n, format.bits, blocks.sizes[1]),
                                       ir_unsqueeze(scales, axis_bit(2)));
    weight = ir_slice(ir_reshape(weight, &rows), 1, dim_constant(g->dims, 0),
                      a->shape.sizes[a->shape.rank - 1], 1);
    return ir_matmul(a, ir_transpose(weight));
}

const rules block_matmul_rules = {.name = "block_matmul",
                                  .infer = infer_block_matmul,
                                  .decompose = decompose_block_matmul,
                                  .integers_label = "format",
                                  .jvp = jvp_by_decomposition,
                                  .vjp = vjp_by_decomposition};

value ir_block_matmul(value a, value codes, value scales, value zero_points, block_format format)
{
    const value operands[] = {a, codes, scales, zero_points};
    const int64_t integers[] = {format.bits, format.size, format.allows_int8};
    return ir_node(a->graph, &(recipe){.op = OP_BLOCK_MATMUL,
                                       .operand_count = zero_points ? 4 : 3,
                                       .operands = operands,
                                       .integer_count = COUNT_OF(integers),
                                       .integers = integers});
}
