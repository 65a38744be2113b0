/* Whole networks: one plan, state in place, the same bits on any threads, and saving. */
#include <string.h>

#include "tests/api/exports.h"
#include "tests/formats/samples.h"
#include "tests/train/model_builder.h"

static const char *const network_path = "models/fashion/untrained.onnx";

static onr_trainer *open_trainer(const char *path, int threads)
{
    onr_options *options = NULL;
    onr_model *model = NULL;
    onr_trainer *trainer = NULL;
    REQUIRE_OK(onr_options_create(&options));
    REQUIRE_OK(onr_options_set_threads(options, threads));
    REQUIRE_OK(onr_model_load(path, options, &model));
    REQUIRE_OK(onr_trainer_create(model, &trainer));
    REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_TRAIN_BATCH_NORM, 1));
    REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_BATCH_SIZE, 4));
    onr_model_release(model);
    onr_options_release(options);
    return trainer;
}

static onr_dataset *noisy_images(void)
{
    onr_tensor *images = tensor_of(ONR_TYPE_FLOAT32, "7 28 28", NULL);
    onr_tensor *labels = tensor_of(ONR_TYPE_UINT8, "7", (double[]){3, 1, 4, 1, 5, 9, 2});
    onr_dataset *data = NULL;
    REQUIRE_OK(onr_dataset_create(&data));
    REQUIRE_OK(onr_dataset_set_input(data, "image", images));
    REQUIRE_OK(onr_dataset_set_target(data, labels));
    onr_tensor_release(images);
    onr_tensor_release(labels);
    return data;
}

static bool note_allocations(void *argument, const onr_progress *progress)
{
    uint64_t *first = argument;
    *first = progress->step == 1 ? onr_allocation_count() : *first;
    CHECK_EQUAL(onr_allocation_count(), *first);
    return true;
}

static bool copies_to_an_input(const onr_trainer *trainer)
{
    char *plan = NULL;
    REQUIRE_OK(onr_trainer_describe(trainer, ONR_DESCRIBE_PLAN, &plan));
    bool copies = strstr(plan, "copy  input") != NULL;
    CHECK_CONTAINS(plan, "where)  input");
    onr_text_release(plan);
    return copies;
}

TEST(real_models, a_step_is_one_plan_that_updates_in_place_and_allocates_nothing)
{
    onr_dataset *data = noisy_images();
    for (int i = 0; i < 6; i++) {
        onr_trainer *trainer = open_trainer(network_path, 2);
        REQUIRE_OK(onr_trainer_set_optimizer(trainer, i / 2));
        REQUIRE_OK(onr_trainer_set_schedule(trainer, ONR_SCHEDULE_COSINE));
        REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_MOMENTUM, 0.9));
        REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_CLIP_NORM, i % 2));
        REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_ACCUMULATION, 1 + i % 2));
        uint64_t allocations = 0;
        REQUIRE_OK(onr_trainer_fit(trainer, data, 2, note_allocations, &allocations));
        CHECK_EQUAL(onr_trainer_counter(trainer, ONR_COUNTER_TRACES), 1);
        CHECK_EQUAL(onr_trainer_counter(trainer, ONR_COUNTER_COMPILES), 1);
        CHECK_EQUAL(onr_trainer_counter(trainer, ONR_COUNTER_RUNS), 4);
        CHECK(!copies_to_an_input(trainer));
        onr_trainer_release(trainer);
    }
    onr_dataset_release(data);
}

TEST(real_models, any_number_of_threads_gives_the_same_bits)
{
    const int threads[] = {1, 2, 5};
    uint64_t hashes[COUNT_OF(threads)];
    onr_dataset *data = noisy_images();
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        onr_trainer *trainer = open_trainer(network_path, threads[i]);
        uint64_t untrained = hash_weights(trainer);
        REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_CLIP_NORM, 1));
        REQUIRE_OK(onr_trainer_fit(trainer, data, 2, NULL, NULL));
        hashes[i] = hash_weights(trainer);
        CHECK(hashes[i] == hashes[0] && hashes[i] != untrained);
        onr_trainer_release(trainer);
    }
    onr_dataset_release(data);
}

TEST(real_models, a_saved_model_loads_with_the_trained_weights_even_over_its_own_file)
{
    sample_path folder = sample_folder();
    sample_path path = sample_file(&folder, "model.onnx");
    onr_dataset *data = noisy_images();
    onr_trainer *trainer = open_trainer(network_path, 1);
    for (int round = 0; round < 2; round++) {
        REQUIRE_OK(onr_trainer_fit(trainer, data, 1, NULL, NULL));
        REQUIRE_OK(onr_trainer_freeze(trainer, "conv2.*"));
        REQUIRE_OK(onr_trainer_evaluate(trainer, data));
        CHECK_FAILS(onr_trainer_save(trainer, sample_file(&folder, "no/model.onnx").string), "no/");
        REQUIRE_OK(onr_trainer_save(trainer, path.string));
        onr_trainer *reloaded = open_trainer(path.string, 1);
        CHECK(hash_weights(reloaded) == hash_weights(trainer));
        REQUIRE_OK(onr_trainer_evaluate(reloaded, data));
        CHECK_NEAR(onr_trainer_progress(reloaded)->loss, onr_trainer_progress(trainer)->loss, 1e-5);
        onr_trainer_release(trainer);
        trainer = reloaded;
    }
    onr_trainer_release(trainer);
    onr_dataset_release(data);
    CHECK_EQUAL(sample_folder_remove(&folder), 1);
}

/* The stored inputs, with a target of zeros for the first output. */
static onr_dataset *stored_samples(const char *name)
{
    onr_model *model = load_export(name, 1);
    onr_dataset *data = NULL;
    onr_tensor *tensor = NULL;
    REQUIRE_OK(onr_dataset_create(&data));
    for (size_t i = 0; i < onr_model_input_count(model); i++) {
        const char *file = i ? "test_data_set_1/input_1.pb" : "test_data_set_1/input_0.pb";
        REQUIRE_OK(onr_tensor_load(export_path(name, file), &tensor));
        REQUIRE_OK(onr_dataset_set_input(data, onr_port_name(onr_model_input(model, i)), tensor));
        onr_tensor_release(tensor);
    }
    onr_tensor *zeros = NULL;
    REQUIRE_OK(onr_tensor_load(export_path(name, "test_data_set_1/output_0.pb"), &tensor));
    REQUIRE_OK(onr_tensor_create(ONR_TYPE_FLOAT32, onr_tensor_rank(tensor),
                                 onr_tensor_shape(tensor), &zeros));
    REQUIRE_OK(onr_dataset_set_target(data, zeros));
    onr_tensor_release(tensor);
    onr_tensor_release(zeros);
    onr_model_release(model);
    return data;
}

TEST(real_models, every_export_learns_with_its_default_weights)
{
    const char *const names[] = {
        "bert-dynamo",         "bert-opset12",       "bert-torchscript",        "gpt2-dynamo",
        "gpt2-torchscript",    "llama-dynamo",       "llama-torchscript",       "vit-dynamo",
        "vit-torchscript",     "mobilenetv3-dynamo", "mobilenetv3-torchscript", "whisper-dynamo",
        "whisper-torchscript",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        onr_dataset *data = stored_samples(names[i]);
        onr_trainer *trainer = open_trainer(export_path(names[i], "model.onnx"), 1);
        REQUIRE_OK(onr_trainer_set_loss(trainer, ONR_LOSS_MSE, NULL));
        REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_LEARNING_RATE, 0.01));
        REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_BATCH_SIZE, 2));
        REQUIRE_OK(onr_trainer_evaluate(trainer, data));
        double before = onr_trainer_progress(trainer)->loss;
        REQUIRE_OK(onr_trainer_fit(trainer, data, 10, NULL, NULL));
        REQUIRE_OK(onr_trainer_evaluate(trainer, data));
        double after = onr_trainer_progress(trainer)->loss;
        CHECK_THAT(after < 0.8 * before, "%s: the loss went from %g to %g", names[i], before,
                   after);
        uint64_t compiles = onr_trainer_counter(trainer, ONR_COUNTER_COMPILES);
        CHECK_THAT(compiles == 2, "%s: %d plans", names[i], (int)compiles);
        onr_trainer_release(trainer);
        onr_dataset_release(data);
    }
}
