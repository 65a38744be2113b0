/* Results go to the caller's tensors without a copy where they can: the buffer that a value would
 * have had in the arena becomes the output, or the input that it updates. */
#include "runtime/append.h"
#include "runtime/lowering.h"
#include "runtime/placement.h"

static placement *home_of(const lowering *l, value x)
{
    return &l->locations[x->id].home;
}

static bool fills_an_arena_buffer(const lowering *l, value x)
{
    axis_order order = order_row_major();
    const placement *p = home_of(l, x);
    const buffer *home = buffer_of(l, p);
    return home->kind == BUFFER_ARENA && home->count == element_count(x) &&
           dim_is_always(p->offset, 0) && placement_is_dense(p, &order);
}

static void place_output(lowering *l, value x, size_t index)
{
    axis_order order = order_row_major();
    placement p = fills_an_arena_buffer(l, x) ? *home_of(l, x) : lower_copy(l, x, &order);
    buffer_of(l, &p)->kind = BUFFER_OUTPUT;
    buffer_of(l, &p)->index = index;
}

/* ---- Updates ---- */

/* Only an index or a host function can be at fault once a run has begun. A loop may hold either. */
static bool can_fail(const step *s)
{
    const opcode op = s->node->is.op;
    return s->group && (has_indices(op) || op == OP_HOST_CALL || op == OP_LOOP);
}

static int last_step_that_can_fail(const plan *p)
{
    int index = (int)p->steps.count - 1;
    while (index >= 0 && !can_fail(&p->steps.items[index])) {
        index--;
    }
    return index;
}

static bool is_in_place(const lowering *l, value update)
{
    const placement *now = home_of(l, operand(update, 0));
    const placement *target = home_of(l, operand(update, 1));
    return now->buffer == target->buffer && placements_lie_alike(now, target);
}

/* The home of an update is where its new value lies. */
static void place_update(lowering *l, value x, int last_failing_step)
{
    const placement *target = home_of(l, operand(x, 1));
    const buffer *old = buffer_of(l, target);
    buffer *fresh = buffer_of(l, home_of(l, x));
    int writer = fresh->first_step;
    if (operand(x, 1)->is.op == OP_INPUT && fills_an_arena_buffer(l, x) &&
        writer > last_failing_step &&
        (old->first_step < 0 || old->last_step < writer ||
         (old->last_step == writer &&
          can_overwrite(&l->plan->steps.items[writer], target->buffer)))) {
        fresh->kind = BUFFER_INPUT;
        fresh->index = old->index;
    } else {
        lower_copy_to(l, x, target, home_of(l, x));
    }
}

void lower_outputs(lowering *l)
{
    const value_list *outputs = &l->plan->computation.outputs;
    axis_order order = order_row_major();
    for (size_t i = 0; i < outputs->count; i++) {
        value x = outputs->items[i];
        if (x->is.op != OP_UPDATE) {
            place_output(l, x, i);
        } else if (buffer_of(l, home_of(l, operand(x, 0)))->kind == BUFFER_INPUT &&
                   !is_in_place(l, x)) {
            /* Another update may overwrite that input first. */
            *home_of(l, x) = lower_copy(l, operand(x, 0), &order);
        } else {
            *home_of(l, x) = *home_of(l, operand(x, 0));
        }
    }
    int last_failing_step = last_step_that_can_fail(l->plan);
    for (size_t i = 0; i < outputs->count && !graph_has_failed(l->graph); i++) {
        if (outputs->items[i]->is.op == OP_UPDATE && !is_in_place(l, outputs->items[i])) {
            l->plan->last_step_before_updates = last_failing_step;
            place_update(l, outputs->items[i], last_failing_step);
        }
    }
}

/* ---- Appending ---- */

/* The slice of this input that an update writes x to, or NULL. */
static value updated_slice(const lowering *l, value x, value input)
{
    const value_list *outputs = &l->plan->computation.outputs;
    for (size_t i = 0; i < outputs->count; i++) {
        value update = outputs->items[i];
        if (update->is.op == OP_UPDATE && operand(update, 0) == x &&
            operand(update, 1)->is.op == OP_SLICE && operand(operand(update, 1), 0) == input) {
            return operand(update, 1);
        }
    }
    return NULL;
}

bool lower_append(lowering *l, value concat)
{
    value first = operand(concat, 0);
    if (first->is.op != OP_SLICE || operand(first, 0)->is.op != OP_INPUT) {
        return false;
    }
    value target = updated_slice(l, concat, operand(first, 0));
    placement whole;
    if (!target || !placement_of_view(target, home_of(l, operand(first, 0)), &whole)) {
        return false;
    }
    placement part = whole;
    part.shape = first->shape;
    if (!placements_lie_alike(&part, home_of(l, first))) {
        return false;
    }
    const int axis = (int)concat->is.integers[0];
    for (int i = 1; i < concat->is.operand_count; i++) {
        part.offset =
            dim_add(part.offset, dim_multiply(part.shape.sizes[axis], part.strides[axis]));
        part.shape = operand(concat, i)->shape;
        lower_copy_to(l, concat, &part, home_of(l, operand(concat, i)));
    }
    *home_of(l, concat) = whole;
    return true;
}
