/* A pool of threads that runs one parallel loop at a time, for one caller.
 *
 * Each worker starts on its own contiguous share of the indices, so that consecutive loops over the
 * same data keep it in the same core's cache, and then helps with the others' shares. Idle workers
 * spin briefly and then sleep. The threads start with the first loop that can use them, and again
 * in the child of a fork. */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include "onnxrun.h"

enum {
    POOL_MAX_THREADS = 1024
};

typedef struct pool pool;

/* `worker` is below pool_size(), and no two tasks run as the same worker at once. */
typedef void pool_task(void *argument, int64_t index, int worker);

/* `threads` counts the caller's. */
onr_status pool_create(int threads, pool **created);
void pool_free(pool *workers);

/* A NULL pool is the calling thread alone. */
int pool_size(const pool *workers);

/* Calls `task` for each index below `count`, and returns when all are done. Tasks do not nest.
 * It leaves some undone if stop_gives_up() says so. */
void pool_run(pool *workers, int64_t count, pool_task *task, void *argument);

#endif
