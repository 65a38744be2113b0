#include "base/pool.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/os/cpu.h"
#include "base/os/thread.h"
#include "base/stop.h"

/* Long enough to bridge a run's serial steps, short enough that an idle process costs nothing. */
static const double SPIN_SECONDS = 1e-3;

enum {
    SPINS_PER_YIELD = 512
};

typedef struct member {
    alignas(MEMORY_ALIGNMENT) atomic_int_fast64_t next; /* Of this worker's share. */
    int64_t end;
    pool *owner;
    pthread_t thread;
} member;

struct pool {
    /* Odd while a loop is open. A worker counts itself inside and only then checks that the loop is
     * still open, so the caller never waits for one that is asleep or has lost its core. */
    alignas(MEMORY_ALIGNMENT) atomic_uint_fast64_t epoch;
    pool_task *task;
    void *argument;
    atomic_bool is_stopping;
    alignas(MEMORY_ALIGNMENT) atomic_int inside;
    alignas(MEMORY_ALIGNMENT) atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    int size;
    int started;      /* Members with a thread, the caller among them; 0 before the first loop. */
    unsigned lineage; /* Of those threads. */
    member members[];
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

static void drop_remaining_tasks(pool *workers)
{
    for (int worker = 0; worker < workers->size; worker++) {
        member *share = &workers->members[worker];
        atomic_store_explicit(&share->next, share->end, memory_order_relaxed);
    }
}

static void work(pool *workers, int worker)
{
    for (int turn = 0; turn < workers->size; turn++) {
        member *share = &workers->members[(worker + turn) % workers->size];
        while (atomic_load_explicit(&share->next, memory_order_relaxed) < share->end) {
            if (worker == 0 && stop_gives_up()) {
                drop_remaining_tasks(workers);
            }
            int64_t index = atomic_fetch_add_explicit(&share->next, 1, memory_order_relaxed);
            if (index < share->end) {
                workers->task(workers->argument, index, worker);
            }
        }
    }
}

static void sleep_through(pool *workers, uint64_t seen)
{
    pthread_mutex_lock(&workers->lock);
    atomic_fetch_add(&workers->sleepers, 1);
    while (atomic_load(&workers->epoch) == seen) {
        pthread_cond_wait(&workers->wake, &workers->lock);
    }
    atomic_fetch_sub(&workers->sleepers, 1);
    pthread_mutex_unlock(&workers->lock);
}

static uint64_t await_change(pool *workers, uint64_t seen)
{
    double deadline = 0;
    unsigned spins = 0;
    while (atomic_load(&workers->epoch) == seen) {
        if (!spin(&spins)) {
            continue;
        }
        if (deadline == 0) {
            deadline = cpu_clock() + SPIN_SECONDS;
        } else if (cpu_clock() > deadline) {
            sleep_through(workers, seen);
        }
    }
    return atomic_load(&workers->epoch);
}

static void *serve(void *argument)
{
    member *self = argument;
    pool *workers = self->owner;
    uint64_t seen = 0;
    while (!atomic_load(&workers->is_stopping)) {
        seen = await_change(workers, seen);
        if (seen % 2 == 1) {
            atomic_fetch_add(&workers->inside, 1);
            if (atomic_load(&workers->epoch) == seen) {
                work(workers, (int)(self - workers->members));
            }
            atomic_fetch_sub(&workers->inside, 1);
        }
    }
    return NULL;
}

/* If the system refuses a thread, the others take its share. */
static void start_threads(pool *workers)
{
    workers->lineage = thread_lineage();
    for (workers->started = 1; workers->started < workers->size; workers->started++) {
        member *next = &workers->members[workers->started];
        next->owner = workers;
        if (!thread_start(&next->thread, serve, next)) {
            break;
        }
    }
}

static void start_afresh(pool *workers)
{
    workers->started = 0;
    atomic_store(&workers->inside, 0);
    atomic_store(&workers->sleepers, 0);
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->wake, NULL);
}

/* A fork leaves the threads behind, and one of them may have held the lock. */
static void forget_lost_threads(pool *workers)
{
    if (workers->started > 0 && workers->lineage != thread_lineage()) {
        start_afresh(workers);
    }
}

static void announce(pool *workers, int epochs)
{
    atomic_fetch_add(&workers->epoch, epochs);
    if (atomic_load(&workers->sleepers) > 0) {
        pthread_mutex_lock(&workers->lock);
        pthread_cond_broadcast(&workers->wake);
        pthread_mutex_unlock(&workers->lock);
    }
}

void pool_run(pool *workers, int64_t count, pool_task *task, void *argument)
{
    if (count <= 1 || pool_size(workers) == 1) {
        for (int64_t index = 0; index < count && (index == 0 || !stop_gives_up()); index++) {
            task(argument, index, 0);
        }
        return;
    }
    forget_lost_threads(workers);
    if (workers->started == 0) {
        start_threads(workers);
    }
    workers->task = task;
    workers->argument = argument;
    for (int worker = 0; worker < workers->size; worker++) {
        member *share = &workers->members[worker];
        atomic_store_explicit(&share->next, count * worker / workers->size, memory_order_relaxed);
        share->end = count * (worker + 1) / workers->size;
    }
    announce(workers, 1);
    work(workers, 0);
    atomic_fetch_add(&workers->epoch, 1);
    unsigned spins = 0;
    while (atomic_load(&workers->inside) > 0) {
        (void)spin(&spins);
    }
}

onr_status pool_create(int threads, pool **created)
{
    size_t size = sizeof(pool) + (size_t)threads * sizeof(member);
    pool *workers = memory_allocate_aligned(size);
    *created = workers;
    if (!workers) {
        return fail_memory();
    }
    memset(workers, 0, size);
    workers->size = threads;
    start_afresh(workers);
    return ONR_OK;
}

void pool_free(pool *workers)
{
    if (!workers) {
        return;
    }
    forget_lost_threads(workers);
    atomic_store(&workers->is_stopping, true);
    announce(workers, 2);
    for (int worker = 1; worker < workers->started; worker++) {
        pthread_join(workers->members[worker].thread, NULL);
    }
    pthread_cond_destroy(&workers->wake);
    pthread_mutex_destroy(&workers->lock);
    memory_free(workers);
}

int pool_size(const pool *workers)
{
    return workers ? workers->size : 1;
}
