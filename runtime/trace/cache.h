/* A model's plan cache: its plans by structure, its traces as trees of segments, and its packed
 * weights. Threads share a cache, and a run that hits takes no lock.
 *
 * Plans and segments belong to a *generation*, which only grows. When it passes the limit, the next
 * trace starts a new one, and the old one goes when the last session moves on. */
#ifndef RUNTIME_TRACE_CACHE_H
#define RUNTIME_TRACE_CACHE_H

#include "runtime/compile/plan.h"
#include "runtime/trace/segment.h"

typedef struct generation {
    atomic_int references;
    atomic_size_t bytes;
    table plans;  /* Under the cache's lock. */
    segment root; /* Its children are the first segments. */
} generation;

enum {
    COUNTER_COUNT = ONR_COUNTER_KERNEL_COMPILES + 1
};

typedef struct cache {
    compiler how;
    size_t byte_limit;
    weight_store weights;
    pthread_mutex_t lock;
    _Atomic(generation *) current;
    atomic_uint_fast64_t counters[COUNTER_COUNT];
} cache;

onr_status cache_create(const compiler *how, size_t byte_limit, cache **created);

/* Every generation that was acquired must have been released. */
void cache_free(cache *c);

void cache_count(cache *c, onr_counter counter, size_t amount);

/* Zero for an unknown counter. */
uint64_t cache_counter(const cache *c, onr_counter counter);

/* A reference to the current generation; with `makes_room`, to a new one if that is full. */
generation *cache_acquire(cache *c, bool makes_room);
void generation_release(generation *g);

/* The plan for an extracted computation, compiled if no plan of that structure holds for the
 * symbols' present values. It takes over `source`. The generation owns the plan. */
onr_status cache_find_plan(cache *c, generation *g, pool *workers, computation *source,
                           const plan **found);

/* Takes over `added`, and returns it or an equal child that the parent had already. */
segment *cache_add_segment(cache *c, generation *g, segment *parent, segment *added);

#endif
