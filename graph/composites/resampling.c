#include "graph/composites/resampling.h"

#include "graph/build.h"
#include "graph/rules.h"

static void infer_resample(node *n)
{
    n->shape.sizes[n->is.integers[0]] = operand(n, 1)->shape.sizes[0];
}

static value decompose_resample(value n)
{
    const int axis = (int)n->is.integers[0];
    value places = operand(n, 1);
    value read = ir_gather(operand(n, 0), axis, 1, &places);
    if (n->is.operand_count == 2) {
        return read;
    }
    const axis_set later = axes_between(2, n->shape.rank + 1 - axis);
    value is_read = ir_binary(OP_LESS_OR_EQUAL, ir_scalar(places, 0), places);
    read = only_where(ir_unsqueeze(is_read, later), read);
    value weights = ir_unsqueeze(operand(n, 2), later);
    const axis_set taps = axis_bit(axis + 1);
    return ir_squeeze(ir_reduce(OP_REDUCE_SUM, ir_multiply(read, weights), taps), taps);
}

const rules resample_rules = {.name = "resample",
                              .infer = infer_resample,
                              .decompose = decompose_resample,
                              .integers_label = "axis",
                              .jvp = jvp_by_decomposition,
                              .vjp = vjp_by_decomposition};

value ir_resample(value x, int axis, value places, value weights)
{
    return ir_node(x->graph, &(recipe){.op = OP_RESAMPLE,
                                       .operand_count = weights ? 3 : 2,
                                       .operands = (const value[]){x, places, weights},
                                       .integer_count = 1,
                                       .integers = &(int64_t){axis}});
}

static void infer_sample(node *n)
{
    const dim sizes[] = {n->shape.sizes[0], operand(n, 1)->shape.sizes[1], n->shape.sizes[3]};
    n->shape = shape_from_dims(n->graph, 3, sizes);
}

/* Each image is padded with a last row and column of zeros, which the index -1 selects. */
static value decompose_sample(value n)
{
    value x = operand(n, 0);
    dim zero = dim_constant(n->graph->dims, 0);
    dim one = n->graph->dims->one;
    const dim before[] = {zero, zero, zero, zero};
    const dim after[] = {zero, one, one, zero};
    const value indices[] = {ir_unsqueeze(ir_iota(n->graph, x->shape.sizes[0]), axes_between(1, 4)),
                             ir_unsqueeze(operand(n, 1), axis_bit(3)),
                             ir_unsqueeze(operand(n, 2), axis_bit(2))};
    value read = ir_gather(ir_pad(x, before, after, ir_scalar(x, 0)), 0, 3, indices);
    value weights = ir_multiply(ir_unsqueeze(operand(n, 3), axis_bit(3) | axis_bit(4)),
                                ir_unsqueeze(operand(n, 4), axis_bit(2) | axis_bit(4)));
    const axis_set taps = axes_between(2, 4);
    return ir_squeeze(ir_reduce(OP_REDUCE_SUM, ir_multiply(read, weights), taps), taps);
}

const rules sample_rules = {.name = "sample",
                            .infer = infer_sample,
                            .decompose = decompose_sample,
                            .jvp = jvp_by_decomposition,
                            .vjp = vjp_by_decomposition};

value ir_sample(value x, const value places[2], const value weights[2])
{
    const value operands[] = {x, places[0], places[1], weights[0], weights[1]};
    return ir_node(x->graph, &(recipe){.op = OP_SAMPLE, .operand_count = 5, .operands = operands});
}
