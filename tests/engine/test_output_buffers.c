/* Outputs that go to the caller's own memory. */
#include <stdlib.h>
#include <string.h>

#include "base/tensor/tensor.h"
#include "tests/api/exports.h"
#include "tests/api/formulas.h"

#define FLOATS(...) ((const float[]){__VA_ARGS__})
#define CHECK_FLOATS(data, ...) \
    CHECK(are_equal((data), FLOATS(__VA_ARGS__), COUNT_OF(FLOATS(__VA_ARGS__))))

static bool are_equal(const float *actual, const float *expected, size_t count)
{
    bool are = true;
    for (size_t i = 0; i < count; i++) {
        are &= actual[i] == expected[i];
    }
    return are;
}

/* Only the context keeps the model. */
static onr_context *open_drawn(model_builder *drawn)
{
    onr_model *model = builder_load_model(drawn, NULL);
    onr_context *context = open_context(model);
    onr_model_release(model);
    return context;
}

static model_builder with_vector_x(void)
{
    model_builder drawn = {0};
    builder_add_input(&drawn, "x", ONR_TYPE_FLOAT32, "n");
    return drawn;
}

static void lend_input(onr_context *context, const char *name, const float *data, int64_t count)
{
    onr_tensor *tensor = NULL;
    REQUIRE_OK(onr_tensor_borrow(ONR_TYPE_FLOAT32, 1, &count, data, &tensor));
    REQUIRE_OK(onr_context_set_input(context, name, tensor));
    onr_tensor_release(tensor);
}

static void lend_output(onr_context *context, const char *name, float *data, int64_t count)
{
    onr_tensor *tensor = NULL;
    REQUIRE_OK(onr_tensor_borrow_mutable("cpu", ONR_TYPE_FLOAT32, 1, &count, data, &tensor));
    REQUIRE_OK(onr_context_set_output(context, name, tensor));
    onr_tensor_release(tensor);
}

/* The block is just large enough, so that a sanitizer sees any write past it. */
TEST(output_buffers, real_models_write_the_same_bits_to_memory_aligned_only_for_its_type)
{
    static const char *const names[] = {"llama-dynamo", "mobilenetv3-dynamo", "bert-dynamo"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        onr_model *model = load_export(names[i], 2);
        onr_context *context = open_context(model);
        set_stored_inputs(context, model, names[i]);
        REQUIRE_OK(onr_context_run(context));
        onr_tensor *expected = onr_tensor_retain(onr_context_output(context, 0));
        float *block = calloc((size_t)expected->count + 1, sizeof(float));
        onr_tensor *target = NULL;
        REQUIRE_OK(onr_tensor_borrow_mutable("cpu", expected->type, expected->rank, expected->shape,
                                             block + 1, &target));
        REQUIRE_OK(onr_context_set_output(context, onr_context_output_name(context, 0), target));
        REQUIRE_OK(onr_context_run(context));
        const uint64_t allocations = onr_allocation_count();
        REQUIRE_OK(onr_context_run(context));
        CHECK_EQUAL(onr_allocation_count(), allocations);
        CHECK(onr_context_output(context, 0) == target && have_same_bits(target, expected));
        CHECK(block[0] == 0 && onr_model_counter(model, ONR_COUNTER_TRACES) == 1);
        onr_tensor_release(target);
        onr_tensor_release(expected);
        onr_context_release(context);
        onr_model_release(model);
        free(block);
    }
}

TEST(output_buffers, a_result_takes_none_of_the_librarys_memory)
{
    enum {
        COUNT = 1 << 18
    };
    static float x[COUNT];
    static float y[COUNT];
    model_builder drawn = with_vector_x();
    builder_add_node(&drawn, "Exp", "x", "y");
    builder_add_output(&drawn, "y");
    onr_context *context = open_drawn(&drawn);
    lend_input(context, "x", x, COUNT);
    lend_output(context, "y", y, COUNT);
    const size_t before = onr_memory_in_use();
    REQUIRE_OK(onr_context_run(context));
    CHECK_NEAR(y[COUNT - 1], 1, 1e-6);
    CHECK(onr_memory_in_use() - before < sizeof y / 2);
    onr_context_release(context);
}

TEST(output_buffers, inputs_constants_and_equal_values_each_reach_their_own)
{
    model_builder drawn = with_vector_x();
    builder_add_weight(&drawn, "w", tensor_of(ONR_TYPE_FLOAT32, "2", DOUBLES(7, 8)));
    builder_add_node(&drawn, "SequenceConstruct", "x w", "items");
    builder_add_node(&drawn, "Neg", "x", "a");
    builder_add_node(&drawn, "Neg", "x", "b");
    builder_add_node(&drawn, "Abs", "a", "unlisted");
    static const char *const names[] = {"items", "x", "w", "a", "b", "unlisted"};
    for (int i = 0; i < 5; i++) {
        builder_add_output(&drawn, names[i]);
    }
    onr_context *context = open_drawn(&drawn);
    float results[10] = {0};
    lend_input(context, "x", FLOATS(1, -2), 2);
    for (int64_t i = 0; i < 5; i++) {
        lend_output(context, names[i + 1], results + 2 * i, 2);
    }
    REQUIRE_OK(onr_context_run(context));
    CHECK_FLOATS(results, 1, -2, 7, 8, -1, 2, -1, 2, 1, 2);
    CHECK_EQUAL(onr_context_output_count(context), 5);
    CHECK_EQUAL(onr_container_count(onr_context_output(context, 0)), 2);

    REQUIRE_OK(onr_context_set_output(context, "a", NULL));
    lend_input(context, "x", FLOATS(3, 4), 2);
    REQUIRE_OK(onr_context_run(context));
    CHECK_FLOATS(results + 4, -1, 2, -3, -4);
    CHECK_FLOATS(onr_tensor_data(onr_context_output(context, 3)), -3, -4);

    lend_output(context, "items", results + 4, 2);
    CHECK_FAILS(onr_context_run(context), "output \"items\" is sequence, but the tensor");
    onr_context_release(context);
}

TEST(output_buffers, one_may_overlap_an_input_but_not_another_output)
{
    model_builder drawn = with_vector_x();
    builder_add_weight(&drawn, "order", tensor_of(ONR_TYPE_INT64, "3", DOUBLES(2, 1, 0)));
    builder_add_node(&drawn, "Gather", "x order", "y");
    builder_add_node(&drawn, "Sub", "x y", "z");
    builder_add_output(&drawn, "y");
    builder_add_output(&drawn, "z");
    onr_context *context = open_drawn(&drawn);
    float memory[7] = {1, 2, 4};
    lend_input(context, "x", memory, 3);
    lend_output(context, "y", memory + 1, 3);
    lend_output(context, "z", memory + 4, 3);
    REQUIRE_OK(onr_context_run(context));
    CHECK_FLOATS(memory, 1, 4, 2, 1, -3, 0, 3);
    lend_output(context, "z", memory + 3, 3);
    CHECK_FAILS(onr_context_run(context), "outputs \"y\" and \"z\" overlap");
    onr_context_release(context);
}

TEST(output_buffers, a_size_that_depends_on_the_data_must_match_in_each_run)
{
    model_builder drawn = with_vector_x();
    builder_add_node(&drawn, "Neg", "x", "opposite");
    builder_add_node(&drawn, "Greater", "x opposite", "is_positive");
    builder_add_node(&drawn, "Compress", "x is_positive", "y");
    builder_add_output(&drawn, "y");
    onr_context *context = open_drawn(&drawn);
    float x[] = {-1, 5, -2, 6};
    lend_input(context, "x", x, 4);
    lend_output(context, "y", x, 2);
    REQUIRE_OK(onr_context_run(context));
    CHECK_FLOATS(x, 5, 6, -2, 6);
    CHECK_EQUAL(onr_context_run(context), ONR_ERROR_INPUT);
    CHECK_STRING(onr_last_error(),
                 "output \"y\" is float32[3], but the tensor that was set for it is float32[2]");
    x[0] = -1;
    REQUIRE_OK(onr_context_run(context));
    CHECK_FLOATS(x, 6, 6, -2, 6);
    onr_context_release(context);
}

TEST(output_buffers, the_result_of_a_subroutine_reaches_its_buffer)
{
    model_builder body = {0};
    builder_add_input(&body, "i", ONR_TYPE_INT64, "");
    builder_add_input(&body, "goes_on", ONR_TYPE_BOOL, "");
    builder_add_input(&body, "so_far", ONR_TYPE_FLOAT32, "m");
    builder_set_integer(&body, "axis", 0);
    builder_add_node(&body, "Concat", "so_far x", "longer");
    builder_add_output(&body, "goes_on");
    builder_add_output(&body, "longer");
    model_builder drawn = with_vector_x();
    builder_add_weight(&drawn, "count", tensor_of(ONR_TYPE_INT64, "", DOUBLES(3)));
    builder_set_graph(&drawn, "body", &body);
    builder_add_node(&drawn, "Loop", "count - x", "y");
    builder_add_output(&drawn, "y");
    onr_context *context = open_drawn(&drawn);
    float y[4] = {0};
    lend_output(context, "y", y, 4);
    for (int run = 1; run <= 2; run++) {
        const float x = (float)run;
        lend_input(context, "x", &x, 1);
        REQUIRE_OK(onr_context_run(context));
        CHECK_FLOATS(y, x, x, x, x);
    }
    onr_context_release(context);
}

TEST(output_buffers, a_carried_output_is_copied_to_its_buffer_and_still_carried)
{
    model_builder drawn = with_vector_x();
    builder_add_input(&drawn, "past", ONR_TYPE_FLOAT32, "m");
    builder_set_integer(&drawn, "axis", 0);
    builder_add_node(&drawn, "Concat", "past x", "present");
    builder_add_output(&drawn, "present");
    onr_context *context = open_drawn(&drawn);
    REQUIRE_OK(onr_context_carry(context, "present", "past"));
    lend_input(context, "past", NULL, 0);
    float present[4];
    for (int64_t length = 1; length <= 4; length++) {
        const float x = (float)length;
        lend_input(context, "x", &x, 1);
        lend_output(context, "present", present, length - 1);
        CHECK_FAILS(onr_context_run(context), "\"present\" is float32");
        memset(present, 0, sizeof present);
        lend_output(context, "present", present, length);
        REQUIRE_OK(onr_context_run(context));
    }
    CHECK_FLOATS(present, 1, 2, 3, 4);
    CHECK_EQUAL(onr_context_output_count(context), 0);
    onr_context_release(context);
}

TEST(output_buffers, tensors_that_cannot_be_written_are_refused)
{
    model_builder drawn = with_vector_x();
    builder_add_output(&drawn, "x");
    onr_context *context = open_drawn(&drawn);
    onr_tensor *tensors[4] = {0};
    onr_string string = {0};
    REQUIRE_OK(onr_tensor_borrow(ONR_TYPE_FLOAT32, 0, NULL, FLOATS(1), &tensors[0]));
    REQUIRE_OK(onr_tensor_create(ONR_TYPE_STRING, 0, NULL, &tensors[1]));
    REQUIRE_OK(onr_container_create(ONR_TYPE_SEQUENCE, NULL, 0, &tensors[2]));
    CHECK_FAILS(onr_context_set_output(context, "x", tensors[0]), "is read-only");
    CHECK_FAILS(onr_context_set_output(context, "x", tensors[1]), "tensor of strings");
    CHECK_FAILS(onr_context_set_output(context, "x", tensors[2]), "into a sequence");
    CHECK_FAILS(onr_context_set_output(context, "z", NULL), "no tensor \"z\"");
    CHECK_FAILS(onr_tensor_borrow_mutable("cpu", ONR_TYPE_STRING, 0, NULL, &string, &tensors[3]),
                "cannot be borrowed");
    for (size_t i = 0; i < COUNT_OF(tensors); i++) {
        onr_tensor_release(tensors[i]);
    }
    onr_context_release(context);
}
