#include "runtime/execute/session.h"

#include "base/os/cpu.h"
#include "runtime/compile/cache_update.h"
#include "runtime/execute/replay.h"
#include "runtime/execute/targets.h"

/* ---- Bindings ---- */

static bool binds_plan(const void *item, const void *key)
{
    return ((const binding *)item)->plan == key;
}

static onr_status find_binding(session *s, const plan *p, binding **found)
{
    uint64_t hash = hash_word(0, (uintptr_t)p);
    *found = table_find(&s->bindings, hash, binds_plan, p);
    if (*found) {
        return ONR_OK;
    }
    onr_status status = binding_create(p, s->workers, s->mirrors.work, found);
    if (status == ONR_OK && !table_insert(&s->bindings, hash, *found)) {
        binding_free(*found);
        return fail_memory();
    }
    return status;
}

static void drop_bindings(session *s)
{
    for (size_t i = 0; i < s->bindings.capacity; i++) {
        binding_free(s->bindings.slots[i].item);
    }
    table_free(&s->bindings);
    s->path.count = 0;
}

void session_set_timing(session *s, bool is_on)
{
    s->is_timed = is_on;
    for (size_t i = 0; is_on && i < s->bindings.capacity; i++) {
        binding *b = s->bindings.slots[i].item;
        for (size_t j = 0; b && j < b->plan->steps.count; j++) {
            b->steps[j].seconds = 0;
            b->steps[j].divided_seconds = 0;
            b->steps[j].timed_calls = 0;
        }
    }
}

onr_status session_simulate_threads(session *s, int threads)
{
    pool *wanted = NULL;
    const onr_status status = threads > 0 ? pool_create_simulated(threads, &wanted) : ONR_OK;
    if (status == ONR_OK) {
        drop_bindings(s);
        pool_release(s->workers);
        s->workers = wanted ? wanted : pool_retain(s->real_workers);
    }
    return status;
}

/* ---- Segments ---- */

size_t session_given_count(const session *s)
{
    return s->request->input_count + 1 + s->given_items.count;
}

const onr_tensor *session_slot(const session *s, size_t slot)
{
    const size_t seed_slot = s->request->input_count;
    if (slot <= seed_slot) {
        return slot < seed_slot ? s->request->inputs[slot] : s->seed;
    }
    return slot < session_given_count(s) ? s->given_items.items[slot - seed_slot - 1]
                                         : slots_read(&s->slots, slot);
}

/* Lists these of the run's symbols in `chosen_symbols`. */
static bool choose_symbols(session *s, const index_list *numbers)
{
    if (!array_reserve(&s->chosen_symbols, numbers->count)) {
        return false;
    }
    for (size_t i = 0; i < numbers->count; i++) {
        s->chosen_symbols.items[i] = s->symbols.items[numbers->items[i]];
    }
    return true;
}

bool session_evaluate(session *s, const dim_table *dims, const index_list *numbers)
{
    return choose_symbols(s, numbers) && guards_hold(dims, s->chosen_symbols.items, &s->dim_values);
}

/* Reserves all the memory that replaying this segment needs, so that a second run allocates
 * nothing, and no run runs out of memory after it has changed its state. */
static bool reserve_for(session *s, const segment *next)
{
    size_t outputs = next->plan ? next->plan->computation.outputs.count : 0;
    size_t plan_dims = next->plan ? next->plan->computation.dims->all.count : 0;
    return slots_reserve(&s->slots, next->first_output_slot + outputs) &&
           array_reserve(&s->results, outputs) &&
           array_reserve(&s->chosen_inputs, next->input_slots.count) &&
           array_reserve(&s->chosen_symbols, next->guard_symbols.count) &&
           array_reserve(&s->dim_values, next->guards->all.count) &&
           array_reserve(&s->dim_values, plan_dims);
}

static bool add_to_path(session *s, binding *b)
{
    s->last_binding = b;
    if (b->place_in_path < s->path.count && s->path.items[b->place_in_path] == b) {
        return true;
    }
    b->place_in_path = s->path.count;
    return array_push(&s->path, b);
}

static onr_status bind(session *s, const segment *next, binding **bound)
{
    onr_status status = find_binding(s, next->plan, bound);
    if (status != ONR_OK) {
        return status;
    }
    if (!add_to_path(s, *bound) || !choose_symbols(s, &next->plan_symbols)) {
        return fail_memory();
    }
    if (binding_has_symbols(*bound, s->chosen_symbols.items)) {
        return ONR_OK;
    }
    s->bind_count++;
    return binding_bind(*bound, s->chosen_symbols.items);
}

static bool has_targets(const session *s, const segment *next)
{
    return next->end == END_OF_RUN && s->request->target_count > 0;
}

static bool is_result_copied(const session *s, const segment *last, size_t output)
{
    return has_targets(s, last) && s->targets.items[output]
               ? !s->targets.items[output]->device
               : output >= s->request->results_left_on_device;
}

static void note_copies(const session *s, const segment *next, binding *bound)
{
    for (size_t i = 0; i < next->plan->buffers.count; i++) {
        const buffer *port = &next->plan->buffers.items[i];
        if (port->kind == BUFFER_INPUT) {
            size_t slot = (size_t)next->input_slots.items[port->index];
            bound->buffers[i].is_copied =
                mirror_is_needed(&s->mirrors, slot, session_slot(s, slot));
        } else if (port->kind == BUFFER_OUTPUT) {
            bound->buffers[i].is_copied =
                next->end == END_OF_RUN
                    ? is_result_copied(s, next, port->index)
                    : next->first_output_slot + port->index == (size_t)next->forced_slot;
        }
    }
}

static onr_status run_plan(session *s, const segment *next)
{
    binding *bound = NULL;
    onr_status status = bind(s, next, &bound);
    if (status == ONR_OK && s->mirrors.work) {
        note_copies(s, next, bound);
    }
    if (status != ONR_OK || (next->end == END_OF_RUN && s->request->only_prepares)) {
        return status;
    }
    for (size_t i = 0; i < next->input_slots.count; i++) {
        size_t slot = (size_t)next->input_slots.items[i];
        s->chosen_inputs.items[i] = session_slot(s, slot);
        status = mirror_for_plan(&s->mirrors, slot, &s->chosen_inputs.items[i]);
        if (status != ONR_OK) {
            return status;
        }
    }
    bound->lent_outputs = NULL;
    status = has_targets(s, next) ? targets_lend(s, next, bound) : ONR_OK;
    if (status != ONR_OK) {
        return status;
    }
    const size_t count = next->plan->computation.outputs.count;
    onr_tensor **outputs = slots_for_writing(&s->slots, next->first_output_slot, count);
    for (size_t i = 0; s->slots.released.count > 0 && i < count; i++) {
        slots_provide(&s->slots, next->first_output_slot + i, binding_output_bytes(bound, i));
    }
    bound->writes_callers_state = next->end == END_OF_RUN;
    bound->listener = next->end == END_OF_RUN ? s->request->listener : NULL;
    return binding_run(bound, &s->workspace, s->chosen_inputs.items, outputs, s->is_timed);
}

static onr_status finish_queued_work(const session *s)
{
    return s->mirrors.work ? s->mirrors.accelerator->wait(s->mirrors.work) : ONR_OK;
}

static onr_status append_forced(session *s, size_t slot)
{
    const onr_tensor *forced = session_slot(s, slot);
    onr_status status = mirror_for_host(&s->mirrors, slot, &forced);
    status = status == ONR_OK ? finish_queued_work(s) : status;
    for (int64_t i = 0; status == ONR_OK && i < forced->count; i++) {
        if (!array_push(&s->symbols, symbol_from_element(forced, i))) {
            return fail_memory();
        }
    }
    return status;
}

static void drop_assembled(session *s)
{
    for (size_t i = 0; i < s->assembled.count; i++) {
        onr_tensor_release(s->assembled.items[i]);
    }
    layout_recycle(&s->item_blocks);
    s->assembled.count = 0;
}

static onr_status assemble_results(session *s, const segment *last)
{
    const size_t count = s->request->output_count;
    onr_status status = array_reserve(&s->assembled, count) ? ONR_OK : fail_memory();
    layout_reader reader = {last->layout.items, s->results.items, &s->item_blocks};
    while (status == ONR_OK && s->assembled.count < count) {
        status = layout_read(&reader, &s->assembled.items[s->assembled.count]);
        s->assembled.count += status == ONR_OK;
    }
    return status;
}

static onr_status collect_results(session *s, const segment *last)
{
    s->last = last;
    const size_t first_slot = last->first_output_slot;
    const size_t count = last->plan ? last->plan->computation.outputs.count : 0;
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        const bool is_update = last->plan->computation.outputs.items[i]->is.op == OP_UPDATE;
        s->results.items[i] = is_update ? NULL : slots_read(&s->slots, first_slot + i);
        if (has_targets(s, last) && s->targets.items[i]) {
            s->results.items[i] = s->targets.items[i];
            status = target_fill(s, last, i);
        } else if (s->results.items[i] && i >= s->request->results_left_on_device) {
            status = mirror_for_host(&s->mirrors, first_slot + i, &s->results.items[i]);
        }
    }
    status = status == ONR_OK ? finish_queued_work(s) : status;
    status = status == ONR_OK ? mirrors_own_strings(&s->mirrors, first_slot) : status;
    return status == ONR_OK && last->layout.count > 0 ? assemble_results(s, last) : status;
}

onr_status session_enter(session *s, const segment *next)
{
    onr_status status = reserve_for(s, next) ? stop_check() : fail_memory();
    for (size_t i = 0; i < next->released_slots.count; i++) {
        slots_release(&s->slots, (size_t)next->released_slots.items[i]);
    }
    if (status == ONR_OK && has_targets(s, next)) {
        status = targets_assign(s, next);
    }
    if (status == ONR_OK && next->plan) {
        status = run_plan(s, next);
    }
    if (status != ONR_OK) {
        return status;
    }
    if (next->forced_slot >= 0) {
        return append_forced(s, (size_t)next->forced_slot);
    }
    return next->end != END_OF_RUN || s->request->only_prepares ? ONR_OK : collect_results(s, next);
}

/* ---- Runs ---- */

/* Adds an input, or an item of one, to the signature. False if memory runs out. */
static bool note_given(session *s, const onr_tensor *given)
{
    const unsigned char kind[] = {onr_tensor_type(given), onr_tensor_rank(given)};
    text_append(&s->signature, kind, sizeof kind);
    if (!onr_type_is_container(onr_tensor_type(given))) {
        return true;
    }
    text_append(&s->signature, &given->item_count, sizeof given->item_count);
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < given->item_count; i++) {
        const onr_tensor *item = given->items[i];
        has_memory = note_given(s, item) &&
                     (onr_type_is_container(item->type) || array_push(&s->given_items, item));
    }
    return has_memory;
}

/* The first symbols are the sizes of the given tensors, in order. The seed has none. */
static onr_status begin(session *s)
{
    const request *wanted = s->request;
    bool has_memory = true;
    drop_assembled(s);
    slots_rewind(&s->slots);
    s->given_items.count = 0;
    mirrors_invalidate(&s->mirrors);
    s->path.count = 0;
    s->symbols.count = 0;
    s->form = &s->signature;
    ((int64_t *)s->seed->data)[0] = (int64_t)wanted->seed;
    ((int64_t *)s->seed->data)[1] = wanted->run_number;
    text_clear(&s->signature);
    text_append(&s->signature, &wanted->input_count, sizeof wanted->input_count);
    text_append(&s->signature, &wanted->output_count, sizeof wanted->output_count);
    for (size_t i = 0; i < wanted->input_count; i++) {
        has_memory &= note_given(s, wanted->inputs[i]);
    }
    for (size_t slot = 0; slot < session_given_count(s); slot++) {
        const onr_tensor *given = session_slot(s, slot);
        for (int axis = 0; given && given != s->seed && axis < given->rank; axis++) {
            has_memory &= array_push(&s->symbols, given->shape[axis]);
        }
    }
    text_append(&s->signature, wanted->selection->bytes.items, wanted->selection->bytes.count);
    return has_memory && !s->signature.has_failed ? ONR_OK : fail_memory();
}

/* Returns the generation that the session had, whose reference the caller takes over. */
static generation *join_generation(session *s, bool makes_room)
{
    generation *previous = s->generation;
    s->generation = cache_acquire(s->cache, makes_room);
    if (s->generation != previous) {
        drop_bindings(s);
    }
    return previous;
}

static onr_status replay_or_trace(session *s, const request *wanted)
{
    /* Old generations are held to the end, so that the new one finds their weights still packed. */
    generation *outdated = NULL;
    generation *full = NULL;
    if (s->generation != atomic_load(&s->cache->current)) {
        outdated = join_generation(s, false);
    }
    s->request = wanted;
    cache_count(s->cache, ONR_COUNTER_RUNS, !wanted->only_prepares);
    pool_enter(s->workers);
    stop_watch(wanted->ignores_stop ? NULL : &s->stop);
    const segment *last = NULL;
    onr_status status = begin(s);
    status = status == ONR_OK ? replay_from(s, &s->generation->root, &last) : status;
    if (status == ONR_OK && !last) {
        full = join_generation(s, true);
        status = begin(s);
        status = status == ONR_OK ? trace_request(s) : status;
    }
    stop_watch(NULL);
    pool_leave(s->workers);
    cache_count(s->cache, ONR_COUNTER_CACHE_HITS, s->hit_count);
    cache_count(s->cache, ONR_COUNTER_BINDS, s->bind_count);
    s->hit_count = s->bind_count = 0;
    s->path.count = status == ONR_OK ? s->path.count : 0;
    s->request = NULL;
    generation_release(outdated);
    generation_release(full);
    return status;
}

onr_status session_run(session *s, const request *wanted)
{
    const accelerator *target = s->mirrors.accelerator;
    if (!target) {
        return replay_or_trace(s, wanted);
    }
    onr_status status = target->enter(s->mirrors.work);
    if (status == ONR_OK) {
        status = replay_or_trace(s, wanted);
        const queue_counters counters = target->leave(s->mirrors.work);
        cache_count(s->cache, ONR_COUNTER_FALLBACKS, counters.fallbacks);
        cache_count(s->cache, ONR_COUNTER_COPIES, counters.copies);
        cache_count(s->cache, ONR_COUNTER_KERNEL_COMPILES, counters.compiles);
    }
    return status;
}

const onr_tensor *session_result(const session *s, size_t index)
{
    return s->assembled.count > 0 ? s->assembled.items[index] : s->results.items[index];
}

void session_drop_result(session *s, size_t index)
{
    s->results.items[index] = NULL;
    tensor_replace(&s->slots.tensors.items[s->last->first_output_slot + index], NULL);
}

int64_t session_result_size(const session *s, size_t index, int axis)
{
    const binding *last = s->last_binding;
    return last->values[last->plan->computation.outputs.items[index]->shape.sizes[axis]->id];
}

int session_updated_axis(const session *s, size_t index, size_t input)
{
    value x = before_scatters(s->last->plan->computation.outputs.items[index]);
    const bool grows = x->is.op == OP_CONCAT;
    value old = grows ? operand(x, 0) : x;
    if (old->is.op != OP_INPUT || old->shape.rank == 0 ||
        (size_t)s->last->input_slots.items[old->is.integers[1]] != input) {
        return -1;
    }
    return grows ? (int)x->is.integers[0] : 0;
}

/* ---- Lifetime ---- */

session_options session_options_copy(const session_options *source)
{
    return (session_options){source->threads ? source->threads : cpu_available_cores(),
                             pool_retain(source->shared_pool), source->interrupt};
}

void session_options_free(session_options *options)
{
    pool_release(options->shared_pool);
}

onr_status session_create(cache *c, const session_options *options, session **created)
{
    *created = NULL;
    session *s = memory_allocate(1, sizeof *s);
    if (!s) {
        return fail_memory();
    }
    s->stop.interrupt = options->interrupt;
    s->workers = pool_retain(options->shared_pool);
    onr_status status = s->workers ? ONR_OK : pool_create(options->threads, &s->workers);
    s->real_workers = pool_retain(s->workers);
    if (status == ONR_OK) {
        status = onr_tensor_create(ONR_TYPE_INT64, 1, &(int64_t){2}, &s->seed);
    }
    if (status == ONR_OK) {
        status = mirrors_open(&s->mirrors, c->how.backend->accelerator);
    }
    if (status != ONR_OK) {
        session_free(s);
        return status;
    }
    s->cache = c;
    s->slots.mirrors = &s->mirrors;
    *created = s;
    return ONR_OK;
}

void session_free(session *s)
{
    if (!s) {
        return;
    }
    drop_assembled(s);
    layout_free(&s->item_blocks);
    drop_bindings(s);
    generation_release(s->generation);
    pool_release(s->workers);
    pool_release(s->real_workers);
    mirrors_close(&s->mirrors);
    storage_release(s->workspace);
    onr_tensor_release(s->seed);
    slots_free(&s->slots);
    text_free(&s->signature);
    array_free(&s->symbols);
    array_free(&s->path);
    array_free(&s->results);
    array_free(&s->targets);
    array_free(&s->lent_outputs);
    array_free(&s->assembled);
    array_free(&s->given_items);
    array_free(&s->chosen_symbols);
    array_free(&s->dim_values);
    array_free(&s->chosen_inputs);
    memory_free(s);
}
