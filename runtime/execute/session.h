/* One caller's execution state: it replays the cache's segments while their guards hold, and traces
 * when none does. It owns its queue, bindings, working memory and results, holds a reference to
 * its thread pool, and borrows the cache. */
#ifndef RUNTIME_EXECUTE_SESSION_H
#define RUNTIME_EXECUTE_SESSION_H

#include "base/stop.h"
#include "runtime/execute/binding.h"
#include "runtime/execute/slots.h"
#include "runtime/trace/cache.h"
#include "runtime/trace/layout.h"
#include "runtime/trace/trace.h"

/* A writable tensor of numbers, into which a result must go. */
typedef struct output_target {
    const char *name; /* For messages. */
    onr_tensor *tensor;
    size_t result;
} output_target;

typedef struct request {
    /* NULL where one is not set. One that the run updates must be where the plan runs. */
    const onr_tensor *const *inputs;
    size_t input_count;
    size_t output_count;
    const output_target *targets; /* At most one for a result, and none for an update. */
    size_t target_count;

    /* Builds the outputs. For requests with the same `selection` it must depend on nothing but the
     * inputs' types and ranks and what it learns through the trace. */
    void (*build)(void *argument, trace *t, value *outputs);
    void *argument;
    const text *selection;

    /* Together they fix what random nodes give. */
    uint64_t seed;
    int64_t run_number;

    bool only_prepares;            /* Binds the last segment without running it. */
    size_t results_left_on_device; /* From the first on. */
    bool ignores_stop;
    const output_listener *listener; /* Or NULL. It may not hear of every result. */
} request;

/* What a model or a graph gives each of its sessions. */
typedef struct session_options {
    int threads;       /* 0 for the available cores. */
    pool *shared_pool; /* A reference, which takes the place of the number; or NULL. */
    interrupt_check interrupt;
} session_options;

/* A copy has its own reference, and a number of threads that is not 0. */
session_options session_options_copy(const session_options *source);
void session_options_free(session_options *options);

typedef struct session {
    cache *cache;
    generation *generation;
    pool *workers;
    pool *real_workers; /* The same, unless threads are simulated. */
    mirror_set mirrors;
    table bindings; /* By plan. */
    storage *workspace;
    onr_tensor *seed; /* The request's seed and run number. */
    bool is_timed;
    stop_signal stop;

    /* The run in progress, or the latest. The first slots are *given*: they stand for its inputs,
     * the seed, and the tensors inside those inputs that are containers. */
    const request *request;
    ARRAY(const onr_tensor *) given_items;
    text signature;
    const text *form; /* That, or the form of the latest handover. */
    slot_set slots;
    integer_list symbols;
    const segment *last;
    const binding *last_binding;
    ARRAY(binding *) path; /* Each that it has used, once. */
    size_t hit_count;      /* These two go to the cache's shared counters as the run ends. */
    size_t bind_count;
    ARRAY(const onr_tensor *) results;
    /* If the request has targets, both by the last plan's output: see runtime/execute/targets.h. */
    ARRAY(onr_tensor *) targets;
    ARRAY(onr_tensor *) lent_outputs;
    ARRAY(onr_tensor *) assembled; /* The results, if there are containers among them. */
    item_blocks item_blocks;

    integer_list chosen_symbols;
    integer_list dim_values;
    ARRAY(const onr_tensor *) chosen_inputs;
} session;

onr_status session_create(cache *c, const session_options *options, session **created);
void session_free(session *s);

onr_status session_run(session *s, const request *wanted);

/* After a run that succeeded and did more than prepare. */
const onr_tensor *session_result(const session *s, size_t index);

/* These three are for results that come before any container. This one lets go of a result, whose
 * memory the next run would otherwise use again. */
void session_drop_result(session *s, size_t index);

/* It may be an update. */
int64_t session_result_size(const session *s, size_t index, int axis);

/* If a result is this input with parts replaced or appended, as a KV cache is, the axis along which
 * it may grow, or 0 if it has none. Otherwise -1. */
int session_updated_axis(const session *s, size_t index, size_t input);

void session_set_timing(session *s, bool is_on);

/* As onr_context_simulate_threads(). It forgets the latest run's steps. */
onr_status session_simulate_threads(session *s, int threads);

/* ---- For tracing and replaying ---- */

size_t session_given_count(const session *s);
const onr_tensor *session_slot(const session *s, size_t slot);

/* Evaluates a table into `dim_values`, given the run's number for each of its symbols, and returns
 * whether its guards hold. */
bool session_evaluate(session *s, const dim_table *dims, const index_list *numbers);

/* Binds and runs a segment whose guards hold, and appends the symbols that it forces. */
onr_status session_enter(session *s, const segment *next);

/* An integer is itself, and a floating-point number is the bits of its double. */
int64_t symbol_from_element(const onr_tensor *tensor, int64_t index);

/* Traces the request from the start, running each segment and adding it to the cache. */
onr_status trace_request(session *s);

#endif
