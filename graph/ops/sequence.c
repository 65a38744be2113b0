#include "graph/ops/sequence.h"

#include "graph/build.h"
#include "graph/walk.h"

value ir_sequence_of_rows(value x)
{
    return ir_container_in_form(x->graph, ONR_TYPE_SEQUENCE, FORM_ROWS, 1, &x);
}

value ir_ragged_sequence(value elements, value entries)
{
    const value operands[] = {[RAGGED_ELEMENTS] = elements, [RAGGED_TABLE] = entries};
    return ir_container_in_form(elements->graph, ONR_TYPE_SEQUENCE, FORM_RAGGED,
                                RAGGED_OPERAND_COUNT, operands);
}

dim sequence_length(value sequence)
{
    const int count = sequence->is.operand_count;
    return is_compact_sequence(sequence) ? operand(sequence, count - 1)->shape.sizes[0]
                                         : dim_constant(sequence->graph->dims, count);
}

value ir_ravel(value x)
{
    dim count = element_count(x);
    shape flat = shape_from_dims(x->graph, 1, &count);
    return ir_reshape(x, &flat);
}

static value entry_for(graph *g, const shape *s, dim start)
{
    dim columns[ITEM_COLUMN_COUNT] = {
        [ITEM_START] = start, [ITEM_RANK] = dim_constant(g->dims, s->rank)};
    for (int axis = 0; axis < MAX_RANK; axis++) {
        columns[ITEM_SIZES + axis] = axis < s->rank ? s->sizes[axis] : g->dims->one;
    }
    return ir_raise_rank(ir_sizes(g, ITEM_COLUMN_COUNT, columns), 2);
}

value ir_item_entry(value item, dim start)
{
    return entry_for(item->graph, &item->shape, start);
}

value ir_as_ragged(value sequence)
{
    if (!is_sequence_of_rows(sequence)) {
        return sequence;
    }
    graph *g = sequence->graph;
    value rows = operand(sequence, 0);
    const shape row = shape_of_row(rows);
    value is_start = ir_binary(OP_EQUAL, ir_iota(g, dim_constant(g->dims, ITEM_COLUMN_COUNT)),
                               ir_integer(g, ONR_TYPE_INT64, ITEM_START));
    value starts = ir_multiply(ir_unsqueeze(ir_iota(g, rows->shape.sizes[0]), axis_bit(1)),
                               ir_size(g, shape_product(g, &row, 0, row.rank)));
    return ir_ragged_sequence(ir_ravel(rows),
                              ir_where(is_start, starts, entry_for(g, &row, g->dims->one)));
}

static bool has_rows(value sequence)
{
    bool has = operand(sequence, 0)->shape.rank < MAX_RANK;
    for (int i = 1; has && i < sequence->is.operand_count; i++) {
        has = shapes_equal(&operand(sequence, i)->shape, &operand(sequence, 0)->shape);
    }
    return has;
}

static value join(graph *g, value_list *parts)
{
    value joined =
        graph_has_failed(g) ? &g->invalid : ir_concat((int)parts->count, parts->items, 0);
    array_free(parts);
    return joined;
}

value ir_compact_sequence(value x)
{
    if (x->type != ONR_TYPE_SEQUENCE || form_of(x) != FORM_ITEMS || x->is.operand_count == 0 ||
        is_container(operand(x, 0))) {
        return x;
    }
    graph *g = x->graph;
    const bool is_ragged = !has_rows(x);
    value_list parts = {0};
    value_list entries = {0};
    dim start = dim_constant(g->dims, 0);
    for (int i = 0; i < x->is.operand_count; i++) {
        value item = operand(x, i);
        value_list_append(&parts, is_ragged ? ir_ravel(item) : ir_unsqueeze(item, axis_bit(0)));
        if (is_ragged) {
            value_list_append(&entries, ir_item_entry(item, start));
            start = dim_add(start, element_count(item));
        }
    }
    value whole = join(g, &parts);
    return is_ragged ? ir_ragged_sequence(whole, join(g, &entries)) : ir_sequence_of_rows(whole);
}

bool fits_rows(value sequence, value item)
{
    if (!is_sequence_of_rows(sequence)) {
        return false;
    }
    const shape row = shape_of_row(operand(sequence, 0));
    return shapes_equal(&row, &item->shape);
}

static value appended(value whole, value part)
{
    return ir_concat(2, (value[]){whole, part}, 0);
}

value ir_sequence_append(value sequence, value item)
{
    graph *g = sequence->graph;
    if (!is_compact_sequence(sequence)) {
        value_list items = {0};
        value_list_extend(&items, sequence->is.operands, (size_t)sequence->is.operand_count);
        value_list_append(&items, item);
        value longer = ir_container(g, ONR_TYPE_SEQUENCE, (int)items.count, items.items);
        array_free(&items);
        return longer;
    }
    if (fits_rows(sequence, item)) {
        return ir_sequence_of_rows(appended(operand(sequence, 0), ir_unsqueeze(item, axis_bit(0))));
    }
    sequence = ir_as_ragged(sequence);
    if (graph_has_failed(g)) {
        return &g->invalid;
    }
    value elements = operand(sequence, RAGGED_ELEMENTS);
    value entry = ir_item_entry(item, elements->shape.sizes[0]);
    return ir_ragged_sequence(appended(elements, ir_ravel(item)),
                              appended(operand(sequence, RAGGED_TABLE), entry));
}
