/* Each JVP and VJP rule against central differences, in double, in both modes and to the second
 * order. */
#include <math.h>

#include "graph/autodiff/autodiff.h"
#include "graph/composites/attention.h"
#include "graph/composites/expert_matmul.h"
#include "graph/composites/linear_algebra.h"
#include "graph/composites/quantized.h"
#include "graph/composites/recurrent.h"
#include "graph/composites/regions.h"
#include "graph/composites/resampling.h"
#include "graph/composites/training.h"
#include "graph/composites/windows.h"
#include "graph/ops/fourier.h"
#include "graph/ops/loop.h"
#include "graph/ops/padding.h"
#include "graph/ops/window.h"
#include "graph/rules.h"
#include "kernels/reference/reference.h"
#include "runtime/evaluate.h"
#include "tests/graph/workbench.h"

enum {
    VARIABLES = 4,
    ELEMENTS = 400
};

static const compiler plain = {&reference_backend, &reference_backend, .optimizes = false};
static const compiler optimising = {&reference_backend, &reference_backend, .optimizes = true};
static bool is_covered[OPCODE_COUNT];

/* Values in (0.1, 0.9) with no ties. */
static double scattered(int64_t variable, int64_t index)
{
    return 0.1 + 0.8 * fmod(0.6180339887 * (double)(index * VARIABLES + variable + 1), 1);
}

static double direction(int64_t variable, int64_t index)
{
    return sin(1.3 * (double)index + (double)variable + 0.4);
}

static value filled(graph *g, const shape *s, double (*element)(int64_t, int64_t), int64_t variable)
{
    int64_t sizes[MAX_RANK];
    onr_tensor *tensor = NULL;
    REQUIRE(shape_is_static(s, sizes));
    REQUIRE_OK(onr_tensor_create(ONR_TYPE_FLOAT64, s->rank, sizes, &tensor));
    for (int64_t i = 0; i < tensor->count; i++) {
        ((double *)tensor->data)[i] = element(variable, i);
    }
    value constant = ir_constant(g, tensor);
    onr_tensor_release(tensor);
    return constant;
}

/* Every variable is a vector, of which a case takes as much as it needs. */
static value xs[VARIABLES];

static graph *open_variables(void)
{
    graph *g = workbench_open();
    shape vector = shape_from_sizes(g, 1, &(int64_t){ELEMENTS});
    for (int i = 0; i < VARIABLES; i++) {
        xs[i] = ir_input(g, i, ONR_TYPE_FLOAT64, &vector);
    }
    return g;
}

static value take(int variable, int rank, const int64_t *sizes)
{
    graph *g = xs[0]->graph;
    shape s = shape_from_sizes(g, rank, sizes);
    dim count = shape_product(g, &s, 0, rank);
    return ir_reshape(ir_slice(xs[variable], 0, dim_constant(g->dims, 0), count, 1), &s);
}

#define X(variable, ...) \
    take(variable, COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

static value total(value x)
{
    return ir_sum_to(x, &x->graph->invalid.shape);
}

/* A scalar, with the variables moved by `step` along their directions. */
static double value_at(const compiler *how, value scalar, double step)
{
    onr_tensor *inputs[VARIABLES];
    for (int i = 0; i < VARIABLES; i++) {
        REQUIRE_OK(onr_tensor_create(ONR_TYPE_FLOAT64, 1, &(int64_t){ELEMENTS}, &inputs[i]));
        for (int j = 0; j < ELEMENTS; j++) {
            ((double *)inputs[i]->data)[j] = scattered(i, j) + step * direction(i, j);
        }
    }
    onr_tensor *result = NULL;
    REQUIRE_OK(graph_status(scalar->graph));
    REQUIRE_OK(evaluate(how, NULL, (const onr_tensor **)inputs, &scalar, 1, &result));
    double number = tensor_double(result, 0);
    onr_tensor_release(result);
    for (int i = 0; i < VARIABLES; i++) {
        onr_tensor_release(inputs[i]);
    }
    return number;
}

/* Checks the directional derivative of a scalar, and sets it as forward mode and reverse mode each
 * build it. */
static void check_derivative(const char *name, value scalar, value derivatives[2])
{
    graph *g = scalar->graph;
    value_list order = walk(g, &scalar, 1, NULL, NULL);
    for (size_t i = 0; i < order.count; i++) {
        is_covered[order.items[i]->is.op] |= !order.items[i]->is_constant;
    }
    array_free(&order);

    value directions[VARIABLES];
    value gradients[VARIABLES];
    ir_gradients(scalar, NULL, VARIABLES, xs, gradients);
    derivatives[1] = ir_scalar(scalar, 0);
    for (int i = 0; i < VARIABLES; i++) {
        directions[i] = filled(g, &xs[i]->shape, direction, i);
        derivatives[1] = add_derivatives(
            derivatives[1], gradients[i] ? total(ir_multiply(gradients[i], directions[i])) : NULL);
    }
    derivatives[0] =
        add_derivatives(ir_scalar(scalar, 0), ir_tangent(scalar, VARIABLES, xs, directions));

    const double step = 1e-6;
    double measured =
        (value_at(&plain, scalar, step) - value_at(&plain, scalar, -step)) / (2 * step);
    for (int mode = 0; mode < 4; mode++) {
        double computed = value_at(mode < 2 ? &plain : &optimising, derivatives[mode % 2], 0);
        CHECK_THAT(fabs(computed - measured) <= 1e-6 * (1 + fabs(measured)),
                   "%s, %s: computed %.9g, measured %.9g", name, mode % 2 ? "reverse" : "forward",
                   computed, measured);
    }
}

/* The sine gives even a linear node a second derivative. */
static void check(const char *name, value y)
{
    value derivatives[2];
    value ignored[2];
    REQUIRE_OK(graph_status(y->graph));
    check_derivative(name,
                     total(ir_unary(OP_SIN, ir_add(y, filled(y->graph, &y->shape, direction, 7)))),
                     derivatives);
    check_derivative(name, derivatives[0], ignored);
    check_derivative(name, derivatives[1], ignored);
}

static value stretched(value x, double scale, double shift)
{
    return ir_add(ir_multiply(x, ir_scalar(x, scale)), ir_scalar(x, shift));
}

static void check_pointwise_row(opcode op)
{
    const pointwise_row *row = &pointwise_rows[op];
    (void)open_variables();
    bool is_bounded = op == OP_ASIN || op == OP_ACOS || op == OP_ATANH || op == OP_TAN;
    bool is_positive =
        op == OP_SQRT || op == OP_LOG || op == OP_ACOSH || op == OP_POWER || op == OP_RECIPROCAL;
    value x = X(0, 3, 1, 7);
    x = is_bounded ? x : stretched(x, is_positive ? 1 : 10, is_positive ? 1 : -5);
    value operands[] = {x, stretched(X(1, 2, 7), 1, 1), X(2, 3, 2, 1)};
    if (row->typing == TYPING_SELECTION) {
        operands[0] = ir_binary(OP_LESS, x, ir_scalar(x, 0));
    }
    check(row->name, ir_pointwise(op, operands, NULL));
    if (row->scalar_count > 0) {
        check(row->name, ir_pointwise(op, operands, (double[]){0.3, 1.7}));
    }
}

static void check_movement(void)
{
    graph *g = open_variables();
    dim one = g->dims->one;
    dim two = dim_constant(g->dims, 2);
    dim minus_one = dim_constant(g->dims, -1);
    value x = X(0, 2, 3, 5);
    shape wide = shape_from_sizes(g, 4, (int64_t[]){2, 3, 4, 5});
    check("permute", ir_permute(x, (int64_t[]){2, 0, 1}));
    check("slice", ir_slice(ir_slice(x, 2, dim_plus(two, 2), two, -3), 1, one, two, 1));
    check("broadcast", ir_broadcast(X(0, 3, 1, 5), &wide));
    check("pad", ir_pad(x, (dim[]){one, minus_one, two}, (dim[]){minus_one, two, one}, X(1, 1)));
    check("reflection", ir_pad_from_inside(x, PAD_REFLECT, (dim[]){one, minus_one, two},
                                           (dim[]){minus_one, two, one}));
    check("triangle", ir_triangle(x, ir_size(g, one), true));
    check("concat", ir_concat(4, (value[]){x, X(1, 2, 1, 5), ir_full_like(x, 1), x}, 1));
    check("mark", ir_variable(x));
    check("relay", ir_relay(x, &x->shape));

    value repeats = ir_binary(OP_REMAINDER, ir_iota(g, dim_constant(g->dims, 5)), ir_size(g, two));
    const value pair[] = {repeats, ir_unsqueeze(ir_iota(g, two), axis_bit(1))};
    check("gather", ir_gather(x, 1, 1, &repeats));
    check("gather by two", ir_gather(x, 0, 2, pair));
    for (opcode op = OP_SCATTER_ADD; op <= OP_SCATTER_REPLACE; op++) {
        check(opcode_name(op), ir_scatter(op, x, X(1, 2, 5, 5), 1, 1, &repeats));
        check(opcode_name(op), ir_scatter(op, x, X(1, 5, 1), 0, 2, pair));
    }
    shape overlapping = shape_from_sizes(g, 2, (int64_t[]){4, 3});
    const dim strides[] = {two, minus_one};
    check("as_strided", ir_as_strided(x, &overlapping, strides, two));
    check("as_strided_scatter", ir_as_strided_scatter(x, X(1, 4, 3), &overlapping, strides, two));
}

static void check_matmuls_and_reductions(void)
{
    (void)open_variables();
    for (opcode op = OP_REDUCE_SUM; op <= OP_REDUCE_MAXIMUM; op++) {
        check(opcode_name(op), ir_reduce(op, X(0, 2, 3, 2), axis_bit(0) | axis_bit(2)));
    }
    check("batched matmul", ir_matmul(X(0, 2, 1, 3, 4), X(1, 3, 4, 2)));
    check("matmul by a weight", ir_matmul(X(0, 2, 3, 4), X(1, 4, 2)));
    check("matmul by a transposed weight", ir_matmul(X(0, 2, 3, 4), ir_transpose(X(1, 2, 4))));
    check("matmul of vectors", ir_matmul(X(0, 4), X(1, 4)));
}

static void check_cumulative(void)
{
    graph *g = open_variables();
    value x = X(0, 2, 5, 3);
    check("cumulative_sum", ir_cumulative(OP_CUMULATIVE_SUM, x, 1));
    check("cumulative_product", ir_cumulative(OP_CUMULATIVE_PRODUCT, x, 1));
    check("recurrence", ir_recurrence(x, X(1, 5, 1), 1));

    /* The second, fourth and sixth elements are exactly zero, and still vary. */
    value row = X(0, 6);
    value parity =
        ir_binary(OP_REMAINDER, ir_iota(g, row->shape.sizes[0]), ir_integer(g, ONR_TYPE_INT64, 2));
    value offsets = ir_multiply(filled(g, &row->shape, scattered, 0), ir_cast(parity, row->type));
    value with_zeros = ir_subtract(row, offsets);
    CHECK_NEAR(value_at(&plain, ir_reduce(OP_REDUCE_MINIMUM, with_zeros, 1), 0), 0, 0);
    check("product over zeros", ir_cumulative(OP_CUMULATIVE_PRODUCT, with_zeros, 0));
}

static void check_transforms(void)
{
    graph *g = open_variables();
    for (int form = 0; form < 8; form++) {
        const fourier wanted = {dim_constant(g->dims, 6), dim_constant(g->dims, 4), 1 + form % 2,
                                form >= 4};
        check("fourier", ir_fourier(X(0, 2, 5, 1 + form / 2 % 2), &wanted));
    }
    value positions = ir_iota(g, dim_constant(g->dims, 3));
    value is_diagonal = ir_binary(OP_EQUAL, positions, ir_unsqueeze(positions, axis_bit(1)));
    value regular = ir_add(X(0, 2, 3, 3), ir_times(ir_cast(is_diagonal, ONR_TYPE_FLOAT64), 2));
    check("determinant", ir_determinant(regular));
    check("inverse", ir_inverse(regular));
    check("squared_distances", ir_squared_distances(X(0, 2, 3), X(1, 4, 3)));
}

static void check_windows(void)
{
    graph *g = open_variables();
    dim zero = dim_constant(g->dims, 0);
    dim one = g->dims->one;
    const window over = {2, 2, {2, 3}, {2, 1}, {1, 2}, {one, zero}, {one, one}};
    value x = X(0, 2, 4, 5, 6);
    check("convolution", ir_convolution(x, X(1, 6, 2, 2, 3), &over));
    check("max_pool", ir_max_pool(x, &over));
    check("sum_pool", ir_sum_pool(x, &over));
    check("col2im", ir_col2im(X(0, 2, 12, 3, 3), &over, x->shape.sizes + 2));
}

static void check_resampling(void)
{
    graph *g = open_variables();
    value counted = ir_iota(g, dim_constant(g->dims, 12));
    value places = ir_binary(OP_REMAINDER, ir_times(counted, 5), ir_scalar(counted, 3));
    value x = X(0, 2, 3, 3);
    const resampled_axis chosen = {1, ir_unsqueeze(places, axis_bit(0)), NULL};
    check("chosen", ir_resample(x, 1, &chosen));
    const resampled_axis axes[] = {{1, ir_reshape(places, &X(1, 2, 6)->shape), X(1, 2, 6)},
                                   {2, ir_reshape(places, &X(2, 3, 4)->shape), X(2, 3, 4)}};
    check("resample", ir_resample(x, 2, axes));
    const value positions[] = {ir_plus(X(1, 2, 3), 0.5), X(2, 2, 3)};
    value image = X(0, 2, 2, 3, 2);
    check("linear", ir_sample(image, positions, X(3, 2, 3), &(sampler){.mode = SAMPLE_LINEAR}));
    check("cubic",
          ir_sample(image, positions, NULL, &(sampler){SAMPLE_CUBIC, PAD_BY_REFLECTION, true}));
    dim two = dim_constant(g->dims, 2);
    value first = ir_times(ir_unary(OP_ABS, X(1, 2, 2)), 0.25);
    const regions r = {ir_iota(g, two), first, ir_full_like(first, 0.3), ir_full_like(first, 2)};
    check("regions", ir_pool_regions(image, &r, REGION_MEAN_OF_SAMPLES, (const int64_t[]){2, 1}, 1,
                                     (const dim[]){two, two, two}));
}

static void check_composites(void)
{
    (void)open_variables();
    value x = X(0, 2, 3, 4);
    check("softmax", ir_softmax(x, 1));
    check("log_softmax", ir_log_softmax(x, 2));
    check("layer_norm", ir_layer_norm(x, X(1, 3, 4), X(2, 4), 1, 1e-3));
    check("rms_norm", ir_rms_norm(x, X(1, 4), 2, 1e-3));
    check("attention",
          ir_attention(X(0, 2, 2, 3, 4), X(1, 2, 1, 5, 4), X(2, 2, 1, 5, 2), X(3, 5), 1.7, true));
    check("unmasked attention", ir_attention(x, x, x, NULL, 0.5, false));
    value ramp = ir_cast(ir_iota(x->graph, dim_constant(x->graph->dims, 32)), ONR_TYPE_UINT8);
    value codes = ir_reshape(ramp, &X(0, 2, 16)->shape);
    const block_weight weight = {{4, .size = 16}, codes, X(1, 2, 2), X(2, 2, 2), NULL};
    check("block_matmul", ir_block_matmul(X(0, 3, 20), &weight));
    check("block_dequantize", ir_block_dequantize(&weight, dim_constant(x->graph->dims, 20)));
    for (cell_kind kind = CELL_RNN; kind <= CELL_LSTM; kind++) {
        const int64_t columns = INT64_C(2) * cell_kinds[kind].gate_count;
        value lengths = ir_plus(ir_iota(x->graph, x->shape.sizes[0]), 1);
        const recurrent_layer layer = {
            kind, .operands = {X(0, 2, 3, 2, columns), X(1, 2, 2, columns),
                               X(2, cell_kinds[kind].state_count, 2, 2, 2), X(3, 2, 2), lengths}};
        check("recurrent", ir_recurrent(&layer));
    }
}

static void check_training_steps(void)
{
    graph *g = open_variables();
    check("barrier", ir_barrier(X(0, 3)));
    value ramp = ir_cast(ir_iota(g, dim_constant(g->dims, 3)), ONR_TYPE_FLOAT64);
    const value rows[ENTROPY_OPERANDS] = {
        X(0, 3, 4), ir_reshape(ir_plus(ramp, -1), &X(0, 3, 1)->shape), X(1, 3, 1), X(2, 4)};
    check("cross_entropy's gradient", ir_cross_entropy(rows, ENTROPY_GRADIENT));
    check("cross_entropy's losses", ir_cross_entropy(rows, ENTROPY_LOSSES));
    value state[ADAM_OPERANDS] = {X(0, 5), X(1, 5), X(2, 5), X(3, 5)};
    for (int i = ADAM_SCALE; i < ADAM_APPLIES; i++) {
        state[i] = ir_pick(xs[0], 0, 10 + i);
    }
    state[ADAM_APPLIES] = ir_is_finite(state[ADAM_SCALE]);
    for (int result = 0; result < ADAM_RESULTS; result++) {
        check("adam", ir_adam(state, result));
    }
}

static void check_experts(void)
{
    graph *g = open_variables();
    value a = X(0, 3, 2, 20);
    const shape routes = shape_from_dims(g, 2, a->shape.sizes);
    value ramp = ir_reshape(ir_iota(g, dim_constant(g->dims, 6)), &routes);
    value experts = ir_binary(OP_MINIMUM, ramp, ir_scalar(ramp, 1));
    check("expert_matmul", ir_expert_matmul(a, X(1, 3, 20, 2), experts));
    value codes = ir_cast(ir_iota(g, dim_constant(g->dims, 40)), ONR_TYPE_UINT8);
    const block_weight weight = {{4, .size = 16},
                                 ir_reshape(codes, &X(0, 2, 2, 10)->shape),
                                 X(1, 2, 2, 2),
                                 X(2, 2, 2, 2),
                                 NULL};
    check("expert_block_matmul", ir_expert_block_matmul(a, &weight, experts));
}

static void check_attention_forms(void)
{
    graph *g = open_variables();
    value hides = ir_cast(ir_iota(g, dim_constant(g->dims, 3)), ONR_TYPE_BOOL);
    value mask = X(3, 3, 5);
    mask = ir_where(ir_unsqueeze(hides, axis_bit(1)), mask, ir_scalar(mask, -INFINITY));
    attention_form form = {
        {X(0, 2, 3, 4), X(1, 2, 5, 4), X(2, 2, 5, 2), mask}, 1.7, .mode = ZEROES_HIDDEN_ROWS};
    check("attention with a hidden row", ir_attend(&form));
    value rows = ir_unsqueeze(ir_iota(g, dim_constant(g->dims, 3)), axis_bit(1));
    form.operands[ATTENTION_STARTS] = ir_plus(rows, -1);
    form.operands[ATTENTION_ENDS] = ir_plus(rows, 2);
    check("attention in a window", ir_attend(&form));
    form.operands[ATTENTION_MASK] = NULL;
    form.operands[ATTENTION_SINKS] = X(3, 2, 1, 1);
    form.softcap = 0.8;
    check("attention with sinks and a cap", ir_attend(&form));
    check("rotary", ir_rotary(X(0, 2, 3, 5), X(1, 1, 3, 2), X(2, 2, 1, 2), ROTARY_HALVES));
    check("rotary with wide tables",
          ir_rotary(X(0, 2, 3, 5), X(1, 1, 3, 4), X(2, 2, 1, 4), ROTARY_WIDE_TABLES));
    check("interleaved rotary",
          ir_rotary(X(0, 2, 3, 4), X(1, 1, 3, 2), X(2, 2, 3, 2), ROTARY_INTERLEAVED));
    value keys = X(1, 3, 1, 2, 1, 2);
    value gates = X(3, 3, 1, 2, 1, 1);
    const value operands[] = {
        X(0, 1, 2, 2, 2),       X(2, 3, 1, 2, 2, 2), keys, ir_unary(OP_SIN, keys), gates,
        ir_unary(OP_COS, gates)};
    check("linear_attention", ir_linear_attention(operands));
}

static void check_quantized(void)
{
    graph *g = open_variables();
    value ramp = ir_cast(ir_iota(g, dim_constant(g->dims, 8)), ONR_TYPE_UINT8);
    value quantized = ir_reshape(ramp, &X(0, 2, 2, 2)->shape);
    value zero_point = ir_scalar(quantized, 3);
    check("dequantize", ir_dequantize(quantized, X(0, 2, 1), zero_point));
    value dynamic_scale = NULL;
    value dynamic_zero_point = NULL;
    (void)ir_quantize_dynamically(X(0, 2, 3), &dynamic_scale, &dynamic_zero_point);
    check("dynamic scale", dynamic_scale);
    dim pad = dim_constant(g->dims, 1);
    const window over = {1, 1, {2}, {1}, {1}, {pad}, {pad}};
    const value matmuls[] = {ir_matmul(quantized, quantized),
                             ir_convolution(quantized, quantized, &over)};
    for (size_t i = 0; i < COUNT_OF(matmuls); i++) {
        int8_matmul parts = int8_matmul_of(
            ir_integer_sums(matmuls[i], quantized, zero_point, quantized, zero_point));
        parts.stage = STAGE_FLOAT;
        parts.operands[INT8_SCALES] = X(0, 2);
        parts.operands[INT8_OFFSETS] = X(1, 2);
        check("integer matmul", ir_int8_matmul(matmuls[i], &parts));
    }
}

/* Two iterations of sin(h * factor). */
static value twice_over(value initial, value factor)
{
    loop l;
    loop_open(&l, initial->graph, dim_constant(initial->graph->dims, 2), false);
    loop_continue(&l, ir_unary(OP_SIN, ir_multiply(loop_carry(&l, initial), factor)));
    loop_close(&l);
    value result = loop_final(&l, 0);
    loop_free(&l);
    return result;
}

/* It carries an integer too, and uses its counter, an element, a weight and an inner loop. */
static void check_loop(bool is_reversed)
{
    graph *g = open_variables();
    loop l;
    loop_open(&l, g, dim_constant(g->dims, 3), is_reversed);
    value count = loop_carry(&l, ir_integer(g, ONR_TYPE_INT64, 1));
    value h = loop_carry(&l, X(0, 2));
    value sum = loop_carry(&l, X(1, 2));
    value step = ir_cast(ir_add(count, l.counter), h->type);
    value next = twice_over(ir_matmul(h, X(2, 2, 2)), ir_add(loop_scan(&l, X(3, 3, 2)), step));
    loop_continue(&l, ir_add(count, l.counter));
    loop_continue(&l, next);
    loop_continue(&l, ir_add(sum, ir_multiply(h, next)));
    loop_yield(&l, ir_multiply(sum, next));
    loop_close(&l);
    const value results[] = {loop_final(&l, 1), loop_final(&l, 2), loop_stack(&l, 0)};
    loop_free(&l);
    check("one result of a loop", results[1]);
    check("all results of a loop", ir_add(ir_multiply(results[0], results[1]), results[2]));
}

static bool is_stepped(opcode op)
{
    return op == OP_SIGN || op == OP_FLOOR || op == OP_CEIL || op == OP_ROUND;
}

static bool can_be_floating(opcode op)
{
    typing kind = is_pointwise(op) ? pointwise_rows[op].typing : TYPING_FLOATING;
    return kind == TYPING_FLOATING || kind == TYPING_NUMERIC || kind == TYPING_SELECTION;
}

TEST(derivatives, every_operator_has_a_jvp_and_a_vjp)
{
    for (opcode op = 0; op < OPCODE_COUNT; op++) {
        const rules *own = rules_of(op);
        CHECK_THAT(own->has_no_derivative || (own->jvp && own->vjp), "%s", opcode_name(op));
        if (is_pointwise(op) && can_be_floating(op) && !is_stepped(op)) {
            CHECK_THAT(derivative_of(op) != NULL, "%s has no derivative", opcode_name(op));
        }
    }
}

TEST(derivatives, every_rule_agrees_with_finite_differences_to_the_second_order)
{
    for (opcode op = 0; op < POINTWISE_COUNT; op++) {
        if (can_be_floating(op)) {
            check_pointwise_row(op);
        }
    }
    check_movement();
    check_matmuls_and_reductions();
    check_cumulative();
    check_transforms();
    check_windows();
    check_resampling();
    check_composites();
    check_training_steps();
    check_experts();
    check_attention_forms();
    check_quantized();
    check_loop(false);
    check_loop(true);
    /* Finite differences cannot see through a narrower type, so the cast has a test of its own.
     * So do custom operators, the only host calls that have derivatives. */
    for (opcode op = 0; op < OPCODE_COUNT; op++) {
        bool needs_case = can_be_floating(op) && !rules_of(op)->has_no_derivative &&
                          op != OP_CAST && op != OP_HOST_CALL;
        CHECK_THAT(is_covered[op] || !needs_case, "%s has no case", opcode_name(op));
    }
}

TEST(derivatives, a_cast_carries_derivatives_to_the_other_type_unless_that_is_an_integer)
{
    (void)open_variables();
    value narrow = ir_cast(xs[0], ONR_TYPE_FLOAT32);
    value y = total(ir_multiply(narrow, ir_scalar(narrow, 3)));
    value gradient = NULL;
    ir_gradients(y, NULL, 1, xs, &gradient);
    CHECK_EQUAL(gradient->type, ONR_TYPE_FLOAT64);
    CHECK_NEAR(value_at(&plain, total(gradient), 0), 3 * ELEMENTS, 0);
    value tangent = ir_tangent(y, 1, xs, &(value){ir_scalar(xs[0], 2)});
    CHECK_EQUAL(tangent->type, ONR_TYPE_FLOAT32);
    CHECK_NEAR(value_at(&plain, tangent, 0), 6 * ELEMENTS, 0);

    value whole = ir_cast(xs[0], ONR_TYPE_INT32);
    y = ir_cast(whole, ONR_TYPE_FLOAT64);
    ir_gradients(y, NULL, 1, xs, &gradient);
    CHECK(gradient == NULL);
    CHECK(ir_find_barrier(y, xs[0]) == whole);
    CHECK(ir_find_barrier(y, xs[1]) == NULL);
}

TEST(derivatives, recognition_does_not_swallow_a_variable_inside_a_pattern)
{
    (void)open_variables();
    value gate = ir_unary(OP_SIGMOID, xs[0]);
    value gradient = NULL;
    ir_gradients(ir_multiply(xs[0], gate), NULL, 1, &gate, &gradient);
    REQUIRE(gradient);
    CHECK_NEAR(value_at(&optimising, total(ir_unary(OP_ABS, ir_subtract(gradient, xs[0]))), 0), 0,
               0);
}

TEST(derivatives, promotion_leaves_no_narrow_value_behind)
{
    (void)open_variables();
    value narrow = ir_cast(xs[0], ONR_TYPE_FLOAT16);
    value y = total(ir_multiply(ir_unary(OP_EXP, narrow), ir_scalar(narrow, 0.5)));
    ir_promote_to_double(1, &y);
    CHECK_NEAR(value_at(&plain, y, 0), value_at(&plain, total(ir_unary(OP_EXP, xs[0])), 0) / 2,
               1e-11);
}
