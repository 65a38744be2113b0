/* No primitive is left to a reference kernel, in any common type. */
#include "graph/ops/fourier.h"
#include "graph/ops/window.h"
#include "kernels/backend.h"
#include "tests/kernels/fixture.h"

static const onr_type common_types[] = {
    ONR_TYPE_FLOAT32, ONR_TYPE_FLOAT16, ONR_TYPE_BFLOAT16, ONR_TYPE_FLOAT64, ONR_TYPE_INT8,
    ONR_TYPE_UINT8,   ONR_TYPE_INT16,   ONR_TYPE_UINT16,   ONR_TYPE_INT32,   ONR_TYPE_UINT32,
    ONR_TYPE_INT64,   ONR_TYPE_UINT64,  ONR_TYPE_BOOL,
};

/* Forms of a node that a family might take only some of: the axis, the rank, or the other type. */
enum {
    VARIANTS = 4
};

/* These have no step, or one that is the same on every back end. A composite with no kernel is
 * decomposed into primitives. */
static bool needs_a_kernel(opcode op)
{
    const bool is_structure = op >= OP_MARK && op <= OP_UPDATE;
    return !is_structure && !is_composite(op) && op != OP_INPUT && op != OP_CONSTANT &&
           op != OP_HOST_CALL && op != OP_INVALID;
}

static value pointwise_node(fixture *f, opcode op, value x)
{
    value y = fixture_typed_input(f, x->type, SIZES(5));
    value first = op == OP_WHERE ? fixture_typed_input(f, ONR_TYPE_BOOL, SIZES(4, 1)) : y;
    const value operands[] = {pointwise_rows[op].operand_count == 1 ? x : first, x, y};
    return ir_pointwise(op, operands, NULL);
}

static value windowed_node(fixture *f, opcode op, onr_type type, int rank)
{
    window over = {.rank = rank, .groups = 1};
    sizes image = {rank + 2, {2, 2}};
    for (int axis = 0; axis < rank; axis++) {
        image.of[axis + 2] = 3;
        over.kernel[axis] = 3;
        over.strides[axis] = over.dilations[axis] = 1;
        over.pads_before[axis] = over.pads_after[axis] = f->dims->one;
    }
    /* The input, the weight and the result all have this shape. */
    const value operands[] = {fixture_typed_input(f, type, image),
                              fixture_typed_input(f, type, image)};
    switch (op) {
    case OP_CONVOLUTION:
        return ir_convolution(operands[0], operands[1], &over);
    case OP_CONVOLUTION_INPUT_GRADIENT:
        return ir_convolution_input_gradient(operands[0], operands[1], &over,
                                             operands[0]->shape.sizes + 2);
    case OP_CONVOLUTION_WEIGHT_GRADIENT:
        return ir_convolution_weight_gradient(operands[0], operands[1], &over);
    case OP_SUM_POOL:
        return ir_sum_pool(operands[0], &over);
    default:
        break;
    }
    value pooled = ir_max_pool(operands[0], &over);
    if (op == OP_MAX_POOL || graph_has_failed(f->graph)) {
        return pooled;
    }
    recipe derivative = pooled->is;
    derivative.op = op;
    derivative.operand_count = 2;
    derivative.operands = operands;
    return graph_intern(f->graph, &derivative);
}

static value indexing_node(fixture *f, opcode op, value x, int variant)
{
    value index = fixture_typed_input(f, ONR_TYPE_INT64, SIZES(7));
    const value indices[] = {index, index};
    const int count = variant == 3 ? 2 : 1;
    if (op == OP_CHECK_LABELS) {
        return ir_check_labels(index, x->shape.sizes[0]);
    }
    if (op == OP_GATHER) {
        return ir_gather(x, variant % 3, count, indices);
    }
    return ir_scatter(op, x, fixture_typed_input(f, x->type, SIZES(1)), variant % 3, count,
                      indices);
}

/* NULL if this file has no case for the operator. */
static value node_along(fixture *f, opcode op, value x, int axis)
{
    const dim ones[] = {f->dims->one, f->dims->one, f->dims->one};
    dim batch = fixture_batched_input(f, SIZES(200))->shape.sizes[0];
    const shape column = shape_from_dims(f->graph, 2, (dim[]){element_count(x), ones[0]});
    switch (op) {
    case OP_SIZES:
        return ir_size_as(f->graph, x->type, batch);
    case OP_IOTA:
        return ir_cast(ir_iota(f->graph, batch), x->type);
    case OP_RANDOM:
        return ir_random(fixture_typed_input(f, ONR_TYPE_INT64, SIZES(2)), 0, x->type, &x->shape);
    case OP_PERMUTE:
        return ir_move_axis(x, axis, (axis + 1) % 3);
    case OP_SLICE:
        return ir_flip(x, axis);
    case OP_BROADCAST:
        return ir_broadcast(ir_slice(x, axis, ones[0], ones[0], 1), &x->shape);
    case OP_RESHAPE:
        return ir_reshape(ir_transpose(x), &column);
    case OP_PAD:
        return ir_pad(x, ones, ones, ir_scalar(x, 1));
    case OP_CONCAT:
        return ir_concat(2, (value[]){x, x}, axis);
    case OP_ARG_MINIMUM:
    case OP_ARG_MAXIMUM:
        return ir_arg_reduce(op, x, axis, axis == 1);
    case OP_SORTED_ORDER:
        return ir_sorted_order(x, axis, x->shape.sizes[0], axis == 1);
    case OP_CUMULATIVE_SUM:
    case OP_CUMULATIVE_PRODUCT:
        return ir_cumulative(op, x, axis);
    case OP_RECURRENCE:
        return ir_recurrence(x, x, axis);
    case OP_FOURIER:
        return ir_fourier(ir_unsqueeze(x, axis_bit(3)), &(fourier){batch, batch, 2, axis == 1});
    case OP_MATMUL:
        return ir_matmul(x, ir_transpose(x));
    default:
        return is_reduction(op) ? ir_reduce(op, x, axis_bit(axis)) : NULL;
    }
}

static value node_of(fixture *f, opcode op, onr_type type, int variant)
{
    value x = fixture_typed_input(f, type, SIZES(3, 4, 5));
    if (op == OP_CAST) {
        return ir_round(x, common_types[variant]);
    }
    if (is_pointwise(op)) {
        return pointwise_node(f, op, x);
    }
    if (is_windowed(op)) {
        return windowed_node(f, op, type, variant + 1);
    }
    return has_indices(op) ? indexing_node(f, op, x, variant) : node_along(f, op, x, variant % 3);
}

/* Returns false if the operator is not defined for the type. */
static bool check_plan(const backend *tuned, opcode op, onr_type type, int variant)
{
    fixture f = {0};
    fixture_open(&f, "%s of %s, variant %d", opcode_name(op), onr_type_name(type), variant);
    value x = node_of(&f, op, type, variant);
    const bool is_defined = x && !graph_has_failed(f.graph);
    if (is_defined) {
        fixture_check_steps(&f, x, tuned);
    }
    fixture_close(&f);
    return is_defined;
}

TEST(tuned_coverage, no_default_plan_holds_a_reference_kernel)
{
    const backend *tuned = NULL;
    REQUIRE_OK(cpu_backend("plain", &tuned));
    for (opcode op = 0; op < OPCODE_COUNT; op++) {
        const int variants = op == OP_CAST      ? (int)COUNT_OF(common_types)
                             : is_pointwise(op) ? 1
                                                : VARIANTS;
        int checked = 0;
        for (size_t t = 0; needs_a_kernel(op) && t < COUNT_OF(common_types); t++) {
            for (int variant = 0; variant < variants; variant++) {
                checked += check_plan(tuned, op, common_types[t], variant);
            }
        }
        CHECK_THAT(checked > 0 || !needs_a_kernel(op), "%s has no case", opcode_name(op));
    }
}
