/* What a model records of its data, the preparing of images, and masks that move with them. */
#include <string.h>

#include "base/error.h"
#include "tests/formats/samples.h"
#include "tests/hardening/oom_injection.h"
#include "tests/train/model_builder.h"

static const char boot_path[] = "models/fashion/ankle-boot.png";
static const onr_picture_recipe augmenting = {.channels = 1,
                                              .height = 20,
                                              .width = 16,
                                              .crops_at_random = true,
                                              .flips_at_random = true,
                                              .mean = {0.5},
                                              .deviation = {0.25}};

/* y = x * w, and w is 1. */
static onr_model *echoing_model(const char *sizes)
{
    model_builder model = {0};
    builder_add_input(&model, "x", ONR_TYPE_FLOAT32, sizes);
    builder_add_weight(&model, "w", tensor_of(ONR_TYPE_FLOAT32, "1", (double[]){1}));
    builder_add_node(&model, "Mul", "x w", "y");
    builder_add_output(&model, "y");
    return builder_load_model(&model, NULL);
}

static onr_tensor *strings_of(const char *const *strings, int64_t count)
{
    onr_tensor *made = NULL;
    RETRY_ON_OOM(onr_tensor_create(ONR_TYPE_STRING, 1, &count, &made));
    for (int64_t i = 0; i < count; i++) {
        RETRY_ON_OOM(onr_tensor_set_string(made, i, strings[i], strlen(strings[i])));
    }
    return made;
}

/* Makes one step that changes nothing, and loads the model that is then saved. */
static onr_model *train_and_reload(const onr_model *model, const onr_dataset *data, double *loss)
{
    const sample_path folder = sample_folder();
    const sample_path path = sample_file(&folder, "prepared.onnx");
    onr_trainer *trainer = NULL;
    onr_model *saved = NULL;
    RETRY_ON_OOM(onr_trainer_create(model, &trainer));
    RETRY_ON_OOM(onr_trainer_select(trainer, "w"));
    RETRY_ON_OOM(onr_trainer_set_loss(trainer, ONR_LOSS_L1, NULL));
    RETRY_ON_OOM(onr_trainer_set(trainer, ONR_SETTING_LEARNING_RATE, 0));
    RETRY_ON_OOM(onr_trainer_step(trainer, data));
    *loss = onr_trainer_progress(trainer)->loss;
    RETRY_ON_OOM(onr_trainer_save(trainer, path.string));
    RETRY_ON_OOM(onr_model_load(path.string, NULL, &saved));
    onr_trainer_release(trainer);
    (void)sample_folder_remove(&folder);
    return saved;
}

TEST(preprocessing, a_saved_model_has_the_scale_and_the_columns)
{
    onr_model *model = echoing_model("n 2");
    onr_dataset *data = dataset_of(tensor_of(ONR_TYPE_INT32, "2 2", (double[]){1, -40, 3, 4}),
                                   tensor_of(ONR_TYPE_FLOAT32, "2 2", NULL));
    onr_tensor *names = strings_of((const char *[]){"age", "height", "mass"}, 3);
    CHECK_FAILS(onr_dataset_set_columns(data, "x", names), "one for each value");
    onr_tensor_release(names);
    names = strings_of((const char *[]){"age", "height"}, 2);
    REQUIRE_OK(onr_dataset_set_columns(data, "x", names));
    REQUIRE_OK(onr_dataset_set_scale(data, "x", 0.1));
    double loss = 0;
    onr_model *saved = train_and_reload(model, data, &loss);
    onr_preprocessing *stored = NULL;
    CHECK_FAILS(onr_model_read_preprocessing(saved, "z", &stored), "\"z\"");
    REQUIRE_OK(onr_model_read_preprocessing(saved, "x", &stored));
    CHECK(!stored->image && stored->scale == 0.1 && stored->sample_type == ONR_TYPE_INT32);
    CHECK(stored->largest_value == 40 && stored->had_whole_numbers);
    REQUIRE(stored->column_count == 2);
    CHECK_STRING(stored->columns[1], "height");
    onr_preprocessing_release(stored);
    REQUIRE_OK(onr_model_read_preprocessing(model, "x", &stored));
    CHECK(!stored->image && stored->scale == 1 && stored->column_count == 0);
    onr_preprocessing_release(stored);
    onr_tensor_release(names);
    onr_dataset_release(data);
    onr_model_release(saved);
    onr_model_release(model);
}

static onr_model *image_model;

/* The target is the whole image, so the loss is 0 just if the two are cut and mirrored alike. */
static uint64_t scenario_image_training(const char *path)
{
    const onr_picture_recipe whole = {.channels = 1, .mean = {0.5}, .deviation = {0.25}};
    onr_tensor *paths = strings_of(&path, 1);
    onr_tensor *image = NULL;
    onr_tensor *target = NULL;
    onr_tensor *input = NULL;
    onr_dataset *data = NULL;
    onr_preprocessing *stored = NULL;
    double loss = 1;
    RETRY_ON_OOM(onr_image_load(path, 1, &image));
    RETRY_ON_OOM(onr_image_prepare(image, &whole, 0, 0, ONR_TYPE_FLOAT32, &target));
    RETRY_ON_OOM(onr_dataset_create(&data));
    RETRY_ON_OOM(onr_dataset_set_pictures(data, "x", paths, &augmenting));
    RETRY_ON_OOM(onr_dataset_set_target(data, target));
    onr_model *saved = train_and_reload(image_model, data, &loss);
    RETRY_ON_OOM(onr_model_read_preprocessing(saved, "x", &stored));
    RETRY_ON_OOM(onr_image_prepare(image, stored->image, 0, 0, ONR_TYPE_FLOAT32, &input));
    const uint8_t pixel = ((const uint8_t *)onr_tensor_data(image))[(4 + 14) * 28 + 6 + 15];
    const bool is_right = loss == 0 && onr_tensor_count(input) == 320 && pixel > 0 &&
                          ((const float *)onr_tensor_data(input))[14 * 16 + 15] ==
                              (float)((pixel / 255.0 - 0.5) / 0.25);
    onr_tensor *const tensors[] = {paths, image, target, input};
    for (size_t i = 0; i < COUNT_OF(tensors); i++) {
        onr_tensor_release(tensors[i]);
    }
    onr_preprocessing_release(stored);
    onr_dataset_release(data);
    onr_model_release(saved);
    return is_right;
}

TEST(preprocessing, a_map_moves_with_its_image_and_the_recipe_is_saved)
{
    image_model = echoing_model("n 1 20 16");
    CHECK(scenario_image_training(boot_path));
    const char *fault = fail_each_allocation(scenario_image_training, boot_path);
    CHECK_THAT(!fault, "%s", fault);
    onr_model_release(image_model);
}

TEST(preprocessing, an_image_must_suit_its_recipe)
{
    onr_tensor *image = NULL;
    onr_tensor *batch = NULL;
    REQUIRE_OK(onr_image_load(boot_path, 3, &image));
    CHECK_FAILS(onr_image_prepare(image, &augmenting, 0, 0, ONR_TYPE_FLOAT32, &batch), "width, 1]");
    const onr_picture_recipe large = {.channels = 3, .width = 29, .deviation = {1, 1, 1}};
    CHECK_FAILS(onr_image_prepare(image, &large, 0, 0, ONR_TYPE_FLOAT32, &batch), "crop 29x28");
    const onr_picture_recipe plain = {.channels = 3, .deviation = {1, 1, 1}};
    CHECK_FAILS(onr_image_prepare(image, &plain, 0, 0, ONR_TYPE_STRING, &batch), "string");
    CHECK_FAILS(onr_image_prepare(image, &plain, -1, 0, ONR_TYPE_FLOAT32, &batch), "side of -1");
    CHECK_FAILS(onr_image_prepare(image, &plain, INT32_MAX, INT32_MAX, ONR_TYPE_UINT8, &batch), "");
    CHECK(!batch);
    onr_tensor_release(image);
}
