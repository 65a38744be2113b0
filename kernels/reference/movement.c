/* Kernels that copy or generate elements. */
#include <math.h>
#include <string.h>

#include "kernels/reference/kernels.h"
#include "kernels/reference/random.h"
#include "runtime/faults.h"

static onr_status run_copy(const kernel_call *call)
{
    view_copy(&call->views[0], &call->views[1]);
    return ONR_OK;
}

const kernel reference_copy = {.name = "reference_copy", .run = run_copy};

static onr_status run_sizes(const kernel_call *call)
{
    const view *result = &call->views[0];
    store_integers(result->type, result->data, 1, view_count(result), call->sizes + result->rank);
    return ONR_OK;
}

const kernel reference_sizes = {.name = "sizes", .run = run_sizes};

static onr_status run_iota(const kernel_call *call)
{
    int64_t *result = call->views[0].data;
    for (int64_t i = 0; i < call->views[0].shape[0]; i++) {
        result[i] = i;
    }
    return ONR_OK;
}

const kernel reference_iota = {.name = "iota", .run = run_iota};

static onr_status run_random(const kernel_call *call)
{
    const view *result = &call->views[0];
    uint64_t key = random_key(call);
    int bits = type_random_bits(result->type);
    char *element = result->data;
    for (int64_t i = 0; i < view_count(result); i++) {
        double real = ldexp(random_bits(key, (uint64_t)i) >> (32 - bits), -bits);
        store_doubles(result->type, element + (size_t)i * onr_type_size(result->type), 1, 1, &real);
    }
    return ONR_OK;
}

const kernel reference_random = {.name = "reference_random", .run = run_random};

/* Copies `part` into `whole`, with its first element at `corner`. */
static void copy_into(const view *whole, const int64_t *corner, const view *part)
{
    view target = *whole;
    target.data = view_element(whole, whole->rank, corner);
    memcpy(target.shape, part->shape, sizeof target.shape);
    view_copy(&target, part);
}

static onr_status run_pad(const kernel_call *call)
{
    view_copy(&call->views[0], &call->views[2]);
    copy_into(&call->views[0], call->sizes, &call->views[1]);
    return ONR_OK;
}

const kernel reference_pad = {.name = "reference_pad", .run = run_pad};

static onr_status run_concat(const kernel_call *call)
{
    int64_t axis = call->node->is.integers[0];
    int64_t corner[MAX_RANK] = {0};
    for (int i = 1; i < call->view_count; i++) {
        copy_into(&call->views[0], corner, &call->views[i]);
        corner[axis] += call->views[i].shape[axis];
    }
    return ONR_OK;
}

const kernel reference_concat = {.name = "reference_concat", .run = run_concat};

/* The last `count` axes of a view, at this position. */
static view trailing_part(const view *v, const int64_t *position, int count)
{
    view part = {.data = view_element(v, v->rank, position), .type = v->type, .rank = count};
    memcpy(part.shape, v->shape + v->rank - count, (size_t)count * sizeof(int64_t));
    memcpy(part.strides, v->strides + v->rank - count, (size_t)count * sizeof(int64_t));
    return part;
}

/* Sets the position in the data that this position in the gathered shape stands for. */
static onr_status resolve_indices(const kernel_call *call, const int64_t *position, int64_t *place)
{
    int first_axis = (int)call->node->is.integers[0];
    int first_view = call->node->is.op == OP_GATHER ? 2 : 3;
    memcpy(place, position, (size_t)first_axis * sizeof(int64_t));
    for (int i = first_view; i < call->view_count; i++) {
        const view *indices = &call->views[i];
        int axis = first_axis + i - first_view;
        int64_t size = call->views[1].shape[axis];
        int64_t index = number_load(indices, indices->rank, position + first_axis).integer;
        if (index < -size || index >= size) {
            return fail_for_index(call->node, index, axis, size);
        }
        place[axis] = index < 0 ? index + size : index;
    }
    return ONR_OK;
}

static number combined(opcode op, onr_type type, number old, number update)
{
    if (op == OP_SCATTER_ADD) {
        return number_add_product(old, update, number_from(1));
    }
    if (op == OP_SCATTER_MULTIPLY) {
        return number_add_product((number){.real = -0.0}, old, update);
    }
    return number_beats(op == OP_SCATTER_MINIMUM, type, update, old) ? update : old;
}

static void combine_into(opcode op, const view *target, const view *source)
{
    int64_t position[MAX_RANK] = {0};
    do {
        number_store(target, position,
                     combined(op, target->type, number_load(target, target->rank, position),
                              number_load(source, source->rank, position)));
    } while (next_element(position, target));
}

/* Moves the block of trailing axes for each choice of indices, between `data` and `gathered`. */
static onr_status move_blocks(const kernel_call *call, const view *data, const view *gathered)
{
    opcode op = call->node->is.op;
    int leading = (int)call->node->is.integers[0] + call->views[call->view_count - 1].rank;
    int64_t position[MAX_RANK + 1] = {0};
    int64_t place[MAX_RANK] = {0};
    do {
        onr_status status = resolve_indices(call, position, place);
        if (status != ONR_OK) {
            return status;
        }
        view listed = trailing_part(gathered, position, gathered->rank - leading);
        view indexed = trailing_part(data, place, gathered->rank - leading);
        if (op == OP_GATHER) {
            view_copy(&listed, &indexed);
        } else if (op == OP_SCATTER_REPLACE) {
            view_copy(&indexed, &listed);
        } else {
            combine_into(op, &indexed, &listed);
        }
    } while (position_advance(position, gathered->shape, gathered->rank, axes_between(0, leading)));
    return ONR_OK;
}

static onr_status run_gather(const kernel_call *call)
{
    return move_blocks(call, &call->views[1], &call->views[0]);
}

const kernel reference_gather = {.name = "reference_gather", .run = run_gather};

static onr_status run_scatter(const kernel_call *call)
{
    view_copy(&call->views[0], &call->views[1]);
    bool has_updates = view_count(&call->views[2]) > 0;
    return has_updates ? move_blocks(call, &call->views[0], &call->views[2]) : ONR_OK;
}

const kernel reference_scatter = {.name = "reference_scatter", .run = run_scatter};

static onr_status run_check_labels(const kernel_call *call)
{
    view_copy(&call->views[0], &call->views[1]);
    const int64_t *labels = call->views[0].data;
    for (int64_t i = 0; i < view_count(&call->views[0]); i++) {
        if (labels[i] < 0 || labels[i] >= call->sizes[0]) {
            return fail_for_label(labels[i], call->sizes[0]);
        }
    }
    return ONR_OK;
}

const kernel reference_check_labels = {.name = "check_labels", .run = run_check_labels};
