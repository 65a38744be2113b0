/* Custom operators in models. */
#include "base/tensor/tensor.h"
#include "tests/api/exports.h"
#include "tests/engine/custom/operators.h"
#include "tests/formats/samples.h"

#define CHECK_OUTPUT(context, index, ...)                              \
    check_output(TEST_PLACE, (context), (index), DOUBLES(__VA_ARGS__), \
                 COUNT_OF(DOUBLES(__VA_ARGS__)))

typedef struct bench {
    operator_state state;
    onr_model *model;
    onr_context *context;
} bench;

static model_builder with_vector_x(void)
{
    model_builder drawn = {0};
    builder_add_input(&drawn, "x", ONR_TYPE_FLOAT32, "n");
    return drawn;
}

static void open_bench(bench *b, model_builder *drawn)
{
    *b = (bench){0};
    onr_options *options = options_with_operators(&b->state);
    b->model = builder_load_model(drawn, options);
    onr_options_release(options);
    b->context = open_context(b->model);
}

static void close_bench(const bench *b)
{
    onr_context_release(b->context);
    onr_model_release(b->model);
}

static onr_status run_on(const bench *b, const char *sizes, const double *elements)
{
    onr_tensor *x = tensor_of(ONR_TYPE_FLOAT32, sizes, elements);
    REQUIRE_OK(onr_context_set_input(b->context, "x", x));
    onr_tensor_release(x);
    return onr_context_run(b->context);
}

static void check_output(test_place place, const onr_context *context, size_t index,
                         const double *expected, size_t count)
{
    const onr_tensor *output = onr_context_output(context, index);
    if (test_check_equal(place, "the count", onr_tensor_count(output), (int64_t)count)) {
        for (int64_t i = 0; i < output->count; i++) {
            test_check_near(place, "an element", tensor_double(output, i), expected[i], 1e-5);
        }
    }
}

TEST(custom_models, one_call_gives_every_output_and_new_sizes_compile_nothing)
{
    model_builder drawn = with_vector_x();
    builder_add_node(&drawn, "Neg", "x", "opposite");
    builder_set_integer(&drawn, "k", 3);
    builder_add_node(&drawn, "test::Pair", "opposite -", "squares sum");
    builder_add_node(&drawn, "Add", "squares x", "y");
    builder_add_node(&drawn, "test::Stretch", "y", "ones");
    builder_add_output(&drawn, "y");
    builder_add_output(&drawn, "sum");
    builder_add_output(&drawn, "ones");
    bench b;
    open_bench(&b, &drawn);
    REQUIRE_OK(run_on(&b, "2", DOUBLES(1, 2)));
    CHECK_OUTPUT(b.context, 0, 4, 14);
    CHECK_OUTPUT(b.context, 1, -3);
    const uint64_t allocations = onr_allocation_count();
    REQUIRE_OK(onr_context_run(b.context));
    CHECK_EQUAL(onr_allocation_count(), allocations);
    CHECK(b.state.shape_calls == 1 && b.state.compute_calls == 2);

    const uint64_t compiles = onr_model_counter(b.model, ONR_COUNTER_COMPILES);
    REQUIRE_OK(run_on(&b, "3", DOUBLES(1, 0, -1)));
    CHECK_OUTPUT(b.context, 0, 4, 0, 2);
    CHECK_OUTPUT(b.context, 2, 1, 1, 1, 1, 1, 1, 1);
    REQUIRE_OK(run_on(&b, "0", NULL));
    CHECK_OUTPUT(b.context, 1, 0);
    CHECK_FAILS(run_on(&b, "101", NULL), "node \"Stretch\" (Stretch): too long");
    REQUIRE_OK(run_on(&b, "50", NULL));
    CHECK_EQUAL(onr_model_counter(b.model, ONR_COUNTER_COMPILES), compiles);
    CHECK_EQUAL(onr_model_counter(b.model, ONR_COUNTER_TRACES), 1);

    b.state.failure = "no luck";
    CHECK_EQUAL(onr_context_run(b.context), ONR_ERROR_INPUT);
    CHECK_STRING(onr_last_error(), "node \"Pair\" (Pair): no luck");
    b.state.failure = "";
    CHECK_FAILS(onr_context_run(b.context), "compute function failed, and gave no reason");
    close_bench(&b);
}

TEST(custom_models, a_size_may_depend_on_the_data)
{
    model_builder drawn = with_vector_x();
    builder_add_node(&drawn, "test::Positives", "x", "kept");
    builder_add_node(&drawn, "Neg", "kept", "y");
    builder_add_output(&drawn, "y");
    bench b;
    open_bench(&b, &drawn);
    REQUIRE_OK(run_on(&b, "2", DOUBLES(1, 2)));
    CHECK_OUTPUT(b.context, 0, -1, -2);
    REQUIRE_OK(run_on(&b, "2", DOUBLES(-1, 5)));
    CHECK_OUTPUT(b.context, 0, -5);
    REQUIRE_OK(run_on(&b, "3", DOUBLES(-1, 0, -2)));
    CHECK_EQUAL(onr_tensor_count(onr_context_output(b.context, 0)), 0);
    close_bench(&b);
}

TEST(custom_models, an_operator_is_supported_only_where_it_was_added)
{
    model_builder drawn = with_vector_x();
    builder_add_node(&drawn, "test::Pair", "x", "a b c");
    builder_add_node(&drawn, "other::Pair", "a", "y");
    builder_add_output(&drawn, "y");
    operator_state state = {0};
    onr_options *options = options_with_operators(&state);
    onr_model *model = builder_load_model(&drawn, options);
    CHECK(!onr_model_operator(model, 0)->is_supported &&
          onr_model_operator(model, 1)->is_supported);
    onr_model_release(model);
    CHECK_FAILS(onr_options_add_operator(options, &(onr_custom_operator){.name = "Nothing"}),
                "needs a name, a shape function and a compute function");
    onr_options_release(options);

    drawn = with_vector_x();
    builder_add_node(&drawn, "test::Pair", "x", "a b c");
    builder_add_output(&drawn, "a");
    bench b;
    open_bench(&b, &drawn);
    CHECK_FAILS(run_on(&b, "2", NULL), "(Pair): it has an output 2, but");
    close_bench(&b);
}

static onr_status scalar_shape(void *argument, const onr_custom_call *call)
{
    (void)argument;
    return onr_custom_set_output(call, 0, ONR_TYPE_FLOAT32, 0, NULL);
}

/* The argument is another context. */
static onr_status count_with_another_model(void *argument, const onr_custom_call *call)
{
    onr_status status = onr_context_set_input(argument, "x", call->inputs[0]);
    status = status == ONR_OK ? onr_context_run(argument) : status;
    *(float *)onr_tensor_mutable_data(call->outputs[0]) =
        (float)onr_tensor_count(onr_context_output(argument, 0));
    (void)onr_context_set_input(argument, "x", NULL);
    return status;
}

TEST(custom_models, one_replaces_a_standard_operator_and_may_run_another_model)
{
    model_builder drawn = with_vector_x();
    builder_add_node(&drawn, "test::Stretch", "x", "y");
    builder_add_output(&drawn, "y");
    bench inner;
    open_bench(&inner, &drawn);
    onr_options *options = NULL;
    REQUIRE_OK(onr_options_create(&options));
    REQUIRE_OK(onr_options_add_operator(options,
                                        &(onr_custom_operator){"ai.onnx", "Add", scalar_shape,
                                                               .compute = count_with_another_model,
                                                               .argument = inner.context}));
    drawn = with_vector_x();
    builder_add_node(&drawn, "Add", "x", "y");
    builder_add_output(&drawn, "y");
    bench outer = {.model = builder_load_model(&drawn, options)};
    outer.context = open_context(outer.model);
    REQUIRE_OK(run_on(&outer, "4", NULL));
    CHECK_OUTPUT(outer.context, 0, 9);
    CHECK_FAILS(run_on(&outer, "101", NULL), "(Add): node \"Stretch\" (Stretch): too long");
    onr_options_release(options);
    close_bench(&outer);
    close_bench(&inner);
}

/* ---- Inside functions and subgraphs ---- */

TEST(custom_models, each_call_of_a_function_passes_on_its_own_attribute)
{
    model_builder body = {0};
    builder_set_reference(&body, "k", "k");
    builder_add_node(&body, "test::Pair", "x", "y");
    model_builder drawn = with_vector_x();
    builder_add_function(&drawn, "Square", &body);
    for (int i = 0; i < 2; i++) {
        builder_set_integer(&drawn, "k", 2 + i);
        builder_add_node(&drawn, "local::Square", "x", i ? "b" : "a");
        builder_add_output(&drawn, i ? "b" : "a");
    }
    bench b;
    open_bench(&b, &drawn);
    REQUIRE_OK(run_on(&b, "2", DOUBLES(1, 2)));
    CHECK_OUTPUT(b.context, 0, 2, 8);
    CHECK_OUTPUT(b.context, 1, 3, 12);
    close_bench(&b);
}

/* Applies an operator twice to "x", to give "y". */
static model_builder twice(const char *operator_name, const char *outputs)
{
    model_builder body = {0};
    builder_add_input(&body, "i", ONR_TYPE_INT64, "");
    builder_add_input(&body, "goes_on", ONR_TYPE_BOOL, "");
    builder_add_input(&body, "before", ONR_TYPE_FLOAT32, "m");
    builder_add_node(&body, operator_name, "before", outputs);
    builder_add_output(&body, "goes_on");
    builder_add_output(&body, "after");
    model_builder drawn = with_vector_x();
    builder_add_weight(&drawn, "count", tensor_of(ONR_TYPE_INT64, "", DOUBLES(2)));
    builder_set_graph(&drawn, "body", &body);
    builder_add_node(&drawn, "Loop", "count - x", "y");
    builder_add_output(&drawn, "y");
    return drawn;
}

TEST(custom_models, a_loop_may_keep_or_change_the_shape)
{
    bench b;
    model_builder drawn = twice("test::Pair", "after sum");
    open_bench(&b, &drawn);
    REQUIRE_OK(run_on(&b, "2", DOUBLES(2, 3)));
    CHECK_OUTPUT(b.context, 0, 16, 81);
    CHECK_EQUAL(b.state.compute_calls, 2);
    const onr_gradient_report *report = NULL;
    onr_graph *owner = formula_graph();
    const onr_lazy *x = formula_variable(owner, "x", ONR_TYPE_FLOAT32, "2", DOUBLES(1, 2));
    const onr_lazy *y = onr_lazy_call(owner, b.model, (const char *[]){"x"}, &x, 1, "y");
    CHECK_VALUES(formula_gradient(y, NULL, x), 4, 32);
    REQUIRE_OK(onr_lazy_check_gradients(y, &x, 1, ONR_CHECK_FULL, &report));
    CHECK(report->passed);
    onr_graph_release(owner);
    close_bench(&b);

    drawn = twice("test::Stretch", "after");
    open_bench(&b, &drawn);
    REQUIRE_OK(run_on(&b, "1", NULL));
    CHECK_OUTPUT(b.context, 0, 1, 1, 1, 1, 1, 1, 1);
    REQUIRE_OK(run_on(&b, "20", NULL));
    CHECK_EQUAL(onr_tensor_count(onr_context_output(b.context, 0)), 83);
    close_bench(&b);
}

static void add_choice(model_builder *drawn, const char *operator_name, const char *output)
{
    model_builder taken = {0};
    model_builder other = {0};
    builder_add_node(&taken, operator_name, "x", "changed");
    builder_add_output(&taken, "changed");
    builder_add_node(&other, "Identity", "x", "same");
    builder_add_output(&other, "same");
    builder_set_graph(drawn, "then_branch", &taken);
    builder_set_graph(drawn, "else_branch", &other);
    builder_add_node(drawn, "If", output[0] == 'a' ? "is_positive" : "is_large", output);
    builder_add_output(drawn, output);
}

/* The first If is followed, and the second is traced in another way. */
TEST(custom_models, a_branch_that_is_not_taken_calls_nothing)
{
    model_builder drawn = with_vector_x();
    builder_add_weight(&drawn, "zero", tensor_of(ONR_TYPE_FLOAT32, "", DOUBLES(0)));
    builder_add_weight(&drawn, "one", tensor_of(ONR_TYPE_FLOAT32, "", DOUBLES(1)));
    builder_add_node(&drawn, "ReduceMax", "x", "most");
    builder_add_node(&drawn, "Greater", "most zero", "is_positive");
    builder_add_node(&drawn, "Greater", "most one", "is_large");
    add_choice(&drawn, "test::Pair", "a");
    add_choice(&drawn, "test::Stretch", "b");
    bench b;
    open_bench(&b, &drawn);
    REQUIRE_OK(run_on(&b, "1", DOUBLES(-3)));
    CHECK_EQUAL(b.state.shape_calls + b.state.compute_calls, 0);
    REQUIRE_OK(run_on(&b, "1", DOUBLES(3)));
    CHECK_OUTPUT(b.context, 0, 9);
    CHECK_OUTPUT(b.context, 1, 1, 1, 1);
    REQUIRE_OK(run_on(&b, "101", NULL));
    close_bench(&b);
}

/* ---- Training ---- */

static model_builder layers(const char *square)
{
    model_builder drawn = {0};
    builder_add_input(&drawn, "x", ONR_TYPE_FLOAT32, "n 3");
    builder_add_weight(&drawn, "first", tensor_of(ONR_TYPE_FLOAT32, "3 4", NULL));
    builder_add_weight(&drawn, "last", tensor_of(ONR_TYPE_FLOAT32, "4 2", NULL));
    builder_add_node(&drawn, "MatMul", "x first", "hidden");
    builder_add_node(&drawn, square, square[0] == 'M' ? "hidden hidden" : "hidden", "squares");
    builder_add_node(&drawn, "MatMul", "squares last", "y");
    builder_add_output(&drawn, "y");
    return drawn;
}

static onr_status train_steps(onr_trainer *trainer, int count)
{
    onr_dataset *data = dataset_of(tensor_of(ONR_TYPE_FLOAT32, "3 3", NULL),
                                   tensor_of(ONR_TYPE_INT64, "3", DOUBLES(0, 1, 1)));
    REQUIRE_OK(onr_trainer_set_optimizer(trainer, ONR_OPTIMIZER_SGD));
    REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_LEARNING_RATE, 0.1));
    const onr_status status = onr_trainer_fit(trainer, data, count, NULL, NULL);
    onr_dataset_release(data);
    return status;
}

TEST(custom_models, training_gives_the_weights_that_standard_operators_do)
{
    operator_state state = {0};
    onr_options *options = options_with_operators(&state);
    double weights[2][12];
    for (int i = 0; i < 2; i++) {
        model_builder drawn = layers(i ? "test::Pair" : "Mul");
        onr_trainer *trainer = builder_create_trainer(&drawn, options);
        REQUIRE_OK(train_steps(trainer, 5));
        (void)read_weight(trainer, "first", weights[i]);
        onr_trainer_release(trainer);
    }
    for (int i = 0; i < 12; i++) {
        CHECK_NEAR(weights[1][i], weights[0][i], 1e-5);
    }
    CHECK(state.compute_calls == 5 && state.vjp_calls == 5);
    onr_options_release(options);
}

TEST(custom_models, without_a_vjp_only_later_weights_train)
{
    operator_state state = {.lacks_vjp = true};
    onr_options *options = options_with_operators(&state);
    model_builder drawn = layers("test::Pair");
    onr_trainer *trainer = builder_create_trainer(&drawn, options);
    CHECK_FAILS(train_steps(trainer, 1), "(Pair): the custom operator has no vjp function");
    REQUIRE_OK(onr_trainer_freeze(trainer, "first"));
    CHECK_OK(train_steps(trainer, 1));
    onr_trainer_release(trainer);
    onr_options_release(options);
}

TEST(custom_models, an_adapted_model_keeps_the_operator_and_its_file_only_the_node)
{
    model_builder drawn = layers("test::Pair");
    bench b;
    open_bench(&b, &drawn);
    onr_adaptation *changes = NULL;
    onr_model *adapted = NULL;
    onr_trainer *trainer = NULL;
    REQUIRE_OK(onr_adaptation_create(&changes));
    REQUIRE_OK(onr_adaptation_set_head(changes, 2, NULL, ONR_POOLING_MEAN));
    REQUIRE_OK(onr_adaptation_add_lora(changes, "first"));
    REQUIRE_OK(onr_model_adapt(b.model, changes, &adapted));
    close_bench(&b);
    REQUIRE_OK(onr_trainer_create(adapted, &trainer));
    REQUIRE_OK(train_steps(trainer, 2));
    CHECK_EQUAL(b.state.vjp_calls, 2);
    sample_path folder = sample_folder();
    const sample_path saved = sample_file(&folder, "saved.onnx");
    REQUIRE_OK(onr_trainer_save(trainer, saved.string));

    REQUIRE_OK(onr_model_load(saved.string, NULL, &b.model));
    CHECK_FAILS(onr_context_create(b.model, &b.context), "unsupported operator: test.Pair");
    onr_model_release(b.model);
    onr_options *options = options_with_operators(&b.state);
    REQUIRE_OK(onr_model_load(saved.string, options, &b.model));
    b.context = open_context(b.model);
    CHECK_OK(run_on(&b, "1 3", NULL));
    close_bench(&b);
    (void)sample_folder_remove(&folder);
    onr_options_release(options);
    onr_trainer_release(trainer);
    onr_model_release(adapted);
    onr_adaptation_release(changes);
}
