/* Einsum. The operands are taken from left to right, and each contraction is one matmul. */
#include <inttypes.h>
#include <string.h>

#include "onnx/trace/call.h"

/* A label is a letter, numbered in ASCII order, or an axis under the ellipsis. Those are numbered
 * so that the last of them is the last label in every term, which aligns them for broadcasting. */
static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

enum {
    LETTER_COUNT = sizeof letters - 1,
    LABEL_COUNT = LETTER_COUNT + MAX_RANK
};

typedef uint64_t label_set;
_Static_assert(LABEL_COUNT <= 64, "a label_set has a bit for each label");

#define EVERY_LABEL UINT64_MAX
#define ELLIPSIS_LABELS (EVERY_LABEL << LETTER_COUNT)

typedef struct label_list {
    int count;
    int items[LABEL_COUNT];
    label_set set;
} label_list;

/* A tensor with a label for each axis. */
typedef struct term {
    value x;
    label_list labels;
    label_set wanted_later; /* By the terms that follow it, or by the output. */
} term;

static label_set label_bit(int label)
{
    return (label_set)1 << label;
}

/* A list too long to hold is longer than any rank, so it is refused all the same. */
static void add_label(label_list *list, int label)
{
    if (list->count < LABEL_COUNT) {
        list->items[list->count++] = label;
        list->set |= label_bit(label);
    }
}

/* Adds those of `source` that are among `chosen`, in their order. */
static void add_labels(label_list *list, const label_list *source, label_set chosen)
{
    for (int i = 0; i < source->count; i++) {
        if (chosen & label_bit(source->items[i])) {
            add_label(list, source->items[i]);
        }
    }
}

static void add_in_order(label_list *list, label_set chosen)
{
    for (int label = 0; label < LABEL_COUNT; label++) {
        if (chosen & label_bit(label)) {
            add_label(list, label);
        }
    }
}

static int first_axis_of(const label_list *list, int label)
{
    int axis = 0;
    while (axis < list->count && list->items[axis] != label) {
        axis++;
    }
    return axis;
}

/* ---- The equation ---- */

/* Reads up to a comma, an arrow or the end. The ellipsis stands for the labels in `ellipsis`. */
static label_list read_labels(graph *g, const char **cursor, label_set ellipsis)
{
    label_list list = {0};
    bool has_ellipsis = false;
    const char *at = *cursor;
    for (; *at && *at != ',' && strncmp(at, "->", 2) != 0; at++) {
        const char *letter = strchr(letters, *at);
        if (letter) {
            add_label(&list, (int)(letter - letters));
        } else if (strncmp(at, "...", 3) == 0 && !has_ellipsis) {
            add_in_order(&list, ellipsis);
            has_ellipsis = true;
            at += 2;
        } else if (*at != ' ') {
            graph_fail(g, "a term of the equation takes letters and one ellipsis, not \"%.20s\"",
                       at);
        }
    }
    *cursor = at;
    return list;
}

static term read_term(const call *c, const char **cursor, int index)
{
    value x = input(c, index);
    const char *start = *cursor;
    int unnamed = x->shape.rank - read_labels(c->graph, &start, 0).count;
    label_set ellipsis = 0;
    for (int i = 1; i <= unnamed; i++) {
        ellipsis |= label_bit(LABEL_COUNT - i);
    }
    term read = {.x = x, .labels = read_labels(c->graph, cursor, ellipsis)};
    if (read.labels.count != x->shape.rank) {
        graph_fail(c->graph, "the equation names %d axes of input %d, which is %s",
                   read.labels.count, index, shape_text(&x->shape).characters);
    }
    return read;
}

/* `rest` is what follows the terms of the inputs. */
static label_list read_output(const call *c, const char *rest, const term *terms)
{
    label_set seen = 0;
    label_set repeated = 0;
    for (int i = 0; i < c->input_count; i++) {
        for (int axis = 0; axis < terms[i].labels.count; axis++) {
            repeated |= seen & label_bit(terms[i].labels.items[axis]);
            seen |= label_bit(terms[i].labels.items[axis]);
        }
    }
    label_list output = {0};
    if (!*rest) {
        add_in_order(&output, seen & ELLIPSIS_LABELS);
        add_in_order(&output, seen & ~repeated & ~ELLIPSIS_LABELS);
        return output;
    }
    rest += strlen("->");
    output = read_labels(c->graph, &rest, seen & ELLIPSIS_LABELS);
    if (*rest) {
        graph_fail(c->graph, "the equation goes on after its output, with \"%.20s\"", rest);
    }
    for (int axis = 0; axis < output.count; axis++) {
        int label = output.items[axis];
        if (!(seen & label_bit(label))) {
            graph_fail(c->graph, "the output's label %c is in no input", letters[label]);
        } else if (first_axis_of(&output, label) != axis) {
            graph_fail(c->graph, "the output has the label %c twice", letters[label]);
        }
    }
    return output;
}

/* Sets a term for each input, and returns the labels of the output. */
static label_list read_equation(const call *c, term *terms)
{
    const char *cursor = find_attribute(c, "equation")->string;
    for (int i = 0; i < c->input_count; i++) {
        terms[i] = read_term(c, &cursor, i);
        bool has_more = *cursor == ',';
        if (has_more != (i + 1 < c->input_count)) {
            graph_fail(c->graph, "the equation has %s terms than the node has inputs",
                       has_more ? "more" : "fewer");
            return (label_list){0};
        }
        cursor += has_more;
    }
    return read_output(c, cursor, terms);
}

/* ---- One term. Each function does nothing once the graph has failed. ---- */

static bool has_failed(const term *t)
{
    return graph_has_failed(t->x->graph);
}

static axis_set axes_of(const term *t, label_set chosen)
{
    axis_set axes = 0;
    for (int axis = 0; !has_failed(t) && axis < t->labels.count; axis++) {
        axes |= chosen & label_bit(t->labels.items[axis]) ? axis_bit(axis) : 0;
    }
    return axes;
}

static dim size_of(const term *t, int label)
{
    return t->x->shape.sizes[has_failed(t) ? 0 : first_axis_of(&t->labels, label)];
}

/* The tensor with its axes in this order, and an axis of size 1 for each label that it lacks. */
static value arranged(const term *t, const label_list *order)
{
    if (order->count > MAX_RANK) {
        graph_fail_with(t->x->graph, ONR_ERROR_UNSUPPORTED,
                        "the equation needs a tensor of rank %d, and the most is %d", order->count,
                        MAX_RANK);
    }
    if (has_failed(t)) {
        return &t->x->graph->invalid;
    }
    int64_t permutation[MAX_RANK] = {0};
    int count = 0;
    axis_set lacking = 0;
    for (int axis = 0; axis < order->count; axis++) {
        if (t->labels.set & label_bit(order->items[axis])) {
            permutation[count++] = first_axis_of(&t->labels, order->items[axis]);
        } else {
            lacking |= axis_bit(axis);
        }
    }
    return ir_unsqueeze(ir_permute(t->x, permutation), lacking);
}

/* Sums over these labels, or only drops them if their size is 1. */
static term summed_over(const term *t, label_set summed, bool has_size_one)
{
    axis_set axes = axes_of(t, summed);
    value x = axes && !has_size_one ? ir_reduce(OP_REDUCE_SUM, t->x, axes) : t->x;
    term result = {.x = ir_squeeze(x, axes)};
    add_labels(&result.labels, &t->labels, ~summed);
    return result;
}

/* The diagonal over all the axes that have this label. It becomes the last axis. */
static term diagonal(const term *t, int label)
{
    dim size = size_of(t, label);
    term result = {0};
    add_labels(&result.labels, &t->labels, ~label_bit(label));
    int others = result.labels.count;
    add_label(&result.labels, label);
    int64_t order[MAX_RANK] = {0};
    value positions[MAX_RANK] = {0};
    int count = 0;
    for (int axis = 0; axis < t->labels.count; axis++) {
        if (t->labels.items[axis] != label) {
            order[axis - count] = axis;
            continue;
        }
        if (!dim_equal(t->x->shape.sizes[axis], size)) {
            graph_fail(t->x->graph, "the axes of %s that are labelled %c differ in size",
                       shape_text(&t->x->shape).characters, letters[label]);
        }
        order[others + count] = axis;
        positions[count++] = ir_iota(t->x->graph, size);
    }
    result.x = ir_gather(ir_permute(t->x, order), others, count, positions);
    return result;
}

static term without_repeats(term t)
{
    for (int axis = 0; !has_failed(&t) && axis < t.labels.count; axis++) {
        if (first_axis_of(&t.labels, t.labels.items[axis]) != axis) {
            t = diagonal(&t, t.labels.items[axis]);
            axis = 0;
        }
    }
    return t;
}

/* ---- Two terms ---- */

/* A term that broadcasts along a label does not depend on it, and so loses that axis. */
static void drop_broadcast_axes(term *a, term *b)
{
    for (int label = 0; label < LABEL_COUNT; label++) {
        bool is_shared = a->labels.set & b->labels.set & label_bit(label);
        if (!is_shared || dim_equal(size_of(a, label), size_of(b, label))) {
            continue;
        }
        term *single = dim_is(size_of(a, label), 1) ? a : b;
        if (!dim_is(size_of(single, label), 1)) {
            char name[] = "...";
            if (label < LETTER_COUNT) {
                name[0] = letters[label];
                name[1] = '\0';
            }
            graph_fail(a->x->graph, "%s stands for both the sizes %" PRId64 " and %" PRId64, name,
                       size_of(a, label)->present, size_of(b, label)->present);
        }
        *single = summed_over(single, label_bit(label), true);
    }
}

/* The batch keeps its axes, since to merge them would often force a copy. */
static value as_matrices(const term *t, const label_list *batch, const label_list *rows,
                         const label_list *columns)
{
    label_list order = *batch;
    add_labels(&order, rows, EVERY_LABEL);
    add_labels(&order, columns, EVERY_LABEL);
    value x = arranged(t, &order);
    if (has_failed(t)) {
        return x;
    }
    graph *g = x->graph;
    int first_column = batch->count + rows->count;
    shape matrices = shape_from_dims(g, batch->count, x->shape.sizes);
    shape_append(g, &matrices, shape_product(g, &x->shape, batch->count, first_column));
    shape_append(g, &matrices, shape_product(g, &x->shape, first_column, order.count));
    return ir_reshape(x, &matrices);
}

static term contracted(const term *a, const term *b, label_set summed)
{
    label_list batch = {0};
    label_list rows = {0};
    label_list inner = {0};
    label_list columns = {0};
    add_labels(&batch, &a->labels, b->labels.set & ~summed);
    add_labels(&rows, &a->labels, ~b->labels.set);
    add_labels(&inner, &a->labels, summed);
    add_labels(&columns, &b->labels, ~a->labels.set);
    value left = as_matrices(a, &batch, &rows, &inner);
    value product = ir_matmul(left, as_matrices(b, &batch, &inner, &columns));

    term result = {.labels = batch};
    add_labels(&result.labels, &rows, EVERY_LABEL);
    add_labels(&result.labels, &columns, EVERY_LABEL);
    shape unmerged = {0};
    for (int axis = 0; axis < result.labels.count; axis++) {
        int label = result.labels.items[axis];
        shape_append(left->graph, &unmerged,
                     size_of(columns.set & label_bit(label) ? b : a, label));
    }
    result.x = ir_reshape(product, &unmerged);
    return result;
}

/* The product, summed over each label that is not wanted later. */
static term combined(term a, term b, label_set wanted)
{
    drop_broadcast_axes(&a, &b);
    a = summed_over(&a, ~(wanted | b.labels.set), false);
    b = summed_over(&b, ~(wanted | a.labels.set), false);
    label_set summed = a.labels.set & ~wanted;
    if (summed) {
        return contracted(&a, &b, summed);
    }
    term result = {.labels = a.labels};
    add_labels(&result.labels, &b.labels, ~a.labels.set);
    value left = arranged(&a, &result.labels);
    result.x = ir_multiply(left, arranged(&b, &result.labels));
    return result;
}

static value einsum(const call *c)
{
    term *terms = call_allocate(c, (size_t)c->input_count, sizeof *terms);
    if (!terms) {
        return &c->graph->invalid;
    }
    label_list output = read_equation(c, terms);
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    label_set wanted = output.set;
    for (int i = c->input_count - 1; i >= 0; i--) {
        terms[i].wanted_later = wanted;
        wanted |= terms[i].labels.set;
    }
    term result = without_repeats(terms[0]);
    for (int i = 1; i < c->input_count; i++) {
        result = combined(result, without_repeats(terms[i]), terms[i].wanted_later);
    }
    result = summed_over(&result, ~output.set, false);
    return arranged(&result, &output);
}

const operator_row einsum_operators[] = {
    {OPERATOR("Einsum", 12, NUMERIC, 1, MANY, einsum), ATTRIBUTES(STRING("equation", REQUIRED))},
    {0},
};
