#include "onnx/trace/call.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/tensor/types.h"
#include "onnx/load/tensor_proto.h"

value nonempty_input(const call *c, int index)
{
    value x = input(c, index);
    return x && !dim_is(element_count(x), 0) ? x : NULL;
}

void set_output(const call *c, int index, value x)
{
    if (index < c->output_count) {
        c->outputs[index] = x;
    }
}

call standard_call(const call *c, const char *name, int count, const value *inputs)
{
    call inner = *c;
    inner.row = operator_find("", name);
    inner.opset = LATEST_OPSET;
    inner.input_count = count;
    inner.inputs = inputs;
    inner.output_count = 1;
    return inner;
}

value build_standard(const call *c, const char *name, int count, const value *inputs)
{
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    call inner = standard_call(c, name, count, inputs);
    return inner.row->build(&inner);
}

/* ---- Attributes ---- */

const attribute *find_attribute(const call *c, const char *name)
{
    return attribute_find(c->attributes, name);
}

const attribute *nonempty_attribute(const call *c, const char *name)
{
    const attribute *given = find_attribute(c, name);
    bool is_empty = given && (given->string ? !given->string[0] : given->count == 0);
    return is_empty ? NULL : given;
}

int64_t integer_attribute(const call *c, const char *name, int64_t fallback)
{
    const attribute *given = find_attribute(c, name);
    return given ? given->integers[0] : fallback;
}

double floating_attribute(const call *c, const char *name, float fallback)
{
    const attribute *given = find_attribute(c, name);
    return given ? given->floats[0] : fallback;
}

bool flag_attribute(const call *c, const char *name, bool fallback)
{
    return integer_attribute(c, name, fallback) != 0;
}

int axis_attribute(const call *c, const char *name, int64_t fallback, int rank)
{
    return ir_axis(c->graph, integer_attribute(c, name, fallback), rank);
}

onr_type type_attribute(const call *c, const char *name, onr_type fallback)
{
    return checked_type(c, integer_attribute(c, name, fallback));
}

onr_type checked_type(const call *c, int64_t type)
{
    onr_status status = check_element_type(type);
    if (status != ONR_OK) {
        graph_fail_with(c->graph, status, "%s", onr_last_error());
        return ONR_TYPE_FLOAT32;
    }
    return (onr_type)type;
}

int64_t positive_attribute(const call *c, const char *name, int64_t fallback)
{
    int64_t number = integer_attribute(c, name, fallback);
    if (number < 1 || number > INT32_MAX) {
        graph_fail(c->graph, "%s must be positive and below 2^31, but is %" PRId64, name, number);
        return 1;
    }
    return number;
}

int choice_attribute(const call *c, const char *name, const char *const *choices)
{
    const attribute *given = find_attribute(c, name);
    for (int i = 0; choices[i]; i++) {
        if (!given || strcmp(given->string, choices[i]) == 0) {
            return i;
        }
    }
    text known = {0};
    for (int i = 0; choices[i]; i++) {
        text_print(&known, "%s%s", i ? ", " : "", choices[i]);
    }
    graph_fail(c->graph, "%s is \"%.100s\", which is not one of %s", name,
               given ? given->string : "", text_string(&known));
    text_free(&known);
    return 0;
}

/* ---- Integers that decide shapes ---- */

/* Returns the count, or -1 if the argument is not given. */
static int read_sizes(const call *c, const char *name, int index, dim *sizes, int capacity)
{
    const attribute *given = find_attribute(c, name);
    if (!given) {
        return input(c, index) ? trace_force_sizes(c->trace, input(c, index), sizes, capacity) : -1;
    }
    if (given->count > capacity) {
        graph_fail(c->graph, "%s has %d entries, but at most %d fit", name, given->count, capacity);
        return 0;
    }
    for (int i = 0; i < given->count; i++) {
        sizes[i] = constant_size(c, given->integers[i]);
    }
    return given->count;
}

size_list sizes_argument(const call *c, const char *name, int index)
{
    size_list list = {0};
    int count = read_sizes(c, name, index, list.items, COUNT_OF(list.items));
    list.is_given = count >= 0;
    list.count = list.is_given ? count : 0;
    return list;
}

bool exact_sizes_argument(const call *c, const char *name, int index, int count, dim *sizes)
{
    int found = read_sizes(c, name, index, sizes, count);
    if (found != count) {
        graph_fail(c->graph, "%s needs %d entries, but has %d", name, count, found < 0 ? 0 : found);
    }
    return !graph_has_failed(c->graph);
}

axis_list axes_argument(const call *c, const char *name, int index, int rank)
{
    size_list given = sizes_argument(c, name, index);
    return resolve_axes(c, &given, rank);
}

axis_set axis_set_argument(const call *c, const char *name, int index, int rank)
{
    size_list given = sizes_argument(c, name, index);
    axis_set axes = 0;
    for (int i = 0; i < given.count; i++) {
        axes |= axis_bit(ir_axis(c->graph, dim_value(given.items[i]), rank));
    }
    return axes;
}

axis_list resolve_axes(const call *c, const size_list *given, int rank)
{
    axis_list axes = {.is_given = given->is_given};
    for (int i = 0; i < given->count; i++) {
        int axis = ir_axis(c->graph, dim_value(given->items[i]), rank);
        if (axes.set & axis_bit(axis)) {
            graph_fail(c->graph, "axis %d is named twice", axis);
            break;
        }
        axes.items[axes.count++] = axis;
        axes.set |= axis_bit(axis);
    }
    return axes;
}

axis_list leading_axes(int count)
{
    axis_list axes = {0};
    for (; axes.count < count && axes.count < MAX_RANK; axes.count++) {
        axes.items[axes.count] = axes.count;
        axes.set |= axis_bit(axes.count);
    }
    return axes;
}

shape shape_argument(const call *c, int index)
{
    size_list sizes = sizes_argument(c, "shape", index);
    shape s = {0};
    for (int i = 0; i < sizes.count; i++) {
        if (dim_is_negative(sizes.items[i])) {
            graph_fail(c->graph, "the shape has the negative size %" PRId64,
                       sizes.items[i]->present);
        }
        shape_append(c->graph, &s, sizes.items[i]);
    }
    return s;
}

dim size_of_scalar(const call *c, value x)
{
    dim size = constant_size(c, 1);
    trace_force_sizes(c->trace, as_scalar(x), &size, 1);
    return size;
}

/* ---- Small builders and checks ---- */

dim constant_size(const call *c, int64_t number)
{
    return dim_constant(c->graph->dims, number);
}

bool require_rank(value x, const char *what, int lowest, int highest)
{
    int rank = x->shape.rank;
    if (rank < lowest || rank > highest) {
        const char *bound = rank < lowest ? "at least " : "at most ";
        graph_fail(x->graph, "%s must have rank %s%d, but is %s", what,
                   lowest == highest ? "" : bound, rank < lowest ? lowest : highest,
                   shape_text(&x->shape).characters);
    }
    return !graph_has_failed(x->graph);
}

bool require_broadcasts_to(value x, const char *what, const shape *target)
{
    int offset = target->rank - x->shape.rank;
    bool fits = offset >= 0;
    for (int axis = 0; fits && axis < x->shape.rank; axis++) {
        dim size = x->shape.sizes[axis];
        fits = dim_is_always(size, 1) || dim_equal(size, target->sizes[offset + axis]) ||
               dim_is(size, 1);
    }
    if (!fits) {
        graph_fail(x->graph, "%s is %s, which does not broadcast to %s", what,
                   shape_text(&x->shape).characters, shape_text(target).characters);
    }
    return !graph_has_failed(x->graph);
}

bool require_one_each(value x, const char *what, dim count, const char *things)
{
    if (x->shape.rank != 1 || !dim_equal(x->shape.sizes[0], count)) {
        graph_fail(x->graph, "%s is %s, but there are %" PRId64 " %s", what,
                   shape_text(&x->shape).characters, count->present, things);
    }
    return !graph_has_failed(x->graph);
}

value as_scalar(value x)
{
    if (!dim_is(element_count(x), 1)) {
        return graph_fail(x->graph, "a single value is needed, but the input is %s",
                          shape_text(&x->shape).characters);
    }
    return ir_reshape(x, &(shape){0});
}

value as_indices(value x)
{
    if (!type_is_integer(x->type)) {
        return graph_fail(x->graph, "indices must be integers, not %s", onr_type_name(x->type));
    }
    return ir_cast(x, ONR_TYPE_INT64);
}

value without_wraparound(value indices, dim size)
{
    value is_negative = ir_binary(OP_LESS, indices, ir_scalar(indices, 0));
    return ir_where(is_negative, ir_size(indices->graph, dim_plus(dim_times(size, -1), -1)),
                    indices);
}

value reshape_to_sizes(value x, int rank, const dim *sizes)
{
    shape target = {0};
    for (int axis = 0; axis < rank; axis++) {
        shape_append(x->graph, &target, sizes[axis]);
    }
    return ir_reshape(x, &target);
}

value flatten(value x, int axis)
{
    return reshaped(x, shape_product(x->graph, &x->shape, 0, axis),
                    shape_product(x->graph, &x->shape, axis, x->shape.rank));
}

value align_at_axis(value x, int axis, int rank)
{
    return ir_unsqueeze(x, axes_between(x->shape.rank, rank - axis));
}

value positions_along(graph *g, dim count, int axis, int rank)
{
    return align_at_axis(ir_iota(g, count), axis, rank);
}

value per_channel(value vector, const char *what, value x)
{
    if (!require_one_each(vector, what, x->shape.sizes[1], "channels")) {
        return &x->graph->invalid;
    }
    return align_at_axis(vector, 1, x->shape.rank);
}

/* These two look at the present sizes and record no guard. Either outcome leads to a correct graph,
 * with guards of its own, so parts that do fit need no separate plan when they are empty. */
static bool is_empty_now(value x)
{
    return element_count(x)->present == 0;
}

static bool fits_now(const shape *part, const shape *whole, int axis)
{
    bool fits = part->rank == whole->rank;
    for (int i = 0; fits && i < part->rank; i++) {
        fits = i == axis || part->sizes[i]->present == whole->sizes[i]->present;
    }
    return fits;
}

value concat_any_empty(const call *c, int count, const value *parts, int64_t axis)
{
    value model = parts[0];
    for (int i = 1; i < count && is_empty_now(model); i++) {
        model = is_empty_now(parts[i]) ? model : parts[i];
    }
    int along = ir_axis(c->graph, axis, model->shape.rank);
    value *kept = call_allocate(c, (size_t)count, sizeof *kept);
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    int kept_count = 0;
    for (int i = 0; i < count; i++) {
        const shape *s = &parts[i]->shape;
        if (fits_now(s, &model->shape, along) || parts[i]->type != model->type ||
            !dim_is(along < s->rank ? s->sizes[along] : element_count(parts[i]), 0)) {
            kept[kept_count++] = parts[i];
        }
    }
    if (kept_count < count) {
        /* Which shape an empty result has depends on this. */
        (void)dim_is(element_count(model), 0);
    }
    return ir_concat(kept_count, kept, along);
}

value diagonal_numbers(value x)
{
    if (!require_rank(x, "the input", 2, MAX_RANK)) {
        return &x->graph->invalid;
    }
    const dim *sizes = x->shape.sizes + x->shape.rank - 2;
    return ir_subtract(ir_iota(x->graph, sizes[1]), positions_along(x->graph, sizes[0], 0, 2));
}

value widened(value x)
{
    if (compact_format_of(x->type)) {
        return ir_cast(x, ONR_TYPE_FLOAT32);
    }
    return type_is_integer(x->type) ? ir_cast(x, ONR_TYPE_FLOAT64) : ir_widen(x);
}

void element_indices(value chosen, int axis, value indices[MAX_RANK])
{
    int rank = chosen->shape.rank;
    indices[0] = chosen;
    for (int i = 0; i < rank; i++) {
        indices[i] =
            i == axis ? chosen : positions_along(chosen->graph, chosen->shape.sizes[i], i, rank);
    }
}

value gather_along(value x, value chosen, int axis)
{
    if (!require_rank(chosen, "the indices", x->shape.rank, x->shape.rank)) {
        return &x->graph->invalid;
    }
    value indices[MAX_RANK];
    element_indices(chosen, axis, indices);
    return ir_gather(x, 0, x->shape.rank, indices);
}

value root_of_sum(value sum, double p)
{
    value is_zero = ir_binary(OP_EQUAL, sum, ir_scalar(sum, 0));
    value safe = ir_where(is_zero, ir_scalar(sum, 1), sum);
    value root =
        p == 2 ? ir_unary(OP_SQRT, safe) : ir_binary(OP_POWER, safe, ir_scalar(sum, 1 / p));
    return ir_where(is_zero, ir_scalar(sum, 0), root);
}

value clamp(value x, value low, value high)
{
    return ir_binary(OP_MINIMUM, ir_binary(OP_MAXIMUM, x, low), high);
}

value clamp_to_type(value x, onr_type type)
{
    const compact_format *format = compact_format_of(type);
    if (format) {
        return clamp(x, ir_scalar(x, format->lowest), ir_scalar(x, format->highest));
    }
    const double count = ldexp(1, type_bits(type));
    const double lowest = type_is_unsigned(type) ? 0 : -count / 2;
    return clamp(x, ir_scalar(x, lowest), ir_scalar(x, lowest + count - 1));
}
