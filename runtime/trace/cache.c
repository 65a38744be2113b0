#include "runtime/trace/cache.h"

typedef struct entry {
    text key;
    /* The key names weights by address, so they are held even if the plan has folded them away. */
    ARRAY(onr_tensor *) weights;
    plan *plan;
} entry;

static void entry_free(entry *e)
{
    if (!e) {
        return;
    }
    plan_free(e->plan);
    for (size_t i = 0; i < e->weights.count; i++) {
        onr_tensor_release(e->weights.items[i]);
    }
    array_free(&e->weights);
    text_free(&e->key);
    memory_free(e);
}

/* ---- Generations ---- */

static generation *generation_create(void)
{
    generation *g = memory_allocate(1, sizeof *g);
    if (g) {
        atomic_init(&g->references, 1);
    }
    return g;
}

void generation_release(generation *g)
{
    if (!g || atomic_fetch_sub(&g->references, 1) > 1) {
        return;
    }
    segment_free(atomic_load(&g->root.children));
    for (size_t i = 0; i < g->plans.capacity; i++) {
        entry_free(g->plans.slots[i].item);
    }
    table_free(&g->plans);
    memory_free(g);
}

generation *cache_acquire(cache *c, bool makes_room)
{
    pthread_mutex_lock(&c->lock);
    generation *g = atomic_load(&c->current);
    generation *fresh =
        makes_room && atomic_load(&g->bytes) > c->byte_limit ? generation_create() : NULL;
    if (fresh) {
        atomic_store(&c->current, fresh);
        generation_release(g);
        g = fresh;
    }
    atomic_fetch_add(&g->references, 1);
    pthread_mutex_unlock(&c->lock);
    return g;
}

onr_status cache_create(const compiler *how, size_t byte_limit, cache **created)
{
    cache *c = memory_allocate(1, sizeof *c);
    generation *first = generation_create();
    if (!c || !first) {
        memory_free(c);
        generation_release(first);
        *created = NULL;
        return fail_memory();
    }
    c->how = *how;
    c->byte_limit = byte_limit;
    weight_store_initialise(&c->weights, backend_device(how->backend));
    pthread_mutex_init(&c->lock, NULL);
    atomic_init(&c->current, first);
    *created = c;
    return ONR_OK;
}

void cache_free(cache *c)
{
    if (c) {
        generation_release(atomic_load(&c->current));
        weight_store_finish(&c->weights);
        pthread_mutex_destroy(&c->lock);
        memory_free(c);
    }
}

uint64_t cache_counter(const cache *c, onr_counter counter)
{
    return (unsigned)counter < COUNTER_COUNT ? atomic_load(&c->counters[counter]) : 0;
}

void cache_count(cache *c, onr_counter counter, size_t amount)
{
    if (amount > 0) {
        atomic_fetch_add_explicit(&c->counters[counter], amount, memory_order_relaxed);
    }
}

/* ---- Plans ---- */

/* NULL if memory runs out. */
static entry *describe_structure(const computation *source)
{
    entry *e = memory_allocate(1, sizeof *e);
    if (!e) {
        return NULL;
    }
    computation_write(&e->key, source);
    bool has_memory = !e->key.has_failed;
    for (size_t i = 0; has_memory && i < source->graph->nodes.count; i++) {
        const onr_tensor *tensor = source->graph->nodes.items[i]->is.tensor;
        if (tensor && tensor->count > SMALL_CONSTANT_ELEMENTS) {
            has_memory = array_push(&e->weights, onr_tensor_retain(tensor));
        }
    }
    if (!has_memory) {
        entry_free(e);
        return NULL;
    }
    return e;
}

typedef struct query {
    const text *key;
    const int64_t *symbols;
    integer_list *scratch;
} query;

static bool matches_query(const void *item, const void *key)
{
    const entry *e = item;
    const query *asked = key;
    return text_equal(&e->key, asked->key) &&
           guards_hold(e->plan->computation.dims, asked->symbols, asked->scratch);
}

static const plan *look_up(const generation *g, uint64_t hash, const text *key,
                           const dim_table *dims)
{
    integer_list scratch = {0};
    int64_t *symbols = dim_table_present_symbols(dims);
    const entry *found =
        symbols ? table_find(&g->plans, hash, matches_query, &(query){key, symbols, &scratch})
                : NULL;
    memory_free(symbols);
    array_free(&scratch);
    return found ? found->plan : NULL;
}

static onr_status compile_entry(cache *c, generation *g, pool *workers, computation *source,
                                uint64_t hash, entry *e)
{
    onr_status status = plan_compile(&c->how, &c->weights, workers, source, &e->plan);
    if (status != ONR_OK) {
        return status;
    }
    if (!table_insert(&g->plans, hash, e)) {
        return fail_memory();
    }
    atomic_fetch_add(&g->bytes, plan_bytes(e->plan) + e->key.bytes.capacity);
    cache_count(c, ONR_COUNTER_COMPILES, 1);
    cache_count(c, ONR_COUNTER_FALLBACKS, e->plan->fallback_count);
    cache_count(c, ONR_COUNTER_COPIES, e->plan->upload_count);
    return ONR_OK;
}

onr_status cache_find_plan(cache *c, generation *g, pool *workers, computation *source,
                           const plan **found)
{
    *found = NULL;
    entry *e = describe_structure(source);
    if (!e) {
        computation_free(source);
        return fail_memory();
    }
    uint64_t hash = hash_bytes(0, e->key.bytes.items, e->key.bytes.count);
    onr_status status = ONR_OK;
    /* Held while compiling, so that threads which miss together compile once. */
    pthread_mutex_lock(&c->lock);
    *found = look_up(g, hash, &e->key, source->dims);
    if (*found) {
        cache_count(c, ONR_COUNTER_CACHE_HITS, 1);
    } else {
        status = compile_entry(c, g, workers, source, hash, e);
    }
    if (!*found && status == ONR_OK) {
        *found = e->plan;
        e = NULL;
    }
    pthread_mutex_unlock(&c->lock);
    entry_free(e);
    computation_free(source);
    return status;
}

/* ---- Segments ---- */

segment *cache_add_segment(cache *c, generation *g, segment *parent, segment *added)
{
    pthread_mutex_lock(&c->lock);
    segment *child = atomic_load(&parent->children);
    while (child && !text_equal(&child->identity, &added->identity)) {
        child = child->sibling;
    }
    if (child) {
        segment_free(added);
    } else {
        child = added;
        child->sibling = atomic_load(&parent->children);
        atomic_store(&parent->children, child);
        atomic_fetch_add(&g->bytes, segment_bytes(child));
    }
    pthread_mutex_unlock(&c->lock);
    return child;
}
