/* Arithmetic on dims, which keeps them in canonical form: terms and factors in order of their ids,
 * no zero coefficient, and no sum that is just one of its terms. */
#include <string.h>

#include "base/arithmetic.h"
#include "graph/dims/table.h"

/* An expression that would pass either limit takes its operands as atoms instead. */
enum {
    MAX_TERMS = 64,
    MAX_FACTORS = 24
};

typedef struct polynomial {
    int64_t constant;
    int count;
    dim_term terms[MAX_TERMS];
    bool overflows;
    bool is_too_long;
} polynomial;

/* A NULL factor stands for 1. */
static void add_term(polynomial *sum, int64_t coefficient, dim factor)
{
    if (!factor) {
        sum->overflows |= __builtin_add_overflow(sum->constant, coefficient, &sum->constant);
        return;
    }
    int place = 0;
    while (place < sum->count && sum->terms[place].factor->id < factor->id) {
        place++;
    }
    dim_term *term = &sum->terms[place];
    size_t later = (size_t)(sum->count - place);
    if (later > 0 && term->factor == factor) {
        sum->overflows |=
            __builtin_add_overflow(term->coefficient, coefficient, &term->coefficient);
        if (term->coefficient == 0) {
            memmove(term, term + 1, (later - 1) * sizeof *term);
            sum->count--;
        }
    } else if (sum->count == MAX_TERMS) {
        sum->is_too_long = true;
    } else if (coefficient != 0) {
        memmove(term + 1, term, later * sizeof *term);
        *term = (dim_term){coefficient, factor};
        sum->count++;
    }
}

/* Any dim can be read as a sum of terms, with its constant as the last. */
static int term_count(dim a)
{
    return a->kind == DIM_SUM ? a->term_count + 1 : 1;
}

static dim_term term_of(dim a, int index)
{
    if (a->kind != DIM_SUM) {
        return (dim_term){1, a};
    }
    return index < a->term_count ? a->terms[index] : (dim_term){a->number, NULL};
}

/* Likewise the factor of a term is the product of its atoms. */
static int atom_count(dim factor)
{
    if (!factor) {
        return 0;
    }
    return factor->kind == DIM_PRODUCT ? factor->term_count : 1;
}

static dim atom_of(dim factor, int index)
{
    return factor->kind == DIM_PRODUCT ? factor->terms[index].factor : factor;
}

static dim factor_from_atoms(int count, const dim_term *atoms)
{
    if (count <= 1) {
        return count == 1 ? atoms[0].factor : NULL;
    }
    return dim_intern(atoms[0].factor->table, DIM_PRODUCT, 0, count, atoms);
}

static void add_multiple(polynomial *sum, dim a, int64_t multiplier)
{
    for (int i = 0; i < term_count(a); i++) {
        dim_term term = term_of(a, i);
        sum->overflows |= __builtin_mul_overflow(term.coefficient, multiplier, &term.coefficient);
        add_term(sum, term.coefficient, term.factor);
    }
}

static dim finish(dim_table *dims, const polynomial *sum)
{
    if (sum->overflows) {
        return dim_fail_overflow(dims);
    }
    if (sum->count == 1 && sum->constant == 0 && sum->terms[0].coefficient == 1) {
        return sum->terms[0].factor;
    }
    return dim_intern(dims, DIM_SUM, sum->constant, sum->count, sum->terms);
}

static dim pair(dim_kind kind, dim a, dim b)
{
    const dim_term terms[] = {{1, a}, {1, b}};
    return dim_intern(a->table, kind, 0, 2, terms);
}

/* Wraps a as max(a, a), which has the same value but is opaque to the arithmetic. */
static dim as_atom(dim a)
{
    bool is_compound = a->kind == DIM_PRODUCT || (a->kind == DIM_SUM && a->term_count > 0);
    return is_compound ? pair(DIM_MAXIMUM, a, a) : a;
}

static polynomial combination(dim a, dim b, int64_t multiplier)
{
    polynomial sum = {0};
    add_multiple(&sum, a, 1);
    add_multiple(&sum, b, multiplier);
    return sum;
}

static dim combine(dim a, dim b, int64_t multiplier)
{
    polynomial sum = combination(a, b, multiplier);
    if (sum.is_too_long) {
        sum = combination(as_atom(a), as_atom(b), multiplier);
    }
    return finish(a->table, &sum);
}

dim dim_add(dim a, dim b)
{
    return combine(a, b, 1);
}

dim dim_subtract(dim a, dim b)
{
    return combine(a, b, -1);
}

dim dim_plus(dim a, int64_t number)
{
    return combine(a, a->table->one, number);
}

dim dim_times(dim a, int64_t number)
{
    polynomial product = {0};
    add_multiple(&product, a, number);
    return finish(a->table, &product);
}

void dim_bound_difference(dim a, dim b, int64_t *lowest, int64_t *highest)
{
    polynomial difference = combination(a, b, -1);
    *lowest = INT64_MIN;
    *highest = INT64_MAX;
    if (!difference.overflows && !difference.is_too_long) {
        dim_bound_sum(difference.constant, difference.count, difference.terms, lowest, highest);
    }
}

/* ---- Multiplication ---- */

static void add_product(polynomial *sum, dim_term a, dim_term b)
{
    int a_count = atom_count(a.factor);
    int b_count = atom_count(b.factor);
    int64_t coefficient = 0;
    sum->overflows |= __builtin_mul_overflow(a.coefficient, b.coefficient, &coefficient);
    sum->is_too_long |= a_count + b_count > MAX_FACTORS;
    if (coefficient == 0 || a_count + b_count > MAX_FACTORS) {
        return;
    }
    dim_term atoms[MAX_FACTORS];
    int i = 0;
    int j = 0;
    for (int next = 0; next < a_count + b_count; next++) {
        bool takes_a =
            j == b_count || (i < a_count && atom_of(a.factor, i)->id < atom_of(b.factor, j)->id);
        atoms[next] = (dim_term){1, takes_a ? atom_of(a.factor, i++) : atom_of(b.factor, j++)};
    }
    add_term(sum, coefficient, factor_from_atoms(a_count + b_count, atoms));
}

static polynomial expansion(dim a, dim b)
{
    polynomial product = {0};
    for (int i = 0; i < term_count(a); i++) {
        for (int j = 0; j < term_count(b); j++) {
            add_product(&product, term_of(a, i), term_of(b, j));
        }
    }
    return product;
}

dim dim_multiply(dim a, dim b)
{
    polynomial product = expansion(a, b);
    if (product.is_too_long) {
        product = expansion(as_atom(a), as_atom(b));
    }
    return finish(a->table, &product);
}

/* ---- Division ---- */

/* Whole multiples of the divisor come out of the floor. */
static dim divide_by_positive(dim a, int64_t divisor)
{
    polynomial whole = {0};
    polynomial rest = {0};
    for (int i = 0; i < term_count(a); i++) {
        dim_term term = term_of(a, i);
        int64_t remainder = term.coefficient % divisor;
        if (!term.factor) {
            whole.constant = divide_down(term.coefficient, divisor);
            rest.constant = remainder < 0 ? remainder + divisor : remainder;
        } else if (remainder == 0) {
            add_term(&whole, term.coefficient / divisor, term.factor);
        } else {
            add_term(&rest, term.coefficient, term.factor);
        }
    }
    dim quotient = finish(a->table, &whole);
    if (rest.count == 0) {
        return quotient;
    }
    dim remainder = finish(a->table, &rest);
    return dim_add(quotient, pair(DIM_QUOTIENT, remainder, dim_constant(a->table, divisor)));
}

/* Adds dividend / divisor, if it divides exactly. The divisor's coefficient is positive. */
static void add_exact_quotient(polynomial *sum, dim_term dividend, dim_term divisor)
{
    dim_term kept[MAX_FACTORS];
    int kept_count = 0;
    int cancelled = 0;
    for (int i = 0; i < atom_count(dividend.factor); i++) {
        dim atom = atom_of(dividend.factor, i);
        if (cancelled < atom_count(divisor.factor) && atom == atom_of(divisor.factor, cancelled)) {
            cancelled++;
        } else {
            kept[kept_count++] = (dim_term){1, atom};
        }
    }
    if (cancelled == atom_count(divisor.factor) &&
        dividend.coefficient % divisor.coefficient == 0) {
        add_term(sum, dividend.coefficient / divisor.coefficient,
                 factor_from_atoms(kept_count, kept));
    }
}

/* Guesses the quotient from the divisor's term of highest degree, and checks the guess. That finds
 * the size which a Reshape leaves to be inferred. NULL if the guess is wrong. */
static dim divide_exactly(dim a, dim b)
{
    dim_term leading = term_of(b, 0);
    for (int i = 1; i < term_count(b); i++) {
        if (atom_count(term_of(b, i).factor) > atom_count(leading.factor)) {
            leading = term_of(b, i);
        }
    }
    if (leading.coefficient <= 0) {
        return NULL;
    }
    polynomial guess = {0};
    for (int i = 0; i < term_count(a); i++) {
        add_exact_quotient(&guess, term_of(a, i), leading);
    }
    dim quotient = finish(a->table, &guess);
    return dim_multiply(quotient, b) == a ? quotient : NULL;
}

dim dim_divide_down(dim a, dim b)
{
    if (dim_is(b, 0)) {
        return dim_fail_overflow(a->table);
    }
    if (dim_is_constant(b) && b->number < 0) {
        a = dim_times(a, -1);
        b = dim_times(b, -1);
    }
    if (dim_is_constant(b)) {
        return divide_by_positive(a, b->number);
    }
    dim exact = divide_exactly(a, b);
    return exact ? exact : pair(DIM_QUOTIENT, a, b);
}

dim dim_divide_up(dim a, dim b)
{
    if (b->lowest >= 0) {
        return dim_divide_down(dim_add(a, dim_plus(b, -1)), b);
    }
    return dim_times(dim_divide_down(dim_times(a, -1), b), -1);
}

dim dim_divide_toward_zero(dim a, dim b)
{
    return dim_is_negative(a) == dim_is_negative(b) ? dim_divide_down(a, b) : dim_divide_up(a, b);
}

/* ---- Minimum and maximum ---- */

static bool has_operand(dim a, dim_kind kind, dim wanted)
{
    return a->kind == kind && (a->terms[0].factor == wanted || a->terms[1].factor == wanted);
}

static bool never_exceeds(dim a, dim b)
{
    if (a->highest <= b->lowest || has_operand(a, DIM_MINIMUM, b) ||
        has_operand(b, DIM_MAXIMUM, a)) {
        return true;
    }
    int64_t lowest = 0;
    int64_t highest = 0;
    dim_bound_difference(a, b, &lowest, &highest);
    return highest <= 0;
}

static dim extreme(dim_kind kind, dim a, dim b)
{
    if (never_exceeds(a, b)) {
        return kind == DIM_MINIMUM ? a : b;
    }
    if (never_exceeds(b, a)) {
        return kind == DIM_MINIMUM ? b : a;
    }
    return a->id < b->id ? pair(kind, a, b) : pair(kind, b, a);
}

dim dim_minimum(dim a, dim b)
{
    return extreme(DIM_MINIMUM, a, b);
}

dim dim_maximum(dim a, dim b)
{
    return extreme(DIM_MAXIMUM, a, b);
}
