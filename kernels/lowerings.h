/* The lowering of each family of nodes to tuned kernels, and what those lowerings share. An
 * accepts_*() function says which nodes a family takes; the others go to the reference kernels. A
 * suits_*() function chooses among a family's kernels. */
#ifndef KERNELS_LOWERINGS_H
#define KERNELS_LOWERINGS_H

#include "kernels/simd.h"
#include "runtime/backend.h"

typedef void group_lowering(const simd *isa, lowering *l, const group *fused);

group_lowering lower_pointwise;
group_lowering lower_concat;
group_lowering lower_pad;
group_lowering lower_gather;
group_lowering lower_reduction;
group_lowering lower_matmul;
group_lowering lower_convolution;
group_lowering lower_depthwise;
group_lowering lower_narrow_groups;
group_lowering lower_banded_chain;
group_lowering lower_winograd;
group_lowering lower_input_gradient;
group_lowering lower_weight_gradient;
group_lowering lower_winograd_gradient;
group_lowering lower_pool;
group_lowering lower_resample;
group_lowering lower_sample;
group_lowering lower_scatter_add;
group_lowering lower_random;
group_lowering lower_softmax;
group_lowering lower_norm;
group_lowering lower_attention;
group_lowering lower_recurrent;

bool accepts_convolution(value x);
bool suits_depthwise(value x);
bool suits_narrow_groups(const simd *isa, lowering *l, value x);
bool suits_banded_chain(const group *fused, const group *source);
bool suits_winograd(value x);
bool accepts_pool(value x);
bool accepts_scatter_add(value x);

/* Emits a step whose one parameter is the instruction set, which its kernel gets from isa_of(). */
void lower_step(const simd *isa, lowering *l, value x, const kernel *k, const placement *placements,
                int count);

static inline const simd *isa_of(const kernel_call *call)
{
    return *(const simd *const *)call->parameters;
}

/* The same elements with the axes rearranged, so that a kernel sees them in the order of memory. */
placement placement_arranged(const placement *p, const axis_order *order);

/* The operand with its last axis contiguous, through a copy if need be. */
placement lower_operand_rows(lowering *l, value x);

/* The order with these axes moved innermost. */
axis_order order_ending_with(const axis_order *order, int rank, axis_set axes);

#endif
