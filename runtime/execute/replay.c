#include "runtime/execute/replay.h"

#include "runtime/execute/slots.h"

static bool applies(session *s, const segment *next)
{
    return (next->signature.bytes.count == 0 || text_equal(&next->signature, s->form)) &&
           session_evaluate(s, next->guards, &next->guard_symbols) &&
           (!next->plan || session_evaluate(s, next->plan->computation.dims, &next->plan_symbols));
}

onr_status replay_from(session *s, const segment *root, const segment **last)
{
    *last = NULL;
    for (const segment *at = root;;) {
        at = atomic_load(&at->children);
        while (at && !applies(s, at)) {
            at = at->sibling;
        }
        if (!at) {
            return ONR_OK;
        }
        s->hit_count += at->plan != NULL;
        onr_status status = session_enter(s, at);
        bool goes_on = true;
        if (status == ONR_OK && at->end == END_CALL) {
            status = replay_call(s, at, NULL, NULL, &goes_on);
        }
        if (status != ONR_OK || !goes_on) {
            return status;
        }
        if (at->end == END_OF_RUN || at->end == END_RETURN) {
            *last = at;
            return ONR_OK;
        }
    }
}

/* ---- Subroutines ---- */

/* A call in progress. Each iteration takes the same slots and symbols as the one before. */
typedef struct activation {
    size_t first_symbol;
    int64_t counter;
    bool repeats;
} activation;

static onr_status transfer_tensor(session *s, size_t slot, const transfer *move)
{
    const int64_t *sizes = s->dim_values.items;
    if (move->source >= 0) {
        slots_swap(&s->slots, slot, (size_t)move->source);
    }
    onr_status status = move->axis < 0 ? ONR_OK
                                       : slots_make_room(&s->slots, slot, move->axis,
                                                         sizes[move->length], sizes[move->room]);
    if (status != ONR_OK) {
        return status;
    }
    const onr_tensor *held = slots_read(&s->slots, slot);
    if (!array_reserve(&s->symbols, s->symbols.count + MAX_RANK + 1)) {
        return fail_memory();
    }
    for (int axis = 0; axis < held->rank; axis++) {
        s->symbols.items[s->symbols.count++] = held->shape[axis];
    }
    if (move->axis >= 0) {
        s->symbols.items[s->symbols.count++] = sizes[move->length];
    }
    return ONR_OK;
}

/* The new symbols are the counter, and then the sizes of each tensor. */
static onr_status hand_over(session *s, activation *call, const segment *from)
{
    const handover *state = &from->handover;
    if (!array_reserve(&s->dim_values, state->sizes->all.count) ||
        !array_reserve(&s->chosen_symbols, state->symbols.count) ||
        !slots_reserve(&s->slots, state->first_slot + state->transfers.count)) {
        return fail_memory();
    }
    if (!session_evaluate(s, state->sizes, &state->symbols)) {
        return fail(ONR_ERROR_INPUT, "arithmetic on sizes overflows or divides by zero");
    }
    call->repeats = call->counter < s->dim_values.items[state->count] &&
                    (from->forced_slot < 0 || s->symbols.items[s->symbols.count - 1] != 0);
    s->form = &state->form;
    s->symbols.count = call->first_symbol;
    onr_status status = array_push(&s->symbols, call->counter) ? ONR_OK : fail_memory();
    for (size_t i = 0; status == ONR_OK && i < state->transfers.count; i++) {
        status = transfer_tensor(s, state->first_slot + i, &state->transfers.items[i]);
    }
    return status;
}

onr_status replay_call(session *s, const segment *call, iteration_tracer *tracer, void *argument,
                       bool *is_done)
{
    activation running = {.first_symbol = s->symbols.count};
    onr_status status = hand_over(s, &running, call);
    *is_done = false;
    while (status == ONR_OK && running.repeats) {
        const text *form = s->form;
        const size_t symbol_count = s->symbols.count;
        const segment *last = NULL;
        status = replay_from(s, call->subroutine, &last);
        if (status == ONR_OK && !last && tracer) {
            /* An iteration leaves the state as it is until it returns, so it can begin again. */
            s->form = form;
            s->symbols.count = symbol_count;
            status = tracer(argument, &last);
        }
        if (status != ONR_OK || !last) {
            return status;
        }
        running.counter++;
        status = hand_over(s, &running, last);
    }
    *is_done = true;
    return status;
}
