/* Lowers outputs and in-place updates. Results go to the caller's tensors without a copy where they
 * can: the buffer that a value would have had in the arena becomes the output, or the input that it
 * updates. */
#include "base/arithmetic.h"
#include "runtime/compile/lowering.h"
#include "runtime/compile/placement.h"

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

static bool can_fail(const step *s)
{
    return s->group && can_fail_a_run(s->node->is.op);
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
    return now->buffer == target->buffer && placements_coincide(now, target);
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
          can_run_in_place(&l->plan->steps.items[writer], target->buffer)))) {
        fresh->kind = BUFFER_INPUT;
        fresh->index = old->index;
    } else {
        writer = (int)l->plan->steps.count;
        lower_copy_to(l, x, target, home_of(l, x));
    }
    l->plan->first_updating_step = (int)smaller(l->plan->first_updating_step, writer);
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
