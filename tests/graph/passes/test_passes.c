/* Recognition, constant folding and trimming, checked by the printed IR and by value. */
#include <math.h>
#include <string.h>

#include "graph/ops/window.h"
#include "graph/print.h"
#include "kernels/reference/reference.h"
#include "runtime/compile/plan.h"
#include "runtime/evaluate.h"
#include "tests/graph/workbench.h"

static bool always(const backend *self, value x)
{
    (void)self;
    (void)x;
    return true;
}

static void lower_as_nothing(const backend *self, lowering *l, const group *fused)
{
    (void)self;
    axis_order order = order_row_major();
    (void)lower_result(l, fused->result, &order);
}

/* The printout after the passes, for a back end that keeps every composite. Static storage. */
static const char *optimised(value x)
{
    static text printout;
    backend keeps_composites = reference_backend;
    keeps_composites.has_kernel = always;
    keeps_composites.lower = lower_as_nothing;
    computation copy;
    extraction links;
    plan *compiled = NULL;
    REQUIRE_OK(computation_extract(x->graph, &x, 1, NULL, NULL, &copy, &links));
    REQUIRE_OK(plan_compile(&(compiler){&keeps_composites, &reference_backend, .optimizes = true},
                            NULL, NULL, &copy, &compiled));
    value_list order = computation_walk(&compiled->computation);
    text_clear(&printout);
    print_computation(&printout, &compiled->computation, &order);
    array_free(&order);
    plan_free(compiled);
    extraction_free(&links);
    return text_string(&printout);
}

/* Every input is [2,4,4]. */
static void check_value_is_kept(value x)
{
    onr_tensor *inputs[3];
    onr_tensor *results[2];
    for (int i = 0; i < 3; i++) {
        inputs[i] = patterned_tensor(3, (int64_t[]){2, 4, 4}, i);
    }
    for (int optimizes = 0; optimizes < 2; optimizes++) {
        compiler how = {&reference_backend, &reference_backend, .optimizes = optimizes};
        REQUIRE_OK(evaluate(&how, NULL, (const onr_tensor **)inputs, &x, 1, &results[optimizes]));
    }
    REQUIRE(results[0]->count == results[1]->count && results[0]->rank == results[1]->rank);
    for (int64_t i = 0; i < results[0]->count; i++) {
        CHECK_NEAR(tensor_double(results[1], i), tensor_double(results[0], i), 2e-6);
    }
    for (int i = 0; i < 3; i++) {
        onr_tensor_release(inputs[i]);
    }
    onr_tensor_release(results[0]);
    onr_tensor_release(results[1]);
}

static void check_found(value x, const char *name, bool is_expected)
{
    const char *printout = optimised(x);
    CHECK_THAT((strstr(printout, name) != NULL) == is_expected, "%s in:\n%s", name, printout);
    check_value_is_kept(x);
}

static value times(value x, double factor)
{
    return ir_multiply(x, ir_scalar(x, factor));
}

static value erf_gate(value x, double divisor)
{
    return ir_add(ir_unary(OP_ERF, ir_divide(x, ir_scalar(x, divisor))), ir_scalar(x, 1));
}

TEST(passes, gelu_is_found_wherever_its_factor_of_a_half_is_and_only_if_it_is_gelu)
{
    graph *g = workbench_open();
    value x = times(INPUT(g, 2, 4, 4), 3);
    check_found(times(ir_multiply(x, erf_gate(x, M_SQRT2)), 0.5), "gelu(", true);
    check_found(ir_multiply(times(x, 0.5), erf_gate(x, M_SQRT2)), "gelu(", true);
    check_found(ir_multiply(times(erf_gate(x, M_SQRT2), 0.5), x), "gelu(", true);
    check_found(ir_multiply(times(x, 0.5), erf_gate(x, 1.41)), "gelu(", false);
    check_found(ir_multiply(times(x, 0.6), erf_gate(x, M_SQRT2)), "gelu(", false);
    check_found(ir_multiply(times(INPUT(g, 2, 4, 4), 0.5), erf_gate(x, M_SQRT2)), "gelu(", false);
}

TEST(passes, swish_keeps_its_alpha_and_hard_swish_needs_an_alpha_of_one_sixth)
{
    graph *g = workbench_open();
    value x = INPUT(g, 2, 4, 4);
    check_found(ir_multiply(x, ir_unary(OP_SIGMOID, times(x, 1.702))), "alpha=1.702", true);
    value sixth = ir_pointwise(OP_HARD_SIGMOID, &x, (double[]){1.0F / 6, 0.5});
    check_found(ir_multiply(sixth, x), "hard_swish", true);
    check_found(ir_multiply(ir_unary(OP_HARD_SIGMOID, x), x), "hard_swish", false);
}

TEST(passes, gelu_is_found_with_its_cube_scaled_first)
{
    graph *g = workbench_open();
    value x = times(INPUT(g, 2, 4, 4), 3);
    value cube = ir_multiply(x, ir_multiply(times(x, 0.044715), x));
    value gate = ir_plus(ir_unary(OP_TANH, times(ir_add(x, cube), sqrt(M_2_PI))), 1);
    check_found(ir_multiply(x, times(gate, 0.5)), "gelu_tanh(", true);
}

static value relu6_above(value x, double shift)
{
    return ir_pointwise(OP_CLIP, (value[]){ir_plus(x, shift)}, (double[]){0, 6});
}

TEST(passes, hard_swish_is_found_through_relu6)
{
    graph *g = workbench_open();
    value x = times(INPUT(g, 2, 4, 4), 4);
    value six = ir_scalar(x, 6);
    check_found(ir_divide(ir_multiply(x, relu6_above(x, 3)), six), "hard_swish", true);
    check_found(ir_multiply(times(relu6_above(x, 3), 1.0 / 6), x), "hard_swish", true);
    check_found(ir_divide(relu6_above(x, 3), six), "hard_sigmoid", true);
    check_found(ir_divide(ir_multiply(x, relu6_above(x, 2)), six), "hard_s", false);
    check_found(times(ir_multiply(x, relu6_above(x, 3)), 0.16), "hard_s", false);
    check_found(ir_divide(ir_multiply(INPUT(g, 2, 4, 4), relu6_above(x, 3)), six), "hard_s", false);
}

TEST(passes, a_minimum_and_a_maximum_with_numbers_are_one_clip_unless_they_cross)
{
    graph *g = workbench_open();
    value x = times(INPUT(g, 2, 4, 4), 4);
    value above = ir_binary(OP_MAXIMUM, ir_scalar(x, -1), x);
    check_found(above, "min=-1 max=inf", true);
    check_found(ir_binary(OP_MINIMUM, above, ir_scalar(x, 2)), "min=-1 max=2", true);
    check_found(ir_binary(OP_MINIMUM, above, ir_scalar(x, -3)), "min=-inf max=-3", true);
    check_found(ir_binary(OP_MAXIMUM, x, INPUT(g, 2, 4, 4)), "clip", false);
}

TEST(passes, a_matmul_by_one_hot_rows_is_a_gather_that_gives_zeros_outside_its_table)
{
    graph *g = workbench_open();
    value indices = ir_cast(times(INPUT(g, 2, 4, 4), 9), ONR_TYPE_INT64);
    value column = ir_unsqueeze(indices, axis_bit(3));
    value positions = ir_iota(g, dim_constant(g->dims, 4));
    value weight = patterned_weight(g, 2, (int64_t[]){4, 3}, 0);
    value is_hot = ir_binary(OP_EQUAL, column, positions);
    value one = ir_scalar(weight, 1);
    check_found(ir_matmul(ir_cast(is_hot, weight->type), weight), "matmul", false);
    check_found(ir_matmul(ir_where(is_hot, one, ir_scalar(one, 0)), weight), "matmul", false);
    check_found(ir_matmul(ir_where(is_hot, one, ir_scalar(one, -1)), weight), "matmul", true);
    const value others[] = {ir_binary(OP_EQUAL, column, ir_plus(positions, 1)),
                            ir_binary(OP_EQUAL, indices, positions)};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        check_found(ir_matmul(ir_cast(others[i], weight->type), weight), "matmul", true);
    }
}

TEST(passes, scales_and_shifts_go_into_a_convolution_only_if_they_are_per_channel_and_finite)
{
    graph *g = workbench_open();
    value x = INPUT(g, 2, 4, 4);
    dim zero = dim_constant(g->dims, 0);
    const window over = {1, 1, {1}, {1}, {1}, {zero}, {zero}};
    value weight = patterned_weight(g, 3, (int64_t[]){4, 4, 1}, 0);
    value channel = ir_plus(patterned_weight(g, 2, (int64_t[]){4, 1}, 1), 2);
    const value results[] = {ir_convolution(x, weight, &over),
                             ir_convolution_input_gradient(x, weight, &over, x->shape.sizes + 2)};
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        value y = results[i];
        value normalised = ir_divide(ir_subtract(y, channel), channel);
        check_found(normalised, "divide", false);
        check_found(ir_plus(times(ir_add(channel, normalised), 0.5), 1), "multiply", false);
        check_found(ir_multiply(y, patterned_weight(g, 1, (int64_t[]){4}, 2)), "multiply", true);
        check_found(ir_divide(channel, ir_plus(y, 9)), "divide", true);
        check_found(ir_add(ir_multiply(y, channel), y), "multiply", true);
        CHECK_CONTAINS(optimised(times(y, INFINITY)), "multiply");
        CHECK_CONTAINS(optimised(ir_divide(y, ir_scalar(y, 0))), "divide");
    }
}

static value spelled_norm(value x, axis_set centring, axis_set scaling)
{
    value centred = ir_subtract(x, ir_reduce(OP_REDUCE_MEAN, x, centring));
    value variance =
        ir_reduce(OP_REDUCE_MEAN, ir_binary(OP_POWER, centred, ir_scalar(x, 2)), scaling);
    return ir_divide(centred, ir_unary(OP_SQRT, ir_add(variance, ir_scalar(x, 1e-2))));
}

TEST(passes, layer_norm_takes_in_only_parameters_that_are_per_column)
{
    graph *g = workbench_open();
    value x = INPUT(g, 2, 4, 4);
    value norm = spelled_norm(x, 4, 4);
    value column = patterned_weight(g, 1, (int64_t[]){4}, 0);
    value row = patterned_weight(g, 2, (int64_t[]){4, 1}, 1);
    check_found(ir_add(ir_multiply(norm, column), column), "multiply", false);
    check_found(ir_multiply(ir_add(norm, column), column), "multiply", true);
    check_found(ir_multiply(norm, row), "multiply", true);
    check_found(spelled_norm(x, 6, 6), "layer_norm", true);
    check_found(spelled_norm(x, 2, 2), "layer_norm", false);
    check_found(spelled_norm(x, 2, 4), "layer_norm", false);
}

TEST(passes, attention_needs_a_softmax_over_the_keys)
{
    graph *g = workbench_open();
    value q = INPUT(g, 2, 4, 4);
    value k = INPUT(g, 2, 4, 4);
    value v = INPUT(g, 2, 4, 4);
    value scores = times(ir_matmul(times(q, 0.5), ir_swap_axes(times(k, 3), 1, 2)), 2);
    value masked = ir_add(patterned_weight(g, 1, (int64_t[]){4}, 0), scores);
    check_found(ir_matmul(ir_softmax(masked, 2), v), "scale_and_cap=3 ", true);
    check_found(ir_matmul(ir_softmax(masked, 1), v), "attention", false);
    check_found(ir_matmul(v, ir_softmax(masked, 2)), "attention", false);
}

static value half_of(value x, int axis, int half)
{
    dim size = dim_constant(x->graph->dims, 2);
    return ir_slice(x, axis, dim_times(size, half), size, 1);
}

static value spelled_rotary(value x, value other, int axis, int negated_half)
{
    const value halves[] = {ir_unary(OP_NEGATE, half_of(x, axis, negated_half)),
                            half_of(x, axis, 1 - negated_half)};
    value cosines = patterned_weight(x->graph, 2, (int64_t[]){4, 4}, 0);
    value sines = patterned_weight(x->graph, 1, (int64_t[]){4}, 1);
    return ir_add(ir_multiply(sines, ir_concat(2, halves, axis)), ir_multiply(other, cosines));
}

TEST(passes, rotary_embedding_turns_the_halves_of_one_tensors_last_axis)
{
    graph *g = workbench_open();
    value x = INPUT(g, 2, 4, 4);
    check_found(spelled_rotary(x, x, 2, 1), "rotary", true);
    check_found(spelled_rotary(x, x, 2, 0), "rotary", false);
    check_found(spelled_rotary(x, x, 1, 1), "rotary", false);
    check_found(spelled_rotary(x, INPUT(g, 2, 4, 4), 2, 1), "rotary", false);
}

static value reshaped_to(value x, int rank, const int64_t *sizes)
{
    const shape target = shape_from_sizes(x->graph, rank, sizes);
    return ir_reshape(x, &target);
}

/* Two heads become four: each one twice, or the pair twice. */
static value repeated_heads(value x, bool is_each)
{
    const shape twice = shape_from_sizes(x->graph, 5, (int64_t[]){1, 2, 2, 4, 4});
    return ir_broadcast(reshaped_to(x, 5, (int64_t[]){1, 1 + is_each, 2 - is_each, 4, 4}), &twice);
}

TEST(passes, attention_reads_keys_and_values_before_their_heads_are_repeated)
{
    graph *g = workbench_open();
    const int64_t heads[] = {1, 4, 4, 4};
    value q = reshaped_to(INPUT(g, 2, 4, 4), 4, (int64_t[]){1, 4, 2, 4});
    value k = INPUT(g, 2, 4, 4);
    value v = reshaped_to(repeated_heads(INPUT(g, 2, 4, 4), true), 4, heads);
    for (int is_each = 0; is_each < 2; is_each++) {
        value turned = reshaped_to(ir_transpose(repeated_heads(k, is_each)), 4, heads);
        check_found(ir_matmul(ir_softmax(ir_matmul(q, turned), 3), v), "broadcast", !is_each);
    }
}

TEST(passes, one_head_of_queries_may_meet_every_repeated_head)
{
    graph *g = workbench_open();
    const int64_t heads[] = {1, 4, 4, 4};
    value q = reshaped_to(INPUT(g, 2, 4, 4), 4, (int64_t[]){1, 1, 8, 4});
    value k = reshaped_to(repeated_heads(INPUT(g, 2, 4, 4), true), 4, heads);
    value v = reshaped_to(repeated_heads(INPUT(g, 2, 4, 4), true), 4, heads);
    check_found(ir_matmul(ir_softmax(ir_matmul(q, ir_transpose(k)), 3), v), "attention", true);
}

TEST(passes, constant_folding_never_copies_or_enlarges_a_weight)
{
    graph *g = workbench_open();
    value weight = patterned_weight(g, 2, (int64_t[]){600, 500}, 0);
    shape wide = shape_from_sizes(g, 2, (int64_t[]){5000, 5000});
    CHECK_CONTAINS(optimised(ir_swap_axes(weight, 0, 1)), "permute");
    CHECK_CONTAINS(optimised(ir_cast(weight, ONR_TYPE_FLOAT64)), "cast");
    CHECK_STRING(optimised(ir_unary(OP_SQRT, ir_broadcast(ir_scalar(weight, 4), &wide))),
                 "%0 = constant 2 : float32[1,1]\n"
                 "%1 = broadcast(%0) : float32[5000,5000]\n"
                 "return %1\n");
}

TEST(passes, the_printout_shows_activations_by_name_with_symbolic_sizes)
{
    graph *g = workbench_open();
    value x = SYMBOLIC_INPUT(g, size_symbol(g, "n", 3));
    graph_set_origin(g, &(origin){"gate\n1", "Shrink"});
    value y = ir_unary(OP_SHRINK, x);
    graph_set_origin(g, NULL);
    CHECK_STRING(optimised(ir_concat(2, (value[]){y, x}, 0)),
                 "%0 = input 0 : float32[n]\n"
                 "%1 = shrink(%0) lambd=0.5 bias=0 : float32[n]  # \"gate\\x0a1\"\n"
                 "%2 = concat(%1, %0) axis=0 : float32[2*n]\n"
                 "return %2\n");
}

/* Of two heads, with a mask, a residual sum and a norm. */
static value transformer_layer(value x, value mask)
{
    graph *g = x->graph;
    value weight = patterned_weight(g, 2, (int64_t[]){4, 4}, 1);
    const shape split = shape_from_sizes(g, 4, (int64_t[]){2, 4, 2, 2});
    value keys = ir_swap_axes(ir_reshape(x, &split), 1, 2);
    value queries = ir_swap_axes(ir_reshape(ir_matmul(x, weight), &split), 1, 2);
    value mixed = ir_attention(queries, keys, keys, ir_unsqueeze(mask, axis_bit(1)), 0.5, false);
    value sum = ir_add(ir_reshape(ir_swap_axes(mixed, 1, 2), &x->shape), x);
    return ir_unary(OP_TANH, ir_layer_norm(sum, NULL, NULL, 2, 1e-5));
}

TEST(passes, only_the_token_that_is_read_is_computed)
{
    graph *g = workbench_open();
    value x = INPUT(g, 2, 4, 4);
    value y = transformer_layer(x, INPUT(g, 2, 4, 4));
    value last = ir_gather(y, 1, 1, (value[]){ir_integer(g, ONR_TYPE_INT64, -1)});
    const char *const one_query = "scale_and_cap=0 : float32[2,2,1,2]";
    check_found(last, one_query, true);
    check_found(ir_add(y, ir_unsqueeze(last, axis_bit(1))), "gather", false);
    check_found(ir_pick(y, 1, 2), one_query, true);
    check_found(ir_add(ir_pick(y, 1, 2), last), one_query, false);
    check_found(ir_add(y, ir_unsqueeze(last, axis_bit(1))), one_query, false);
    /* A norm needs its whole row. */
    check_found(ir_pick(y, 2, 1), "epsilon=1e-05 : float32[2,4,4]", true);
}

TEST(passes, an_index_out_of_range_is_not_trimmed_away)
{
    graph *g = workbench_open();
    value y = ir_unary(OP_TANH, INPUT(g, 2, 4, 4));
    value beyond = ir_gather(y, 1, 1, (value[]){ir_integer(g, ONR_TYPE_INT64, 4)});
    onr_tensor *input = patterned_tensor(3, (int64_t[]){2, 4, 4}, 0);
    onr_tensor *result = NULL;
    const compiler how = {&reference_backend, &reference_backend, .optimizes = true};
    CHECK_FAILS(evaluate(&how, NULL, (const onr_tensor **)&input, &beyond, 1, &result), "index");
    onr_tensor_release(input);
}
