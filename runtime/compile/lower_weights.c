/* Packs a plan's weights, and copies any that a step would otherwise read from the model's file. */
#include "runtime/compile/gather_table.h"
#include "runtime/compile/lowering.h"
#include "runtime/view.h"

enum {
    LARGEST_SMALL_BYTES = 1 << 20
};

/* A small weight is better copied beside the packed ones than left unaligned in a file, or in a
 * mapping, where the system also pages in its neighbours. */
static bool needs_copy(const plan *p, const buffer *b)
{
    if (b->kind != BUFFER_WEIGHT || b->first_step < 0) {
        return false;
    }
    if (buffer_converts(b) || !b->tensor->storage) {
        return buffer_converts(b);
    }
    if (storage_is_deferred(b->tensor->storage)) {
        return !p->accelerator || b->stays_on_host;
    }
    return !p->accelerator && tensor_bytes(b->tensor) <= LARGEST_SMALL_BYTES &&
           (b->tensor->storage->is_mapped || (uintptr_t)b->tensor->data % MEMORY_ALIGNMENT != 0);
}

static bool is_gather_table(const plan *p, int index)
{
    const buffer *b = &p->buffers.items[index];
    bool is_table =
        !p->accelerator && !buffer_converts(b) && tensor_bytes(b->tensor) > LARGEST_SMALL_BYTES;
    for (int i = b->first_step; is_table && i <= b->last_step; i++) {
        const step *s = &p->steps.items[i];
        for (int j = 0; j < s->placement_count; j++) {
            is_table &= s->placements[j].buffer != index || gather_table_suits(s, j);
        }
    }
    return is_table;
}

static onr_status copy_weight(plan *p, int index, bool is_table)
{
    if (!array_reserve(&p->weights, p->weights.count + 1)) {
        return fail_memory();
    }
    buffer *b = &p->buffers.items[index];
    const view whole = view_dense(b->tensor->data, b->tensor->type, 1, &b->tensor->count);
    packed_weight **copy = &p->weights.items[p->weights.count];
    onr_status status = is_table ? weight_page(p->store, b->tensor, copy)
                                 : weight_acquire(p->store, b->tensor, &whole,
                                                  buffer_converts(b) ? b->type : whole.type,
                                                  &late_dense_packer, 0, NULL, copy);
    if (status == ONR_OK) {
        p->weights.count++;
        b->tensor = (*copy)->packed;
        b->rows = (*copy)->rows;
    }
    return status;
}

static onr_status place_weight(plan *p, int index)
{
    if (!needs_copy(p, &p->buffers.items[index])) {
        return ONR_OK;
    }
    const bool is_table = is_gather_table(p, index);
    const packed_weight *tied = is_table ? gather_table_find_tied(p, index) : NULL;
    return tied ? gather_table_tie(p, index, tied) : copy_weight(p, index, is_table);
}

/* Only packing settles which weights are narrowed. */
static void set_packed_types(plan *p)
{
    for (size_t i = 0; i < p->steps.count; i++) {
        step *s = &p->steps.items[i];
        for (int j = 0; j < s->placement_count; j++) {
            const packed_weight *weight = p->buffers.items[s->placements[j].buffer].packed;
            if (weight && weight->packed_type != weight->type) {
                s->placements[j].type = weight->packed_type;
            }
        }
    }
}

static void connect_gather_tables(plan *p)
{
    for (size_t i = 0; i < p->steps.count; i++) {
        step *s = &p->steps.items[i];
        for (int j = 0; !s->rows && j < s->placement_count; j++) {
            s->rows = p->buffers.items[s->placements[j].buffer].rows;
        }
    }
}

void lower_weights(lowering *l)
{
    plan *p = l->plan;
    if (graph_has_failed(l->graph)) {
        return;
    }
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < p->buffers.count; i++) {
        status = place_weight(p, (int)i);
    }
    connect_gather_tables(p);
    if (status == ONR_OK && p->weights.count > 0) {
        status = weights_pack(p->store, p->weights.items, p->weights.count, l->workers);
    }
    if (status == ONR_OK) {
        set_packed_types(p);
    } else {
        graph_fail_with(l->graph, status, "%s", onr_last_error());
    }
}
