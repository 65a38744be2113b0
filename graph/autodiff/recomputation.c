#include "graph/autodiff/recomputation.h"

#include <math.h>

#include "graph/build.h"

typedef struct saved_node {
    bool is_activation; /* It is active, and more than a view of a weight. */
    bool is_dropped;
    size_t last_reader;
    double bytes;      /* Its own, which a view has none of. */
    double live_bytes; /* Of the activations up to this one that later nodes read. */
    value copy;
} saved_node;

struct recomputation {
    const value_list *order;
    recomputed_nodes wanted;
    value_list operands;
    saved_node nodes[]; /* By position, and then one for all that are not in the order. */
};

static saved_node *saved_of(recomputation *r, value x)
{
    return &r->nodes[walk_position(r->order, x)];
}

static bool renames(value x)
{
    return is_view(x->is.op) || x->is.op == OP_MARK || x->is.op == OP_RELAY;
}

/* Loops and host calls are differentiated together with their siblings, as they are. */
static bool can_be_copied(value x)
{
    const opcode op = x->is.op;
    return op != OP_LOOP && op != OP_BODY && op != OP_HOST_CALL && x->newest_parameter == 0;
}

/* Today's sizes only guide a choice that is right at any size, so they need no guard. */
static double present_bytes(value x)
{
    return (double)element_count(x)->present * (double)onr_type_size(x->type);
}

static void survey(recomputation *r, const bool *is_active)
{
    for (size_t i = 0; i < r->order->count; i++) {
        value x = r->order->items[i];
        saved_node *own = &r->nodes[i];
        own->last_reader = i;
        own->is_activation =
            is_active[i] && (!renames(x) || saved_of(r, operand(x, 0))->is_activation);
        own->bytes = own->is_activation && !renames(x) ? present_bytes(x) : 0;
        for (int j = 0; j < x->is.operand_count; j++) {
            saved_of(r, operand(x, j))->last_reader = i;
        }
    }
}

/* ---- The cheap nodes ---- */

/* The derivatives of these read their operands, which are therefore kept anyway. */
static bool is_cheap(recomputation *r, value x)
{
    switch (x->is.op) {
    case OP_GELU:
    case OP_GELU_TANH:
    case OP_SWISH:
    case OP_HARD_SWISH:
    case OP_MISH:
    case OP_LAYER_NORM:
    case OP_RMS_NORM:
        return saved_of(r, operand(x, 0))->is_activation;
    case OP_MULTIPLY:
        return saved_of(r, operand(x, 0))->is_activation &&
               saved_of(r, operand(x, 1))->is_activation;
    default:
        return renames(x) && saved_of(r, operand(x, 0))->is_dropped;
    }
}

static void drop_cheap_nodes(recomputation *r)
{
    for (size_t i = 0; i < r->order->count; i++) {
        value x = r->order->items[i];
        r->nodes[i].is_dropped = r->nodes[i].is_activation && can_be_copied(x) && is_cheap(r, x);
    }
}

/* ---- Segments ---- */

/* Returns the bytes of all the activations. */
static double measure_liveness(recomputation *r)
{
    saved_node *nodes = r->nodes;
    for (size_t i = 0; i < r->order->count; i++) {
        const double bytes = nodes[i].is_activation ? present_bytes(r->order->items[i]) : 0;
        nodes[i].live_bytes += bytes + (i > 0 ? nodes[i - 1].live_bytes : 0);
        nodes[nodes[i].last_reader].live_bytes -= bytes;
    }
    double total = 0;
    for (size_t i = 0; i < r->order->count; i++) {
        total += nodes[i].bytes;
    }
    return total;
}

/* The last node of the segment that starts here: where least is live, of the places at which it has
 * from half to one and a half times these bytes. */
static size_t find_cut(const recomputation *r, size_t start, double wanted_bytes)
{
    size_t best = r->order->count - 1;
    double least = INFINITY;
    double bytes = 0;
    for (size_t i = start; i < r->order->count && (bytes <= 1.5 * wanted_bytes || isinf(least));
         i++) {
        bytes += r->nodes[i].bytes;
        if (2 * bytes >= wanted_bytes && r->nodes[i].live_bytes < least) {
            least = r->nodes[i].live_bytes;
            best = i;
        }
    }
    return best;
}

/* The peak is what crosses the cuts, plus one segment. That is least when the two are equal, which
 * a few rounds come near. */
static double choose_segment_bytes(const recomputation *r, double total)
{
    double bytes = total / sqrt((double)r->order->count);
    for (int round = 0; round < 3; round++) {
        double kept = 0;
        for (size_t start = 0; start < r->order->count; start++) {
            start = find_cut(r, start, bytes);
            kept += r->nodes[start].live_bytes;
        }
        bytes = sqrt(bytes * fmax(kept, 1));
    }
    return bytes;
}

/* The last segment is needed at once, so it is kept. */
static void drop_inside_segments(recomputation *r)
{
    const double bytes = choose_segment_bytes(r, measure_liveness(r));
    for (size_t i = 0; i < r->order->count;) {
        const size_t cut = find_cut(r, i, bytes);
        for (; i <= cut; i++) {
            saved_node *own = &r->nodes[i];
            own->is_dropped = own->is_activation && can_be_copied(r->order->items[i]) &&
                              own->last_reader <= cut && cut + 1 < r->order->count;
        }
    }
}

recomputation *recomputation_plan(const value_list *order, const bool *is_active,
                                  recomputed_nodes wanted)
{
    recomputation *r = memory_allocate(1, sizeof *r + (order->count + 1) * sizeof(saved_node));
    if (!r) {
        graph_fail_memory(order->items[0]->graph);
        return NULL;
    }
    r->order = order;
    r->wanted = wanted;
    survey(r, is_active);
    (wanted == RECOMPUTE_SEGMENTS ? drop_inside_segments : drop_cheap_nodes)(r);
    return r;
}

void recomputation_free(recomputation *r)
{
    if (r) {
        array_free(&r->operands);
        memory_free(r);
    }
}

/* ---- Copies ---- */

static bool needs_no_copy(void *argument, value x)
{
    const saved_node *own = saved_of(argument, x);
    return !own->is_dropped || own->copy;
}

/* Over the copies of its dropped operands, and over barriers if it is to be a copy itself. */
static value over_copies(recomputation *r, value x, bool is_copy)
{
    r->operands.count = 0;
    for (int i = 0; i < x->is.operand_count; i++) {
        const saved_node *source = saved_of(r, operand(x, i));
        value kept = is_copy && source->is_activation && !source->copy ? ir_barrier(operand(x, i))
                                                                       : operand(x, i);
        value_list_append(&r->operands, source->copy ? source->copy : kept);
    }
    return graph_has_failed(x->graph) ? &x->graph->invalid
                                      : graph_rebuild(x->graph, x, r->operands.items);
}

static void copy_dropped(recomputation *r, const value *wanted, size_t count)
{
    graph *g = wanted[0]->graph;
    const origin *place = g->dims->origin;
    value_list missing = walk(g, wanted, count, needs_no_copy, r);
    for (size_t i = 0; i < missing.count; i++) {
        value x = missing.items[i];
        if (!needs_no_copy(r, x)) {
            graph_set_origin(g, x->origin);
            saved_of(r, x)->copy = over_copies(r, x, true);
        }
    }
    graph_set_origin(g, place);
    array_free(&missing);
}

/* Other rules may read the node's own result, which would then be computed again too. */
static bool reads_only_operands(value n)
{
    return n->is.op == OP_MATMUL || n->is.op == OP_CONVOLUTION || n->is.op == OP_MULTIPLY;
}

value recomputation_node(recomputation *r, size_t position)
{
    value n = r->order->items[position];
    if (n->is.operand_count == 0 || !can_be_copied(n) ||
        (r->wanted == RECOMPUTE_CHEAP && !reads_only_operands(n))) {
        return n;
    }
    if (r->nodes[position].is_dropped) {
        copy_dropped(r, &n, 1);
        return r->nodes[position].copy ? r->nodes[position].copy : n;
    }
    copy_dropped(r, n->is.operands, (size_t)n->is.operand_count);
    return over_copies(r, n, false);
}
