#include "runtime/trace/subroutine.h"

#include "graph/build.h"
#include "runtime/execute/replay.h"
#include "runtime/trace/state.h"

static int64_t slot_in(void *owner, value x)
{
    return trace_slot_of(owner, x);
}

/* All traces of a run number its slots and symbols alike. */
value trace_import(trace *t, value x)
{
    const trace *owner = t;
    while (x && owner->graph != x->graph) {
        owner = owner->caller;
    }
    return owner == t ? x : computation_import(t->graph, x, slot_in, (void *)owner);
}

typedef struct call_site {
    trace *caller;
    const subroutine *called;
    int64_t first_stream;
} call_site;

static void inherit_symbols(trace *t)
{
    const dim_table *outer = t->caller->dims;
    for (size_t i = 0; i < outer->symbols.count; i++) {
        const symbol *known = &outer->symbols.items[i];
        (void)dim_symbol(t->dims, known->name, known->self->present, known->self->lowest == 0);
    }
}

/* `values` has room for two states. */
static void build_iteration(trace *t, const subroutine *called, value *values)
{
    const int count = called->state_count;
    value *next = values + count;
    inherit_symbols(t);
    dim counter = state_receive(t, count, values, true);
    if (graph_has_failed(t->graph)) {
        return;
    }
    for (int i = 0; i < count; i++) {
        next[i] = values[i];
    }
    value condition = called->build(called->argument, t, counter, next);
    dim_copier copier = {.target = t->dims, .keeps_symbols = true};
    dim limit = dim_copy(&copier, called->count);
    (void)dim_copier_finish(&copier);
    dim known[SMALL_CONSTANT_ELEMENTS];
    if (ir_known_sizes(condition, known) == 1) {
        limit = dim_is(known[0], 0) ? dim_constant(t->dims, 0) : limit;
        condition = NULL;
    }
    state_send(t, &(state_change){END_RETURN, count, values, next, limit, condition});
}

static onr_status trace_iteration(void *argument, const segment **last)
{
    const call_site *site = argument;
    const trace *caller = site->caller;
    trace t = {.session = caller->session,
               .caller = caller,
               .last = caller->last->subroutine,
               .first_slot = caller->next_slot,
               .next_stream = site->first_stream};
    value *values = memory_allocate(2 * (size_t)site->called->state_count, sizeof(value));
    onr_status status = values ? trace_open(&t) : fail_memory();
    if (status == ONR_OK) {
        graph_set_origin(t.graph, caller->dims->origin);
        build_iteration(&t, site->called, values);
        status = graph_status(t.graph);
    }
    *last = t.last;
    memory_free((void *)values);
    trace_close(&t);
    return status;
}

void trace_call(trace *t, const subroutine *called, value *state)
{
    if (t->dry_runs > 0) {
        trace_bail_out(t);
    }
    /* The caller's later streams must not depend on which iterations had to be traced. */
    call_site site = {t, called, (int64_t)(hash_word(1, (uint64_t)trace_new_stream(t)) >> 2)};
    state_send(t,
               &(state_change){END_CALL, called->state_count, state, state, called->count, NULL});
    if (!graph_has_failed(t->graph)) {
        bool is_done = false;
        trace_record_failure(t, replay_call(t->session, t->last, trace_iteration, &site, &is_done));
    }
    t->signature = t->session->form;
    (void)state_receive(t, called->state_count, state, false);
}
