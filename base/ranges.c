#include "base/ranges.h"

#include "base/arithmetic.h"

enum {
    /* About a microsecond of work. Opening a loop to other threads costs a few. */
    MIN_TASK_COST = 16384,
    FEWEST_SHARED_TASKS = 4,
    MAX_TASK_COST = 1 << 23, /* A run can stop only between tasks. */
    TASKS_PER_THREAD = 8
};

typedef struct ranges {
    range_task *task;
    void *argument;
    int64_t count;
    int64_t parts;
} ranges;

static int64_t range_start(const ranges *all, int64_t part)
{
    return all->count / all->parts * part + smaller(part, all->count % all->parts);
}

static void run_range(void *argument, int64_t part, int worker)
{
    const ranges *all = argument;
    all->task(all->argument, range_start(all, part), range_start(all, part + 1), worker);
}

void run_ranges(pool *workers, int64_t count, int64_t item_cost, range_task *task, void *argument)
{
    if (count == 1) {
        task(argument, 0, 1, 0);
        return;
    }
    const int64_t threads = pool_size(workers);
    const int64_t least_items = divide_up(MIN_TASK_COST, larger(item_cost, 1));
    const int64_t most_items = divide_up(MAX_TASK_COST, larger(item_cost, 1));
    const bool is_worth_sharing =
        count >= divide_up(FEWEST_SHARED_TASKS * MIN_TASK_COST, larger(item_cost, 1));
    const int64_t shared = threads > 1 && is_worth_sharing
                               ? smaller(count / least_items, threads * TASKS_PER_THREAD)
                               : 1;
    const int64_t parts = larger(shared, count / most_items);
    if (parts > 1) {
        ranges all = {task, argument, count, parts > threads ? parts / threads * threads : parts};
        pool_run(workers, all.parts, run_range, &all);
    } else if (count > 0) {
        task(argument, 0, count, 0);
    }
}
