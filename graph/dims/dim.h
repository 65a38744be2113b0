/* Symbolic sizes (dynamic shapes) and guards.
 *
 * A dim is an integer expression over symbols: a polynomial, in one canonical form, whose atoms are
 * symbols, minima, maxima and floor divisions. Dims are interned in a table, which owns them, so
 * two that are the same pointer are equal for every value of the symbols.
 *
 * Every symbol has a *present* value, the one that it has in the run being traced. A *decision*,
 * such as dim_less(), is made on the present values and records a *guard*. Whatever was built from
 * the table is valid for any values that satisfy its guards.
 *
 * Nothing here returns NULL. Overflow and lack of memory stick to the table and give the dim 1. */
#ifndef GRAPH_DIMS_DIM_H
#define GRAPH_DIMS_DIM_H

#include "base/arena.h"
#include "base/table.h"
#include "base/text.h"
#include "graph/failure.h"

typedef const struct dim_expression *dim;
typedef struct dim_table dim_table;

typedef enum dim_kind {
    DIM_SUM,     /* number + the sum of coefficient * factor; a constant if it has no terms. */
    DIM_SYMBOL,  /* Symbol `number`. */
    DIM_PRODUCT, /* Of two or more atoms. */
    DIM_QUOTIENT,
    DIM_MINIMUM,
    DIM_MAXIMUM
} dim_kind;

typedef struct dim_term {
    int64_t coefficient;
    dim factor;
} dim_term;

struct dim_expression {
    dim_table *table;
    int id; /* Its place in the table, always after those of its factors. */
    dim_kind kind;
    int64_t number;
    int term_count;
    const dim_term *terms;
    int64_t present;
    int64_t lowest; /* Bounds that hold for all values of the symbols. */
    int64_t highest;
};

typedef enum guard_kind {
    GUARD_EQUAL,
    GUARD_UNEQUAL,
    GUARD_LESS,
    GUARD_NOT_LESS
} guard_kind;

typedef struct guard {
    guard_kind kind;
    dim left;
    dim right;
} guard;

typedef struct symbol {
    const char *name; /* For printing only. */
    dim self;
    dim merged; /* A constant or an earlier symbol that a guard makes it equal to, or NULL. */
} symbol;

struct dim_table {
    arena memory;
    table interned;
    table known_guards;
    ARRAY(dim) all;
    ARRAY(symbol) symbols;
    ARRAY(guard) guards;
    dim one;
    failure failure;                 /* Shared by the graphs that use this table. */
    const origin *origin;            /* Of what is being built now. */
    bool last_decision_was_symbolic; /* If so, an error that follows is the inputs' fault. */
};

onr_status dim_table_create(dim_table **created);
void dim_table_free(dim_table *dims);

/* Records an error with the present origin, unless one has stuck already. */
void dim_table_fail(dim_table *dims, onr_status status, const char *message);

/* ---- Expressions ---- */

dim dim_constant(dim_table *dims, int64_t number);

/* The next symbol. A size lies in [0, MAX_ELEMENTS]; any other may be any integer. */
dim dim_symbol(dim_table *dims, const char *name, int64_t present, bool is_size);

dim dim_add(dim a, dim b);
dim dim_subtract(dim a, dim b);
dim dim_multiply(dim a, dim b);
dim dim_plus(dim a, int64_t number);
dim dim_times(dim a, int64_t number);
dim dim_divide_down(dim a, dim b);
dim dim_divide_up(dim a, dim b);
/* Truncates, as C does. It guards on the signs. */
dim dim_divide_toward_zero(dim a, dim b);
dim dim_minimum(dim a, dim b);
dim dim_maximum(dim a, dim b);

static inline bool dim_is_constant(dim a)
{
    return a->kind == DIM_SUM && a->term_count == 0;
}

/* True only if it is this constant for all values of the symbols. It records no guard. */
static inline bool dim_is_always(dim a, int64_t number)
{
    return dim_is_constant(a) && a->number == number;
}

/* ---- Decisions, which may record a guard ---- */

bool dim_equal(dim a, dim b);
bool dim_less(dim a, dim b);
bool dim_is(dim a, int64_t number);
bool dim_is_negative(dim a);

/* Specialises on the present value: any other value fails the guard and is traced again. */
int64_t dim_value(dim a);

/* ---- Using a finished table ---- */

/* Sets values[d->id] for each dim, and returns whether all could be computed and the guards hold.
 * It changes nothing in the table, so threads may share that. */
bool dim_table_evaluate(const dim_table *dims, const int64_t *symbols, int64_t *values);

/* The dim's entry in `values`, or its present value if that is NULL. */
static inline int64_t dim_evaluated(dim a, const int64_t *values)
{
    return values ? values[a->id] : a->present;
}

/* Appends the expressions and guards as bytes, without the present values. */
void dim_table_write(text *out, const dim_table *dims);

/* The symbols' present values, for memory_free(). NULL if memory runs out. */
int64_t *dim_table_present_symbols(const dim_table *dims);

typedef ARRAY(int) index_list;

/* Copies dims to another table, where symbols are numbered in order of first use. */
typedef struct dim_copier {
    dim_table *target;
    bool applies_merges;
    bool keeps_symbols; /* The target has the source's symbols already, under the same numbers. */
    table copies;
    arena memory;
    index_list sources;
} dim_copier;

dim dim_copy(dim_copier *copier, dim source);
void dim_copy_guard(dim_copier *copier, const guard *source);

/* Frees the copier, and hands over the source's number for each symbol of the target. */
index_list dim_copier_finish(dim_copier *copier);

#endif
