/* What only the C API can do with checkpoints and ranks. The command's tests have the rest. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/train/reference_trainer.h"

static const reference_design adam = {.optimizer = ONR_OPTIMIZER_ADAM};

typedef struct temporary_path {
    char text[32];
} temporary_path;

static temporary_path make_path(void)
{
    temporary_path path = {"/tmp/checkpoint-XXXXXX"};
    const int descriptor = mkstemp(path.text);
    REQUIRE(descriptor >= 0);
    close(descriptor);
    return path;
}

TEST(checkpoints, keep_a_half_accumulated_step_and_a_weight_that_was_frozen_later)
{
    const temporary_path path = make_path();
    reference_trainer first = reference_create(adam);
    reference_step_both(&first, 0, 4);
    REQUIRE_OK(onr_trainer_freeze(first.trainer, "b"));
    reference_set(&first, ONR_SETTING_ACCUMULATION, 2);
    REQUIRE_OK(reference_step(&first, 4, 3));
    REQUIRE_OK(onr_trainer_save_checkpoint(first.trainer, path.text, "half way"));

    /* This one has plans and state of its own, which must all give way. */
    reference_trainer second = reference_create((reference_design){0});
    REQUIRE_OK(reference_step(&second, 0, SAMPLES));
    char *note = NULL;
    REQUIRE_OK(onr_trainer_load_checkpoint(second.trainer, path.text, &note));
    CHECK_STRING(note, "half way");
    CHECK_EQUAL(onr_trainer_progress(second.trainer)->step, 1);
    const uint64_t before = hash_weights(second.trainer);
    REQUIRE_OK(reference_step(&first, 7, 3));
    REQUIRE_OK(reference_step(&second, 7, 3));
    CHECK(hash_weights(second.trainer) != before);
    CHECK(hash_weights(second.trainer) == hash_weights(first.trainer));
    CHECK(onr_trainer_progress(second.trainer)->loss == onr_trainer_progress(first.trainer)->loss);
    onr_text_release(note);
    onr_trainer_release(first.trainer);
    onr_trainer_release(second.trainer);
    unlink(path.text);
}

TEST(checkpoints, a_refused_one_changes_nothing)
{
    const temporary_path path = make_path();
    reference_trainer other = reference_create((reference_design){.activation = "Tanh"});
    REQUIRE_OK(onr_trainer_save_checkpoint(other.trainer, path.text, NULL));
    CHECK_FAILS(onr_trainer_save_checkpoint(other.trainer, path.text, "\xff"), "UTF-8");
    reference_trainer t = reference_create(adam);
    reference_step_both(&t, 0, 4);
    CHECK_FAILS(onr_trainer_load_checkpoint(t.trainer, path.text, NULL), "from another model");
    reference_step_both(&t, 4, 4);
    onr_trainer_release(other.trainer);
    onr_trainer_release(t.trainer);
    unlink(path.text);
}

/* ---- Ranks, as threads ---- */

enum {
    RANKS = 3
};

typedef struct thread_group {
    pthread_barrier_t barrier;
    const void *offers[RANKS];
} thread_group;

typedef struct rank_thread {
    thread_group *all;
    int rank;
    reference_trainer own;
    onr_dataset *data;
    onr_status status;
    bool is_told_why;
} rank_thread;

static double element(const void *numbers, onr_type type, int64_t index)
{
    return type == ONR_TYPE_FLOAT64 ? ((const double *)numbers)[index]
                                    : ((const float *)numbers)[index];
}

static bool sum_over_threads(void *argument, void *numbers, int64_t count, onr_type type,
                             bool is_on_device)
{
    rank_thread *self = argument;
    const size_t size = (size_t)count * onr_type_size(type);
    void *offer = malloc(size);
    if (!offer) {
        return false;
    }
    self->all->offers[self->rank] = memcpy(offer, numbers, size);
    pthread_barrier_wait(&self->all->barrier);
    for (int64_t i = 0; i < count; i++) {
        double sum = 0;
        for (int rank = 0; rank < RANKS; rank++) {
            sum += element(self->all->offers[rank], type, i);
        }
        if (type == ONR_TYPE_FLOAT64) {
            ((double *)numbers)[i] = sum;
        } else {
            ((float *)numbers)[i] = (float)sum;
        }
    }
    pthread_barrier_wait(&self->all->barrier);
    free(offer);
    return !is_on_device;
}

static void *take_step(void *argument)
{
    rank_thread *self = argument;
    self->status = onr_trainer_step(self->own.trainer, self->data);
    self->is_told_why = strstr(onr_last_error(), "rank 2: sample 6 has the label 9") != NULL;
    return NULL;
}

static void step_together(rank_thread *ranks, int count)
{
    pthread_t threads[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        ranks[rank].data = reference_dataset(&ranks[rank].own, 0, count);
        REQUIRE(pthread_create(&threads[rank], NULL, take_step, &ranks[rank]) == 0);
    }
    for (int rank = 0; rank < RANKS; rank++) {
        pthread_join(threads[rank], NULL);
        onr_dataset_release(ranks[rank].data);
    }
}

static void share_batches_and_fail_together(bool overlaps)
{
    thread_group all;
    pthread_barrier_init(&all.barrier, NULL, RANKS);
    rank_thread ranks[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        ranks[rank] = (rank_thread){&all, rank, .own = reference_create(adam)};
        REQUIRE_OK(onr_trainer_set_ranks(ranks[rank].own.trainer, rank, RANKS, sum_over_threads,
                                         &ranks[rank]));
        onr_trainer_set_overlap(ranks[rank].own.trainer, overlaps);
    }
    const double label = ranks[2].own.labels[6];
    ranks[2].own.labels[6] = 9;
    step_together(ranks, 7);
    ranks[2].own.labels[6] = label;
    for (int rank = 0; rank < RANKS; rank++) {
        CHECK(ranks[rank].status == ONR_ERROR_INPUT && ranks[rank].is_told_why);
    }
    static const int counts[] = {9, 7, 2, 1};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        step_together(ranks, counts[i]);
        CHECK_NEAR(onr_trainer_progress(ranks[0].own.trainer)->loss,
                   reference_loss(&ranks[0].own, 0, counts[i]), REFERENCE_TOLERANCE);
        reference_learn(&ranks[0].own, 0, counts[i], 0.1);
        CHECK(reference_distance(&ranks[0].own) < REFERENCE_TOLERANCE);
        CHECK(hash_weights(ranks[0].own.trainer) == hash_weights(ranks[2].own.trainer));
    }
    for (int rank = 0; rank < RANKS; rank++) {
        onr_trainer_release(ranks[rank].own.trainer);
    }
    pthread_barrier_destroy(&all.barrier);
}

TEST(ranks, share_any_batch_and_fail_together)
{
    share_batches_and_fail_together(false);
    share_batches_and_fail_together(true);
}
