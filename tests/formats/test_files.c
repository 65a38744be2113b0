/* The public functions over the formats. */
#include "base/os/output_file.h"
#include "tests/formats/samples.h"
#include "tests/harness.h"

TEST(files, the_extension_chooses_the_format_and_only_pb_keeps_the_name)
{
    static const char *const cases[][2] = {{"a.pb", "logits"}, {"a.npy", ""}, {"pb", ""}};
    const int16_t values[] = {-3, 4};
    sample_path folder = sample_folder();
    onr_tensor *tensor = NULL;
    REQUIRE_OK(onr_tensor_borrow(ONR_TYPE_INT16, 1, (const int64_t[]){2}, values, &tensor));
    for (int index = 0; index < 3; index++) {
        sample_path file = sample_file(&folder, cases[index][0]);
        onr_tensor *copy = NULL;
        REQUIRE_OK(onr_tensor_save(tensor, "logits", file.string));
        REQUIRE_OK(onr_tensor_load(file.string, &copy));
        CHECK_STRING(onr_tensor_name(copy), cases[index][1]);
        CHECK_EQUAL(((const int16_t *)onr_tensor_data(copy))[1], 4);
        onr_tensor_release(copy);
    }
    onr_tensor_release(tensor);
    CHECK_EQUAL(sample_folder_remove(&folder), 3);
}

TEST(files, errors_name_the_file)
{
    sample_path folder = sample_folder();
    sample_path file = sample_file(&folder, "image");
    onr_tensor *tensor = NULL;
    CHECK_FAILS(onr_image_load(file.string, 3, &tensor), "image: No such file");
    CHECK_OK(file_write(file.string, &(file_part){"\x89PNG\r\n\x1a\n", .size = 8}, 1));
    CHECK_FAILS(onr_image_load(file.string, 3, &tensor), "image: ");
    CHECK_FAILS(onr_tensor_load(file.string, &tensor), "image: the file is a PNG");
    CHECK(!tensor);
    CHECK_EQUAL(sample_folder_remove(&folder), 1);
}

TEST(files, null_arguments_are_errors)
{
    onr_tensor *tensor = NULL;
    CHECK_FAILS(onr_tensor_load(NULL, &tensor), "NULL");
    CHECK_FAILS(onr_tensor_load("a.npy", NULL), "NULL");
    CHECK_FAILS(onr_tensor_load_named("a.npz", NULL, &tensor), "NULL");
    CHECK_FAILS(onr_tensor_save(NULL, NULL, "a.npy"), "NULL");
    CHECK_FAILS(onr_image_load(NULL, 3, &tensor), "NULL");
    CHECK_FAILS(onr_image_resize(NULL, 1, 1, ONR_FILTER_BILINEAR, &tensor), "NULL");
}
