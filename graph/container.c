#include "graph/container.h"

#include "graph/rules.h"

static int depth_of(value x)
{
    return is_container(x) ? (int)x->is.integers[2] : 0;
}

static void infer_container(node *n)
{
    n->type = (onr_type)n->is.integers[0];
    n->shape.rank = 0;
    if (depth_of(n) > MAX_CONTAINER_DEPTH) {
        graph_fail_with(n->graph, ONR_ERROR_UNSUPPORTED,
                        "containers are nested past the limit of %d levels", MAX_CONTAINER_DEPTH);
    }
    const bool holds_one_type = n->type == ONR_TYPE_SEQUENCE && !is_maps_of_rows(n);
    for (int i = 1; holds_one_type && i < n->is.operand_count; i++) {
        if (operand(n, i)->type != operand(n, 0)->type) {
            graph_fail(n->graph, "a sequence cannot hold both %s and %s",
                       onr_type_name(operand(n, 0)->type), onr_type_name(operand(n, i)->type));
        }
    }
}

const rules container_rules = {"container", infer_container, .has_no_derivative = true};

static value container(graph *g, onr_type kind, bool is_of_rows, int count, const value *items)
{
    /* The caller may then have stopped before it had all the items. */
    if (graph_has_failed(g)) {
        return &g->invalid;
    }
    int deepest = is_of_rows;
    for (int i = 0; i < count; i++) {
        deepest = depth_of(items[i]) > deepest ? depth_of(items[i]) : deepest;
    }
    const int64_t integers[] = {kind, is_of_rows, deepest + 1};
    return graph_intern(g, &(recipe){.op = OP_CONTAINER,
                                     .operand_count = count,
                                     .operands = items,
                                     .integer_count = COUNT_OF(integers),
                                     .integers = integers});
}

value ir_container(graph *g, onr_type kind, int count, const value *items)
{
    return container(g, kind, false, count, items);
}

value ir_maps_of_rows(value keys, value matrix)
{
    const value operands[] = {[MAP_KEYS] = keys, [MAP_VALUES] = matrix};
    return container(keys->graph, ONR_TYPE_SEQUENCE, true, MAP_ITEM_COUNT, operands);
}
