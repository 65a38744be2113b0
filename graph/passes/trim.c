/* Dead-position elimination. A classifier reads one token of its last layer, and a decoder's
 * prefill only the last token. This pass finds the nodes of which only one position along an axis
 * is ever read, and computes only that position. */
#include "graph/build.h"
#include "graph/composites/attention.h"
#include "graph/passes/passes.h"

enum {
    NO_AXIS = -1,    /* All of a node is read, or all of an operand. */
    CANNOT_TRIM = -2 /* A node's positions along the axis are not independent. */
};

typedef struct demand {
    int axis;
    dim position;
} demand;

typedef struct node_demand {
    bool is_read;
    demand read;
    value whole; /* In the new graph. If trimmed, its one position is broadcast. */
    value trimmed;
} node_demand;

static const demand all_positions = {.axis = NO_AXIS};

/* ---- Mapping an axis of the result to an axis of an operand ---- */

static int broadcast_axis(value n, int axis, value x)
{
    const int own = axis - (n->shape.rank - x->shape.rank);
    if (own < 0 || dim_is_always(x->shape.sizes[own], 1)) {
        return NO_AXIS;
    }
    return x->shape.sizes[own] == n->shape.sizes[axis] ? own : CANNOT_TRIM;
}

static int reshaped_axis(value n, int axis, value x)
{
    dim before = shape_product(n->graph, &n->shape, 0, axis);
    for (int own = 0; own < x->shape.rank; own++) {
        if (x->shape.sizes[own] == n->shape.sizes[axis] &&
            shape_product(n->graph, &x->shape, 0, own) == before) {
            return own;
        }
    }
    return CANNOT_TRIM;
}

static int operand_axis(value n, int axis, int index)
{
    value x = operand(n, index);
    const int last = n->shape.rank - 1;
    switch (n->is.op) {
    case OP_PERMUTE:
        return (int)n->is.integers[axis];
    case OP_RESHAPE:
        return reshaped_axis(n, axis, x);
    case OP_LAYER_NORM:
    case OP_RMS_NORM:
    case OP_BLOCK_MATMUL:
        return axis == last ? CANNOT_TRIM : index == 0 ? axis : NO_AXIS;
    case OP_ROTARY:
        return axis == last ? CANNOT_TRIM : broadcast_axis(n, axis, x);
    case OP_MATMUL:
    case OP_ATTENTION:
        /* The rows are those of the first operand, and of attention's optional ones. */
        if (axis != last - 1) {
            return CANNOT_TRIM;
        }
        return index == 0 || index >= ATTENTION_MASK ? broadcast_axis(n, axis, x) : NO_AXIS;
    default:
        return is_pointwise(n->is.op) || n->is.op == OP_CAST ? broadcast_axis(n, axis, x)
                                                             : CANNOT_TRIM;
    }
}

static bool can_trim(value n, int axis)
{
    bool can = axis != NO_AXIS && n->is.operand_count > 0 && !n->is_constant;
    for (int i = 0; can && i < n->is.operand_count; i++) {
        can = operand_axis(n, axis, i) != CANNOT_TRIM;
    }
    return can;
}

/* ---- Where demands start ---- */

static demand gathered_position(value gather)
{
    const int axis = (int)gather->is.integers[0];
    dim size = operand(gather, 0)->shape.sizes[axis];
    dim indices[SMALL_CONSTANT_ELEMENTS];
    if (gather->is.operand_count != 2 || ir_known_sizes(operand(gather, 1), indices) != 1 ||
        !dim_is_constant(indices[0]) || dim_is_always(size, 1)) {
        return all_positions;
    }
    /* One that is out of range must still fail the run. */
    dim position = indices[0]->number < 0 ? dim_add(indices[0], size) : indices[0];
    return dim_is_negative(position) || !dim_less(position, size) ? all_positions
                                                                  : (demand){axis, position};
}

static demand sliced_position(value slice)
{
    for (int axis = 0; axis < slice->shape.rank; axis++) {
        if (dim_is_always(slice->shape.sizes[axis], 1) &&
            !dim_is_always(operand(slice, 0)->shape.sizes[axis], 1)) {
            return (demand){axis, slice->is.sizes[axis]};
        }
    }
    return all_positions;
}

/* What n reads of an operand, if this is what is read of n. */
static demand passed_on(value n, demand read, int index)
{
    if (read.axis != NO_AXIS) {
        return (demand){operand_axis(n, read.axis, index), read.position};
    }
    if (n->is.op == OP_GATHER && index == 0 && !operand(n, 0)->is_constant) {
        return gathered_position(n);
    }
    return n->is.op == OP_SLICE ? sliced_position(n) : all_positions;
}

/* ---- The pass ---- */

static void add_demand(node_demand *known, demand read)
{
    const bool agrees = read.axis == known->read.axis && read.position == known->read.position;
    known->read = !known->is_read || agrees ? read : all_positions;
    known->is_read = true;
}

/* The position that n gathers, if a slice can stand for n. */
static demand picked_position(value n)
{
    return n->is.op == OP_GATHER ? passed_on(n, all_positions, 0) : all_positions;
}

/* Returns whether any node can be trimmed, or become a slice. */
static bool find_demands(const computation *c, node_demand *by_id)
{
    bool finds_some = false;
    for (size_t i = 0; i < c->outputs.count; i++) {
        add_demand(&by_id[c->outputs.items[i]->id], all_positions);
    }
    for (size_t id = c->graph->nodes.count; id-- > 0;) {
        value n = c->graph->nodes.items[id];
        node_demand *known = &by_id[id];
        if (!known->is_read) {
            continue;
        }
        known->read = can_trim(n, known->read.axis) ? known->read : all_positions;
        finds_some |= known->read.axis != NO_AXIS || picked_position(n).axis != NO_AXIS;
        for (int i = 0; i < n->is.operand_count; i++) {
            add_demand(&by_id[operand(n, i)->id], passed_on(n, known->read, i));
        }
    }
    return finds_some;
}

static value part_of(const node_demand *known, demand read)
{
    if (read.axis == NO_AXIS) {
        return known->whole;
    }
    dim one = known->whole->graph->dims->one;
    return known->trimmed ? known->trimmed
                          : ir_slice(known->whole, read.axis, read.position, one, 1);
}

static value build_trimmed(graph *g, const node_demand *by_id, value n)
{
    const demand read = by_id[n->id].read;
    value operands[ATTENTION_ROLES] = {0}; /* No node that is trimmed has more. */
    for (int i = 0; i < n->is.operand_count; i++) {
        operands[i] = part_of(&by_id[operand(n, i)->id], passed_on(n, read, i));
    }
    if (n->is.op != OP_RESHAPE) {
        return graph_rebuild(g, n, operands);
    }
    shape trimmed = n->shape;
    trimmed.sizes[read.axis] = g->dims->one;
    return ir_reshape(operands[0], &trimmed);
}

static value trim_node(void *argument, value original, value n)
{
    node_demand *by_id = argument;
    node_demand *known = &by_id[original->id];
    const demand picked = picked_position(original);
    known->whole = picked.axis == NO_AXIS
                       ? n
                       : ir_reshape(part_of(&by_id[operand(original, 0)->id], picked), &n->shape);
    if (known->read.axis != NO_AXIS) {
        known->trimmed = build_trimmed(n->graph, by_id, original);
        known->whole = ir_broadcast(known->trimmed, &original->shape);
    }
    return known->whole;
}

void trim_unread_positions(computation *c)
{
    node_demand *by_id = allocate_per_node(c->graph, sizeof *by_id);
    if (by_id && find_demands(c, by_id)) {
        computation_rewrite(c, trim_node, by_id);
    }
    memory_free(by_id);
}
