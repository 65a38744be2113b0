#include <stdatomic.h>
#include <unistd.h>

#include "base/pool.h"
#include "tests/harness.h"

enum {
    THREADS = 5,
    MOST_TASKS = 37
};

typedef struct tally {
    atomic_int calls[MOST_TASKS];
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

TEST(pool, each_task_runs_once_whether_workers_are_awake_or_asleep)
{
    pool *workers = NULL;
    REQUIRE_OK(pool_create(THREADS, &workers));
    int wrong = 0;
    for (int round = 0; round < 3000; round++) {
        tally counts = {0};
        int count = round % MOST_TASKS;
        pool_run(workers, count, count_call, &counts);
        for (int i = 0; i < MOST_TASKS; i++) {
            wrong += counts.calls[i] != (i < count);
        }
        wrong += counts.clashes;
        if (round % 500 == 0) {
            usleep(5000);
        }
    }
    CHECK_EQUAL(wrong, 0);
    pool_free(workers);
}
