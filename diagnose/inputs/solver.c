#include "diagnose/inputs/solver.h"

#include <math.h>

enum {
    ROUNDEST = 64,
    MULTIPLES_TRIED = 128, /* Of each power of two up to that. */
    LARGEST_SIZE = 1 << 22
};

/* Sizes are polynomials with floor divisions, minima and maxima, so this is solved by search. */
typedef struct equation {
    input_axes *axes;
    guard_kind kind;         /* What is to stop holding. */
    const variable *formula; /* If set, the sides are its guess and its size. */

    dim_table *dims; /* Otherwise this holds nothing but the two sides. */
    dim left;
    dim right;
    ARRAY(int) variables; /* By symbol. */
    int64_t *symbols;
    int64_t *values;
} equation;

void move_apply(input_axes *axes, move change)
{
    axes->variables.items[change.first].chosen = change.size;
    if (change.second != NO_VARIABLE) {
        axes->variables.items[change.second].chosen = change.size;
    }
    axes_settle(axes);
}

/* The left side less the right after a move, or NaN. */
static double difference(const equation *e, move change, int64_t size)
{
    change.size = size;
    move_apply(e->axes, change);
    if (e->formula) {
        return (double)(axes_guess(e->axes, e->formula) - e->formula->size);
    }
    for (size_t i = 0; i < e->variables.count; i++) {
        const int index = e->variables.items[i];
        e->symbols[i] = index == NO_VARIABLE ? e->dims->symbols.items[i].self->present
                                             : e->axes->variables.items[index].size;
    }
    return dim_table_evaluate(e->dims, e->symbols, e->values)
               ? (double)e->values[e->left->id] - (double)e->values[e->right->id]
               : NAN;
}

static bool is_solution(const equation *e, move change, int64_t size)
{
    const double gap = difference(e, change, size);
    return e->kind == GUARD_UNEQUAL ? gap == 0 : (e->kind == GUARD_LESS ? gap >= 0 : gap < 0);
}

/* Round sizes come first: they tend to be the intended ones, and to suit the layers to come. */
static bool search_near(const equation *e, move *change, int64_t centre)
{
    const bool is_sum = follows_others(&e->axes->variables.items[change->first]);
    for (int64_t step = is_sum ? 1 : ROUNDEST; step > 0; step /= 2) {
        for (int64_t i = 0; i < MULTIPLES_TRIED; i++) {
            change->size = (centre / step + (i % 2 ? (i + 1) / 2 : -i / 2)) * step;
            if (change->size > 0 && is_solution(e, *change, change->size)) {
                return true;
            }
        }
    }
    return false;
}

/* Where the sides cross, if they do so once. */
static int64_t bisect(const equation *e, move change)
{
    int64_t low = 1;
    int64_t high = LARGEST_SIZE;
    const bool starts_below = difference(e, change, low) < 0;
    while (high - low > 1) {
        const int64_t middle = (low + high) / 2;
        *((difference(e, change, middle) < 0) == starts_below ? &low : &high) = middle;
    }
    return high;
}

static bool solve(const equation *e, move *change)
{
    variable *first = &e->axes->variables.items[change->first];
    variable *second = change->second < 0 ? first : &e->axes->variables.items[change->second];
    const variable before[] = {*first, *second};
    bool is_solved =
        !first->is_fixed && !second->is_fixed &&
        (search_near(e, change, before[0].size) || search_near(e, change, bisect(e, *change)));
    if (!is_solved && !first->is_fixed && first->role == ROLE_PAST) {
        change->size = 0;
        is_solved = is_solution(e, *change, 0);
    }
    *first = before[0];
    *second = before[1];
    axes_settle(e->axes);
    return is_solved;
}

/* ---- Guards ---- */

/* Lower ones are changed sooner. */
static int reluctance(const variable *v)
{
    return v->role == ROLE_BATCH ? 2 : follows_others(v);
}

static bool involves(const equation *e, int index)
{
    bool does = false;
    for (size_t i = 0; i < e->variables.count; i++) {
        does |= e->variables.items[i] == index;
    }
    return does;
}

static int find_involved(const equation *e, axis_role role)
{
    for (size_t i = 0; i < e->variables.count; i++) {
        const int index = e->variables.items[i];
        if (index != NO_VARIABLE && e->axes->variables.items[index].role == role) {
            return index;
        }
    }
    return NO_VARIABLE;
}

/* False if memory runs out. */
static bool list_solutions(const equation *e, move_list *moves)
{
    move square = {find_involved(e, ROLE_HEIGHT), find_involved(e, ROLE_WIDTH), 0};
    bool has_memory = square.first == NO_VARIABLE || square.second == NO_VARIABLE ||
                      !solve(e, &square) || array_push(moves, square);
    for (int level = 0; level <= 2; level++) {
        /* Later inputs adapt to earlier ones. */
        for (int index = (int)e->axes->variables.count - 1; has_memory && index >= 0; index--) {
            move change = {index, NO_VARIABLE, 0};
            if (reluctance(&e->axes->variables.items[index]) == level && involves(e, index) &&
                solve(e, &change)) {
                has_memory = array_push(moves, change);
            }
        }
    }
    return has_memory;
}

onr_status solve_guard(input_axes *axes, const guard *held, const int *variable_of,
                       move_list *moves)
{
    equation e = {axes, held->kind, .formula = NULL};
    onr_status status = dim_table_create(&e.dims);
    if (status != ONR_OK) {
        return status;
    }
    dim_copier copier = {.target = e.dims};
    e.left = dim_copy(&copier, held->left);
    e.right = dim_copy(&copier, held->right);
    index_list sources = dim_copier_finish(&copier);
    e.symbols = memory_allocate(sources.count, sizeof *e.symbols);
    e.values = memory_allocate(e.dims->all.count, sizeof *e.values);
    bool has_memory = e.symbols && e.values && e.dims->failure.status != ONR_ERROR_MEMORY;
    for (size_t i = 0; has_memory && i < sources.count; i++) {
        has_memory = array_push(&e.variables, variable_of[sources.items[i]]);
    }
    has_memory = has_memory && list_solutions(&e, moves);
    array_free(&sources);
    array_free(&e.variables);
    memory_free(e.symbols);
    memory_free(e.values);
    dim_table_free(e.dims);
    return has_memory ? ONR_OK : fail_memory();
}

/* ---- Formulas ---- */

static bool is_unmet(const input_axes *axes, const variable *v)
{
    return v->is_fixed && follows_others(v) && axes_guess(axes, v) != v->size;
}

static void solve_formula(input_axes *axes, const variable *sum)
{
    const equation e = {axes, GUARD_UNEQUAL, .formula = sum};
    for (int index = (int)axes->variables.count - 1; index >= 0 && is_unmet(axes, sum); index--) {
        const variable *term = &axes->variables.items[index];
        move change = {index, NO_VARIABLE, 0};
        if (term->leader == NO_VARIABLE && solve(&e, &change)) {
            move_apply(axes, change);
        }
    }
}

void solve_formulas(input_axes *axes)
{
    variable *tokens = variable_at(axes, axes->tokens);
    for (size_t i = 0; i < axes->variables.count; i++) {
        const variable *sum = &axes->variables.items[i];
        solve_formula(axes, sum);
        /* A sum that is less than each of its usual terms takes a change of two. */
        if (is_unmet(axes, sum) && tokens && !tokens->is_fixed) {
            tokens->chosen = 1;
            axes_settle(axes);
            solve_formula(axes, sum);
        }
    }
}
