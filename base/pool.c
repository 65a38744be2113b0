#include "base/pool.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/os/cpu.h"
#include "base/os/thread.h"
#include "base/stop.h"

/* Long enough to bridge a run's serial steps, short enough that an idle process costs nothing. */
static const double SPIN_SECONDS = 1e-3;

enum {
    SPINS_PER_YIELD = 512,
    MAX_SLOTS = 32 /* Idle workers poll each. */
};

/* The indices that one worker starts on. */
typedef struct share {
    alignas(MEMORY_ALIGNMENT) atomic_int_fast64_t next;
    int64_t end;
} share;

/* Where a caller posts a loop. */
typedef struct slot {
    /* Odd while a loop is open. A worker counts itself inside and only then checks that the loop is
     * still open, so the caller never waits for one that is asleep or has lost its core. */
    alignas(MEMORY_ALIGNMENT) atomic_uint_fast64_t epoch;
    pool_task *task;
    void *argument;
    alignas(MEMORY_ALIGNMENT) atomic_int inside;
    alignas(MEMORY_ALIGNMENT) atomic_bool is_taken;
} slot;

typedef struct member {
    pool *owner;
    pthread_t thread;
} member;

/* The slots, their shares and the members follow it in one block. */
struct onr_thread_pool {
    alignas(MEMORY_ALIGNMENT) int size;
    bool is_shared;
    bool is_simulated;
    double divided_seconds;
    int slot_count;
    slot *slots;
    share *shares; /* `size` for each slot. */
    member *members;
    atomic_bool is_stopping;
    atomic_uint lineage; /* Twice that of the process that it is set up for, plus 1 until it is. */

    alignas(MEMORY_ALIGNMENT) atomic_int callers; /* That have entered. */
    atomic_int capacity; /* Workers that exist, or are yet to be started. */
    atomic_int awake;    /* Changed under the lock, and by the waker on a sleeper's behalf. */

    alignas(MEMORY_ALIGNMENT) pthread_mutex_t lock;
    pthread_cond_t wake;
    int wakeups; /* That no sleeper has taken yet. */
    bool has_started;
    atomic_int references;
};

/* Returns true now and then, when it has offered the core to another thread. */
static bool spin(unsigned *spins)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
    if (++*spins % SPINS_PER_YIELD != 0) {
        return false;
    }
    thread_yield();
    return true;
}

/* As many as keep the threads that compute within the pool's size. */
static int wanted_workers(const pool *workers)
{
    const int64_t spare = larger(workers->size - atomic_load(&workers->callers), 0);
    return (int)smaller(spare, atomic_load(&workers->capacity));
}

/* Negative if more are awake than are wanted. */
static int missing_workers(const pool *workers)
{
    return wanted_workers(workers) - atomic_load(&workers->awake);
}

/* ---- Tasks ---- */

static void call_workers(pool *workers);

/* No field of the slot, whose cache line is contended. */
static share *shares_of(const pool *workers, const slot *loop)
{
    return workers->shares + (loop - workers->slots) * workers->size;
}

static void drop_remaining_tasks(const pool *workers, const slot *loop)
{
    share *shares = shares_of(workers, loop);
    for (share *part = shares; part < shares + workers->size; part++) {
        atomic_store_explicit(&part->next, part->end, memory_order_relaxed);
    }
}

/* The caller does this before each of its tasks. */
static void supervise(pool *workers, const slot *loop)
{
    if (stop_gives_up()) {
        drop_remaining_tasks(workers, loop);
    } else if (missing_workers(workers) > 0) {
        call_workers(workers);
    }
}

static void work(pool *workers, const slot *loop, int worker)
{
    share *shares = shares_of(workers, loop);
    for (int turn = 0; turn < workers->size; turn++) {
        share *part = &shares[(worker + turn) % workers->size];
        while (atomic_load_explicit(&part->next, memory_order_relaxed) < part->end) {
            if (worker == 0) {
                supervise(workers, loop);
            }
            int64_t index = atomic_fetch_add_explicit(&part->next, 1, memory_order_relaxed);
            if (index < part->end) {
                loop->task(loop->argument, index, worker);
            }
        }
    }
}

/* ---- Workers ---- */

/* Joins each loop that has opened since the epochs in `seen`, and returns whether there was any.
 * Workers begin at different slots, and so spread over the loops. */
static bool help(pool *workers, int worker, uint64_t *seen)
{
    bool has_found = false;
    for (int turn = 0; turn < workers->slot_count; turn++) {
        const int index = workers->is_shared ? (worker + turn) % workers->slot_count : 0;
        slot *loop = &workers->slots[index];
        const uint64_t epoch = atomic_load(&loop->epoch);
        if (epoch == seen[index]) {
            continue;
        }
        seen[index] = epoch;
        has_found = true;
        if (epoch % 2 == 1) {
            atomic_fetch_add(&loop->inside, 1);
            if (atomic_load(&loop->epoch) == epoch) {
                work(workers, loop, worker);
            }
            atomic_fetch_sub(&loop->inside, 1);
        }
    }
    return has_found;
}

static bool has_unseen_loop(const pool *workers, const uint64_t *seen)
{
    bool has = false;
    for (int i = 0; i < workers->slot_count; i++) {
        has |= atomic_load(&workers->slots[i].epoch) != seen[i];
    }
    return has;
}

/* A worker counts itself out and then looks for loops, and a caller opens its loop and then counts
 * the workers. So one of them sees the other. */
static void sleep_until_called(pool *workers, const uint64_t *seen)
{
    pthread_mutex_lock(&workers->lock);
    atomic_fetch_sub(&workers->awake, 1);
    if (has_unseen_loop(workers, seen) && missing_workers(workers) > 0) {
        atomic_fetch_add(&workers->awake, 1);
    } else {
        while (workers->wakeups == 0 && !atomic_load(&workers->is_stopping)) {
            pthread_cond_wait(&workers->wake, &workers->lock);
        }
        workers->wakeups -= workers->wakeups > 0;
    }
    pthread_mutex_unlock(&workers->lock);
}

static void *serve(void *argument)
{
    member *self = argument;
    pool *workers = self->owner;
    uint64_t seen[MAX_SLOTS] = {0};
    double deadline = 0;
    unsigned spins = 0;
    while (!atomic_load(&workers->is_stopping)) {
        if (missing_workers(workers) < 0) {
            sleep_until_called(workers, seen);
            deadline = 0;
        } else if (help(workers, (int)(self - workers->members), seen)) {
            deadline = 0;
            spins = 0;
        } else if (!spin(&spins)) {
            continue;
        } else if (deadline == 0) {
            deadline = cpu_clock() + SPIN_SECONDS;
        } else if (cpu_clock() > deadline) {
            sleep_until_called(workers, seen);
            deadline = 0;
        }
    }
    return NULL;
}

/* If the system refuses a thread, the others take its share. */
static void start_threads(pool *workers)
{
    int count = 0;
    for (member *next = workers->members + 1; count < workers->size - 1; count++, next++) {
        next->owner = workers;
        if (!thread_start(&next->thread, serve, next)) {
            break;
        }
    }
    workers->has_started = true;
    atomic_store(&workers->capacity, count);
    atomic_store(&workers->awake, count);
}

static void call_workers(pool *workers)
{
    pthread_mutex_lock(&workers->lock);
    if (!workers->has_started) {
        start_threads(workers);
    }
    const int missing = (int)larger(missing_workers(workers), 0);
    workers->wakeups += missing;
    if (atomic_fetch_add(&workers->awake, missing) + missing == atomic_load(&workers->capacity)) {
        pthread_cond_broadcast(&workers->wake);
    } else {
        for (int i = 0; i < missing; i++) {
            pthread_cond_signal(&workers->wake);
        }
    }
    pthread_mutex_unlock(&workers->lock);
}

/* ---- Forks ---- */

static void start_afresh(pool *workers)
{
    workers->has_started = false;
    workers->wakeups = 0;
    atomic_store(&workers->callers, 0);
    atomic_store(&workers->capacity, workers->size - 1);
    atomic_store(&workers->awake, 0);
    for (slot *loop = workers->slots; loop < workers->slots + workers->slot_count; loop++) {
        atomic_store(&loop->epoch, 0);
        atomic_store(&loop->inside, 0);
        atomic_store(&loop->is_taken, false);
    }
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->wake, NULL);
    atomic_store(&workers->lineage, 2 * thread_lineage());
}

/* A fork leaves the workers and the other callers behind, perhaps with the lock or a slot. Several
 * of the child's own threads may get here at once. */
static void forget_lost_threads(pool *workers)
{
    const unsigned ready = 2 * thread_lineage();
    for (unsigned seen = atomic_load(&workers->lineage); seen != ready;
         seen = atomic_load(&workers->lineage)) {
        if (seen != ready + 1 &&
            atomic_compare_exchange_strong(&workers->lineage, &seen, ready + 1)) {
            start_afresh(workers);
        } else {
            thread_yield();
        }
    }
}

/* ---- Callers ---- */

void pool_enter(pool *workers)
{
    if (workers->is_shared) {
        forget_lost_threads(workers);
        atomic_fetch_add(&workers->callers, 1);
    }
}

void pool_leave(pool *workers)
{
    if (workers->is_shared) {
        atomic_fetch_sub(&workers->callers, 1);
    }
}

/* NULL if no worker could help now. */
static slot *take_slot(pool *workers)
{
    if (!workers->is_shared) {
        forget_lost_threads(workers);
        return workers->slots;
    }
    for (int i = 0; i < workers->slot_count && wanted_workers(workers) > 0; i++) {
        atomic_bool *is_taken = &workers->slots[i].is_taken;
        if (!atomic_load_explicit(is_taken, memory_order_relaxed) &&
            !atomic_exchange(is_taken, true)) {
            return &workers->slots[i];
        }
    }
    return NULL;
}

static void run_in_slot(pool *workers, slot *loop, int64_t first, int64_t end)
{
    const int64_t count = end - first;
    for (int worker = 0; worker < workers->size; worker++) {
        share *part = &shares_of(workers, loop)[worker];
        atomic_store_explicit(&part->next, first + count * worker / workers->size,
                              memory_order_relaxed);
        part->end = first + count * (worker + 1) / workers->size;
    }
    atomic_fetch_add(&loop->epoch, 1);
    work(workers, loop, 0);
    atomic_fetch_add(&loop->epoch, 1);
    unsigned spins = 0;
    while (atomic_load(&loop->inside) > 0) {
        (void)spin(&spins);
    }
    atomic_store_explicit(&loop->is_taken, false, memory_order_release);
}

/* A caller that gets no help goes on alone, and asks again before each task. */
static void share_loop(pool *workers, int64_t count, pool_task *task, void *argument)
{
    for (int64_t index = 0; index < count && (index == 0 || !stop_gives_up()); index++) {
        slot *loop = count - index > 1 && pool_size(workers) > 1 ? take_slot(workers) : NULL;
        if (loop) {
            loop->task = task;
            loop->argument = argument;
            run_in_slot(workers, loop, index, count);
            return;
        }
        task(argument, index, 0);
    }
}

void pool_run(pool *workers, int64_t count, pool_task *task, void *argument)
{
    if (!workers || !workers->is_simulated) {
        share_loop(workers, count, task, argument);
        return;
    }
    const double start = cpu_clock();
    share_loop(NULL, count, task, argument);
    workers->divided_seconds += count >= workers->size ? cpu_clock() - start : 0;
}

double pool_divided_seconds(const pool *workers)
{
    return workers ? workers->divided_seconds : 0;
}

int pool_size(const pool *workers)
{
    return workers ? workers->size : 1;
}

/* ---- Lifetime ---- */

static onr_status create(int threads, bool is_shared, pool **created)
{
    /* With as many callers as threads, no worker is wanted. */
    const size_t slot_count = is_shared ? (size_t)smaller(threads - 1, MAX_SLOTS) : 1;
    const size_t share_count = slot_count * (size_t)threads;
    const size_t size = sizeof(pool) + slot_count * sizeof(slot) + share_count * sizeof(share) +
                        (size_t)threads * sizeof(member);
    pool *workers = memory_allocate_aligned(size);
    *created = workers;
    if (!workers) {
        return fail_memory();
    }
    memset(workers, 0, size);
    atomic_init(&workers->references, 1);
    workers->size = threads;
    workers->is_shared = is_shared;
    workers->slot_count = (int)slot_count;
    workers->slots = (slot *)(workers + 1);
    workers->shares = (share *)(workers->slots + slot_count);
    workers->members = (member *)(workers->shares + share_count);
    thread_track_lineage();
    start_afresh(workers);
    return ONR_OK;
}

onr_status pool_create(int threads, pool **created)
{
    return create(threads, false, created);
}

onr_status pool_create_shared(int threads, pool **created)
{
    return create(threads, true, created);
}

onr_status pool_create_simulated(int threads, pool **created)
{
    const onr_status status = create(threads, false, created);
    if (status == ONR_OK) {
        (*created)->is_simulated = true;
    }
    return status;
}

pool *pool_retain(pool *workers)
{
    if (workers) {
        atomic_fetch_add(&workers->references, 1);
    }
    return workers;
}

void pool_release(pool *workers)
{
    if (!workers || atomic_fetch_sub(&workers->references, 1) > 1) {
        return;
    }
    forget_lost_threads(workers);
    pthread_mutex_lock(&workers->lock);
    atomic_store(&workers->is_stopping, true);
    pthread_cond_broadcast(&workers->wake);
    pthread_mutex_unlock(&workers->lock);
    for (int worker = 1; workers->has_started && worker <= workers->capacity; worker++) {
        pthread_join(workers->members[worker].thread, NULL);
    }
    pthread_cond_destroy(&workers->wake);
    pthread_mutex_destroy(&workers->lock);
    memory_free(workers);
}
