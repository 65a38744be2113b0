/* The operators on sequences and optionals. Containers exist only while tracing, so these compute
 * nothing, unless a sequence is compact. */
#include <inttypes.h>

#include "base/tensor/types.h"
#include "onnx/ops/control/compact.h"
#include "onnx/trace/repeat.h"
#include "onnx/trace/subgraphs.h"

typedef struct sequence {
    int count;
    const value *items;
} sequence;

static bool require_sequence(value x)
{
    if (x->type != ONR_TYPE_SEQUENCE || is_maps_of_rows(x)) {
        graph_fail(x->graph, "expected a sequence of tensors, not %s",
                   is_maps_of_rows(x) ? "of maps" : onr_type_name(x->type));
    }
    return !graph_has_failed(x->graph);
}

/* Empty, with the graph failed, if x is anything else. */
static sequence items_of(const call *c, value x)
{
    x = expand_sequence(c, x);
    return require_sequence(x) ? (sequence){x->is.operand_count, x->is.operands} : (sequence){0};
}

static value sequence_of(const call *c, int count, const value *items)
{
    for (int i = 0; i < count && !graph_has_failed(c->graph); i++) {
        require_tensor(items[i]);
    }
    return ir_container(c->graph, ONR_TYPE_SEQUENCE, count, items);
}

/* Input `index` as a position in the sequence that is the first input. Negative ones count back
 * from its length, which is itself a position only for inserting. The default is the last. */
static dim position_argument(const call *c, int index, bool inserts)
{
    if (!require_sequence(input(c, 0))) {
        return constant_size(c, 0);
    }
    dim length = sequence_length(input(c, 0));
    dim last = dim_plus(length, inserts - 1);
    dim position = input(c, index) ? size_of_scalar(c, input(c, index)) : last;
    if (dim_less(position, dim_times(length, -1)) || dim_less(last, position) ||
        dim_is_negative(last)) {
        graph_fail_with(c->graph, ONR_ERROR_INPUT,
                        "position %" PRId64 " is out of range for a sequence of %" PRId64,
                        position->present, length->present);
        return constant_size(c, 0);
    }
    return dim_is_negative(position) ? dim_add(position, length) : position;
}

/* ---- Sequences ---- */

static value sequence_construct(const call *c)
{
    return sequence_of(c, c->input_count, c->inputs);
}

static value length_of_sequence(const call *c)
{
    return require_sequence(input(c, 0)) ? ir_size(c->graph, sequence_length(input(c, 0)))
                                         : &c->graph->invalid;
}

static value sequence_at(const call *c)
{
    /* A gather needs no value of the position, which in an open loop has none. */
    value x = is_inside_a_loop(input(c, 1)) ? ir_compact_sequence(input(c, 0)) : input(c, 0);
    if (is_sequence_of_rows(x)) {
        return ir_gather(operand(x, 0), 0, 1, &(value){as_indices(as_scalar(input(c, 1)))});
    }
    dim position = position_argument(c, 1, false);
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    return is_compact_sequence(x) ? compact_item(c, x, position)
                                  : operand(x, (int)dim_value(position));
}

/* Inserts `added`, or if that is NULL erases an item. */
static value spliced(const call *c, dim position, value added)
{
    value x = input(c, 0);
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    if (is_compact_sequence(x)) {
        return added && dim_equal(position, sequence_length(x))
                   ? ir_sequence_append(x, added)
                   : compact_splice(c, x, position, added);
    }
    const int kept = (int)dim_value(position);
    const int rest = added ? kept : kept + 1;
    value_list items = {0};
    value_list_extend(&items, x->is.operands, (size_t)kept);
    value_list_extend(&items, &added, added != NULL);
    value_list_extend(&items, x->is.operands + rest, (size_t)(x->is.operand_count - rest));
    value result = sequence_of(c, (int)items.count, items.items);
    array_free(&items);
    return result;
}

static value sequence_insert(const call *c)
{
    return spliced(c, position_argument(c, 2, true), input(c, 1));
}

static value sequence_erase(const call *c)
{
    return spliced(c, position_argument(c, 1, false), NULL);
}

static value concat_from_sequence(const call *c)
{
    const bool stacks = flag_attribute(c, "new_axis", false);
    value x = input(c, 0);
    value joined = is_compact_sequence(x) && !dim_is(sequence_length(x), 0)
                       ? compact_join(c, x, stacks)
                       : NULL;
    if (joined) {
        return joined;
    }
    sequence s = items_of(c, x);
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

/* `each` is NULL if the lengths are listed. Sets the length of each part, and returns their
 * count. */
static int split_lengths(const call *c, dim size, dim each, dim **lengths)
{
    value split = input(c, 1);
    const int count =
        expanded_item_count(c->graph, each ? dim_divide_up(size, each) : element_count(split));
    *lengths = call_allocate(c, (size_t)count, sizeof(dim));
    if (*lengths && !each) {
        return trace_force_sizes(c->trace, split, *lengths, count);
    }
    for (int i = 0; *lengths && i < count; i++) {
        (*lengths)[i] = i + 1 < count ? each : dim_subtract(size, dim_times(each, i));
    }
    return *lengths ? count : 0;
}

static value split_evenly(value x, int axis, dim count, dim each)
{
    shape parted = {0};
    for (int i = 0; i < x->shape.rank; i++) {
        if (i == axis) {
            shape_append(x->graph, &parted, count);
        }
        shape_append(x->graph, &parted, i == axis ? each : x->shape.sizes[i]);
    }
    return ir_sequence_of_rows(ir_move_axis(ir_reshape(x, &parted), axis, 0));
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
    dim size = x->shape.sizes[axis];
    dim each = input(c, 1)->shape.rank == 0 ? size_of_scalar(c, input(c, 1)) : NULL;
    if (each && dim_less(each, constant_size(c, 1))) {
        return graph_fail(c->graph, "split must be positive, not %" PRId64, each->present);
    }
    dim whole_parts = each && x->shape.rank < MAX_RANK ? dim_divide_down(size, each) : NULL;
    if (whole_parts && dim_equal(dim_multiply(whole_parts, each), size)) {
        return split_evenly(x, axis, whole_parts, each);
    }
    dim *lengths = NULL;
    const int count = split_lengths(c, size, each, &lengths);
    value *parts = call_allocate(c, (size_t)count, sizeof(value));
    dim start = constant_size(c, 0);
    for (int i = 0; parts && i < count; i++) {
        parts[i] = ir_slice(x, axis, start, lengths[i], 1);
        start = dim_add(start, lengths[i]);
    }
    if (!dim_equal(start, size)) {
        return graph_fail(c->graph, "the parts add up to %" PRId64 ", but the axis has %" PRId64,
                          start->present, size->present);
    }
    return sequence_of(c, count, parts);
}

/* A sequence gives one item to each call of the body, and a tensor gives itself. */
static value mapped_argument(const call *c, value x, int index, int count)
{
    if (!is_container(x)) {
        return x;
    }
    sequence s = items_of(c, x);
    if (s.count != count) {
        return graph_fail_with(x->graph, ONR_ERROR_INPUT, "the sequences have %d and %d items",
                               count, s.count);
    }
    return s.items[index];
}

/* Whether each sequence is one of rows, and all have one length. */
static bool maps_rows(const call *c)
{
    bool does = is_sequence_of_rows(input(c, 0));
    for (int i = 1; does && i < c->input_count; i++) {
        value x = input(c, i);
        does = !is_container(x) || (is_sequence_of_rows(x) &&
                                    dim_equal(sequence_length(x), sequence_length(input(c, 0))));
    }
    return does;
}

static value map_rows(const call *c, const onnx_graph *body)
{
    value *scanned = call_allocate(c, (size_t)c->input_count, sizeof(value));
    bool *is_whole = call_allocate(c, (size_t)c->input_count, sizeof(bool));
    if (!scanned || !is_whole) {
        return &c->graph->invalid;
    }
    for (int i = 0; i < c->input_count; i++) {
        is_whole[i] = !is_container(input(c, i));
        scanned[i] = is_whole[i] ? input(c, i) : operand(input(c, i), 0);
    }
    repeat(&(repetition){c, body, sequence_length(input(c, 0)), .scanned_count = c->input_count,
                         .stack_count = c->output_count, .list_count = c->output_count,
                         .scanned = scanned, .is_whole = is_whole},
           c->outputs);
    return c->outputs[0];
}

static value sequence_map(const call *c)
{
    const onnx_graph *body = find_attribute(c, "body")->graph;
    if (body->input_count != c->input_count || body->output_count != c->output_count) {
        return graph_fail(c->graph,
                          "the body has %d inputs and %d outputs, but must have %d and %d",
                          body->input_count, body->output_count, c->input_count, c->output_count);
    }
    if (maps_rows(c)) {
        return map_rows(c, body);
    }
    const int count = items_of(c, input(c, 0)).count;
    value *given = call_allocate(c, (size_t)c->input_count, sizeof(value));
    value *arguments = call_allocate(c, (size_t)c->input_count, sizeof(value));
    value *items = call_allocate(c, (size_t)count * (size_t)c->output_count, sizeof(value));
    if (!given || !arguments || !items) {
        return &c->graph->invalid;
    }
    for (int j = 0; j < c->input_count; j++) {
        given[j] = expand_sequence(c, c->inputs[j]);
    }
    for (int i = 0; i < count && !graph_has_failed(c->graph); i++) {
        for (int j = 0; j < c->input_count; j++) {
            arguments[j] = mapped_argument(c, given[j], i, count);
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
    {ON_CONTAINERS("SequenceLength", 11, 1, 1, length_of_sequence), NO_DERIVATIVE},
    {ON_CONTAINERS("SequenceMap", 17, 1, MANY, sequence_map), .extra_outputs = MANY,
     ATTRIBUTES(GRAPH("body", REQUIRED))},
    {OPERATOR("SplitToSequence", 11, ANY_TYPE, 1, 2, split_to_sequence),
     ATTRIBUTES(INT("axis"), INT("keepdims"))},
    {0},
};
