/* Rotary embedding (RoPE), with its decomposition. */
#include "graph/build.h"
#include "graph/composites/attention.h"
#include "graph/rules.h"

static void infer_rotary(node *n)
{
    (void)(require_floating(n) && require_same_type(n, operand(n, 1)) &&
           require_same_type(n, operand(n, 2)));
}

/* The columns of a table that make the first, or the second, of each pair. */
static value table_for(value n, int index, int half)
{
    value columns = operand(n, index);
    if (n->is.integers[0] != ROTARY_WIDE_TABLES) {
        return columns;
    }
    dim pairs =
        dim_divide_down(columns->shape.sizes[last_axis(n)], dim_constant(n->graph->dims, 2));
    return ir_slice(columns, last_axis(n), dim_times(pairs, half), pairs, 1);
}

static value decompose_rotary(value n)
{
    dim_table *dims = n->graph->dims;
    const int last = last_axis(n);
    const bool is_interleaved = n->is.integers[0] == ROTARY_INTERLEAVED;
    const int64_t step = is_interleaved ? 2 : 1;
    value x = operand(n, 0);
    dim pairs = table_for(n, 1, 0)->shape.sizes[last];
    value first = ir_slice(x, last, dim_constant(dims, 0), pairs, step);
    value second = ir_slice(x, last, is_interleaved ? dims->one : pairs, pairs, step);
    value real = ir_subtract(ir_multiply(first, table_for(n, 1, 0)),
                             ir_multiply(second, table_for(n, 2, 0)));
    value imaginary =
        ir_add(ir_multiply(first, table_for(n, 2, 1)), ir_multiply(second, table_for(n, 1, 1)));
    const int pair_axis = is_interleaved ? last + 1 : last;
    const value halves[] = {ir_unsqueeze(real, axis_bit(pair_axis)),
                            ir_unsqueeze(imaginary, axis_bit(pair_axis))};
    shape rotated = x->shape;
    rotated.sizes[last] = dim_times(pairs, 2);
    const value parts[] = {ir_reshape(ir_concat(2, halves, pair_axis), &rotated),
                           ir_slice(x, last, rotated.sizes[last],
                                    dim_subtract(x->shape.sizes[last], rotated.sizes[last]), 1)};
    return ir_concat(2, parts, last);
}

/* A rotation's transpose turns the other way. */
static value rotary_vjp(value n, int index, value g)
{
    const rotary_form form = (rotary_form)n->is.integers[0];
    return index == 0 && form != ROTARY_WIDE_TABLES
               ? ir_rotary(g, operand(n, 1), ir_unary(OP_NEGATE, operand(n, 2)), form)
               : vjp_by_decomposition(n, index, g);
}

const rules rotary_rules = {.name = "rotary",
                            .infer = infer_rotary,
                            .decompose = decompose_rotary,
                            .integers_label = "form",
                            .jvp = jvp_by_decomposition,
                            .vjp = rotary_vjp};

value ir_rotary(value x, value cosines, value sines, rotary_form form)
{
    const value operands[] = {x, cosines, sines};
    return ir_node(x->graph, &(recipe){.op = OP_ROTARY,
                                       .operand_count = COUNT_OF(operands),
                                       .operands = operands,
                                       .integer_count = 1,
                                       .integers = &(int64_t){form}});
}
