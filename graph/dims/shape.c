/* Shapes: building, comparing, broadcasting and printing them. */
#include <inttypes.h>
#include <stdio.h>

#include "graph/graph.h"

void shape_append(graph *g, shape *s, dim size)
{
    if (s->rank >= MAX_RANK) {
        graph_fail_with(g, ONR_ERROR_UNSUPPORTED, "a rank is past the limit of %d", MAX_RANK);
        return;
    }
    s->sizes[s->rank++] = size;
}

shape shape_from_sizes(graph *g, int rank, const int64_t *sizes)
{
    shape s = g->invalid.shape;
    for (int axis = 0; axis < rank; axis++) {
        shape_append(g, &s, dim_constant(g->dims, sizes[axis]));
    }
    return s;
}

shape shape_from_dims(graph *g, int rank, const dim *sizes)
{
    shape s = g->invalid.shape;
    for (int axis = 0; axis < rank; axis++) {
        shape_append(g, &s, sizes[axis]);
    }
    return s;
}

shape shape_of_row(value x)
{
    return shape_from_dims(x->graph, x->shape.rank - 1, x->shape.sizes + 1);
}

dim shape_product(graph *g, const shape *s, int first, int end)
{
    dim product = g->dims->one;
    for (int axis = first; axis < end; axis++) {
        product = dim_multiply(product, s->sizes[axis]);
    }
    return product;
}

dim element_count(value x)
{
    return shape_product(x->graph, &x->shape, 0, x->shape.rank);
}

dim element_count_along(value x, axis_set axes)
{
    dim count = x->graph->dims->one;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        count = axes & axis_bit(axis) ? dim_multiply(count, x->shape.sizes[axis]) : count;
    }
    return count;
}

bool shapes_identical(const shape *a, const shape *b)
{
    bool is_same = a->rank == b->rank;
    for (int axis = 0; is_same && axis < a->rank; axis++) {
        is_same = a->sizes[axis] == b->sizes[axis];
    }
    return is_same;
}

bool shapes_equal(const shape *a, const shape *b)
{
    if (a->rank != b->rank) {
        return false;
    }
    /* One difference settles it, and then the sizes that happen to agree need no guards. */
    for (int axis = 0; axis < a->rank; axis++) {
        if (a->sizes[axis]->present != b->sizes[axis]->present) {
            return dim_equal(a->sizes[axis], b->sizes[axis]);
        }
    }
    for (int axis = 0; axis < a->rank; axis++) {
        (void)dim_equal(a->sizes[axis], b->sizes[axis]);
    }
    return true;
}

/* NULL if they do not broadcast. */
static dim broadcast_sizes(dim a, dim b)
{
    if (dim_is_always(a, 1) || dim_is_always(b, 1)) {
        return dim_is_always(a, 1) ? b : a;
    }
    if (dim_equal(a, b)) {
        /* The simpler of two equal expressions, so that shapes downstream stay identical. */
        bool a_is_simpler = a->term_count == b->term_count
                                ? !dim_is_constant(b) && (dim_is_constant(a) || a->id < b->id)
                                : a->term_count < b->term_count;
        return a_is_simpler ? a : b;
    }
    if (a->present == 1 || b->present == 1) {
        (void)dim_value(a->present == 1 ? a : b);
        return a->present == 1 ? b : a;
    }
    return NULL;
}

shape shapes_broadcast(graph *g, const shape *a, const shape *b)
{
    shape result = a->rank >= b->rank ? *a : *b;
    const shape *shorter = a->rank >= b->rank ? b : a;
    dim *shared = result.sizes + result.rank - shorter->rank;
    for (int axis = 0; axis < shorter->rank; axis++) {
        dim size = broadcast_sizes(shared[axis], shorter->sizes[axis]);
        if (!size) {
            graph_fail(g, "the shapes %s and %s do not broadcast", shape_text(a).characters,
                       shape_text(b).characters);
            break;
        }
        shared[axis] = size;
    }
    return result;
}

bool shape_is_static(const shape *s, int64_t sizes[MAX_RANK])
{
    for (int axis = 0; axis < s->rank; axis++) {
        if (!dim_is_constant(s->sizes[axis])) {
            return false;
        }
        sizes[axis] = s->sizes[axis]->number;
    }
    return true;
}

shape_string shape_text(const shape *s)
{
    shape_string string = {"["};
    size_t length = 1;
    for (int axis = 0; axis < s->rank; axis++) {
        length += (size_t)snprintf(string.characters + length, sizeof string.characters - length,
                                   "%s%" PRId64, axis ? "," : "", s->sizes[axis]->present);
    }
    string.characters[length] = ']';
    return string;
}
