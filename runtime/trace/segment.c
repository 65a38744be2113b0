#include "runtime/trace/segment.h"

static void write_indices(text *out, const index_list *indices)
{
    text_append(out, &indices->count, sizeof indices->count);
    text_append(out, indices->items, indices->count * sizeof(int));
}

bool segment_seal(segment *s)
{
    text *out = &s->identity;
    dim_table_write(out, s->guards);
    write_indices(out, &s->guard_symbols);
    text_append(out, &s->plan, sizeof(const plan *));
    write_indices(out, &s->plan_symbols);
    write_indices(out, &s->input_slots);
    write_indices(out, &s->layout);
    text_append(out, &s->forced_slot, sizeof s->forced_slot);
    text_append(out, s->signature.bytes.items, s->signature.bytes.count);
    return !out->has_failed && !s->signature.has_failed;
}

void segment_free(segment *s)
{
    /* A tree is as deep as a run has segments, so it is unwound by rotation and not by recursion.
     */
    while (s) {
        segment *next = atomic_load(&s->children);
        if (next) {
            atomic_store(&s->children, next->sibling);
            next->sibling = s;
        } else {
            next = s->sibling;
            text_free(&s->signature);
            text_free(&s->identity);
            dim_table_free(s->guards);
            array_free(&s->guard_symbols);
            array_free(&s->plan_symbols);
            array_free(&s->input_slots);
            array_free(&s->layout);
            memory_free(s);
        }
        s = next;
    }
}

size_t segment_bytes(const segment *s)
{
    return sizeof *s + sizeof *s->guards + s->guards->memory.bytes + 2 * s->identity.bytes.capacity;
}

bool guards_hold(const dim_table *dims, const int64_t *symbols, integer_list *scratch)
{
    return array_reserve(scratch, dims->all.count) &&
           dim_table_evaluate(dims, symbols, scratch->items);
}
