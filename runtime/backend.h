/* The interface between the runtime and a back end, which chooses kernels and layouts.
 *
 * The runtime fuses nodes into groups, resolves views, and plans memory. For each group, in order,
 * it calls the back end's lower(), which asks for its operands, defines its result and emits steps.
 * Sizes are still symbolic then. Errors stick to the graph, so these functions return no status. */
#ifndef RUNTIME_BACKEND_H
#define RUNTIME_BACKEND_H

#include "runtime/kernel.h"

typedef struct lowering lowering;
typedef struct backend backend;
typedef struct placement placement;

enum {
    MAX_GROUP_MEMBERS = 16,
    MAX_DEVICE_GROUP_MEMBERS = 12, /* A launch has room for only so many operands. */
    MAX_BATCHED_STEPS = 512
};

/* A fusion group, which is one of: a lone node (no members, and the anchor is the result); a chain
 * of fused members (no anchor); or an anchor with the members as its epilogue. The anchor and
 * members all have the result's shape, and only the result is used outside the group. On an
 * accelerator an epilogue may change the type. */
typedef struct group {
    value result;
    value anchor;
    int member_count;
    value members[MAX_GROUP_MEMBERS]; /* Operands before their users; the result is last. */
    /* NULL, or the group that makes the anchor's first operand, which is then lowered as a part of
     * this one and never stored. */
    const struct group *source;
    /* NULL, or a member that is used outside the group too, as an activation's input is by the
     * backward pass. */
    value kept;
    /* NULL, or a reduction of the result that is lowered as a part of this group. */
    value reduction;
    bool is_only_reduced; /* Nothing else reads the result, so it is not stored. */
} group;

struct backend {
    const char *name;
    const void *kernels; /* The back end's own. */

    /* Whether a composite is lowered whole. If not, it is decomposed. */
    bool (*has_kernel)(const backend *self, value composite);

    /* Whether this pointwise, cast or iota node may be a member of a group. */
    bool (*can_fuse)(const backend *self, value x);

    /* Whether this node may be an anchor with members. */
    bool (*takes_epilogue)(const backend *self, value x);

    /* Never called for inputs, constants, views, updates, loops or host calls. */
    void (*lower)(const backend *self, lowering *l, const group *fused);

    /* Emits one step that copies placement 1 to placement 0 on behalf of x: any type, one shape,
     * any strides, and a source that may not be aligned. */
    void (*emit_copy)(const backend *self, lowering *l, value x, const placement *pair);

    /* Whether a group with an anchor wants this one as its source. May be NULL. */
    bool (*takes_source)(const group *fused, const group *source);

    /* Whether a group with an anchor wants to store its result as `kept`, and go on to an
     * activation of it. May be NULL. */
    bool (*keeps_members)(const backend *self, const group *fused);

    /* Whether a group wants to compute this reduction of its result too. May be NULL. */
    bool (*takes_reduction)(const backend *self, const group *fused, value reduction);

    /* Emits one step that does the work of several: see lower_allow_batching(). The placements are
     * the results of all of them, and then their operands. May be NULL. */
    void (*emit_batch)(lowering *l, const kernel *k, value x, const void *parameters,
                       int step_count, const placement *placements);

    /* x, or its value built from nodes that have better kernels. May be NULL. */
    value (*expand)(value x);

    /* For host functions. May be NULL. */
    const struct host_loops *host_loops;

    /* NULL on the CPU. */
    const accelerator *accelerator;

    /* If set, float32 matmuls and convolutions are done in this type. */
    onr_type matmul_type;
};

typedef struct compiler {
    const backend *backend;
    const backend *host; /* Folds constants. */
    bool optimizes;      /* False skips rewriting and fusion. */
    /* Constant matrices are packed before each matmul, so that no packed copy is kept. */
    bool packs_matrices_each_run;
} compiler;

/* Where a value lies in memory: a strided view whose offset, sizes and strides are still
 * symbolic. */
struct placement {
    int buffer;
    onr_type type;
    shape shape;
    dim offset;
    dim strides[MAX_RANK];
};

static inline const device *backend_device(const backend *target)
{
    return target->accelerator ? target->accelerator->device : NULL;
}

/* A dense layout, as the axes from the outermost in memory to the innermost. */
typedef struct axis_order {
    int axes[MAX_RANK];
} axis_order;

axis_order order_row_major(void);
axis_order order_channels_last(int rank);

/* Row-major, but with this axis innermost. */
axis_order order_with_innermost(int rank, int axis);

/* The order that its strides suggest. Any order is correct; this one is the cheapest to read. */
axis_order placement_order(const placement *p);

/* Whether it is dense in this order, for all values of the symbols. */
bool placement_is_dense(const placement *p, const axis_order *order);

/* The order of the first of these that has this shape without broadcasting, or else row-major. */
axis_order order_like_operands(const shape *s, const placement *operands, int count);

/* Where an operand lies now, with any strides. */
placement lower_operand(lowering *l, value x);

/* The same, but a weight is left in its file, where it may not be aligned. */
placement lower_operand_unaligned(lowering *l, value x);

/* The operand dense in this order, through a copy if need be; a weight's copy is made once. */
placement lower_operand_in(lowering *l, value x, const axis_order *order);

/* Gives a group's result a buffer of its own. */
placement lower_result(lowering *l, value result, const axis_order *order);

/* The same with the channels innermost, for a kernel that accepts any stride between pixels. The
 * result may then lie in the buffer of a concat that takes the result. */
placement lower_result_pixels(lowering *l, value result);

/* The sibling of x for this result, or the node that differs from x only in its opcode. Each is
 * NULL unless the plan needs it, and then the step that is being lowered must write it. */
value lower_take_sibling(lowering *l, value x, int result);
value lower_take_variant(lowering *l, value x, opcode op);

/* If all that reads x is a cast to a 16-bit float, returns that cast, which the step that is being
 * lowered must then write in place of x. Otherwise returns x. */
value lower_take_narrowing(lowering *l, value x);

/* The first node that reads x, or NULL. */
value lower_first_reader(const lowering *l, value x);

/* Where a step writes one of the results of x: the buffer of that sibling, or else one that nothing
 * reads. */
placement lower_sibling_result(lowering *l, value x, int result, const shape *s,
                               const axis_order *order);

/* A buffer that passes between the steps of one group. */
placement lower_temporary(lowering *l, onr_type type, const shape *s, const axis_order *order);

/* Where a line of a matrix, along one of its two axes, lies in a packed form: in runs of `run`
 * elements that start `stride` apart, from `offset` on. A `run` of 0 says that it is not there. */
typedef struct packed_line {
    int axis;
    int64_t offset;
    int64_t run;
    int64_t stride;
} packed_line;

/* A packed layout of a weight that a kernel prefers. `source` may have any strides, and need not be
 * aligned. `variant` is the packer's own: a tile width, say, or a group count. */
typedef struct packer {
    size_t (*size)(const view *source, int64_t variant);
    void (*pack)(const view *source, int64_t variant, void *packed, pool *workers);
    /* If not 0, a float32 weight of this many elements or more is packed as float16 or bfloat16 if
     * that loses nothing. The kernel's view then has that type. */
    int64_t least_narrowed;
    /* Lets a Gather from the same weight read the packed form. May be NULL. */
    packed_line (*find_line)(const view *source, int64_t variant, int64_t index);
} packer;

/* Whether x is a constant, or a view of one with fixed sizes, so that it can be packed. */
bool lower_is_weight(lowering *l, value x);

/* Whether a matrix that is a weight is packed once and for all, at the cost of a second copy. */
bool lower_keeps_packed_matrices(const lowering *l);

/* The weight in packed form, which is made once and shared by the model's plans. The view that a
 * kernel gets has x's shape and the packed data; its strides mean nothing. */
placement lower_packed(lowering *l, value x, const packer *form, int64_t variant);

/* Adds a step. It writes placements[0]. The parameters and placements are copied. */
void lower_emit(lowering *l, const kernel *k, value x, const void *parameters,
                size_t parameter_size, const placement *placements, int count);

/* Says that the last step writes so many of its first placements. */
void lower_set_result_count(lowering *l, int count);

/* Allows the last step to be one launch with any others that have the same parameters and do not
 * depend on it. With `may_run_early`, it is worth holding its result from the start for that. */
void lower_allow_batching(lowering *l, bool may_run_early);

/* Whether it lies in a weight, or in an input of the plan. */
bool lower_is_given(const lowering *l, const placement *p);

/* Allows the last step to run in place, with its result exactly where this placement is. A
 * pointwise step need not say so. */
void lower_allow_overwrite(lowering *l, int placement_index);

/* Where an accelerator keeps the plan's code, which is NULL at first. */
device_code **lower_code(lowering *l);

/* Counts a group that got a reference kernel for lack of a tuned one. */
void lower_note_fallback(lowering *l);

#endif
