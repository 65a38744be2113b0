#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/pool.h"
#include "tests/harness.h"

enum {
    THREADS = 5,
    MOST_TASKS = 37
};

typedef struct tally {
    int calls[MOST_TASKS]; /* Not atomic, so that a sanitizer checks the order that the pool gives.
                            */
    atomic_int busy[THREADS];
    atomic_int clashes;
} tally;

static void count_call(void *argument, int64_t index, int worker)
{
    tally *counts = argument;
    counts->clashes += counts->busy[worker]++ != 0;
    counts->calls[index]++;
    counts->busy[worker]--;
}

typedef struct caller {
    pool *workers;
    int wrong;
} caller;

static void *run_loops(void *argument)
{
    caller *self = argument;
    for (int round = 0; round < 3000; round++) {
        tally counts = {0};
        int count = round % MOST_TASKS;
        pool_enter(self->workers);
        pool_run(self->workers, count, count_call, &counts);
        pool_leave(self->workers);
        for (int i = 0; i < MOST_TASKS; i++) {
            self->wrong += counts.calls[i] != (i < count);
        }
        self->wrong += counts.clashes;
        if (round % 500 == 0) {
            usleep(5000);
        }
    }
    return NULL;
}

TEST(pool, each_task_runs_once_whether_workers_are_awake_or_asleep)
{
    caller alone = {0};
    REQUIRE_OK(pool_create(THREADS, &alone.workers));
    (void)run_loops(&alone);
    CHECK_EQUAL(alone.wrong, 0);
    pool_release(alone.workers);
}

/* Runs `count` callers of one shared pool, each on its own thread. */
static void call_together(int count, void *(*routine)(void *))
{
    caller callers[2 * THREADS];
    pthread_t threads[2 * THREADS];
    pool *workers = NULL;
    REQUIRE_OK(pool_create_shared(THREADS, &workers));
    for (int i = 0; i < count; i++) {
        callers[i] = (caller){workers, 0};
        REQUIRE(pthread_create(&threads[i], NULL, routine, &callers[i]) == 0);
    }
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        CHECK_EQUAL(callers[i].wrong, 0);
    }
    pool_release(workers);
}

TEST(pool, each_task_runs_once_for_each_of_many_callers)
{
    call_together(2, run_loops);
    call_together(2 * THREADS, run_loops);
}

static pthread_barrier_t meeting;

static void meet(void *count, int64_t index, int worker)
{
    (void)worker;
    (void)pthread_barrier_wait(&meeting);
    if (index == 0) {
        ++*(int *)count;
    }
}

static void *run_two_tasks_that_meet(void *argument)
{
    const caller *self = argument;
    pool_enter(self->workers);
    pool_run(self->workers, 2, meet, &(int){0});
    pool_leave(self->workers);
    return NULL;
}

/* It ends only if all four tasks are under way together. */
TEST(pool, two_callers_get_help_at_the_same_time)
{
    REQUIRE(pthread_barrier_init(&meeting, NULL, 4) == 0);
    call_together(2, run_two_tasks_that_meet);
    pthread_barrier_destroy(&meeting);
}

/* The pauses are about as long as a worker spins, so some loops open as it is falling asleep. */
TEST(pool, a_worker_that_is_falling_asleep_does_not_miss_a_loop)
{
    pool *workers = NULL;
    REQUIRE_OK(pool_create(2, &workers));
    REQUIRE(pthread_barrier_init(&meeting, NULL, 2) == 0);
    int meetings = 0;
    for (useconds_t pause = 900; pause < 1100; pause++) {
        pool_run(workers, 2, meet, &meetings);
        usleep(pause);
    }
    CHECK_EQUAL(meetings, 200);
    pthread_barrier_destroy(&meeting);
    pool_release(workers);
}

static void note_help(void *argument, int64_t index, int worker)
{
    (void)index;
    *(atomic_int *)argument += worker != 0;
    usleep(100);
}

TEST(pool, workers_stand_down_while_the_callers_alone_fill_the_pool)
{
    pool *workers = NULL;
    REQUIRE_OK(pool_create_shared(2, &workers));
    REQUIRE(pthread_barrier_init(&meeting, NULL, 2) == 0);
    pool_enter(workers);
    pool_run(workers, 2, meet, &(int){0});
    pool_enter(workers);
    atomic_int helped = 0;
    pool_run(workers, 50, note_help, &helped);
    CHECK_EQUAL(helped, 0);
    pool_leave(workers);
    pool_run(workers, 2, meet, &(int){0});
    pool_leave(workers);
    pthread_barrier_destroy(&meeting);
    pool_release(workers);
}
