/* Compiles a fused group of pointwise nodes to a register program, and runs one as a step of its
 * own. */
#include "base/arithmetic.h"
#include "graph/build.h"
#include "kernels/pointwise/program.h"

enum {
    /* Elements in a work item. It is fixed, so that the split does not depend on the threads. */
    ITEM_ELEMENTS = 8192
};

typedef struct compilation {
    program *code;
    lowering *l;
    const group *fused;
    const axis_order *order;
    step_views *step;
    value held;
    value inputs[MAX_PROGRAM_INPUTS];
    value registers[MAX_GROUP_MEMBERS];
} compilation;

static bool fits_a_register(value x)
{
    return x->type == ONR_TYPE_FLOAT32 || x->type == ONR_TYPE_BOOL;
}

bool fits_a_program(value x)
{
    bool fits = (is_pointwise(x->is.op) || x->is.op == OP_CAST) && fits_a_register(x);
    for (int i = 0; i < x->is.operand_count; i++) {
        fits &= fits_a_register(operand(x, i));
    }
    return fits;
}

int step_views_add(step_views *step, const placement *p, int rank, const axis_order *order)
{
    placement raised = *p;
    const int added = rank - p->shape.rank;
    raised.shape.rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        dim_table *dims = p->offset->table;
        raised.shape.sizes[axis] = axis < added ? dims->one : p->shape.sizes[axis - added];
        raised.strides[axis] = axis < added ? dim_constant(dims, 0) : p->strides[axis - added];
    }
    step->placements[step->count] = placement_arranged(&raised, order);
    return step->count++;
}

static slot literal(double real)
{
    return (slot){.kind = SLOT_LITERAL, .literal = (float)real};
}

static slot add_input(compilation *c, value x, const placement *p)
{
    step_views_add(c->step, p, c->fused->result->shape.rank, c->order);
    c->inputs[c->code->input_count] = x;
    return (slot){.kind = SLOT_INPUT, .index = (uint8_t)c->code->input_count++};
}

static slot slot_of(compilation *c, value x)
{
    if (x == c->held) {
        return (slot){.kind = SLOT_RESULT};
    }
    for (int i = 0; i < c->code->register_count; i++) {
        if (c->registers[i] == x) {
            return (slot){.kind = SLOT_REGISTER, .index = (uint8_t)i};
        }
    }
    for (int i = 0; i < c->code->input_count; i++) {
        if (c->inputs[i] == x) {
            return (slot){.kind = SLOT_INPUT, .index = (uint8_t)i};
        }
    }
    double real = 0;
    if (ir_known_scalar(x, &real)) {
        return literal(real);
    }
    placement p = lower_operand(c->l, x);
    return add_input(c, x, &p);
}

bool group_reads(const group *fused, int first, value x)
{
    for (int member = first; member < fused->member_count; member++) {
        for (int i = 0; i < fused->members[member]->is.operand_count; i++) {
            if (operand(fused->members[member], i) == x) {
                return true;
            }
        }
    }
    return false;
}

static uint8_t take_register(compilation *c, int member)
{
    int unused = 0;
    while (unused < c->code->register_count &&
           group_reads(c->fused, member + 1, c->registers[unused])) {
        unused++;
    }
    c->registers[unused] = c->fused->members[member];
    c->code->register_count = (int)larger(c->code->register_count, unused + 1);
    return (uint8_t)unused;
}

static instruction instruction_for(compilation *c, value x)
{
    /* A bool is 0 or 1 in a register, so both casts are rows of the table. */
    if (x->is.op == OP_CAST) {
        slot from = slot_of(c, operand(x, 0));
        return x->type == ONR_TYPE_BOOL
                   ? (instruction){.op = OP_WHERE, .sources = {from, literal(1), literal(0)}}
                   : (instruction){.op = OP_MULTIPLY, .sources = {from, literal(1)}};
    }
    instruction made = {.op = (uint8_t)x->is.op};
    for (int i = 0; i < x->is.operand_count; i++) {
        made.sources[i] = slot_of(c, operand(x, i));
    }
    for (int i = 0; i < x->is.double_count; i++) {
        made.scalars[i] = (float)x->is.doubles[i];
    }
    return made;
}

void program_compile(program *code, lowering *l, const group *fused, int first, value held,
                     const axis_order *order, step_views *step)
{
    compilation c = {code, l, fused, order, step, .held = held};
    code->first_input = step->count;
    for (int member = first; member < fused->member_count; member++) {
        instruction *made = &code->instructions[code->length++];
        *made = instruction_for(&c, fused->members[member]);
        made->target = take_register(&c, member);
    }
}

static size_t bind_pointwise(const kernel_call *call)
{
    matrix_loops *over = call->state;
    over->rows =
        loop_nest_over(call->views->shape, call->views->rank, call->views, call->view_count);
    over->columns = loop_nest_pop(&over->rows, &over->column_axis);
    return program_scratch(call->parameters, call->workers);
}

/* An item is some whole rows, or a piece of one. */
static region item_shape(const matrix_loops *over)
{
    int64_t columns = smaller(over->columns, ITEM_ELEMENTS);
    return (region){.rows = ITEM_ELEMENTS / columns, .columns = columns};
}

static void run_items(void *argument, int64_t first, int64_t end, int worker)
{
    const kernel_call *call = argument;
    const matrix_loops *over = call->state;
    const region item = item_shape(over);
    const int64_t pieces = divide_up(over->columns, item.columns);
    for (int64_t index = first; index < end; index++) {
        region part = {.row = index / pieces * item.rows, .column = index % pieces * item.columns};
        part.rows = smaller(item.rows, loop_nest_count(&over->rows) - part.row);
        part.columns = smaller(item.columns, over->columns - part.column);
        program_run(call->parameters, over, call, part, worker);
    }
}

static onr_status run_pointwise(const kernel_call *call)
{
    const program *code = call->parameters;
    const matrix_loops *over = call->state;
    const region item = item_shape(over);
    const int64_t count =
        divide_up(loop_nest_count(&over->rows), item.rows) * divide_up(over->columns, item.columns);
    run_ranges(call->workers, count, item.rows * item.columns * (code->length + code->input_count),
               run_items, (void *)call);
    return ONR_OK;
}

static const kernel pointwise_kernel = {"pointwise", sizeof(matrix_loops), bind_pointwise,
                                        .run = run_pointwise};

void lower_pointwise(const simd *isa, lowering *l, const group *fused)
{
    /* The result's order follows from the inputs, so all are arranged afterwards. */
    const axis_order unchanged = order_row_major();
    program code = {.isa = isa};
    step_views step = {.count = 1};
    program_compile(&code, l, fused, 0, NULL, &unchanged, &step);
    axis_order order =
        order_like_operands(&fused->result->shape, step.placements + 1, code.input_count);
    step.placements[0] = lower_result(l, fused->result, &order);
    for (int i = 0; i < step.count; i++) {
        step.placements[i] = placement_arranged(&step.placements[i], &order);
    }
    lower_emit(l, &pointwise_kernel, fused->result, &code, sizeof code, step.placements,
               step.count);
}
