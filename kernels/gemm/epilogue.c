#include "kernels/gemm/epilogue.h"

#include <math.h>

#include "graph/build.h"

/* The leading members of a group that have been fused into the microkernel so far. */
typedef struct fused_prefix {
    lowering *l;
    const group *fused;
    const axis_order *order;
    step_views *views;
    int length;
    value last;
} fused_prefix;

/* The next member, unless a later one also reads the value that it would overwrite. */
static value next_member(const fused_prefix *c)
{
    if (c->length == c->fused->member_count || group_reads(c->fused, c->length + 1, c->last)) {
        return NULL;
    }
    return c->fused->members[c->length];
}

static void take_member(fused_prefix *c)
{
    c->last = c->fused->members[c->length++];
}

typedef bool addend_test(const placement *addend, const placement *result);

static bool varies_only_along(int along, const placement *addend, const placement *result)
{
    for (int axis = 0; axis < result->shape.rank; axis++) {
        if (axis != along && !dim_is_always(addend->shape.sizes[axis], 1) &&
            !dim_is_always(addend->strides[axis], 0)) {
            return false;
        }
    }
    return addend->shape.sizes[along] == result->shape.sizes[along] &&
           dim_is_always(addend->strides[along], 1);
}

static bool is_bias(const placement *addend, const placement *result)
{
    return varies_only_along(result->shape.rank - 1, addend, result);
}

static bool is_planar_bias(const placement *addend, const placement *result)
{
    return varies_only_along(1, addend, result);
}

static bool is_residual(const placement *addend, const placement *result)
{
    const axis_order order = order_row_major();
    return shapes_identical(&addend->shape, &result->shape) && placement_is_dense(addend, &order) &&
           placement_is_dense(result, &order);
}

/* Returns the addend's view, or 0 if the next member is no such sum. */
static int take_addend(fused_prefix *c, addend_test *suits)
{
    value sum = next_member(c);
    if (!sum || sum->is.op != OP_ADD ||
        (operand(sum, 0) == c->last) == (operand(sum, 1) == c->last)) {
        return 0;
    }
    value addend = operand(sum, operand(sum, 0) == c->last);
    double scalar = 0;
    if (ir_known_scalar(addend, &scalar)) {
        return 0;
    }
    placement p = lower_operand(c->l, addend);
    int index = step_views_add(c->views, &p, sum->shape.rank, c->order);
    if (!suits(&c->views->placements[index], &c->views->placements[0])) {
        c->views->count--;
        return 0;
    }
    take_member(c);
    return index;
}

bool finish_takes_clamp(finish *last, value x)
{
    last->clamps = x->is.op == OP_RELU || x->is.op == OP_CLIP;
    last->low = x->is.op == OP_CLIP ? (float)x->is.doubles[0] : 0;
    last->high = x->is.op == OP_CLIP ? (float)x->is.doubles[1] : INFINITY;
    return last->clamps;
}

static void take_clamp(fused_prefix *c, epilogue *made)
{
    value next = next_member(c);
    if (next && operand(next, 0) == c->last && finish_takes_clamp(&made->clamp, next)) {
        take_member(c);
    }
}

void lower_with_epilogue(const simd *isa, lowering *l, const group *fused, const anchor_step *step)
{
    const placement output = step->leaves_gaps ? lower_result_pixels(l, fused->result)
                                               : lower_result(l, fused->result, &step->order);
    step_views views = {
        3, {placement_arranged(&output, &step->order), step->operands[0], step->operands[1]}};
    for (int i = 0; i < step->extra_count; i++) {
        views.placements[views.count++] = step->extras[i];
    }
    fused_prefix c = {l, fused, &step->order, &views, 0, fused->anchor};
    epilogue made = {.rest.isa = isa, .format = step->format};
    if (!step->lacks_finish) {
        made.bias = take_addend(&c, step->is_planar ? is_planar_bias : is_bias);
        made.residual = step->is_planar ? 0 : take_addend(&c, is_residual);
        take_clamp(&c, &made);
    }
    program_compile(&made.rest, l, fused, c.length, c.last, &step->order, &views);
    lower_emit(l, step->kernel, fused->anchor, &made, sizeof made, views.placements, views.count);
    if (step->may_overwrite_residual) {
        lower_allow_overwrite(l, made.residual);
    }
}

int64_t result_stride(const kernel_call *call)
{
    const view *result = call->views;
    for (int axis = result->rank - 2; axis >= 0; axis--) {
        if (result->shape[axis] > 1) {
            return result->strides[axis];
        }
    }
    return result->shape[result->rank - 1];
}

size_t epilogue_bind(const kernel_call *call, matrix_loops *over)
{
    const program *rest = &((const epilogue *)call->parameters)->rest;
    const view *result = call->views;
    *over = (matrix_loops){.column_axis = result->rank - 1};
    over->columns = result->shape[over->column_axis];
    over->rows = loop_nest_over(result->shape, over->column_axis, call->views + rest->first_input,
                                rest->input_count);
    return program_scratch(rest, call->workers);
}

finish epilogue_finish(const kernel_call *call, int64_t row, int64_t column)
{
    const epilogue *after = call->parameters;
    const view *views = call->views;
    finish last = after->clamp;
    if (after->bias) {
        last.bias = (const float *)views[after->bias].data + column;
    }
    if (after->residual) {
        int64_t place = row * views->shape[views->rank - 1] + column;
        last.residual = (const float *)views[after->residual].data + place;
    }
    return last;
}

void epilogue_run(const kernel_call *call, const matrix_loops *over, region part, int worker)
{
    const program *rest = &((const epilogue *)call->parameters)->rest;
    if (rest->length > 0) {
        program_run(rest, over, call, part, worker);
    }
}

typedef struct whole_epilogue {
    const kernel_call *call;
    const matrix_loops *over;
} whole_epilogue;

static void finish_rows(void *argument, int64_t first, int64_t end, int worker)
{
    const whole_epilogue *e = argument;
    epilogue_run(e->call, e->over, (region){first, 0, end - first, e->over->columns}, worker);
}

void epilogue_run_all(const kernel_call *call, const matrix_loops *over)
{
    if (((const epilogue *)call->parameters)->rest.length > 0) {
        run_ranges(call->workers, view_count(call->views) / over->columns, over->columns,
                   finish_rows, &(whole_epilogue){call, over});
    }
}
