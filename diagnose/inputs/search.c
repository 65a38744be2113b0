#include "diagnose/inputs/search.h"

#include <math.h>
#include <string.h>

#include "diagnose/inputs/trial.h"
#include "diagnose/inputs/values.h"
#include "engine/inputs.h"

enum {
    MOST_TRACES = 400,
    /* After this many traces that get no further, solving gives way to guessing. */
    PATIENCE = 12,
    /* The search adds no more than this to the elements of the first guess. */
    MOST_ADDED_ELEMENTS = 1 << 26
};

/* What is chosen for each variable. */
typedef struct candidate {
    const int64_t *chosen;
    bool is_direct; /* It answers the very comparison that failed. */
} candidate;

typedef struct search {
    input_axes axes;
    trial trial;
    uint64_t seed;
    onr_tensor **tensors; /* A reference to each input, given or made up. */
    arena memory;
    ARRAY(candidate) pending; /* The last is tried next. */
    ARRAY(uint64_t) tried;    /* Hashes of the sizes. */
    double most_elements;
    const int64_t *best;
    size_t best_progress;
    int since_best;
    bool has_guessed; /* Around the best. */
} search;

/* ---- One trial ---- */

static onr_status make_tensors(search *s)
{
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < s->axes.summary->input_count; i++) {
        if (is_missing(&s->axes, i)) {
            tensor_replace(&s->tensors[i], NULL);
            status = make_value(&s->axes, i, &s->trial.uses[i], s->seed, &s->tensors[i]);
        }
    }
    return status;
}

static uint64_t hash_uses(const search *s, bool with_bounds)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < s->axes.summary->input_count; i++) {
        const input_use *use = &s->trial.uses[i];
        hash = hash_word(hash, use->vocabularies.count);
        hash = hash_word(hash, with_bounds ? (uint64_t)use->bound : 0);
    }
    return hash;
}

static onr_status trace_once(search *s)
{
    const onr_status status = make_tensors(s);
    return status == ONR_OK ? trial_trace(&s->trial, (const onr_tensor *const *)s->tensors)
                            : status;
}

/* What a trace learns of the elements may choose another branch, or mend an index that failed. */
static onr_status try_present_sizes(search *s)
{
    const uint64_t before[] = {hash_uses(s, false), hash_uses(s, true)};
    const onr_status status = trace_once(s);
    const bool has_failed = s->trial.outcome != ONR_OK;
    return status == ONR_OK && hash_uses(s, has_failed) != before[has_failed] ? trace_once(s)
                                                                              : status;
}

/* ---- Candidates ---- */

/* NULL if memory runs out. */
static const int64_t *save_choices(search *s)
{
    int64_t *chosen = arena_allocate(&s->memory, s->axes.variables.count, sizeof *chosen);
    for (size_t i = 0; chosen && i < s->axes.variables.count; i++) {
        chosen[i] = s->axes.variables.items[i].chosen;
    }
    return chosen;
}

static void restore_choices(search *s, const int64_t *chosen)
{
    for (size_t i = 0; i < s->axes.variables.count; i++) {
        s->axes.variables.items[i].chosen = chosen[i];
    }
    axes_settle(&s->axes);
}

/* Queues the present choices, and goes back to `base`. False if memory runs out. */
static bool propose(search *s, const int64_t *base, bool is_direct)
{
    const candidate next = {save_choices(s), is_direct};
    restore_choices(s, base);
    return next.chosen && array_push(&s->pending, next);
}

static bool propose_solutions(search *s, const int64_t *base)
{
    bool has_memory = true;
    for (size_t i = s->trial.moves.count; has_memory && i-- > 0;) {
        move_apply(&s->axes, s->trial.moves.items[i]);
        has_memory = propose(s, base, i < s->trial.direct_moves);
    }
    return has_memory;
}

#define ROLE(name) (1U << ROLE_##name)

/* For a failure that no guard explains, as when sizes pass through floating-point arithmetic. */
static bool propose_guesses(search *s)
{
    static const struct {
        unsigned roles;
        int64_t size;
    } guesses[] = {
        {ROLE(BATCH), 1},
        {ROLE(SAMPLES), 512},
        {ROLE(HEIGHT) | ROLE(WIDTH), 224},
        {ROLE(HEIGHT) | ROLE(WIDTH), 256},
        {ROLE(HEIGHT) | ROLE(WIDTH), 640},
        {ROLE(HEIGHT) | ROLE(WIDTH), 1024},
        {ROLE(LENGTH), 64},
        {ROLE(LENGTH), 512},
        {ROLE(LENGTH) | ROLE(SAMPLES), 4096},
        {ROLE(LENGTH), 1},
        {ROLE(PAST), 0},
        {~(ROLE(TOTAL) | ROLE(FORMULA)), 1},
    };
    bool has_memory = true;
    restore_choices(s, s->best);
    for (size_t i = COUNT_OF(guesses); has_memory && i-- > 0;) {
        for (size_t index = 0; index < s->axes.variables.count; index++) {
            variable *v = &s->axes.variables.items[index];
            /* What has been solved stays, but a size that only got further may be wrong. */
            const bool is_open = v->chosen == NOT_CHOSEN || v->role != ROLE_LENGTH;
            if (!v->is_fixed && is_open && (guesses[i].roles >> v->role & 1)) {
                v->chosen = guesses[i].size;
            }
        }
        has_memory = propose(s, s->best, false);
    }
    return has_memory;
}

static double count_elements(const input_axes *axes)
{
    double total = 0;
    for (size_t input = 0; input < axes->summary->input_count; input++) {
        double elements = 1;
        for (int axis = 0; axis < tensor_port(axes, input)->rank; axis++) {
            elements *= (double)size_at(axes, (axis_place){input, axis});
        }
        total += elements;
    }
    return total;
}

static uint64_t hash_sizes(const input_axes *axes)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < axes->variables.count; i++) {
        hash = hash_word(hash, (uint64_t)axes->variables.items[i].size);
    }
    return hash;
}

static bool is_worth_trying(const search *s)
{
    const uint64_t hash = hash_sizes(&s->axes);
    bool is_new = true;
    for (size_t i = 0; i < s->tried.count; i++) {
        is_new &= s->tried.items[i] != hash;
    }
    return is_new && count_elements(&s->axes) <= s->most_elements;
}

/* ---- The search, depth first ---- */

static onr_status try_candidate(search *s, candidate next)
{
    const onr_status status =
        array_push(&s->tried, hash_sizes(&s->axes)) ? try_present_sizes(s) : fail_memory();
    if (status != ONR_OK) {
        return status;
    }
    const bool is_best =
        !s->best || s->trial.outcome == ONR_OK || s->trial.progress > s->best_progress;
    s->since_best++;
    if (is_best) {
        s->best = next.chosen;
        s->best_progress = s->trial.progress;
        s->since_best = 0;
        s->has_guessed = false;
    }
    return !(is_best || next.is_direct) || propose_solutions(s, next.chosen) ? ONR_OK
                                                                             : fail_memory();
}

static onr_status find_sizes(search *s)
{
    solve_formulas(&s->axes);
    s->most_elements = count_elements(&s->axes) + MOST_ADDED_ELEMENTS;
    const candidate first = {save_choices(s), true};
    onr_status status = first.chosen ? try_candidate(s, first) : fail_memory();
    while (status == ONR_OK && s->trial.outcome == ONR_ERROR_INPUT &&
           s->trial.count < MOST_TRACES) {
        if (!s->has_guessed && (s->pending.count == 0 || s->since_best >= PATIENCE)) {
            s->has_guessed = true;
            s->pending.count = 0;
            status = propose_guesses(s) ? ONR_OK : fail_memory();
        }
        if (status != ONR_OK || s->pending.count == 0) {
            break;
        }
        const candidate next = s->pending.items[--s->pending.count];
        restore_choices(s, next.chosen);
        status = is_worth_trying(s) ? try_candidate(s, next) : ONR_OK;
    }
    if (status != ONR_OK) {
        return status;
    }
    /* If no sizes suit, a run with those that got furthest has the most telling error. */
    restore_choices(s, s->best);
    return s->since_best > 0 ? try_present_sizes(s) : ONR_OK;
}

static onr_status make_missing(search *s, const onr_model *model)
{
    bool lacks_any = false;
    onr_status status = ONR_OK;
    for (size_t i = 0; i < model->summary->input_count; i++) {
        tensor_replace(&s->tensors[i], s->axes.given[i]);
        lacks_any |= is_missing(&s->axes, i);
    }
    if (lacks_any) {
        status = trial_open(&s->trial, model, &s->axes);
        status = status == ONR_OK ? find_sizes(s) : status;
        status = status == ONR_OK ? make_tensors(s) : status;
        trial_close(&s->trial);
    }
    return status;
}

onr_status make_inputs(const onr_model *model, const char *const *names, const int64_t *sizes,
                       size_t count, uint64_t seed, onr_tensor **inputs)
{
    const onnx_summary *summary = model->summary;
    search s = {.seed = seed,
                .tensors = (onr_tensor **)memory_allocate(summary->input_count, sizeof *s.tensors)};
    onr_status status = s.tensors ? ONR_OK : fail_memory();
    for (size_t i = 0; status == ONR_OK && i < summary->input_count; i++) {
        status = inputs[i] ? input_check(&summary->inputs[i], inputs[i]) : ONR_OK;
    }
    if (status == ONR_OK) {
        status =
            axes_open(&s.axes, summary, (const onr_tensor *const *)inputs, names, sizes, count);
    }
    status = status == ONR_OK ? make_missing(&s, model) : status;
    for (size_t i = 0; s.tensors && i < summary->input_count; i++) {
        if (status == ONR_OK && !inputs[i]) {
            inputs[i] = s.tensors[i];
        } else {
            onr_tensor_release(s.tensors[i]);
        }
    }
    memory_free((void *)s.tensors);
    array_free(&s.pending);
    array_free(&s.tried);
    arena_free(&s.memory);
    axes_close(&s.axes);
    return status;
}
