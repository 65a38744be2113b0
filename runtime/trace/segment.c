#include "runtime/trace/segment.h"

static void write_indices(text *out, const index_list *indices)
{
    text_append(out, &indices->count, sizeof indices->count);
    text_append(out, indices->items, indices->count * sizeof(int));
}

static void write_handover(text *out, const handover *h)
{
    const size_t counts[] = {h->first_slot, (size_t)h->count, h->transfers.count,
                             h->form.bytes.count};
    text_append(out, counts, sizeof counts);
    text_append(out, &h->place, sizeof(const origin *));
    text_append(out, h->transfers.items, h->transfers.count * sizeof(transfer));
    text_append(out, h->form.bytes.items, h->form.bytes.count);
    dim_table_write(out, h->sizes);
    write_indices(out, &h->symbols);
}

bool segment_seal(segment *s)
{
    text *out = &s->identity;
    dim_table_write(out, s->guards);
    write_indices(out, &s->guard_symbols);
    text_append(out, &s->plan, sizeof(const plan *));
    write_indices(out, &s->plan_symbols);
    write_indices(out, &s->input_slots);
    write_indices(out, &s->released_slots);
    write_indices(out, &s->layout);
    text_append(out, &s->forced_slot, sizeof s->forced_slot);
    text_append(out, &s->end, sizeof s->end);
    if (s->handover.sizes) {
        write_handover(out, &s->handover);
    }
    text_append(out, s->signature.bytes.items, s->signature.bytes.count);
    return !out->has_failed && !s->signature.has_failed && !s->handover.form.has_failed;
}

void handover_free(handover *h)
{
    text_free(&h->form);
    array_free(&h->transfers);
    dim_table_free(h->sizes);
    array_free(&h->symbols);
}

static void free_one(segment *s)
{
    segment_free(s->subroutine);
    text_free(&s->signature);
    text_free(&s->identity);
    dim_table_free(s->guards);
    array_free(&s->guard_symbols);
    array_free(&s->plan_symbols);
    array_free(&s->input_slots);
    array_free(&s->released_slots);
    array_free(&s->layout);
    handover_free(&s->handover);
    memory_free(s);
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
            free_one(s);
        }
        s = next;
    }
}

size_t segment_bytes(const segment *s)
{
    const dim_table *sizes = s->handover.sizes;
    return sizeof *s + sizeof *s->guards + s->guards->memory.bytes +
           (sizes ? sizeof *sizes + sizes->memory.bytes : 0) + 2 * s->identity.bytes.capacity;
}

bool guards_hold(const dim_table *dims, const int64_t *symbols, integer_list *scratch)
{
    return array_reserve(scratch, dims->all.count) &&
           dim_table_evaluate(dims, symbols, scratch->items);
}
