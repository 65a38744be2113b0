#include "diagnose/inputs/uses.h"

#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "graph/build.h"
#include "graph/ops/container.h"

enum {
    /* Between an input and a node that looks its elements up. */
    MOST_STEPS = 32
};

/* Attention masks use this or less in place of minus infinity. */
static const double MASKED_SCORE = -1e4;

typedef struct node_facts {
    dim largest;    /* Of its elements, if they depend on sizes alone; or NULL. */
    int64_t bound;  /* As in input_use. */
    input_use *use; /* If it is an input. */
} node_facts;

value first_tensor(value input)
{
    while (is_container(input) && input->is.operand_count > 0) {
        input = operand(input, 0);
    }
    return input;
}

void use_clear(input_use *use)
{
    for (size_t i = 0; i < use->vocabularies.count; i++) {
        onr_tensor_release(use->vocabularies.items[i].keys);
    }
    array_free(&use->vocabularies);
    *use = (input_use){0};
}

/* ---- Forward: the largest of what sizes alone decide ---- */

static dim largest_element(value x, const node_facts *facts)
{
    dim elements[SMALL_CONSTANT_ELEMENTS];
    const int count = ir_known_sizes(x, elements);
    dim largest = NULL;
    for (int i = 0; i < count; i++) {
        largest = !largest || elements[i]->present > largest->present ? elements[i] : largest;
    }
    dim first = x->is.operand_count > 0 ? facts[operand(x, 0)->id].largest : NULL;
    dim second = x->is.operand_count > 1 ? facts[operand(x, 1)->id].largest : NULL;
    switch (x->is.op) {
    case OP_IOTA:
        return dim_plus(x->shape.sizes[0], -1);
    case OP_CAST:
    case OP_PERMUTE:
    case OP_BROADCAST:
    case OP_RESHAPE:
        return first;
    case OP_ADD:
        return first && second ? dim_add(first, second) : NULL;
    case OP_MULTIPLY:
        return first && second ? dim_multiply(first, second) : NULL;
    default:
        return largest;
    }
}

/* ---- Backward: bounds on indices ---- */

static void tighten(node_facts *facts, value x, int64_t bound)
{
    int64_t *own = &facts[x->id].bound;
    *own = larger(*own ? smaller(*own, bound) : bound, 1);
}

static bool is_empty(value x)
{
    bool has_none = false;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        has_none |= x->shape.sizes[axis]->present == 0;
    }
    return has_none;
}

static void bound_indices(node_facts *facts, value x)
{
    if (x->is.op == OP_CHECK_LABELS) {
        tighten(facts, operand(x, 0), x->is.sizes[0]->present);
        return;
    }
    const int first = x->is.op == OP_GATHER ? 1 : 2;
    for (int i = first; i < x->is.operand_count; i++) {
        dim size = operand(x, 0)->shape.sizes[x->is.integers[0] + i - first];
        dim largest = facts[operand(x, i)->id].largest;
        tighten(facts, operand(x, i), size->present);
        if (largest && largest->present >= size->present && !is_empty(operand(x, i)) &&
            !graph_has_failed(x->graph) && !dim_less(largest, size)) {
            graph_fail_with(x->graph, ONR_ERROR_INPUT, "an index is out of range");
        }
    }
}

/* OneHot compares its indices with each position. */
static void bound_one_hot(node_facts *facts, value x)
{
    dim last = facts[operand(x, 1)->id].largest;
    value positions = operand(x, 1);
    while (is_view(positions->is.op)) {
        positions = operand(positions, 0);
    }
    const bool is_list = positions->is.op == OP_IOTA || positions->is.op == OP_CONSTANT;
    if (last && last->present > 0 && is_list && positions->shape.rank > 0 &&
        element_count(positions)->present == last->present + 1) {
        tighten(facts, operand(x, 0), last->present + 1);
    }
}

/* A bound on one operand that keeps x below its own, or 0 if none is called for. */
static int64_t operand_bound(const node_facts *facts, value x, int index)
{
    const int64_t bound = facts[x->id].bound;
    const opcode op = x->is.op;
    if (is_view(op) || op == OP_CAST || op == OP_CONCAT || op == OP_PAD || op == OP_RELAY ||
        (op == OP_GATHER && index == 0)) {
        return bound;
    }
    if (op >= POINTWISE_COUNT || !type_is_integer(x->type) || operand(x, index)->type != x->type) {
        return 0;
    }
    if (op != OP_ADD && op != OP_MULTIPLY) {
        return bound;
    }
    dim other = facts[operand(x, 1 - index)->id].largest;
    if (op == OP_ADD) {
        /* To add the whole size is how a negative index wraps around, which calls for nothing. */
        return other ? larger(bound - larger(other->present, 0), 0) : divide_up(bound, 2);
    }
    return other ? divide_up(bound, larger(other->present, 1)) : bound;
}

/* ---- From one node back to an input ---- */

typedef struct source {
    value x;
    int64_t column;
    bool is_split;
} source;

static bool is_last_axis(value x)
{
    return x->is.integers[0] == operand(x, 0)->shape.rank - 1;
}

static source part_of_concat(source from)
{
    value whole = from.x;
    for (int i = 0; i < whole->is.operand_count; i++) {
        from.x = operand(whole, i);
        const int64_t width = from.x->shape.sizes[whole->shape.rank - 1]->present;
        if (from.column < width) {
            return from;
        }
        from.column -= width;
    }
    return (source){0};
}

/* Where the elements were one node earlier, or no value if this node computes them. */
static source step_back(source from)
{
    value x = from.x;
    const int last = x->shape.rank - 1;
    double index = 0;
    if (x->is.op == OP_CONCAT && is_last_axis(x) && from.column >= 0) {
        return part_of_concat(from);
    }
    if (x->is.op == OP_GATHER && is_last_axis(x) && ir_known_scalar(operand(x, 1), &index)) {
        from.column = index >= 0 && index < INT32_MAX ? (int64_t)index : ANY_COLUMN;
    } else if (x->is.op == OP_SLICE && last >= 0 && x->shape.sizes[last]->present == 1) {
        from.column = x->is.sizes[last]->present;
    } else if (x->is.op == OP_HOST_CALL && x->type == ONR_TYPE_STRING && x->is.operand_count > 0) {
        from.is_split = true;
    } else if (!is_view(x->is.op) && x->is.op != OP_CAST && x->is.op != OP_GATHER) {
        return (source){0};
    }
    from.x = operand(x, 0);
    return from;
}

/* The use of the input that x takes its elements from, or NULL. */
static input_use *find_source(const node_facts *facts, value x, source *found)
{
    *found = (source){x, ANY_COLUMN, false};
    for (int step = 0; step < MOST_STEPS && found->x && !facts[found->x->id].use; step++) {
        *found = step_back(*found);
    }
    return found->x ? facts[found->x->id].use : NULL;
}

/* The constant that x looks its first operand up in, or compares it with; or NULL. */
static const onr_tensor *keys_of(value x)
{
    if ((x->is.op != OP_HOST_CALL && x->is.op != OP_EQUAL) || x->is.operand_count < 2) {
        return NULL;
    }
    const onr_tensor *keys = operand(x, 1)->is.tensor;
    if (!keys || keys->count == 0 || keys->type != operand(x, 0)->type) {
        return NULL;
    }
    /* Tokens are compared with the one for padding, which is no reason to choose it. */
    const bool is_switch = x->shape.rank <= 1 && dim_is_always(x->shape.sizes[0], 1);
    return (keys->type == ONR_TYPE_STRING || type_is_integer(keys->type)) &&
                   (x->is.op == OP_HOST_CALL || is_switch)
               ? keys
               : NULL;
}

static bool note_direct_use(const node_facts *facts, value x)
{
    double score = 0;
    const bool hides =
        x->is.op == OP_WHERE && ir_known_scalar(operand(x, 1), &score) && score <= MASKED_SCORE;
    source from;
    input_use *use = hides || keys_of(x) ? find_source(facts, operand(x, 0), &from) : NULL;
    if (!use) {
        return true;
    }
    use->hides |= hides;
    if (hides) {
        return true;
    }
    vocabulary added = {NULL, from.is_split ? ANY_COLUMN : from.column, from.is_split};
    if (tensor_share_on(NULL, keys_of(x), &added.keys) == ONR_OK &&
        array_push(&use->vocabularies, added)) {
        return true;
    }
    onr_tensor_release(added.keys);
    return false;
}

/* ---- The whole ---- */

static bool visit_nodes(graph *g, node_facts *facts)
{
    bool has_memory = true;
    for (size_t id = 0; has_memory && id < g->nodes.count; id++) {
        /* Larger numbers could overflow, and are no indices. */
        dim largest = largest_element(g->nodes.items[id], facts);
        const bool is_small =
            largest && largest->present > -INT32_MAX && largest->present < INT32_MAX;
        facts[id].largest = is_small ? largest : NULL;
        has_memory = note_direct_use(facts, g->nodes.items[id]);
    }
    for (size_t id = g->nodes.count; id-- > 0;) {
        value x = g->nodes.items[id];
        if (has_indices(x->is.op)) {
            bound_indices(facts, x);
        } else if (x->is.op == OP_EQUAL) {
            bound_one_hot(facts, x);
        }
        for (int i = 0; facts[id].bound > 0 && i < x->is.operand_count; i++) {
            const int64_t bound = operand_bound(facts, x, i);
            if (bound > 0) {
                tighten(facts, operand(x, i), bound);
            }
        }
        if (facts[id].use) {
            facts[id].use->bound = facts[id].bound;
        }
    }
    return has_memory;
}

bool uses_find(graph *g, const value *inputs, size_t count, input_use *uses)
{
    node_facts *facts = memory_allocate(g->nodes.count, sizeof *facts);
    for (size_t i = 0; facts && i < count; i++) {
        use_clear(&uses[i]);
        if (inputs[i] && first_tensor(inputs[i])->is.op == OP_INPUT) {
            facts[first_tensor(inputs[i])->id].use = &uses[i];
        }
    }
    const bool has_memory = facts && visit_nodes(g, facts);
    memory_free(facts);
    return has_memory;
}
