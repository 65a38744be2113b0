/* Each allocation fails in turn. tests/fuzz/test_replay.py does the same for every operator. */
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/table.h"
#include "tests/api/exports.h"
#include "tests/formats/samples.h"
#include "tests/fuzz/targets.h"
#include "tests/hardening/oom_injection.h"

#define RELEASED "tests/models/released/1/"

static sample_path folder;

static void check_under_oom(scenario *run, const char *argument)
{
    folder = sample_folder();
    const char *fault = fail_each_allocation(run, argument);
    CHECK_THAT(!fault, "%s: %s", argument, fault);
    (void)sample_folder_remove(&folder);
}

static uint64_t hash_and_release(uint64_t hash, onr_tensor *tensor)
{
    hash = hash_tensor(hash, tensor);
    onr_tensor_release(tensor);
    return hash;
}

static onr_model *retrying_model(const char *path)
{
    onr_options *options = NULL;
    onr_model *model = NULL;
    RETRY_ON_OOM(onr_options_create(&options));
    RETRY_ON_OOM(onr_options_set_threads(options, 1));
    RETRY_ON_OOM(onr_model_load(path, options, &model));
    onr_options_release(options);
    return model;
}

TEST(out_of_memory, real_exports_load_compile_and_run)
{
    check_under_oom(scenario_model, export_path("gpt2-dynamo", "model.onnx"));
    check_under_oom(scenario_model, "tests/models/training/model.onnx");
}

/* ---- Text ---- */

static onr_tokenizer *letters;

static uint64_t scenario_generation(const char *path)
{
    onr_model *model = retrying_model(path);
    onr_generator *generator = NULL;
    RETRY_ON_OOM(onr_generator_create(model, letters, &generator));
    RETRY_ON_OOM(onr_generator_set(generator, ONR_GENERATION_MAX_TOKENS, 2));
    RETRY_ON_OOM(onr_generator_set(generator, ONR_GENERATION_TOP_K, 3));
    RETRY_ON_OOM(onr_generator_set_chat_format(generator, "gemma"));
    RETRY_ON_OOM(onr_generator_add_text(generator, "a b", 3));
    RETRY_ON_OOM(onr_generator_add_chat(generator, &(onr_message){"user", "b"}, 1));
    while (!onr_generator_is_finished(generator)) {
        RETRY_ON_OOM(onr_generator_step(generator));
    }
    uint64_t hash = 0;
    for (size_t i = 0; i < 2; i++) {
        const onr_sequence *made = onr_generator_sequence(generator, i);
        hash = hash_bytes(hash, made->tokens, made->token_count * sizeof(int64_t));
        hash = hash_bytes(hash, made->text.bytes, made->text.size);
    }
    onr_generator_release(generator);
    onr_model_release(model);
    return hash;
}

static uint64_t scenario_embedding(const char *path)
{
    const onr_string texts[] = {{"a", 1}, {"b a", 3}};
    onr_model *model = retrying_model(path);
    onr_text_model *text_model = NULL;
    onr_tensor *vectors = NULL;
    onr_tensor *inputs[3] = {0};
    RETRY_ON_OOM(onr_text_model_create(model, letters, &text_model));
    RETRY_ON_OOM(onr_text_model_embed(text_model, texts, 2, 0, NULL, NULL, &vectors));
    RETRY_ON_OOM(onr_text_model_make_inputs(text_model, texts, texts, 2, inputs, NULL));
    uint64_t hash = hash_and_release(0, vectors);
    for (size_t i = 0; i < onr_model_input_count(model); i++) {
        hash = hash_and_release(hash, inputs[i]);
    }
    onr_text_model_release(text_model);
    onr_model_release(model);
    return hash;
}

static uint64_t scenario_text_training(const char *path)
{
    const onr_string texts[] = {{"a", 1}, {"b a", 3}};
    onr_model *model = retrying_model(path);
    onr_text_model *text_model = NULL;
    onr_dataset *data = NULL;
    onr_trainer *trainer = NULL;
    RETRY_ON_OOM(onr_text_model_create(model, letters, &text_model));
    RETRY_ON_OOM(onr_dataset_create(&data));
    RETRY_ON_OOM(
        onr_dataset_set_texts(data, text_model, ONR_TEXT_TASK_COMPLETION, texts, texts, 2));
    RETRY_ON_OOM(onr_trainer_create(model, &trainer));
    RETRY_ON_OOM(onr_trainer_set_loss(trainer, ONR_LOSS_CAUSAL_LM, NULL));
    RETRY_ON_OOM(onr_trainer_add_loss(trainer, ONR_LOSS_OUTPUT, "logits", "unread", 0.5));
    RETRY_ON_OOM(onr_trainer_evaluate(trainer, data));
    const uint64_t hash = hash_bytes(0, &onr_trainer_progress(trainer)->loss, sizeof(double));
    onr_trainer_release(trainer);
    onr_dataset_release(data);
    onr_text_model_release(text_model);
    onr_model_release(model);
    return hash;
}

TEST(out_of_memory, generating_embedding_and_training_on_text)
{
    static const char file[] =
        "{\"pre_tokenizer\": {\"type\": \"WhitespaceSplit\"}, \"model\": {\"type\": \"WordPiece\","
        "\"unk_token\": \"?\", \"vocab\": {\"?\": 0, \"a\": 1, \"b\": 2}}}";
    REQUIRE_OK(onr_tokenizer_load_memory(file, strlen(file), &letters));
    check_under_oom(scenario_generation, "tests/models/decoders/genai-llama-int4.onnx");
    check_under_oom(scenario_embedding, export_path("bert-dynamo", "model.onnx"));
    check_under_oom(scenario_text_training, "tests/models/decoders/genai-llama-int4.onnx");
    onr_tokenizer_release(letters);
}

/* ---- Training ---- */

static onr_dataset *retrying_data(void)
{
    onr_tensor *inputs = NULL;
    onr_tensor *target = NULL;
    onr_dataset *data = NULL;
    RETRY_ON_OOM(onr_tensor_load_named(RELEASED "data.npz", "x", &inputs));
    RETRY_ON_OOM(onr_tensor_load_named(RELEASED "data.npz", "label", &target));
    RETRY_ON_OOM(onr_dataset_create(&data));
    RETRY_ON_OOM(onr_dataset_set_input(data, "x", inputs));
    RETRY_ON_OOM(onr_dataset_set_target(data, target));
    onr_tensor_release(inputs);
    onr_tensor_release(target);
    return data;
}

static uint64_t hash_parameters(uint64_t hash, onr_trainer *trainer)
{
    for (size_t i = 0; onr_trainer_parameter(trainer, i); i++) {
        onr_tensor *weight = NULL;
        RETRY_ON_OOM(onr_trainer_read_parameter(trainer, i, &weight));
        hash = hash_and_release(hash, weight);
    }
    return hash;
}

/* A scenario costs the square of its allocations, so each of these compiles one plan. */
static onr_trainer *retrying_trainer(const char *path)
{
    onr_model *model = retrying_model(path);
    onr_trainer *trainer = NULL;
    RETRY_ON_OOM(onr_trainer_create(model, &trainer));
    onr_model_release(model);
    return trainer;
}

static uint64_t scenario_training(const char *argument)
{
    onr_dataset *data = retrying_data();
    onr_trainer *trainer = retrying_trainer(argument);
    RETRY_ON_OOM(onr_trainer_set(trainer, ONR_SETTING_BATCH_SIZE, 12));
    RETRY_ON_OOM(onr_trainer_set(trainer, ONR_SETTING_TRAIN_BATCH_NORM, 1));
    RETRY_ON_OOM(onr_trainer_set_for(trainer, "last.*", ONR_SETTING_LEARNING_RATE, 0.01));
    RETRY_ON_OOM(onr_trainer_freeze(trainer, "*.bias"));
    RETRY_ON_OOM(onr_trainer_fit(trainer, data, 1, NULL, NULL));
    const uint64_t hash = hash_parameters(0, trainer);
    onr_trainer_release(trainer);
    onr_dataset_release(data);
    return hash;
}

static uint64_t scenario_checkpoints(const char *argument)
{
    const sample_path checkpoint = sample_file(&folder, "checkpoint");
    const sample_path saved = sample_file(&folder, "saved.onnx");
    onr_dataset *data = retrying_data();
    onr_dataset *held_out = NULL;
    onr_trainer *trainer = retrying_trainer(argument);
    RETRY_ON_OOM(onr_trainer_load_checkpoint(trainer, RELEASED "whole.checkpoint", NULL));
    RETRY_ON_OOM(onr_trainer_freeze(trainer, "conv.*"));
    RETRY_ON_OOM(onr_dataset_split(data, 0.25, 1, &held_out));
    RETRY_ON_OOM(onr_trainer_evaluate(trainer, held_out));
    RETRY_ON_OOM(onr_trainer_save_checkpoint(trainer, checkpoint.string, "a note"));
    RETRY_ON_OOM(onr_trainer_save(trainer, saved.string));
    uint64_t hash = hash_bytes(0, &onr_trainer_progress(trainer)->loss, sizeof(double));
    onr_trainer_release(trainer);
    trainer = retrying_trainer(saved.string);
    hash = hash_parameters(hash, trainer);
    onr_trainer_release(trainer);
    onr_dataset_release(held_out);
    onr_dataset_release(data);
    return hash;
}

TEST(out_of_memory, training)
{
    check_under_oom(scenario_training, RELEASED "model.onnx");
}

TEST(out_of_memory, resuming_evaluating_and_saving)
{
    check_under_oom(scenario_checkpoints, RELEASED "model.onnx");
}

static uint64_t scenario_adapters(const char *argument)
{
    const sample_path adapters = sample_file(&folder, "adapters");
    const sample_path merged = sample_file(&folder, "merged.onnx");
    onr_model *base = retrying_model(argument);
    onr_adaptation *changes = NULL;
    onr_model *model = NULL;
    onr_trainer *trainer = NULL;
    RETRY_ON_OOM(onr_adaptation_create(&changes));
    RETRY_ON_OOM(onr_adaptation_set_head(changes, 3, NULL, ONR_POOLING_MEAN));
    RETRY_ON_OOM(onr_adaptation_add_lora(changes, "dense.*"));
    RETRY_ON_OOM(onr_adaptation_set_metadata(changes, "labels", "a\nb\nc"));
    RETRY_ON_OOM(onr_model_adapt(base, changes, &model));
    RETRY_ON_OOM(onr_trainer_create(model, &trainer));
    RETRY_ON_OOM(onr_trainer_save_adapters(trainer, adapters.string));
    onr_trainer_release(trainer);
    onr_model_release(model);
    RETRY_ON_OOM(onr_model_load_adapters(base, adapters.string, &model));
    RETRY_ON_OOM(onr_model_save(model, merged.string));
    onr_model_release(model);
    onr_model_release(base);
    onr_adaptation_release(changes);
    trainer = retrying_trainer(merged.string);
    const uint64_t hash = hash_parameters(0, trainer);
    onr_trainer_release(trainer);
    return hash;
}

TEST(out_of_memory, adapting_and_merging)
{
    check_under_oom(scenario_adapters, RELEASED "model.onnx");
}

/* ---- Lazy tensors ---- */

/* A failed expression stays failed, so all of it is built again. */
static onr_status differentiate(onr_graph *graph, const onr_tensor *point, onr_tensor **result)
{
    const onr_lazy *x = onr_lazy_variable(graph, "x", point);
    const onr_lazy *pair[] = {onr_lazy_apply(graph, "Selu", &x, 1, "alpha=1.5"), x};
    const onr_lazy *y = onr_lazy_apply(graph, "MatMul", pair, 2, NULL);
    const onr_lazy *gradient = NULL;
    onr_lazy_gradients(y, NULL, &x, 1, &gradient);
    const onr_lazy *curvature = onr_lazy_jvp(gradient, &x, &x, 1);
    const onr_gradient_report *report = NULL;
    const onr_status status = onr_lazy_check_gradients(y, &x, 1, ONR_CHECK_FAST, &report);
    return status == ONR_OK ? onr_lazy_evaluate(&curvature, 1, result) : status;
}

static uint64_t scenario_lazy(const char *argument)
{
    (void)argument;
    static const float elements[] = {0.5F, -1, 2, -0.25F};
    onr_graph *graph = NULL;
    onr_tensor *point = NULL;
    onr_tensor *result = NULL;
    RETRY_ON_OOM(onr_graph_create(NULL, 21, &graph));
    RETRY_ON_OOM(onr_tensor_borrow(ONR_TYPE_FLOAT32, 2, (int64_t[]){2, 2}, elements, &point));
    RETRY_ON_OOM(differentiate(graph, point, &result));
    onr_graph_release(graph);
    onr_tensor_release(point);
    return hash_and_release(0, result);
}

TEST(out_of_memory, derivatives_and_their_check)
{
    check_under_oom(scenario_lazy, "lazy tensors");
}

/* ---- Files ---- */

static uint64_t pass_through_files(uint64_t hash, const onr_tensor *tensor, bool has_safetensors)
{
    static const char *const names[] = {"a.npy", "a.pb", "a.npz", "a.safetensors"};
    for (size_t i = 0; i < COUNT_OF(names) - !has_safetensors; i++) {
        const sample_path path = sample_file(&folder, names[i]);
        onr_tensor *loaded = NULL;
        RETRY_ON_OOM(i < 2 ? onr_tensor_save(tensor, "a", path.string)
                           : onr_bundle_save(&tensor, (const char *[]){"a"}, 1, path.string));
        RETRY_ON_OOM(onr_tensor_load(path.string, &loaded));
        hash = hash_and_release(hash, loaded);
    }
    return hash;
}

static uint64_t scenario_tables(const char *argument)
{
    const sample_path path = sample_file(&folder, "a.csv");
    onr_csv *csv = NULL;
    onr_tensor *numbers = NULL;
    onr_tensor *strings = NULL;
    RETRY_ON_OOM(onr_text_save(argument, path.string));
    RETRY_ON_OOM(onr_csv_load(path.string, NULL, &csv));
    RETRY_ON_OOM(onr_csv_read(csv, NULL, 0, ONR_TYPE_FLOAT32, &numbers));
    RETRY_ON_OOM(onr_csv_read(csv, NULL, 0, ONR_TYPE_STRING, &strings));
    const uint64_t hash = pass_through_files(pass_through_files(0, numbers, true), strings, false);
    onr_tensor_release(numbers);
    onr_tensor_release(strings);
    onr_csv_release(csv);
    return hash;
}

static uint64_t scenario_media(const char *argument)
{
    static const float wave[] = {0, 0.5F, -0.5F, 0.25F};
    const sample_path path = sample_file(&folder, "a.wav");
    onr_tensor *original = NULL;
    onr_tensor *changed = NULL;
    int64_t rate = 0;
    RETRY_ON_OOM(onr_image_load(argument, 3, &original));
    RETRY_ON_OOM(onr_image_resize(original, 9, 7, ONR_FILTER_BICUBIC, &changed));
    uint64_t hash = hash_and_release(hash_and_release(0, original), changed);
    RETRY_ON_OOM(onr_tensor_borrow(ONR_TYPE_FLOAT32, 2, (int64_t[]){1, 4}, wave, &original));
    RETRY_ON_OOM(onr_audio_save(original, 8000, path.string));
    onr_tensor_release(original);
    RETRY_ON_OOM(onr_audio_load(path.string, &original, &rate));
    RETRY_ON_OOM(onr_audio_resample(original, rate, 16000, &changed));
    return hash_and_release(hash_and_release(hash, original), changed);
}

TEST(out_of_memory, reading_and_writing_files)
{
    check_under_oom(scenario_tables, "a;b\r\n1,5;2\r\n3;4,25\r\n");
    check_under_oom(scenario_media, "models/fashion/ankle-boot.png");
}

/* ---- The limit ---- */

TEST(memory_limit, a_run_past_it_fails_and_a_smaller_one_still_succeeds)
{
    onr_model *model = load_export("gpt2-dynamo", 1);
    onr_context *context = open_context(model);
    REQUIRE_OK(set_tokens(context, 4000, 40));
    const size_t limit = onr_memory_in_use() + (4 << 20);
    onr_set_memory_limit(limit);
    CHECK_EQUAL(onr_context_run(context), ONR_ERROR_MEMORY);
    CHECK_CONTAINS(onr_last_error(), "under the limit that was set");
    CHECK_OK(set_tokens(context, 2, 40));
    CHECK_OK(onr_context_run(context));
    CHECK(onr_memory_in_use() <= limit);
    onr_set_memory_limit(0);
    onr_context_release(context);
    onr_model_release(model);
}
