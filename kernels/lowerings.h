/* The table from a node to its lowering, and what the lowerings share. */
#ifndef KERNELS_LOWERINGS_H
#define KERNELS_LOWERINGS_H

#include "kernels/simd.h"
#include "runtime/backend.h"

typedef void group_lowering(const simd *isa, lowering *l, const group *fused);

/* How some nodes of one operator are computed. The first row that accepts a node takes it. */
typedef struct family {
    opcode op;
    group_lowering *lower;
    bool (*accepts)(value x); /* NULL if it accepts every node. */
    bool takes_any_type;      /* Otherwise float32 alone. */
    bool takes_epilogue;
    /* It reads its first operand through stored_operand(), and converts it as it loads. */
    bool converts_operand;
    /* Whether it computes this group too, as it loads its first operand. May be NULL. */
    bool (*takes_source)(const group *source);
    /* In place of `lower`: the same value, built from other nodes. */
    value (*expand)(value x);
} family;

/* Each folder has the rows of its kernels. A table ends at a row with neither function. */
extern const family conv_families[];
extern const family data_families[];
extern const family gemm_families[];
extern const family math_families[];
extern const family nn_families[];
extern const family pointwise_families[];
extern const family vision_families[];

group_lowering lower_pointwise;
group_lowering lower_matmul;

/* Whether this node may be a member of a pointwise program. */
bool fits_a_program(value x);

/* The anchor's first operand, or what that is a cast of, if the family converts its operand. */
value stored_operand(const group *fused);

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

/* The order in which a placement lies, but with its last axis innermost. */
axis_order order_by_rows(const placement *like);

#endif
