#include "graph/ops/container.h"

#include <inttypes.h>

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
    const bool holds_one_type = n->type == ONR_TYPE_SEQUENCE && form_of(n) == FORM_ITEMS;
    for (int i = 1; holds_one_type && i < n->is.operand_count; i++) {
        if (operand(n, i)->type != operand(n, 0)->type) {
            graph_fail(n->graph, "a sequence cannot hold both %s and %s",
                       onr_type_name(operand(n, 0)->type), onr_type_name(operand(n, i)->type));
        }
    }
}

const rules container_rules = {"container", infer_container, .has_no_derivative = true};

value ir_container_in_form(graph *g, onr_type kind, container_form form, int count,
                           const value *operands)
{
    /* The caller may then have stopped before it had all the items. */
    if (graph_has_failed(g)) {
        return &g->invalid;
    }
    int deepest = form == FORM_MAPS_OF_ROWS;
    for (int i = 0; i < count; i++) {
        deepest = depth_of(operands[i]) > deepest ? depth_of(operands[i]) : deepest;
    }
    const int64_t integers[] = {kind, form, deepest + 1};
    return graph_intern(g, &(recipe){.op = OP_CONTAINER,
                                     .operand_count = count,
                                     .operands = operands,
                                     .integer_count = COUNT_OF(integers),
                                     .integers = integers});
}

value ir_container(graph *g, onr_type kind, int count, const value *items)
{
    return ir_container_in_form(g, kind, FORM_ITEMS, count, items);
}

value ir_maps_of_rows(value keys, value matrix)
{
    const value operands[] = {[MAP_KEYS] = keys, [MAP_VALUES] = matrix};
    return ir_container_in_form(keys->graph, ONR_TYPE_SEQUENCE, FORM_MAPS_OF_ROWS, MAP_ITEM_COUNT,
                                operands);
}

bool require_tensor(value x)
{
    if (is_container(x)) {
        graph_fail(x->graph, "expected a tensor, not a %s", onr_type_name(x->type));
    }
    return !is_container(x);
}

int expanded_item_count(graph *g, dim count)
{
    if (dim_value(count) > MOST_EXPANDED_ITEMS) {
        graph_fail_with(g, ONR_ERROR_UNSUPPORTED, "%" PRId64 " items are past the limit of %d",
                        count->present, MOST_EXPANDED_ITEMS);
        return 0;
    }
    return (int)count->present;
}
