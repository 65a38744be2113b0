/* The lowerings of nodes that move, reduce and order data. */
#ifndef KERNELS_DATA_LOWERINGS_H
#define KERNELS_DATA_LOWERINGS_H

#include "kernels/data/loops.h"
#include "kernels/lowerings.h"

group_lowering lower_concat;
group_lowering lower_pad;
group_lowering lower_gather;
group_lowering lower_reduction;
group_lowering lower_scatter;
group_lowering lower_check_labels;
group_lowering lower_ordering;
group_lowering lower_scan;
group_lowering lower_triangle;
group_lowering lower_random;

bool sorts_bools(value x);

/* Whether the zero of its type is all zero bits. */
bool has_blank_zero(value x);

/* Gathers and scatters whose indices are cast from int32, which the kernels read as they are. */
bool has_widened_indices(value x);
value read_narrow_indices(value x);

/* Reductions that are computed in a wider type than their own. */
bool needs_wider_reduction(value x);
value widen_reduction(value x);

/* Whether the group is a square or a magnitude, perhaps of a cast, which a sum applies as it loads.
 */
bool is_term_of_norm(const group *source);

/* That of a reduction or a scatter. */
combine_kind combine_kind_for(opcode op);
bool has_combine_loops(onr_type type, combine_kind kind);

/* Where the axis stands in this order. */
static inline int place_in_order(const axis_order *order, int axis)
{
    int place = 0;
    while (order->axes[place] != axis) {
        place++;
    }
    return place;
}

/* The type of 32 bits or more that holds every value of this one. */
static inline onr_type type_in_words(onr_type type)
{
    if (onr_type_size(type) >= sizeof(float)) {
        return type;
    }
    return onr_type_is_floating(type) ? ONR_TYPE_FLOAT32 : ONR_TYPE_INT32;
}

#endif
