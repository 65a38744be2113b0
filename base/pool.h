/* A pool of threads that runs parallel loops: one at a time, or in a shared pool one for each of
 * many callers.
 *
 * Each worker starts on its own contiguous share of the indices, so that consecutive loops over the
 * same data keep it in the same core's cache, and then helps with the others' shares. Idle workers
 * spin briefly and then sleep. Callers compute too, so a worker stands down for each one past the
 * first. The threads start with the first loop that can use them, and again in the child of a fork.
 */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include "onnxrun.h"

enum {
    POOL_MAX_THREADS = 1024
};

typedef onr_thread_pool pool;

/* `worker` is below pool_size(), and no two tasks of a loop run as the same worker at once. The
 * loop's caller is worker 0. */
typedef void pool_task(void *argument, int64_t index, int worker);

/* `threads` counts a caller's. The first is for one caller at a time. */
onr_status pool_create(int threads, pool **created);
onr_status pool_create_shared(int threads, pool **created);

/* One that has loops split as for so many threads, but runs them on the caller's alone. */
onr_status pool_create_simulated(int threads, pool **created);

/* The time so far in a simulated pool's loops that had a task for each thread. 0 for any other. */
double pool_divided_seconds(const pool *workers);

/* Both take NULL. */
pool *pool_retain(pool *workers);
void pool_release(pool *workers);

/* A caller of a shared pool runs loops only between these, and is taken to be using a core. */
void pool_enter(pool *workers);
void pool_leave(pool *workers);

/* A NULL pool is the calling thread alone. */
int pool_size(const pool *workers);

/* Calls `task` for each index below `count`, and returns when all are done. Tasks do not nest.
 * It leaves some undone if stop_gives_up() says so. */
void pool_run(pool *workers, int64_t count, pool_task *task, void *argument);

#endif
