/* Many callers, long lives and forks. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/table.h"
#include "tests/api/exports.h"
#include "tests/fuzz/targets.h"
#include "tests/train/model_builder.h"

enum {
    CALLERS = 8,
    SHAPES = 24,
    TURNS = 60
};

/* The hash of the first output, or 0 after a failure. */
static uint64_t hash_first_output(onr_context *context, int shape)
{
    const bool has_run = set_tokens(context, 1 + shape % 4 * 3, 1 + shape * 2) == ONR_OK &&
                         onr_context_run(context) == ONR_OK;
    return has_run ? hash_tensor(1, onr_context_output(context, 0)) : 0;
}

typedef struct caller {
    const onr_model *model;
    const uint64_t *expected;
    uint64_t seed;
    int right;
} caller;

static void *call_repeatedly(void *argument)
{
    caller *self = argument;
    onr_context *context = NULL;
    for (int turn = 0; turn < TURNS; turn++) {
        if (turn % 20 == 0) {
            onr_context_release(context);
            (void)onr_context_create(self->model, &context);
        }
        const int shape = (int)(hash_word(self->seed, (uint64_t)turn) % SHAPES);
        self->right += hash_first_output(context, shape) == self->expected[shape];
    }
    onr_context_release(context);
    return NULL;
}

static void call_together(const onr_model *model)
{
    uint64_t expected[SHAPES];
    onr_model *alone = load_export("gpt2-dynamo", 1);
    onr_context *context = open_context(alone);
    for (int shape = 0; shape < SHAPES; shape++) {
        expected[shape] = hash_first_output(context, shape);
        REQUIRE(expected[shape] != 0);
    }
    onr_context_release(context);
    onr_model_release(alone);
    caller callers[CALLERS];
    pthread_t threads[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        callers[i] = (caller){model, expected, (uint64_t)i, 0};
        REQUIRE(pthread_create(&threads[i], NULL, call_repeatedly, &callers[i]) == 0);
    }
    for (int i = 0; i < CALLERS; i++) {
        pthread_join(threads[i], NULL);
        CHECK_EQUAL(callers[i].right, TURNS);
    }
}

/* With three workers each, there are far more threads than most machines have cores. */
TEST(threads, eight_callers_with_changing_sizes_share_one_plan)
{
    onr_model *model = load_export("gpt2-dynamo", 3);
    call_together(model);
    CHECK_EQUAL(onr_model_counter(model, ONR_COUNTER_COMPILES), 1);
    onr_model_release(model);
}

TEST(threads, eight_callers_are_right_while_the_cache_is_dropped_under_them)
{
    onr_options *options = NULL;
    onr_model *model = NULL;
    REQUIRE_OK(onr_options_create(&options));
    REQUIRE_OK(onr_options_set_plan_cache_bytes(options, 0));
    REQUIRE_OK(onr_model_load(export_path("gpt2-dynamo", "model.onnx"), options, &model));
    call_together(model);
    onr_model_release(model);
    onr_options_release(options);
}

/* Only the model keeps the pool. */
static onr_model *load_with_shared_pool(int threads)
{
    onr_thread_pool *shared = NULL;
    onr_options *options = NULL;
    onr_model *model = NULL;
    REQUIRE_OK(onr_thread_pool_create(threads, &shared));
    REQUIRE_OK(onr_options_create(&options));
    REQUIRE_OK(onr_options_set_thread_pool(options, shared));
    onr_thread_pool_release(shared);
    REQUIRE_OK(onr_model_load(export_path("gpt2-dynamo", "model.onnx"), options, &model));
    onr_options_release(options);
    return model;
}

TEST(threads, eight_callers_share_a_pool_that_is_smaller_or_larger)
{
    static const int sizes[] = {1, 3, CALLERS + 3};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        onr_model *model = load_with_shared_pool(sizes[i]);
        call_together(model);
        onr_model_release(model);
    }
    onr_thread_pool *shared = NULL;
    CHECK_FAILS(onr_thread_pool_create(-1, &shared), "from 0 to 1024");
}

/* ---- A long life ---- */

static void run_at_random_sizes(onr_context *context, int first, int end)
{
    for (int run = first; run < end; run++) {
        onr_tensor *x = NULL;
        const uint64_t bits = hash_word(7, (uint64_t)run);
        const int64_t sizes[] = {1 + (int64_t)(bits % 7), 1 + (int64_t)(bits >> 32) % 300, 4};
        REQUIRE_OK(onr_tensor_create(ONR_TYPE_FLOAT32, 3, sizes, &x));
        REQUIRE_OK(onr_context_set_input(context, "x", x));
        onr_tensor_release(x);
        REQUIRE_OK(onr_context_run(context));
    }
    REQUIRE_OK(onr_context_set_input(context, "x", NULL));
}

TEST(endurance, memory_is_flat_over_a_hundred_thousand_runs_at_random_sizes)
{
    model_builder drawn = {0};
    builder_add_input(&drawn, "x", ONR_TYPE_FLOAT32, "batch length 4");
    builder_add_weight(&drawn, "w", tensor_of(ONR_TYPE_FLOAT32, "4 4", NULL));
    builder_add_node(&drawn, "MatMul", "x w", "scores");
    builder_add_node(&drawn, "Relu", "scores", "kept");
    builder_add_node(&drawn, "ReduceSum", "kept", "y");
    builder_add_output(&drawn, "y");
    onr_model *model = builder_load_model(&drawn, NULL);
    onr_context *context = open_context(model);
    run_at_random_sizes(context, 0, 20000);
    const size_t early = onr_memory_in_use();
    run_at_random_sizes(context, 20000, 100000);
    CHECK_EQUAL(onr_memory_in_use(), early);
    onr_context_release(context);
    onr_model_release(model);
}

/* ---- Forks ---- */

static int count_threads(void)
{
    int count = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status)) {
        if (strncmp(line, "Threads:", 8) == 0) {
            count = (int)strtol(line + 8, NULL, 10);
        }
    }
    if (status) {
        fclose(status);
    }
    return count;
}

static bool child_succeeds(pid_t child)
{
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

TEST(forks, a_child_starts_new_workers_whether_the_old_were_awake_or_asleep)
{
    onr_model *model = load_export("gpt2-dynamo", 3);
    onr_context *context = open_context(model);
    onr_context *unused = open_context(model);
    for (int round = 0; round < 6; round++) {
        REQUIRE(hash_first_output(unused, SHAPES - 1) != 0);
        const uint64_t expected = hash_first_output(context, SHAPES - 1);
        usleep(round % 2 * 10000);
        const pid_t child = fork();
        if (child == 0) {
            alarm(60);
            const bool is_right =
                hash_first_output(context, SHAPES - 1) == expected && count_threads() == 3;
            onr_context_release(context);
            onr_context_release(unused);
            _exit(!is_right);
        }
        CHECK(child_succeeds(child));
    }
    onr_context_release(unused);
    onr_context_release(context);
    onr_model_release(model);
}

typedef struct busy_caller {
    onr_context *context;
    atomic_bool is_done;
} busy_caller;

static void *run_until_done(void *argument)
{
    busy_caller *self = argument;
    while (!self->is_done) {
        (void)onr_context_run(self->context);
    }
    return NULL;
}

TEST(forks, a_child_uses_a_shared_pool_that_another_thread_was_using)
{
    onr_model *model = load_with_shared_pool(2);
    onr_context *context = open_context(model);
    busy_caller other = {open_context(model), false};
    const uint64_t expected = hash_first_output(context, SHAPES - 1);
    REQUIRE(expected != 0 && hash_first_output(other.context, SHAPES - 1) == expected);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, run_until_done, &other) == 0);
    for (int round = 0; round < 6; round++) {
        usleep(2000);
        const pid_t child = fork();
        if (child == 0) {
            alarm(60);
            _exit(hash_first_output(context, SHAPES - 1) != expected || count_threads() != 2);
        }
        CHECK(child_succeeds(child));
    }
    other.is_done = true;
    pthread_join(thread, NULL);
    onr_context_release(other.context);
    onr_context_release(context);
    onr_model_release(model);
}

static bool ends_at_once(void *argument, const onr_progress *progress)
{
    (void)argument;
    (void)progress;
    return false;
}

/* After one step of it, another thread is decoding the next batch. */
static onr_trainer *begin_training_on_images(onr_dataset **data)
{
    static const char path[] = "models/fashion/ankle-boot.png";
    const onr_picture_recipe recipe = {
        .channels = 1, .height = 28, .width = 28, .short_side = 300, .deviation = {1}};
    onr_tensor *paths = NULL;
    onr_model *model = NULL;
    onr_trainer *trainer = NULL;
    onr_tensor *labels = tensor_of(ONR_TYPE_INT64, "6", (double[]){0, 1, 2, 3, 4, 5});
    REQUIRE_OK(onr_tensor_create(ONR_TYPE_STRING, 1, &(int64_t){6}, &paths));
    for (int i = 0; i < 6; i++) {
        REQUIRE_OK(onr_tensor_set_string(paths, i, path, sizeof path - 1));
    }
    REQUIRE_OK(onr_dataset_create(data));
    REQUIRE_OK(onr_dataset_set_pictures(*data, "image", paths, &recipe));
    REQUIRE_OK(onr_dataset_set_target(*data, labels));
    REQUIRE_OK(onr_model_load("models/fashion/untrained.onnx", NULL, &model));
    REQUIRE_OK(onr_trainer_create(model, &trainer));
    REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_BATCH_SIZE, 2));
    REQUIRE_OK(onr_trainer_fit(trainer, *data, 1, ends_at_once, NULL));
    onr_model_release(model);
    onr_tensor_release(paths);
    onr_tensor_release(labels);
    return trainer;
}

static uint64_t finish_training(onr_trainer *trainer, onr_dataset *data)
{
    const uint64_t hash =
        onr_trainer_fit(trainer, data, 1, NULL, NULL) == ONR_OK ? hash_weights(trainer) : 0;
    onr_trainer_release(trainer);
    onr_dataset_release(data);
    return hash;
}

TEST(threads, images_decoded_ahead_give_the_same_weights_each_time)
{
    uint64_t hashes[2];
    for (int i = 0; i < 2; i++) {
        onr_dataset *data = NULL;
        onr_trainer *trainer = begin_training_on_images(&data);
        hashes[i] = finish_training(trainer, data);
    }
    CHECK(hashes[0] != 0 && hashes[0] == hashes[1]);
}

TEST(forks, a_child_goes_on_training_without_the_thread_that_was_decoding)
{
    onr_dataset *data = NULL;
    onr_trainer *trainer = begin_training_on_images(&data);
    const uint64_t expected = finish_training(trainer, data);
    trainer = begin_training_on_images(&data);
    /* A sanitizer's allocator, unlike libc's, does not survive a fork while it is in use. */
    usleep(200000);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(finish_training(trainer, data) != expected);
    }
    CHECK(child_succeeds(child));
    CHECK(finish_training(trainer, data) == expected);
}
