/* The device through the public API. */
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "base/tensor/tensor.h"
#include "tests/api/exports.h"
#include "tests/train/model_builder.h"

static onr_options *cuda_options(void)
{
    onr_options *options = NULL;
    REQUIRE_OK(onr_options_create(&options));
    REQUIRE_OK(onr_options_set_device(options, "cuda"));
    return options;
}

static onr_model *load_on_gpu(const char *name)
{
    onr_options *options = cuda_options();
    onr_model *model = NULL;
    REQUIRE_OK(onr_model_load(export_path(name, "model.onnx"), options, &model));
    onr_options_release(options);
    return model;
}

static onr_model *build_on_gpu(model_builder *builder)
{
    onr_options *options = cuda_options();
    onr_model *model = builder_load_model(builder, options);
    onr_options_release(options);
    return model;
}

/* Takes over the tensor. */
static void give_input(onr_context *context, const char *name, onr_tensor *tensor)
{
    REQUIRE_OK(onr_context_set_input(context, name, tensor));
    onr_tensor_release(tensor);
}

static double largest_difference(const onr_tensor *a, const onr_tensor *b)
{
    double largest = a->count == b->count ? 0 : INFINITY;
    for (int64_t i = 0; i < a->count && isfinite(largest); i++) {
        const double difference = fabs(tensor_double(a, i) - tensor_double(b, i));
        largest = difference <= largest ? largest : difference;
    }
    return largest;
}

/* ---- Counters ---- */

TEST(cuda_api, a_second_run_only_copies_its_inputs_and_outputs)
{
    static const char *const names[] = {"bert-dynamo", "mobilenetv3-dynamo"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        onr_model *model = load_on_gpu(names[i]);
        onr_context *context = open_context(model);
        set_stored_inputs(context, model, names[i]);
        REQUIRE_OK(onr_context_run(context));
        const uint64_t copies = onr_model_counter(model, ONR_COUNTER_COPIES);
        const uint64_t allocations = onr_allocation_count();
        REQUIRE_OK(onr_context_run(context));
        CHECK_EQUAL(onr_allocation_count(), allocations);
        CHECK_EQUAL(onr_model_counter(model, ONR_COUNTER_COPIES) - copies,
                    onr_model_input_count(model) + onr_model_output_count(model));
        CHECK_EQUAL(onr_model_counter(model, ONR_COUNTER_BINDS), 1);
        CHECK_EQUAL(onr_model_counter(model, ONR_COUNTER_FALLBACKS), 0);
        onr_context_release(context);
        onr_model_release(model);
    }
}

TEST(cuda_api, new_sizes_compile_nothing_and_agree_with_the_cpu)
{
    onr_model *models[] = {load_on_gpu("gpt2-dynamo"), load_export("gpt2-dynamo", 1)};
    onr_context *contexts[] = {open_context(models[0]), open_context(models[1])};
    for (int64_t length = 2; length < 100; length += 13) {
        for (size_t i = 0; i < COUNT_OF(contexts); i++) {
            REQUIRE_OK(set_tokens(contexts[i], 2 + length % 2, length));
            REQUIRE_OK(onr_context_run(contexts[i]));
        }
        CHECK(largest_difference(onr_context_output(contexts[0], 0),
                                 onr_context_output(contexts[1], 0)) < 1e-4);
    }
    CHECK_EQUAL(onr_model_counter(models[0], ONR_COUNTER_COMPILES), 1);
    CHECK(onr_model_counter(models[0], ONR_COUNTER_KERNEL_COMPILES) <= 1);
    for (size_t i = 0; i < COUNT_OF(contexts); i++) {
        onr_context_release(contexts[i]);
        onr_model_release(models[i]);
    }
}

static void *run_often(void *context)
{
    for (int i = 0; i < 5; i++) {
        if (onr_context_run(context) != ONR_OK) {
            return NULL;
        }
    }
    return context;
}

TEST(cuda_api, threads_share_a_model_and_get_the_same_bits)
{
    onr_model *model = load_on_gpu("mobilenetv3-dynamo");
    onr_context *contexts[3];
    pthread_t threads[COUNT_OF(contexts)];
    for (size_t i = 0; i < COUNT_OF(contexts); i++) {
        contexts[i] = open_context(model);
        set_stored_inputs(contexts[i], model, "mobilenetv3-dynamo");
        REQUIRE(pthread_create(&threads[i], NULL, run_often, contexts[i]) == 0);
    }
    for (size_t i = 0; i < COUNT_OF(contexts); i++) {
        void *finished = NULL;
        REQUIRE(pthread_join(threads[i], &finished) == 0 && finished);
        CHECK(
            have_same_bits(onr_context_output(contexts[i], 0), onr_context_output(contexts[0], 0)));
    }
    CHECK_EQUAL(onr_model_counter(model, ONR_COUNTER_COMPILES), 1);
    for (size_t i = 0; i < COUNT_OF(contexts); i++) {
        onr_context_release(contexts[i]);
    }
    onr_model_release(model);
}

/* ---- Device tensors ---- */

static model_builder doubling(void)
{
    model_builder builder = {0};
    builder_add_input(&builder, "x", ONR_TYPE_FLOAT32, "n");
    builder_add_node(&builder, "Add", "x x", "y");
    builder_add_output(&builder, "y");
    return builder;
}

static onr_tensor *one_to_four_on_gpu(void)
{
    onr_tensor *on_host = tensor_of(ONR_TYPE_FLOAT32, "4", (const double[]){1, 2, 3, 4});
    onr_tensor *on_gpu = NULL;
    REQUIRE_OK(onr_tensor_copy_to(on_host, "cuda", &on_gpu));
    onr_tensor_release(on_host);
    return on_gpu;
}

static double element_on_gpu(const onr_tensor *tensor, int64_t index)
{
    onr_tensor *on_host = NULL;
    CHECK_STRING(onr_tensor_device(tensor), "cuda:0");
    REQUIRE_OK(onr_tensor_copy_to(tensor, "cpu", &on_host));
    const double element = tensor_double(on_host, index);
    onr_tensor_release(on_host);
    return element;
}

TEST(cuda_api, device_pointers_go_in_and_come_out_without_a_copy)
{
    model_builder builder = doubling();
    onr_model *model = build_on_gpu(&builder);
    onr_context *context = open_context(model);
    onr_tensor *memory = one_to_four_on_gpu();
    onr_tensor *borrowed = NULL;
    const float *start = onr_tensor_data(memory);
    REQUIRE_OK(onr_context_keep_outputs_on_device(context, true));
    REQUIRE_OK(onr_tensor_borrow_on("cuda", ONR_TYPE_FLOAT32, 1, &(int64_t){4}, start, &borrowed));
    give_input(context, "x", borrowed);
    REQUIRE_OK(onr_context_run(context));
    REQUIRE_OK(onr_context_set_input(context, "x", onr_context_output(context, 0)));
    REQUIRE_OK(onr_context_run(context));
    CHECK_EQUAL(element_on_gpu(onr_context_output(context, 0), 3), 16);
    CHECK_EQUAL(onr_model_counter(model, ONR_COUNTER_COPIES), 0);

    /* One that is not aligned is copied on the device. */
    REQUIRE_OK(
        onr_tensor_borrow_on("cuda:0", ONR_TYPE_FLOAT32, 1, &(int64_t){3}, start + 1, &borrowed));
    give_input(context, "x", borrowed);
    REQUIRE_OK(onr_context_run(context));
    CHECK_EQUAL(element_on_gpu(onr_context_output(context, 0), 0), 4);
    CHECK_EQUAL(onr_model_counter(model, ONR_COUNTER_COPIES), 1);

    /* A result outlives its context and its model. */
    onr_tensor *kept = onr_tensor_retain(onr_context_output(context, 0));
    onr_context_release(context);
    onr_model_release(model);
    CHECK_EQUAL(element_on_gpu(kept, 2), 8);
    onr_tensor_release(kept);
    onr_tensor_release(memory);
}

/* Sets "y" to some floats at `data`, runs, and returns the copies that the run made. */
static uint64_t run_into(const onr_model *model, onr_context *context, const char *where,
                         float *data, int64_t count)
{
    onr_tensor *target = NULL;
    REQUIRE_OK(onr_tensor_borrow_mutable(where, ONR_TYPE_FLOAT32, 1, &count, data, &target));
    REQUIRE_OK(onr_context_set_output(context, "y", target));
    onr_tensor_release(target);
    const uint64_t copies = onr_model_counter(model, ONR_COUNTER_COPIES);
    REQUIRE_OK(onr_context_run(context));
    return onr_model_counter(model, ONR_COUNTER_COPIES) - copies;
}

TEST(cuda_api, an_output_buffer_is_written_in_place_if_it_is_aligned_and_no_input)
{
    model_builder builder = doubling();
    onr_model *model = build_on_gpu(&builder);
    onr_context *context = open_context(model);
    onr_tensor *input = one_to_four_on_gpu();
    onr_tensor *output = one_to_four_on_gpu();
    onr_tensor *start = NULL;
    float *memory = onr_tensor_mutable_data(output);
    float on_host[3] = {0};
    REQUIRE_OK(onr_tensor_borrow_on("cuda", ONR_TYPE_FLOAT32, 1, &(int64_t){3},
                                    onr_tensor_data(input), &start));
    give_input(context, "x", start);
    CHECK_EQUAL(run_into(model, context, "cuda", memory, 3), 0);
    CHECK(element_on_gpu(output, 2) == 6 && element_on_gpu(output, 3) == 4);
    CHECK_EQUAL(run_into(model, context, "cuda", memory + 1, 3), 1);
    CHECK(element_on_gpu(output, 0) == 2 && element_on_gpu(output, 3) == 6);
    CHECK_EQUAL(run_into(model, context, "cpu", on_host, 3), 1);
    CHECK_EQUAL(on_host[2], 6);
    CHECK_EQUAL(run_into(model, context, "cuda", onr_tensor_mutable_data(input), 3), 1);
    CHECK_EQUAL(element_on_gpu(input, 1), 4);
    onr_context_release(context);
    onr_model_release(model);

    builder = doubling();
    model = builder_load_model(&builder, NULL);
    context = open_context(model);
    give_input(context, "x", tensor_of(ONR_TYPE_FLOAT32, "4", NULL));
    REQUIRE_OK(onr_context_set_output(context, "y", output));
    CHECK_FAILS(onr_context_run(context), "is on cuda:0, but this runs on cpu");
    onr_context_release(context);
    onr_model_release(model);
    onr_tensor_release(input);
    onr_tensor_release(output);
}

static onr_status two_like_the_input(void *argument, const onr_custom_call *call)
{
    (void)argument;
    const onr_tensor *x = call->inputs[0];
    const onr_status status = onr_custom_set_output(call, 0, x->type, x->rank, x->shape);
    return status == ONR_OK ? onr_custom_set_output(call, 1, x->type, x->rank, x->shape) : status;
}

static onr_status add_and_multiply(void *calls, const onr_custom_call *call)
{
    ++*(int *)calls;
    const float k = (float)tensor_double(onr_custom_attribute(call, "k"), 0);
    const float *x = call->inputs[0]->data;
    for (int64_t i = 0; i < call->inputs[0]->count; i++) {
        ((float *)call->outputs[0]->data)[i] = x[i] + k;
        ((float *)call->outputs[1]->data)[i] = x[i] * k;
    }
    return ONR_OK;
}

TEST(cuda_api, a_custom_operator_runs_on_the_host_between_kernels)
{
    int calls = 0;
    onr_options *options = cuda_options();
    REQUIRE_OK(onr_options_add_operator(
        options, &(onr_custom_operator){"test", "Both", two_like_the_input,
                                        .compute = add_and_multiply, .argument = &calls}));
    model_builder builder = {0};
    builder_add_input(&builder, "x", ONR_TYPE_FLOAT32, "n");
    builder_add_node(&builder, "Add", "x x", "doubled");
    builder_set_integer(&builder, "k", 3);
    builder_add_node(&builder, "test::Both", "doubled", "sums products");
    builder_add_node(&builder, "Mul", "sums products", "y");
    builder_add_output(&builder, "y");
    onr_model *model = builder_load_model(&builder, options);
    onr_context *context = open_context(model);
    give_input(context, "x", one_to_four_on_gpu());
    REQUIRE_OK(onr_context_run(context));
    CHECK_EQUAL(tensor_double(onr_context_output(context, 0), 3), 11 * 24);
    give_input(context, "x", tensor_of(ONR_TYPE_FLOAT32, "2", (const double[]){0, 1}));
    REQUIRE_OK(onr_context_run(context));
    CHECK_EQUAL(tensor_double(onr_context_output(context, 0), 1), 5 * 6);
    CHECK_EQUAL(calls, 2);
    onr_context_release(context);
    onr_model_release(model);
    onr_options_release(options);
}

TEST(cuda_api, memory_in_the_wrong_place_is_refused)
{
    static const float on_host[4];
    onr_tensor *on_gpu = one_to_four_on_gpu();
    onr_tensor *made = NULL;
    CHECK_FAILS(onr_tensor_borrow_on("cuda", ONR_TYPE_FLOAT32, 1, &(int64_t){4}, on_host, &made),
                "not in the memory of cuda:0");
    CHECK_FAILS(onr_tensor_borrow_on("cuda", ONR_TYPE_FLOAT32, 1, &(int64_t){(int64_t)1 << 40},
                                     onr_tensor_data(on_gpu), &made),
                "run past the data");
    CHECK_FAILS(onr_tensor_convert(on_gpu, ONR_TYPE_INT8, &made), "is on cuda:0");
    CHECK_FAILS(onr_image_resize(on_gpu, 1, 1, ONR_FILTER_BILINEAR, &made), "is on cuda:0");
    CHECK_FAILS(onr_tensor_save(on_gpu, NULL, "/dev/null"), "is on cuda:0");

    onr_dataset *data = NULL;
    REQUIRE_OK(onr_dataset_create(&data));
    CHECK_FAILS(onr_dataset_set_input(data, "x", on_gpu), "is on cuda:0");
    CHECK_FAILS(onr_dataset_set_target(data, on_gpu), "is on cuda:0");
    onr_dataset_release(data);

    model_builder builder = doubling();
    onr_model *model = builder_load_model(&builder, NULL);
    onr_context *context = open_context(model);
    give_input(context, "x", on_gpu);
    CHECK_FAILS(onr_context_run(context), "is on cuda:0, but this runs on cpu");
    onr_context_release(context);
    onr_model_release(model);
}

TEST(cuda_api, lazy_tensors_take_variables_from_the_device)
{
    onr_options *options = cuda_options();
    onr_graph *owner = NULL;
    REQUIRE_OK(onr_graph_create(options, 20, &owner));
    onr_tensor *on_gpu = one_to_four_on_gpu();
    const onr_lazy *x = onr_lazy_variable(owner, "x", on_gpu);
    const onr_lazy *square = onr_lazy_apply(owner, "Mul", (const onr_lazy *[]){x, x}, 2, NULL);
    const onr_lazy *gradient = NULL;
    onr_lazy_gradients(square, NULL, &x, 1, &gradient);
    onr_tensor *result = NULL;
    REQUIRE_OK(onr_lazy_evaluate(&gradient, 1, &result));
    CHECK_EQUAL(tensor_double(result, 2), 6);

    const onr_gradient_report *report = NULL;
    CHECK_FAILS(onr_lazy_status(onr_lazy_constant(owner, on_gpu)), "is on cuda:0");
    CHECK_FAILS(onr_lazy_check_gradients(square, &x, 1, ONR_CHECK_FAST, &report), "is on cuda:0");
    onr_tensor_release(result);
    onr_tensor_release(on_gpu);
    onr_graph_release(owner);
    onr_options_release(options);
}

/* ---- Faults ---- */

static model_builder embedding(void)
{
    model_builder builder = {0};
    builder_add_input(&builder, "x", ONR_TYPE_INT64, "n");
    builder_add_weight(&builder, "table", tensor_of(ONR_TYPE_FLOAT32, "5 3", NULL));
    builder_add_node(&builder, "Gather", "table x", "y");
    builder_add_output(&builder, "y");
    return builder;
}

TEST(cuda_api, a_bad_index_is_named_and_the_next_run_is_valid)
{
    model_builder builder = embedding();
    onr_model *model = build_on_gpu(&builder);
    onr_context *context = open_context(model);
    give_input(context, "x", tensor_of(ONR_TYPE_INT64, "3", (const double[]){0, -6, 4}));
    CHECK_EQUAL(onr_context_run(context), ONR_ERROR_INPUT);
    CHECK_CONTAINS(onr_last_error(),
                   "(Gather): the index -6 is out of range for axis 0, whose size is 5");
    CHECK(!onr_context_output(context, 0));
    give_input(context, "x", tensor_of(ONR_TYPE_INT64, "1", (const double[]){-4}));
    REQUIRE_OK(onr_context_run(context));
    onr_tensor *weight = tensor_of(ONR_TYPE_FLOAT32, "5 3", NULL);
    CHECK_NEAR(tensor_double(onr_context_output(context, 0), 0), tensor_double(weight, 3), 0);
    onr_tensor_release(weight);
    onr_context_release(context);
    onr_model_release(model);
}

static onr_status step_on(onr_trainer *trainer, double first_token)
{
    onr_dataset *batch = dataset_of(tensor_of(ONR_TYPE_INT64, "2", (double[]){first_token, 1}),
                                    tensor_of(ONR_TYPE_INT64, "2", (double[]){0, 2}));
    onr_status status = onr_trainer_step(trainer, batch);
    onr_dataset_release(batch);
    return status;
}

TEST(cuda_api, training_state_stays_on_the_device_and_survives_a_bad_index)
{
    onr_options *options = cuda_options();
    model_builder builder = embedding();
    onr_trainer *trainer = builder_create_trainer(&builder, options);
    const uint64_t untrained = hash_weights(trainer);
    REQUIRE_OK(step_on(trainer, 3));
    const uint64_t trained = hash_weights(trainer);
    CHECK(trained != untrained);
    CHECK_FAILS(step_on(trainer, 5), "the index 5 is out of range");
    CHECK(hash_weights(trainer) == trained);

    /* The tokens, the labels and the scalars are uploaded, and six metrics are downloaded. */
    const uint64_t copies = onr_trainer_counter(trainer, ONR_COUNTER_COPIES);
    REQUIRE_OK(step_on(trainer, 0));
    CHECK_EQUAL(onr_trainer_counter(trainer, ONR_COUNTER_COPIES) - copies, 3 + 6);
    CHECK_EQUAL(onr_trainer_counter(trainer, ONR_COUNTER_COMPILES), 1);
    onr_trainer_release(trainer);
    onr_options_release(options);
}
