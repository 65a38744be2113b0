/* The operators on sequences and optionals. Containers exist only while tracing, so these compute
 * nothing. */
#include <inttypes.h>

#include "base/tensor/types.h"
#include "graph/ops/container.h"
#include "graph/walk.h"
#include "onnx/trace/call.h"

typedef struct sequence {
    int count;
    const value *items;
} sequence;

/* Empty, with the graph failed, if x is anything else. */
static sequence items_of(value x)
{
    x = ir_expand_sequence(x);
    if (x->type != ONR_TYPE_SEQUENCE || is_maps_of_rows(x)) {
        graph_fail(x->graph, "expected a sequence of tensors, not %s",
                   is_maps_of_rows(x) ? "of maps" : onr_type_name(x->type));
        return (sequence){0};
    }
    return (sequence){x->is.operand_count, x->is.operands};
}

/* NULL unless the first input is a sequence of rows. */
static value rows_argument(const call *c)
{
    return is_sequence_of_rows(input(c, 0)) ? operand(input(c, 0), 0) : NULL;
}

static value sequence_of(const call *c, int count, const value *items)
{
    for (int i = 0; i < count && !graph_has_failed(c->graph); i++) {
        require_tensor(items[i]);
    }
    return ir_container(c->graph, ONR_TYPE_SEQUENCE, count, items);
}

/* Input `index` as a position from 0 up to `last`, which is also the default. Negative ones count
 * back from `count`. */
static int position_argument(const call *c, int index, int count, int last)
{
    int64_t position = input(c, index) ? dim_value(size_of_scalar(c, input(c, index))) : last;
    if (position < -count || position > last || last < 0) {
        graph_fail_with(c->graph, ONR_ERROR_INPUT,
                        "position %" PRId64 " is out of range for a sequence of %d", position,
                        count);
        return 0;
    }
    return (int)(position < 0 ? position + count : position);
}

/* ---- Sequences ---- */

static value sequence_construct(const call *c)
{
    return sequence_of(c, c->input_count, c->inputs);
}

static value sequence_length(const call *c)
{
    value rows = rows_argument(c);
    return ir_size(c->graph,
                   rows ? rows->shape.sizes[0] : constant_size(c, items_of(input(c, 0)).count));
}

static value sequence_at(const call *c)
{
    if (rows_argument(c)) {
        return ir_gather(rows_argument(c), 0, 1, &(value){as_indices(as_scalar(input(c, 1)))});
    }
    sequence s = items_of(input(c, 0));
    int position = position_argument(c, 1, s.count, s.count - 1);
    return position < s.count ? s.items[position] : &c->graph->invalid;
}

/* Inserts `added`, or if that is NULL erases an item. */
static value spliced(const call *c, sequence s, int position, value added)
{
    const int rest = added ? position : position + 1;
    value_list items = {0};
    if (!graph_has_failed(c->graph)) {
        value_list_extend(&items, s.items, (size_t)position);
        value_list_extend(&items, &added, added != NULL);
        value_list_extend(&items, s.items + rest, (size_t)(s.count - rest));
    }
    value result = sequence_of(c, (int)items.count, items.items);
    array_free(&items);
    return result;
}

static value sequence_insert(const call *c)
{
    sequence s = items_of(input(c, 0));
    return spliced(c, s, position_argument(c, 2, s.count, s.count), input(c, 1));
}

static value sequence_erase(const call *c)
{
    sequence s = items_of(input(c, 0));
    return spliced(c, s, position_argument(c, 1, s.count, s.count - 1), NULL);
}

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

static value concat_from_sequence(const call *c)
{
    const bool stacks = flag_attribute(c, "new_axis", false);
    if (rows_argument(c) && !dim_is(rows_argument(c)->shape.sizes[0], 0)) {
        return join_rows(c, rows_argument(c), stacks);
    }
    sequence s = items_of(input(c, 0));
    if (s.count == 0) {
        return graph_fail_with(c->graph, ONR_ERROR_INPUT, "the sequence is empty");
    }
    const int axis = axis_attribute(c, "axis", 0, s.items[0]->shape.rank + stacks);
    value *parts = call_allocate(c, (size_t)s.count, sizeof(value));
    for (int i = 0; parts && i < s.count; i++) {
        parts[i] = stacks ? ir_unsqueeze(s.items[i], axis_bit(axis)) : s.items[i];
    }
    return parts ? concat_any_empty(c, s.count, parts, axis) : &c->graph->invalid;
}

/* Sets the length of each part, and returns their count. */
static int split_lengths(const call *c, dim size, dim **lengths)
{
    value split = input(c, 1);
    const bool is_listed = split->shape.rank > 0;
    dim each = !is_listed ? size_of_scalar(c, split) : constant_size(c, 1);
    if (dim_less(each, constant_size(c, 1))) {
        graph_fail(c->graph, "split must be positive, not %" PRId64, each->present);
        return 0;
    }
    const int count =
        expanded_item_count(c->graph, is_listed ? element_count(split) : dim_divide_up(size, each));
    *lengths = call_allocate(c, (size_t)count, sizeof(dim));
    if (*lengths && is_listed) {
        return trace_force_sizes(c->trace, split, *lengths, count);
    }
    for (int i = 0; *lengths && i < count; i++) {
        (*lengths)[i] = i + 1 < count ? each : dim_subtract(size, dim_times(each, i));
    }
    return *lengths ? count : 0;
}

static bool splits_into_ones(value split, dim size)
{
    return !split || (type_is_integer(split->type) && ir_is_uniformly(split, 1) &&
                      (split->shape.rank == 0 || dim_equal(element_count(split), size)));
}

static value split_to_sequence(const call *c)
{
    value x = input(c, 0);
    const int axis = axis_attribute(c, "axis", 0, x->shape.rank);
    if (splits_into_ones(input(c, 1), x->shape.sizes[axis])) {
        const bool keeps_axis = input(c, 1) || flag_attribute(c, "keepdims", true);
        value rows = ir_move_axis(x, axis, 0);
        return ir_sequence_of_rows(keeps_axis ? ir_unsqueeze(rows, axis_bit(axis + 1)) : rows);
    }
    dim *lengths = NULL;
    const int count = split_lengths(c, x->shape.sizes[axis], &lengths);
    value *parts = call_allocate(c, (size_t)count, sizeof(value));
    dim start = constant_size(c, 0);
    for (int i = 0; parts && i < count; i++) {
        parts[i] = ir_slice(x, axis, start, lengths[i], 1);
        start = dim_add(start, lengths[i]);
    }
    if (!dim_equal(start, x->shape.sizes[axis])) {
        return graph_fail(c->graph, "the parts add up to %" PRId64 ", but the axis has %" PRId64,
                          start->present, x->shape.sizes[axis]->present);
    }
    return sequence_of(c, count, parts);
}

/* A sequence gives one item to each call of the body, and a tensor gives itself. */
static value mapped_argument(value x, int index, int count)
{
    if (!is_container(x)) {
        return x;
    }
    sequence s = items_of(x);
    if (s.count != count) {
        return graph_fail_with(x->graph, ONR_ERROR_INPUT, "the sequences have %d and %d items",
                               count, s.count);
    }
    return s.items[index];
}

static value sequence_map(const call *c)
{
    const onnx_graph *body = find_attribute(c, "body")->graph;
    if (body->input_count != c->input_count || body->output_count != c->output_count) {
        return graph_fail(c->graph,
                          "the body has %d inputs and %d outputs, but must have %d and %d",
                          body->input_count, body->output_count, c->input_count, c->output_count);
    }
    const int count = items_of(input(c, 0)).count;
    value *given = call_allocate(c, (size_t)c->input_count, sizeof(value));
    value *arguments = call_allocate(c, (size_t)c->input_count, sizeof(value));
    value *items = call_allocate(c, (size_t)count * (size_t)c->output_count, sizeof(value));
    if (!given || !arguments || !items) {
        return &c->graph->invalid;
    }
    for (int j = 0; j < c->input_count; j++) {
        given[j] = ir_expand_sequence(c->inputs[j]);
    }
    for (int i = 0; i < count && !graph_has_failed(c->graph); i++) {
        for (int j = 0; j < c->input_count; j++) {
            arguments[j] = mapped_argument(given[j], i, count);
        }
        trace_iteration(c, body, ir_integer(c->graph, ONR_TYPE_INT64, i), arguments, c->outputs);
        for (int j = 0; j < c->output_count; j++) {
            value y = c->outputs[j];
            items[(size_t)j * count + i] =
                y ? y : graph_fail(c->graph, "the body gives no output %d", j);
        }
    }
    for (int j = 0; j < c->output_count; j++) {
        c->outputs[j] = sequence_of(c, count, &items[(size_t)j * count]);
    }
    return c->outputs[0];
}

/* ---- Optionals ---- */

static value optional(const call *c)
{
    return ir_container(c->graph, ONR_TYPE_OPTIONAL, input(c, 0) != NULL, c->inputs);
}

/* Anything but an optional is its own element. NULL if there is none. */
static value element_of(value x)
{
    if (!x || x->type != ONR_TYPE_OPTIONAL) {
        return x;
    }
    return x->is.operand_count > 0 ? operand(x, 0) : NULL;
}

static value optional_has_element(const call *c)
{
    return ir_integer(c->graph, ONR_TYPE_BOOL, element_of(input(c, 0)) != NULL);
}

static value optional_get_element(const call *c)
{
    value element = element_of(input(c, 0));
    return element ? element : graph_fail_with(c->graph, ONR_ERROR_INPUT, "the optional is empty");
}

#define ON_CONTAINERS(name, since, fewest, most, builder) \
    OPERATOR(name, since, ANY_TYPE, fewest, most, builder), .takes_containers = true

const operator_row container_operators[] = {
    {ON_CONTAINERS("ConcatFromSequence", 11, 1, 1, concat_from_sequence),
     ATTRIBUTES(INT("axis", REQUIRED), INT("new_axis"))},
    {ON_CONTAINERS("Optional", 15, 0, 1, optional),
     ATTRIBUTES({.type = ATTRIBUTE_TYPE, .name = "type"})},
    {ON_CONTAINERS("OptionalGetElement", 15, 1, 1, optional_get_element)},
    {ON_CONTAINERS("OptionalHasElement", 15, 0, 1, optional_has_element), NO_DERIVATIVE},
    {ON_CONTAINERS("SequenceAt", 11, 2, 2, sequence_at)},
    {OPERATOR("SequenceConstruct", 11, ANY_TYPE, 1, MANY, sequence_construct)},
    {OPERATOR("SequenceEmpty", 11, ANY_TYPE, 0, 0, sequence_construct), ATTRIBUTES(INT("dtype"))},
    {ON_CONTAINERS("SequenceErase", 11, 1, 2, sequence_erase)},
    {ON_CONTAINERS("SequenceInsert", 11, 2, 3, sequence_insert)},
    {ON_CONTAINERS("SequenceLength", 11, 1, 1, sequence_length), NO_DERIVATIVE},
    {ON_CONTAINERS("SequenceMap", 17, 1, MANY, sequence_map), .extra_outputs = MANY,
     ATTRIBUTES(GRAPH("body", REQUIRED))},
    {OPERATOR("SplitToSequence", 11, ANY_TYPE, 1, 2, split_to_sequence),
     ATTRIBUTES(INT("axis"), INT("keepdims"))},
    {0},
};
