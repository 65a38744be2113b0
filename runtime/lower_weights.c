#include "runtime/lowering.h"
#include "runtime/view.h"

enum {
    LARGEST_COPIED_BYTES = 1 << 20
};

/* Reading a bias in its file would keep far more of the file in memory than the bias, since the
 * system maps the pages around one that is touched. */
static bool is_better_copied(const buffer *b)
{
    return b->kind == BUFFER_WEIGHT && b->first_step >= 0 && b->tensor->storage &&
           b->tensor->storage->is_mapped && tensor_bytes(b->tensor) <= LARGEST_COPIED_BYTES;
}

static onr_status copy_weight(lowering *l, buffer *b)
{
    plan *p = l->plan;
    if (!array_reserve(&p->weights, p->weights.count + 1)) {
        return fail_memory();
    }
    const view whole = view_dense(b->tensor->data, b->tensor->type, 1, &b->tensor->count);
    packed_weight **copy = &p->weights.items[p->weights.count];
    onr_status status =
        weight_acquire(p->store, b->tensor, &whole, &late_dense_packer, 0, NULL, copy);
    if (status == ONR_OK) {
        p->weights.count++;
        b->tensor = (*copy)->packed;
    }
    return status;
}

void lower_weights(lowering *l)
{
    plan *p = l->plan;
    if (graph_has_failed(l->graph)) {
        return;
    }
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && !p->accelerator && i < p->buffers.count; i++) {
        status =
            is_better_copied(&p->buffers.items[i]) ? copy_weight(l, &p->buffers.items[i]) : ONR_OK;
    }
    if (status == ONR_OK && p->weights.count > 0) {
        status = weights_pack(p->store, p->weights.items, p->weights.count, l->workers);
    }
    if (status != ONR_OK) {
        graph_fail_with(l->graph, status, "%s", onr_last_error());
    }
}
