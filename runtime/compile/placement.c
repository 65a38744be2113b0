#include "runtime/compile/placement.h"

#include <stdlib.h>

/* ---- Orders ---- */

axis_order order_row_major(void)
{
    axis_order order;
    for (int i = 0; i < MAX_RANK; i++) {
        order.axes[i] = i;
    }
    return order;
}

axis_order order_with_innermost(int rank, int axis)
{
    axis_order order = order_row_major();
    for (int i = axis; i < rank; i++) {
        order.axes[i] = i + 1 < rank ? i + 1 : axis;
    }
    return order;
}

axis_order order_channels_last(int rank)
{
    return order_with_innermost(rank, 1);
}

static bool is_broadcast(const placement *p, int axis)
{
    return dim_is_always(p->strides[axis], 0) || dim_is_always(p->shape.sizes[axis], 1);
}

/* A stride's present value is zero if an axis inside it is empty, as a KV cache is at first. */
static int64_t present_stride(const placement *p, int axis)
{
    const int64_t stride = llabs(p->strides[axis]->present);
    return stride > 0 ? stride : INT64_MAX;
}

/* The present values only guide a choice among correct layouts, so this records no guard. */
static bool lies_outside(const placement *p, int axis, int other)
{
    int64_t stride = present_stride(p, axis);
    int64_t other_stride = present_stride(p, other);
    if (stride != other_stride) {
        return stride > other_stride;
    }
    return stride != INT64_MAX && p->shape.sizes[axis]->present > 1 &&
           p->shape.sizes[other]->present <= 1;
}

axis_order placement_order(const placement *p)
{
    /* A broadcast axis keeps its position, and the others are sorted around it. */
    axis_order order = order_row_major();
    for (int i = 0; i < p->shape.rank; i++) {
        int hole = i;
        for (int j = i - 1; j >= 0 && !is_broadcast(p, i); j--) {
            if (is_broadcast(p, j)) {
                continue;
            }
            if (!lies_outside(p, i, order.axes[j])) {
                break;
            }
            order.axes[hole] = order.axes[j];
            hole = j;
        }
        order.axes[hole] = i;
    }
    return order;
}

axis_order order_like_operands(const shape *s, const placement *operands, int count)
{
    for (int i = 0; i < count; i++) {
        const placement *p = &operands[i];
        bool is_whole = p->shape.rank == s->rank;
        for (int axis = 0; is_whole && axis < s->rank; axis++) {
            is_whole = dim_is_always(s->sizes[axis], 1) || !is_broadcast(p, axis);
        }
        if (is_whole) {
            return placement_order(p);
        }
    }
    return order_row_major();
}

/* ---- Dense placements ---- */

placement placement_dense(graph *g, int buffer, onr_type type, const shape *s,
                          const axis_order *order)
{
    placement p = {.buffer = buffer, .type = type, .shape = *s};
    p.offset = dim_constant(g->dims, 0);
    for (int axis = s->rank; axis < MAX_RANK; axis++) {
        p.shape.sizes[axis] = g->dims->one;
        p.strides[axis] = p.offset;
    }
    dim stride = g->dims->one;
    for (int i = s->rank - 1; i >= 0; i--) {
        p.strides[order->axes[i]] = stride;
        stride = dim_multiply(stride, s->sizes[order->axes[i]]);
    }
    return p;
}

bool placement_is_dense(const placement *p, const axis_order *order)
{
    dim stride = p->offset->table->one;
    for (int i = p->shape.rank - 1; i >= 0; i--) {
        int axis = order->axes[i];
        if (!dim_is_always(p->shape.sizes[axis], 1) && p->strides[axis] != stride) {
            return false;
        }
        stride = dim_multiply(stride, p->shape.sizes[axis]);
    }
    return true;
}

bool placements_coincide(const placement *a, const placement *b)
{
    bool is_alike = shapes_identical(&a->shape, &b->shape) && a->offset == b->offset;
    for (int axis = 0; is_alike && axis < a->shape.rank; axis++) {
        is_alike = a->strides[axis] == b->strides[axis] || dim_is_always(a->shape.sizes[axis], 1);
    }
    return is_alike;
}

/* ---- Views ---- */

/* A run of axes that can be merged into one, with a single stride. */
typedef struct run {
    dim size;
    dim stride;
} run;

/* Innermost first. There is always one. */
static int find_runs(const placement *p, run runs[MAX_RANK])
{
    dim one = p->offset->table->one;
    int count = 0;
    runs[0] = (run){one, one};
    for (int axis = p->shape.rank - 1; axis >= 0; axis--) {
        dim size = p->shape.sizes[axis];
        run *last = &runs[count > 0 ? count - 1 : 0];
        if (size == one) {
            continue;
        }
        if (count > 0 && p->strides[axis] == dim_multiply(last->stride, last->size)) {
            last->size = dim_multiply(last->size, size);
        } else {
            runs[count++] = (run){size, p->strides[axis]};
        }
    }
    return count > 0 ? count : 1;
}

/* Possible when the new axes, from the innermost, exactly fill each run in turn. */
static bool reshape_strides(const placement *source, placement *result)
{
    run runs[MAX_RANK];
    int outermost = find_runs(source, runs) - 1;
    dim one = source->offset->table->one;
    int current = 0;
    dim filled = one;
    for (int axis = result->shape.rank - 1; axis >= 0; axis--) {
        result->strides[axis] = dim_multiply(runs[current].stride, filled);
        filled = dim_multiply(filled, result->shape.sizes[axis]);
        if (current < outermost && filled == runs[current].size) {
            current++;
            filled = one;
        }
    }
    return current == outermost;
}

bool placement_of_view(value x, const placement *source, placement *result)
{
    *result = *source;
    result->shape = x->shape;
    if (x->is.op == OP_RESHAPE) {
        return reshape_strides(source, result);
    }
    for (int axis = 0; axis < x->shape.rank; axis++) {
        dim stride = source->strides[axis];
        dim size = source->shape.sizes[axis];
        if (x->is.op == OP_PERMUTE) {
            result->strides[axis] = source->strides[x->is.integers[axis]];
        } else if (x->is.op == OP_SLICE) {
            result->offset = dim_add(result->offset, dim_multiply(x->is.sizes[axis], stride));
            result->strides[axis] = dim_times(stride, x->is.integers[axis]);
        } else if (dim_is_always(size, 1) || !dim_equal(size, x->shape.sizes[axis])) {
            result->strides[axis] = dim_constant(x->graph->dims, 0);
        }
    }
    return true;
}

view placement_view(const placement *p, const int64_t *values)
{
    view v = {.type = p->type, .rank = p->shape.rank};
    for (int axis = 0; axis < v.rank; axis++) {
        v.shape[axis] = dim_evaluated(p->shape.sizes[axis], values);
        v.strides[axis] = v.shape[axis] == 1 ? 0 : dim_evaluated(p->strides[axis], values);
    }
    return v;
}
