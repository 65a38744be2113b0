#include "graph/dims/table.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/tensor/tensor.h"

void dim_table_fail(dim_table *dims, onr_status status, const char *message)
{
    failure_record(&dims->failure, status, dims->origin, message);
}

static dim fail_for_memory(dim_table *dims)
{
    dim_table_fail(dims, ONR_ERROR_MEMORY, memory_shortage());
    return dims->one;
}

dim dim_fail_overflow(dim_table *dims)
{
    dim_table_fail(dims, ONR_ERROR_FORMAT, "arithmetic on sizes overflows or divides by zero");
    return dims->one;
}

/* ---- Values ---- */

static bool compute_sum_or_product(dim a, const int64_t *values, int64_t *result)
{
    bool overflows = false;
    *result = a->kind == DIM_SUM ? a->number : 1;
    for (int i = 0; i < a->term_count; i++) {
        int64_t term = dim_evaluated(a->terms[i].factor, values);
        overflows |= __builtin_mul_overflow(term, a->terms[i].coefficient, &term);
        overflows |= a->kind == DIM_SUM ? __builtin_add_overflow(*result, term, result)
                                        : __builtin_mul_overflow(*result, term, result);
    }
    return !overflows;
}

/* For any dim but a symbol. False if it has no value. */
static bool compute(dim a, const int64_t *values, int64_t *result)
{
    if (a->kind == DIM_SUM || a->kind == DIM_PRODUCT) {
        return compute_sum_or_product(a, values, result);
    }
    int64_t left = dim_evaluated(a->terms[0].factor, values);
    int64_t right = dim_evaluated(a->terms[1].factor, values);
    if (a->kind != DIM_QUOTIENT) {
        *result = a->kind == DIM_MINIMUM ? smaller(left, right) : larger(left, right);
        return true;
    }
    if (right == 0 || (right == -1 && left == INT64_MIN)) {
        return false;
    }
    *result = divide_down(left, right);
    return true;
}

static bool guard_holds(const guard *test, const int64_t *values)
{
    int64_t left = values[test->left->id];
    int64_t right = values[test->right->id];
    if (test->kind == GUARD_EQUAL || test->kind == GUARD_UNEQUAL) {
        return (left == right) == (test->kind == GUARD_EQUAL);
    }
    return (left < right) == (test->kind == GUARD_LESS);
}

bool dim_table_evaluate(const dim_table *dims, const int64_t *symbols, int64_t *values)
{
    for (size_t i = 0; i < dims->all.count; i++) {
        dim a = dims->all.items[i];
        if (a->kind == DIM_SYMBOL) {
            values[i] = symbols[a->number];
        } else if (!compute(a, values, &values[i])) {
            return false;
        }
    }
    for (size_t i = 0; i < dims->guards.count; i++) {
        if (!guard_holds(&dims->guards.items[i], values)) {
            return false;
        }
    }
    return true;
}

int64_t *dim_table_present_symbols(const dim_table *dims)
{
    int64_t *symbols = memory_allocate(dims->symbols.count, sizeof(int64_t));
    for (size_t i = 0; symbols && i < dims->symbols.count; i++) {
        symbols[i] = dims->symbols.items[i].self->present;
    }
    return symbols;
}

/* ---- Bounds. One that would overflow becomes the limit of int64_t, which always holds. ---- */

static int64_t bound_side(int64_t number, int term_count, const dim_term *terms, bool is_upper)
{
    int64_t sum = number;
    for (int i = 0; i < term_count; i++) {
        dim factor = terms[i].factor;
        int64_t term = (terms[i].coefficient > 0) == is_upper ? factor->highest : factor->lowest;
        if (__builtin_mul_overflow(term, terms[i].coefficient, &term) ||
            __builtin_add_overflow(sum, term, &sum)) {
            return is_upper ? INT64_MAX : INT64_MIN;
        }
    }
    return sum;
}

void dim_bound_sum(int64_t number, int term_count, const dim_term *terms, int64_t *lowest,
                   int64_t *highest)
{
    *lowest = bound_side(number, term_count, terms, false);
    *highest = bound_side(number, term_count, terms, true);
}

static void bound_product(struct dim_expression *a)
{
    int64_t highest = 1;
    for (int i = 0; i < a->term_count; i++) {
        if (a->terms[i].factor->lowest < 0) {
            return;
        }
        if (__builtin_mul_overflow(highest, a->terms[i].factor->highest, &highest)) {
            highest = INT64_MAX;
        }
    }
    a->lowest = 0;
    a->highest = highest;
}

static void bound_pair(struct dim_expression *a, dim left, dim right)
{
    if (a->kind == DIM_MINIMUM) {
        a->lowest = smaller(left->lowest, right->lowest);
        a->highest = smaller(left->highest, right->highest);
    } else if (a->kind == DIM_MAXIMUM) {
        a->lowest = larger(left->lowest, right->lowest);
        a->highest = larger(left->highest, right->highest);
    } else if (dim_is_constant(right) && right->number > 0) {
        a->lowest = divide_down(left->lowest, right->number);
        a->highest = divide_down(left->highest, right->number);
    } else if (left->lowest >= 0 && right->lowest >= 0) {
        a->lowest = 0;
        a->highest = left->highest;
    }
}

static void bound(struct dim_expression *a)
{
    a->lowest = INT64_MIN;
    a->highest = INT64_MAX;
    if (a->kind == DIM_SUM) {
        dim_bound_sum(a->number, a->term_count, a->terms, &a->lowest, &a->highest);
    } else if (a->kind == DIM_PRODUCT) {
        bound_product(a);
    } else {
        bound_pair(a, a->terms[0].factor, a->terms[1].factor);
    }
}

/* ---- Interning ---- */

static bool is_same_dim(const void *item, const void *key)
{
    dim a = item;
    dim b = key;
    return a->kind == b->kind && a->number == b->number && a->term_count == b->term_count &&
           (a->term_count == 0 ||
            memcmp(a->terms, b->terms, (size_t)a->term_count * sizeof(dim_term)) == 0);
}

/* NULL if memory runs out. */
static struct dim_expression *store(dim_table *dims, struct dim_expression wanted)
{
    wanted.table = dims;
    wanted.id = (int)dims->all.count;
    wanted.terms =
        arena_copy(&dims->memory, wanted.terms, (size_t)wanted.term_count, sizeof(dim_term));
    struct dim_expression *stored = arena_copy(&dims->memory, &wanted, 1, sizeof wanted);
    return wanted.terms && stored && array_push(&dims->all, stored) ? stored : NULL;
}

dim dim_intern(dim_table *dims, dim_kind kind, int64_t number, int term_count,
               const dim_term *terms)
{
    struct dim_expression wanted = {
        .kind = kind, .number = number, .term_count = term_count, .terms = terms};
    uint64_t hash =
        hash_bytes(hash_word(kind, (uint64_t)number), terms, (size_t)term_count * sizeof(dim_term));
    dim found = table_find(&dims->interned, hash, is_same_dim, &wanted);
    if (found) {
        return found;
    }
    if (!compute(&wanted, NULL, &wanted.present)) {
        return dim_fail_overflow(dims);
    }
    bound(&wanted);
    struct dim_expression *stored = store(dims, wanted);
    return stored && table_insert(&dims->interned, hash, stored) ? stored : fail_for_memory(dims);
}

dim dim_constant(dim_table *dims, int64_t number)
{
    return dim_intern(dims, DIM_SUM, number, 0, NULL);
}

dim dim_symbol(dim_table *dims, const char *name, int64_t present, bool is_size)
{
    dim self = store(dims, (struct dim_expression){
                               .kind = DIM_SYMBOL,
                               .number = (int64_t)dims->symbols.count,
                               .present = present,
                               .lowest = is_size ? 0 : INT64_MIN,
                               .highest = is_size ? MAX_ELEMENTS : INT64_MAX,
                           });
    const char *own_name = arena_copy_string(&dims->memory, name, strlen(name));
    if (!self || !own_name || !array_push(&dims->symbols, (symbol){own_name, self, NULL})) {
        return fail_for_memory(dims);
    }
    return self;
}

static bool is_same_guard(const void *item, const void *key)
{
    const guard *a = item;
    const guard *b = key;
    return a->kind == b->kind && a->left == b->left && a->right == b->right;
}

void dim_add_guard(guard_kind kind, dim left, dim right)
{
    dim_table *dims = left->table;
    guard wanted = {kind, left, right};
    uint64_t hash = hash_word(hash_word(kind, (uint64_t)left->id), (uint64_t)right->id);
    if (table_find(&dims->known_guards, hash, is_same_guard, &wanted)) {
        return;
    }
    guard *stored = arena_copy(&dims->memory, &wanted, 1, sizeof wanted);
    if (!stored || !table_insert(&dims->known_guards, hash, stored) ||
        !array_push(&dims->guards, wanted)) {
        (void)fail_for_memory(dims);
    }
}

static void write_number(text *out, int64_t number)
{
    text_append(out, &number, sizeof number);
}

void dim_table_write(text *out, const dim_table *dims)
{
    write_number(out, (int64_t)dims->all.count);
    for (size_t i = 0; i < dims->all.count; i++) {
        dim a = dims->all.items[i];
        const int64_t head[] = {a->kind, a->number, a->lowest, a->term_count};
        text_append(out, head, sizeof head);
        for (int j = 0; j < a->term_count; j++) {
            write_number(out, a->terms[j].coefficient);
            write_number(out, a->terms[j].factor->id);
        }
    }
    write_number(out, (int64_t)dims->guards.count);
    for (size_t i = 0; i < dims->guards.count; i++) {
        const guard *test = &dims->guards.items[i];
        const int64_t fields[] = {test->kind, test->left->id, test->right->id};
        text_append(out, fields, sizeof fields);
    }
}

onr_status dim_table_create(dim_table **created)
{
    dim_table *dims = memory_allocate(1, sizeof *dims);
    if (dims) {
        dims->one = dim_constant(dims, 1);
    }
    if (!dims || !dims->one) {
        dim_table_free(dims);
        *created = NULL;
        return fail_memory();
    }
    *created = dims;
    return ONR_OK;
}

void dim_table_free(dim_table *dims)
{
    if (!dims) {
        return;
    }
    arena_free(&dims->memory);
    table_free(&dims->interned);
    table_free(&dims->known_guards);
    array_free(&dims->all);
    array_free(&dims->symbols);
    array_free(&dims->guards);
    memory_free(dims->failure.message);
    memory_free(dims);
}
