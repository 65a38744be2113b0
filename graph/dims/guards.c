/* Decisions on dims, and the guards that they record. One that the bounds settle needs no guard. */
#include "graph/dims/table.h"

static void note_decision(dim a, dim b)
{
    a->table->last_decision_was_symbolic = !dim_is_constant(a) || !dim_is_constant(b);
}

/* What a symbol has been merged into, at the end of the chain. */
static dim representative(dim a)
{
    while (a->kind == DIM_SYMBOL && a->table->symbols.items[a->number].merged) {
        a = a->table->symbols.items[a->number].merged;
    }
    return a;
}

static bool can_replace(dim replacement, dim replaced)
{
    return replaced->kind == DIM_SYMBOL &&
           (dim_is_constant(replacement) ||
            (replacement->kind == DIM_SYMBOL && replacement->number < replaced->number));
}

static void merge(dim a, dim b)
{
    a = representative(a);
    b = representative(b);
    if (can_replace(a, b)) {
        a->table->symbols.items[b->number].merged = a;
    } else if (can_replace(b, a)) {
        a->table->symbols.items[a->number].merged = b;
    }
}

/* What follows a failure is thrown away, and the guard that led to it stays the last. */
static bool has_failed(dim a)
{
    return a->table->failure.status != ONR_OK;
}

static bool is_always_less(dim a, dim b)
{
    int64_t lowest = 0;
    int64_t highest = 0;
    dim_bound_difference(a, b, &lowest, &highest);
    return a->highest < b->lowest || highest < 0;
}

static bool is_never_less(dim a, dim b)
{
    int64_t lowest = 0;
    int64_t highest = 0;
    dim_bound_difference(a, b, &lowest, &highest);
    return a->lowest >= b->highest || lowest >= 0;
}

bool dim_equal(dim a, dim b)
{
    note_decision(a, b);
    if (a == b || has_failed(a)) {
        return a->present == b->present;
    }
    if (a->present == b->present) {
        dim_add_guard(GUARD_EQUAL, a, b);
        merge(a, b);
        return true;
    }
    if (!(a->present < b->present ? is_always_less(a, b) : is_always_less(b, a))) {
        dim_add_guard(GUARD_UNEQUAL, a, b);
    }
    return false;
}

bool dim_less(dim a, dim b)
{
    note_decision(a, b);
    bool is_less = a->present < b->present;
    if (!has_failed(a) && !(is_less ? is_always_less(a, b) : is_never_less(a, b))) {
        dim_add_guard(is_less ? GUARD_LESS : GUARD_NOT_LESS, a, b);
    }
    return is_less;
}

bool dim_is(dim a, int64_t number)
{
    return dim_equal(a, dim_constant(a->table, number));
}

bool dim_is_negative(dim a)
{
    return dim_less(a, dim_constant(a->table, 0));
}

int64_t dim_value(dim a)
{
    (void)dim_is(a, a->present);
    return a->present;
}
