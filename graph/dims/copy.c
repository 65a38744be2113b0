/* Copies dims and guards to another table. */
#include "graph/dims/table.h"

typedef struct copy {
    dim source;
    dim target;
} copy;

static bool is_copy_of(const void *item, const void *source)
{
    return ((const copy *)item)->source == source;
}

static uint64_t hash_of(dim source)
{
    return hash_word(0, (uint64_t)source->id);
}

static dim find_copy(const dim_copier *copier, dim source)
{
    const copy *found = table_find(&copier->copies, hash_of(source), is_copy_of, source);
    return found ? found->target : NULL;
}

static dim replacement(const dim_copier *copier, dim source)
{
    bool is_replaceable = copier->applies_merges && source->kind == DIM_SYMBOL;
    return is_replaceable ? source->table->symbols.items[source->number].merged : NULL;
}

/* A dim that must be copied before this one can be, or NULL. */
static dim first_missing(const dim_copier *copier, dim source)
{
    dim merged = replacement(copier, source);
    if (merged) {
        return find_copy(copier, merged) ? NULL : merged;
    }
    for (int i = 0; i < source->term_count; i++) {
        if (!find_copy(copier, source->terms[i].factor)) {
            return source->terms[i].factor;
        }
    }
    return NULL;
}

static dim copy_symbol(dim_copier *copier, dim source)
{
    dim merged = replacement(copier, source);
    if (merged) {
        return find_copy(copier, merged);
    }
    if (copier->keeps_symbols) {
        return copier->target->symbols.items[source->number].self;
    }
    if (!array_push(&copier->sources, (int)source->number)) {
        return NULL;
    }
    const char *name = source->table->symbols.items[source->number].name;
    return dim_symbol(copier->target, name, source->present, source->lowest == 0);
}

/* Rebuilt by arithmetic, since merged symbols may let terms combine. NULL if memory runs out. */
static dim rebuild(dim_copier *copier, dim source)
{
    if (source->kind == DIM_SYMBOL) {
        return copy_symbol(copier, source);
    }
    static dim (*const operations[])(dim, dim) = {
        [DIM_SUM] = dim_add,         [DIM_PRODUCT] = dim_multiply, [DIM_QUOTIENT] = dim_divide_down,
        [DIM_MINIMUM] = dim_minimum, [DIM_MAXIMUM] = dim_maximum,
    };
    dim result = source->kind == DIM_SUM ? dim_constant(copier->target, source->number) : NULL;
    for (int i = 0; i < source->term_count; i++) {
        const dim_term *term = &source->terms[i];
        dim next = dim_times(find_copy(copier, term->factor), term->coefficient);
        result = result ? operations[source->kind](result, next) : next;
    }
    return result;
}

static bool remember(dim_copier *copier, dim source, dim target)
{
    copy *entry = arena_copy(&copier->memory, &(copy){source, target}, 1, sizeof(copy));
    return target && entry && table_insert(&copier->copies, hash_of(source), entry);
}

dim dim_copy(dim_copier *copier, dim source)
{
    dim known = find_copy(copier, source);
    if (known) {
        return known;
    }
    ARRAY(dim) pending = {0};
    bool has_memory = array_push(&pending, source);
    while (has_memory && pending.count > 0) {
        dim next = pending.items[pending.count - 1];
        dim missing = first_missing(copier, next);
        if (missing) {
            has_memory = array_push(&pending, missing);
        } else {
            has_memory = remember(copier, next, rebuild(copier, next));
            pending.count--;
        }
    }
    array_free(&pending);
    if (!has_memory) {
        dim_table_fail(copier->target, ONR_ERROR_MEMORY, memory_shortage());
        return copier->target->one;
    }
    return find_copy(copier, source);
}

void dim_copy_guard(dim_copier *copier, const guard *source)
{
    dim left = dim_copy(copier, source->left);
    dim_add_guard(source->kind, left, dim_copy(copier, source->right));
}

index_list dim_copier_finish(dim_copier *copier)
{
    table_free(&copier->copies);
    arena_free(&copier->memory);
    return copier->sources;
}
