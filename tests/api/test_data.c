/* What the command line cannot reach of bundles, CSV, audio and the list of nodes. */
#include <string.h>

#include "tests/harness.h"

TEST(csv, columns_are_read_in_any_order_and_outlive_the_file)
{
    static const char contents[] = "name;size\ncat;1,5\ndog;2\n";
    onr_csv *csv = NULL;
    onr_tensor *names = NULL;
    onr_tensor *sizes = NULL;
    REQUIRE_OK(onr_csv_load_memory(contents, strlen(contents), NULL, &csv));
    CHECK_EQUAL(onr_csv_row_count(csv), 2);
    CHECK(strcmp(onr_csv_column_name(csv, 1), "size") == 0 && !onr_csv_column_name(csv, 2));
    CHECK_FAILS(onr_csv_read(csv, (size_t[]){2}, 1, ONR_TYPE_FLOAT32, &sizes), "no column");
    CHECK_FAILS(onr_csv_read(csv, NULL, 0, ONR_TYPE_SEQUENCE, &sizes), "cannot be read as");
    CHECK_FAILS(onr_csv_read(csv, NULL, 0, ONR_TYPE_FLOAT32, &sizes), "line 2, column \"name\"");
    CHECK(sizes == NULL);
    REQUIRE_OK(onr_csv_read(csv, (size_t[]){1, 1}, 2, ONR_TYPE_FLOAT64, &sizes));
    REQUIRE_OK(onr_csv_read(csv, (size_t[]){0}, 1, ONR_TYPE_STRING, &names));
    onr_csv_release(csv);
    CHECK(((const double *)onr_tensor_data(sizes))[1] == 1.5);
    CHECK(strcmp(((const onr_string *)onr_tensor_data(names))[1].bytes, "dog") == 0);
    onr_tensor_release(sizes);
    onr_tensor_release(names);
    CHECK_FAILS(onr_csv_load_memory(contents, strlen(contents), "headers", &csv),
                "\"headers\" says");
}

TEST(bundle, what_cannot_be_stored_is_refused_before_any_writing)
{
    onr_tensor *words = NULL;
    REQUIRE_OK(onr_tensor_create(ONR_TYPE_STRING, 0, NULL, &words));
    const onr_tensor *both[] = {words, words};
    const char *twins[] = {"a", "a"};
    CHECK_FAILS(onr_bundle_save(both, twins, 2, "absent/x.npz"), "two tensors are called \"a\"");
    CHECK_FAILS(onr_bundle_save(both, twins, 1, "absent/x.safetensors"), "\"a\" is string");
    CHECK_FAILS(onr_bundle_save(both, twins, 0, "absent/x.npz"), "no tensors");
    CHECK_FAILS(onr_audio_save(words, 8000, "absent/x.wav"), "float32 [channels, frames]");
    onr_tensor_release(words);
    onr_bundle *bundle = NULL;
    CHECK_FAILS(onr_bundle_load_memory("plain", 5, &bundle), "not a .npz");
    CHECK(bundle == NULL && onr_bundle_count(bundle) == 0 && !onr_bundle_name(bundle, 0));
}

TEST(model, a_nodes_inputs_include_what_its_subgraphs_read)
{
    onr_model *model = NULL;
    REQUIRE_OK(onr_model_load("tests/onnx/cases/field/nested_if_reads_outer_initializer/model.onnx",
                              NULL, &model));
    const onr_node *described = NULL;
    size_t inputs_of_if = 0;
    for (size_t index = 0; onr_model_node(model, index, &described) == ONR_OK && described;
         index++) {
        for (size_t input = 0; input < described->input_count; input++) {
            CHECK(onr_model_has_tensor(model, described->inputs[input]));
        }
        if (strcmp(described->operator_name, "If") == 0) {
            inputs_of_if = described->input_count;
        }
    }
    CHECK(inputs_of_if > 1);
    CHECK(!onr_model_has_tensor(model, "absent"));
    onr_model_release(model);
}
