#include "onnx/ops/control/compact.h"

#include "graph/walk.h"

/* Positions `first` up to `end` of the first axis. */
static value span(value x, dim first, dim end)
{
    return ir_slice(x, 0, first, dim_subtract(end, first), 1);
}

static value row_at(value x, dim position)
{
    return ir_squeeze(ir_slice(x, 0, position, x->graph->dims->one, 1), axis_bit(0));
}

/* ---- Items ---- */

/* The elements are sizes, which the symbols that they become do not know. */
static bool force_entries(const call *c, value entries, dim *columns, int count)
{
    const bool succeeds = trace_force_sizes(c->trace, entries, columns, count) == count;
    for (int i = 0; succeeds && i < count; i++) {
        columns[i] = dim_maximum(columns[i], constant_size(c, 0));
    }
    return succeeds;
}

static shape shape_in_entry(const call *c, const dim *entry)
{
    return shape_from_dims(c->graph, (int)dim_value(entry[ITEM_RANK]), entry + ITEM_SIZES);
}

static value ragged_item(const call *c, value sequence, const dim *entry)
{
    const shape s = shape_in_entry(c, entry);
    value elements = ir_slice(operand(sequence, RAGGED_ELEMENTS), 0, entry[ITEM_START],
                              shape_product(c->graph, &s, 0, s.rank), 1);
    return ir_reshape(elements, &s);
}

static bool force_entry(const call *c, value sequence, dim position, dim *entry)
{
    value row = row_at(operand(sequence, RAGGED_TABLE), position);
    return force_entries(c, row, entry, ITEM_COLUMN_COUNT);
}

value compact_item(const call *c, value sequence, dim position)
{
    if (is_sequence_of_rows(sequence)) {
        return row_at(operand(sequence, 0), position);
    }
    dim entry[ITEM_COLUMN_COUNT];
    return force_entry(c, sequence, position, entry) ? ragged_item(c, sequence, entry)
                                                     : &c->graph->invalid;
}

value expand_sequence(const call *c, value x)
{
    if (!is_compact_sequence(x)) {
        return x;
    }
    const int count = expanded_item_count(c->graph, sequence_length(x));
    dim *entries = NULL;
    if (!is_sequence_of_rows(x)) {
        entries = call_allocate(c, (size_t)count * ITEM_COLUMN_COUNT, sizeof(dim));
        if (!entries ||
            !force_entries(c, operand(x, RAGGED_TABLE), entries, count * ITEM_COLUMN_COUNT)) {
            return &c->graph->invalid;
        }
    }
    value_list items = {0};
    for (int i = 0; i < count; i++) {
        value_list_append(&items, entries
                                      ? ragged_item(c, x, entries + (size_t)i * ITEM_COLUMN_COUNT)
                                      : ir_pick(operand(x, 0), 0, i));
    }
    value spelled = ir_container(c->graph, ONR_TYPE_SEQUENCE, (int)items.count, items.items);
    array_free(&items);
    return spelled;
}

/* ---- Editing ---- */

/* The start of x up to `end`, then `middle` if there is one, then `tail`. */
static value assemble(value x, dim end, value middle, value tail)
{
    value head = span(x, dim_constant(end->table, 0), end);
    return middle ? ir_concat(3, (value[]){head, middle, tail}, 0)
                  : ir_concat(2, (value[]){head, tail}, 0);
}

static value tail_from(value x, dim first)
{
    return span(x, first, x->shape.sizes[0]);
}

static value splice_ragged(const call *c, value sequence, dim position, value added)
{
    dim entry[ITEM_COLUMN_COUNT];
    if (graph_has_failed(c->graph) || !force_entry(c, sequence, position, entry)) {
        return &c->graph->invalid;
    }
    value elements = operand(sequence, RAGGED_ELEMENTS);
    value entries = operand(sequence, RAGGED_TABLE);
    dim start = entry[ITEM_START];
    dim erased = added ? constant_size(c, 0) : element_count(ragged_item(c, sequence, entry));
    dim shifts[ITEM_COLUMN_COUNT];
    for (int i = 0; i < ITEM_COLUMN_COUNT; i++) {
        shifts[i] = constant_size(c, 0);
    }
    shifts[ITEM_START] = added ? element_count(added) : dim_times(erased, -1);
    value later = ir_add(tail_from(entries, dim_plus(position, !added)),
                         ir_sizes(c->graph, ITEM_COLUMN_COUNT, shifts));
    return ir_ragged_sequence(
        assemble(elements, start, added ? ir_ravel(added) : NULL,
                 tail_from(elements, dim_add(start, erased))),
        assemble(entries, position, added ? ir_item_entry(added, start) : NULL, later));
}

value compact_splice(const call *c, value sequence, dim position, value added)
{
    if (added ? !fits_rows(sequence, added) : !is_sequence_of_rows(sequence)) {
        return splice_ragged(c, ir_as_ragged(sequence), position, added);
    }
    value rows = operand(sequence, 0);
    return ir_sequence_of_rows(assemble(rows, position,
                                        added ? ir_unsqueeze(added, axis_bit(0)) : NULL,
                                        tail_from(rows, dim_plus(position, !added))));
}

/* ---- Joining ---- */

static value join_rows(const call *c, value rows, bool stacks)
{
    const int axis = axis_attribute(c, "axis", 0, rows->shape.rank - !stacks);
    value moved = ir_move_axis(rows, 0, axis);
    shape joined = {0};
    for (int i = 1; i < rows->shape.rank; i++) {
        dim size = rows->shape.sizes[i];
        shape_append(c->graph, &joined,
                     i == axis + 1 ? dim_multiply(rows->shape.sizes[0], size) : size);
    }
    return stacks ? moved : ir_reshape(moved, &joined);
}

/* Each item is [outer, its length, inner], and the result is [outer, total, inner]. */
static value interleave(value elements, value lengths, const shape *joined, int axis)
{
    graph *g = elements->graph;
    dim outer = shape_product(g, joined, 0, axis);
    dim total = joined->sizes[axis];
    value firsts = ir_subtract(ir_cumulative(OP_CUMULATIVE_SUM, lengths, 0), lengths);
    /* A position belongs to the last item that begins at or before it. */
    value none = ir_full_like(ir_iota(g, dim_plus(total, 1)), 0);
    value beginnings = ir_scatter(OP_SCATTER_ADD, none, ir_scalar(none, 1), 0, 1, &firsts);
    value items = ir_plus(ir_cumulative(OP_CUMULATIVE_SUM, beginnings, 0), -1);
    items = span(items, dim_constant(g->dims, 0), total);
    value earlier = ir_multiply(ir_gather(firsts, 0, 1, &items), ir_size(g, dim_plus(outer, -1)));
    value within = ir_multiply(positions_along(g, outer, 0, 2), ir_gather(lengths, 0, 1, &items));
    value sources = ir_add(ir_add(earlier, ir_iota(g, total)), within);
    value rows = reshaped(elements, dim_multiply(outer, total),
                          shape_product(g, joined, axis + 1, joined->rank));
    return ir_reshape(ir_gather(rows, 0, 1, &sources), joined);
}

static value join_ragged(const call *c, value sequence, bool stacks)
{
    value elements = operand(sequence, RAGGED_ELEMENTS);
    value entries = operand(sequence, RAGGED_TABLE);
    const value statistics[] = {ir_reduce(OP_REDUCE_MINIMUM, entries, axis_bit(0)),
                                ir_reduce(OP_REDUCE_MAXIMUM, entries, axis_bit(0)),
                                ir_reduce(OP_REDUCE_SUM, entries, axis_bit(0))};
    dim found[3 * ITEM_COLUMN_COUNT];
    if (!force_entries(c, ir_concat(3, statistics, 0), found, COUNT_OF(found))) {
        return &c->graph->invalid;
    }
    const dim *highest = found + ITEM_COLUMN_COUNT;
    const dim *sums = highest + ITEM_COLUMN_COUNT;
    shape joined = shape_in_entry(c, found);
    const int axis = stacks ? -1 : axis_attribute(c, "axis", 0, joined.rank);
    for (int i = ITEM_RANK; i < ITEM_SIZES + joined.rank; i++) {
        if ((stacks || i != ITEM_SIZES + axis) && !dim_equal(found[i], highest[i])) {
            return NULL;
        }
    }
    if (stacks) {
        shape rows = {1, {sequence_length(sequence)}};
        for (int i = 0; i < joined.rank; i++) {
            shape_append(c->graph, &rows, joined.sizes[i]);
        }
        return join_rows(c, ir_reshape(elements, &rows), true);
    }
    joined.sizes[axis] = sums[ITEM_SIZES + axis];
    return dim_is(shape_product(c->graph, &joined, 0, axis), 1)
               ? ir_reshape(elements, &joined)
               : interleave(elements, ir_pick(entries, 1, ITEM_SIZES + axis), &joined, axis);
}

value compact_join(const call *c, value sequence, bool stacks)
{
    return is_sequence_of_rows(sequence) ? join_rows(c, operand(sequence, 0), stacks)
                                         : join_ragged(c, sequence, stacks);
}
