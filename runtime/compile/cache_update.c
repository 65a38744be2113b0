#include "runtime/compile/cache_update.h"

#include "runtime/compile/lowering.h"
#include "runtime/compile/placement.h"

value before_scatters(value x)
{
    while (x->is.op == OP_SCATTER_REPLACE) {
        x = operand(x, 0);
    }
    return x;
}

static bool is_made_from(value x, value stage)
{
    while (x != stage && x->is.op == OP_SCATTER_REPLACE) {
        x = operand(x, 0);
    }
    return x == stage;
}

/* If `stage` leads to an update of a slice of this input, sets where that slice lies. */
static bool find_target(const lowering *l, value stage, value input, placement *place)
{
    const value_list *outputs = &l->plan->computation.outputs;
    for (size_t i = 0; input->is.op == OP_INPUT && i < outputs->count; i++) {
        value update = outputs->items[i];
        if (update->is.op == OP_UPDATE && is_made_from(operand(update, 0), stage) &&
            operand(update, 1)->is.op == OP_SLICE && operand(operand(update, 1), 0) == input) {
            return placement_of_view(operand(update, 1), home_of(l, input), place);
        }
    }
    return false;
}

bool lower_append(lowering *l, value concat)
{
    value first = operand(concat, 0);
    placement whole;
    if (first->is.op != OP_SLICE || !find_target(l, concat, operand(first, 0), &whole)) {
        return false;
    }
    placement part = whole;
    part.shape = first->shape;
    if (!placements_coincide(&part, home_of(l, first))) {
        return false;
    }
    const int axis = (int)concat->is.integers[0];
    for (int i = 1; i < concat->is.operand_count; i++) {
        part.offset =
            dim_add(part.offset, dim_multiply(part.shape.sizes[axis], part.strides[axis]));
        part.shape = operand(concat, i)->shape;
        lower_copy_to(l, concat, &part, home_of(l, operand(concat, i)));
    }
    *home_of(l, concat) = whole;
    return true;
}

void lower_count_readers(lowering *l)
{
    const value_list *outputs = &l->plan->computation.outputs;
    for (size_t i = 0; i < outputs->count; i++) {
        l->locations[outputs->items[i]->id].reader_count++;
    }
    for (size_t i = l->order.count; i-- > 0;) {
        value x = l->order.items[i];
        const int read = x->is.op == OP_UPDATE ? 1 : x->is.operand_count;
        for (int j = 0; l->locations[x->id].reader_count > 0 && j < read; j++) {
            l->locations[operand(x, j)->id].reader_count++;
            l->locations[operand(x, j)->id].first_reader = x;
        }
    }
}

static bool has_dense_blocks(value scatter, value input)
{
    const int indexed = scatter->is.integers[0] == 0 ? scatter->is.operand_count - 2 : 0;
    bool has = true;
    for (int axis = indexed > 1 ? indexed : 1; axis < scatter->shape.rank; axis++) {
        has &= scatter->shape.sizes[axis] == input->shape.sizes[axis];
    }
    return has;
}

bool lower_scatter_in_place(lowering *l, value scatter)
{
    value source = operand(scatter, 0);
    const placement *data = home_of(l, source);
    if (scatter->is.op != OP_SCATTER_REPLACE || buffer_of(l, data)->kind != BUFFER_INPUT) {
        return false;
    }
    while (l->locations[source->id].reader_count == 1 && source->is.operand_count > 0) {
        source = operand(source, 0);
    }
    placement target;
    if (l->locations[source->id].reader_count != 1 || !find_target(l, scatter, source, &target) ||
        !placements_coincide(&target, data) || !has_dense_blocks(scatter, source)) {
        return false;
    }
    *home_of(l, scatter) = *data;
    return true;
}
