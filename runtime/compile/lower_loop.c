/* Lowers a loop: its siblings become one step, and as much of the body as they need becomes a
 * plan. */
#include "graph/build.h"
#include "graph/ops/loop.h"
#include "runtime/compile/lowering.h"
#include "runtime/execute/loop_step.h"

typedef struct loop_lowering {
    lowering *outer;
    value node;
    loop_form form;
    value_list siblings;
    bool *is_read;        /* By parameter. */
    value_list arguments; /* By parameter: what stands for it in the body's plan. */
    value_list outputs;
    ARRAY(placement) placements;
    loop_parameters parameters;
    int64_t input_count;
} loop_lowering;

/* ---- What is needed ---- */

static void find_siblings(loop_lowering *l)
{
    const value_list *order = &l->outer->order;
    for (size_t i = walk_position(order, l->node); i < order->count; i++) {
        if (loops_are_siblings(l->node, order->items[i])) {
            value_list_append(&l->siblings, order->items[i]);
            l->outer->locations[order->items[i]->id].is_lowered = true;
        }
    }
}

/* ---- Placements, in the order that runtime/execute/loop_step.h gives ---- */

static placement add_placement(loop_lowering *l, placement p)
{
    if (!array_push(&l->placements, p)) {
        graph_fail_memory(l->outer->graph);
    }
    return p;
}

static placement add_temporary(loop_lowering *l, onr_type type, const shape *s)
{
    const axis_order order = order_row_major();
    return add_placement(l, lower_temporary(l->outer, type, s, &order));
}

static void add_operand(loop_lowering *l, value x)
{
    const axis_order order = order_row_major();
    placement p = lower_operand_in(l->outer, x, &order);
    bool may_be_misaligned = l->outer->backend->accelerator && !dim_is_always(p.offset, 0);
    add_placement(l, may_be_misaligned ? lower_copy(l->outer, x, &order) : p);
}

static void add_stage(loop_lowering *l, value whole)
{
    shape row = l->outer->backend->accelerator ? shape_of_row(whole) : whole->graph->invalid.shape;
    add_temporary(l, whole->type, &row);
}

static void give_home(const loop_lowering *l, int result, placement home)
{
    for (size_t i = 0; i < l->siblings.count; i++) {
        if (loop_form_of(l->siblings.items[i]).result == result) {
            l->outer->locations[l->siblings.items[i]->id].home = home;
        }
    }
}

static void add_input(loop_lowering *l, int parameter, onr_type type, const shape *s)
{
    l->arguments.items[parameter] = ir_input(l->outer->graph, l->input_count++, type, s);
}

static void place_carried(loop_lowering *l, int index)
{
    value initial = loop_argument(l->node, index);
    add_operand(l, initial);
    give_home(l, index, add_temporary(l, initial->type, &initial->shape));
    add_temporary(l, initial->type, &initial->shape);
    add_input(l, 1 + index, initial->type, &initial->shape);
    value_list_append(&l->outputs, loop_next_of(l->node, index));
    l->parameters.carried_count++;
}

static void place_scanned(loop_lowering *l, int index)
{
    value whole = loop_argument(l->node, index);
    shape row = shape_of_row(whole);
    add_operand(l, whole);
    add_stage(l, whole);
    add_input(l, 1 + index, whole->type, &row);
    l->parameters.scanned_count++;
}

static void place_stack(loop_lowering *l, value stack)
{
    l->outer->locations[stack->id].home = add_temporary(l, stack->type, &stack->shape);
    add_stage(l, stack);
    value_list_append(&l->outputs, loop_row_of(stack));
    l->parameters.stack_count++;
}

/* A weight goes into the body as it is, so that a kernel there can pack it once. */
static void place_invariant(loop_lowering *l, int index)
{
    value x = loop_argument(l->node, index);
    value source = x;
    while (is_view(source->is.op)) {
        source = operand(source, 0);
    }
    if (source->is.op == OP_CONSTANT) {
        l->arguments.items[1 + index] = x;
        return;
    }
    add_operand(l, x);
    add_input(l, 1 + index, x->type, &x->shape);
}

static void place_arguments(loop_lowering *l, int first, int end,
                            void (*place)(loop_lowering *, int))
{
    for (int i = first; i < end; i++) {
        if (l->is_read[1 + i]) {
            place(l, i);
        }
    }
}

static void place_all(loop_lowering *l)
{
    const shape *scalar = &l->outer->graph->invalid.shape;
    const int invariants = l->form.carried_count + l->form.scanned_count;
    give_home(l, LOOP_ITERATIONS, add_temporary(l, ONR_TYPE_INT64, scalar));
    if (l->form.guard) {
        add_operand(l, l->form.guard);
    } else {
        add_temporary(l, ONR_TYPE_BOOL, scalar);
    }
    add_input(l, 0, ONR_TYPE_INT64, scalar);
    place_arguments(l, 0, l->form.carried_count, place_carried);
    place_arguments(l, l->form.carried_count, invariants, place_scanned);
    for (size_t i = 0; i < l->siblings.count; i++) {
        if (loop_form_of(l->siblings.items[i]).result == LOOP_STACK) {
            place_stack(l, l->siblings.items[i]);
        }
    }
    place_arguments(l, invariants, l->form.argument_count, place_invariant);
    value_list_extend(&l->outputs, &l->form.condition, l->form.condition != NULL);
}

static void emit(loop_lowering *l)
{
    find_siblings(l);
    loop_find_reads(l->siblings.count, l->siblings.items, l->is_read);
    place_all(l);
    if (graph_has_failed(l->outer->graph)) {
        return;
    }
    loop_substitute(l->outputs.count, l->outputs.items, l->arguments.items);
    l->parameters.body =
        plan_add_body(l->outer->plan, l->outer->how, l->outer->workers, &l->outputs);
    l->parameters.is_reversed = l->form.is_reversed;
    l->parameters.has_condition = l->form.condition != NULL;
    l->parameters.has_guard = l->form.guard != NULL;
    l->parameters.reads_counter = l->is_read[0];
    lower_emit(l->outer, &loop_kernel, l->node, &l->parameters, sizeof l->parameters,
               l->placements.items, (int)l->placements.count);
}

void lower_loop(lowering *outer, value x)
{
    loop_lowering l = {.outer = outer, .node = x, .form = loop_form_of(x)};
    size_t parameter_count = 1 + (size_t)l.form.argument_count;
    l.is_read = memory_allocate(parameter_count, sizeof(bool));
    if (l.is_read && array_reserve(&l.arguments, parameter_count)) {
        emit(&l);
    } else {
        graph_fail_memory(outer->graph);
    }
    memory_free(l.is_read);
    array_free(&l.siblings);
    array_free(&l.arguments);
    array_free(&l.outputs);
    array_free(&l.placements);
}
