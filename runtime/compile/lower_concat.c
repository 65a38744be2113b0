/* In-place concat along the channels. A kernel can write its result straight into the concat that
 * takes it. The other parts are copied when the concat is lowered. An earlier concat of some of the
 * same parts, of which a DenseNet block has many, is a slice of the last. */
#include "runtime/compile/lowering.h"

enum {
    CHANNEL_AXIS = 1
};

static bool joins_channels(value x)
{
    return x->is.op == OP_CONCAT && x->shape.rank > 2 && x->is.integers[0] == CHANNEL_AXIS;
}

static destination *destination_of(const lowering *l, value x)
{
    return &l->locations[x->id].destination;
}

void lower_find_destinations(lowering *l)
{
    for (size_t i = 0; i < l->order.count; i++) {
        value user = l->order.items[i];
        const bool joins = joins_channels(user);
        dim start = dim_constant(l->graph->dims, 0);
        for (int j = 0; j < user->is.operand_count; j++) {
            destination *part = destination_of(l, operand(user, j));
            const bool reads_slices =
                is_pointwise(user->is.op) || (user->is.op == OP_CONVOLUTION && j == 0);
            part->has_other_readers |= !joins && !reads_slices;
            if (joins) {
                part->concat = user;
                part->start = start;
                start = dim_add(start, operand(user, j)->shape.sizes[CHANNEL_AXIS]);
            }
        }
    }
}

/* Where x lies if it starts at this channel of the concat. */
static placement slice_for(const lowering *l, value x, value concat, dim start)
{
    placement slice = l->locations[concat->id].home;
    slice.shape = x->shape;
    slice.offset = start;
    return slice;
}

placement lower_result_pixels(lowering *l, value result)
{
    const axis_order order = order_channels_last(result->shape.rank);
    destination *part = destination_of(l, result);
    if (!part->concat || part->has_other_readers) {
        return lower_result(l, result, &order);
    }
    destination *whole = destination_of(l, part->concat);
    if (!whole->has_buffer) {
        (void)lower_result(l, part->concat, &order);
        whole->has_buffer = true;
    }
    part->has_arrived = true;
    return l->locations[result->id].home = slice_for(l, result, part->concat, part->start);
}

/* Whether x's parts go to one concat that has its buffer, and there lie as they do in x. */
static bool is_slice_of_later(const lowering *l, value x)
{
    const destination *first = destination_of(l, operand(x, 0));
    bool is_slice = destination_of(l, first->concat)->has_buffer;
    dim start = first->start;
    for (int i = 0; is_slice && i < x->is.operand_count; i++) {
        const destination *part = destination_of(l, operand(x, i));
        is_slice = part->concat == first->concat && part->start == start;
        start = dim_add(start, operand(x, i)->shape.sizes[CHANNEL_AXIS]);
    }
    return is_slice;
}

static void copy_missing_parts(lowering *l, value x, value whole, dim start)
{
    for (int i = 0; i < x->is.operand_count; i++) {
        value part = operand(x, i);
        destination *meant = destination_of(l, part);
        const bool is_its_place = meant->concat == whole && meant->start == start;
        if (!is_its_place || !meant->has_arrived) {
            const placement target = slice_for(l, part, whole, start);
            lower_copy_to(l, x, &target, &l->locations[part->id].home);
        }
        meant->has_arrived |= is_its_place;
        start = dim_add(start, part->shape.sizes[CHANNEL_AXIS]);
    }
}

bool lower_concat_in_place(lowering *l, value x)
{
    if (!joins_channels(x) || !l->how->optimizes) {
        return false;
    }
    const destination *own = destination_of(l, x);
    if (own->has_buffer) {
        copy_missing_parts(l, x, x, dim_constant(l->graph->dims, 0));
        return true;
    }
    if (own->has_other_readers || !is_slice_of_later(l, x)) {
        return false;
    }
    const destination *first = destination_of(l, operand(x, 0));
    copy_missing_parts(l, x, first->concat, first->start);
    l->locations[x->id].home = slice_for(l, x, first->concat, first->start);
    return true;
}
