/* Compiles a fused group of pointwise nodes to a register program. */
#include <math.h>

#include "base/arithmetic.h"
#include "graph/build.h"
#include "kernels/pointwise/loops.h"
#include "kernels/pointwise/lowerings.h"
#include "kernels/pointwise/program.h"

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

static bool is_conversion(value x)
{
    return x->is.op == OP_CAST || x->is.op == OP_BIT_CAST;
}

static pointwise_loop *loop_for(const simd *isa, value x)
{
    return isa->elements->loop_for(x->is.op, operand(x, x->is.operand_count - 1)->type);
}

bool fits_a_program(value x)
{
    /* Every instruction set has the same loops. */
    return is_conversion(x) || x->is.op == OP_IOTA ||
           (is_pointwise(x->is.op) && loop_for(&simd_plain, x));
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

static uint8_t note_size(program *code, value x)
{
    const uint8_t size = (uint8_t)onr_type_size(x->type);
    code->widest = (int)larger(code->widest, size);
    return size;
}

/* The number passes through a double, which would lose a NaN's payload or a large integer's low
 * digits. */
static bool find_literal(value x, uint64_t *element)
{
    double real = 0;
    if (!ir_known_scalar(x, &real) ||
        (onr_type_is_floating(x->type) ? isnan(real) : fabs(real) >= 0x1p53)) {
        return false;
    }
    store_doubles(x->type, element, 1, 1, &real);
    return true;
}

static slot add_input(compilation *c, value x, const placement *p)
{
    step_views_add(c->step, p, c->fused->result->shape.rank, c->order);
    c->inputs[c->code->input_count] = x;
    c->code->input_sizes[c->code->input_count] = note_size(c->code, x);
    return (slot){.kind = SLOT_INPUT, .index = (uint8_t)c->code->input_count++};
}

/* A BitCast of an input needs no instruction: its users read the input itself. */
static bool renames_an_input(const compilation *c, value x)
{
    const group *fused = c->fused;
    bool is_member = false;
    bool renames = x->is.op == OP_BIT_CAST && x != fused->result && operand(x, 0) != fused->anchor;
    for (int i = 0; renames && i < fused->member_count; i++) {
        is_member |= fused->members[i] == x;
        renames = fused->members[i] != operand(x, 0);
    }
    return renames && is_member;
}

static slot slot_of(compilation *c, value x)
{
    if (renames_an_input(c, x)) {
        x = operand(x, 0);
    }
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
    slot literal = {.kind = SLOT_LITERAL};
    if (find_literal(x, &literal.literal)) {
        return literal;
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

/* An instruction may overwrite its own source only if their elements have one size. */
static bool can_overwrite(const compilation *c, int member, value old)
{
    const bool has_same_size =
        onr_type_size(old->type) == onr_type_size(c->fused->members[member]->type);
    return !group_reads(c->fused, has_same_size ? member + 1 : member, old);
}

static uint8_t take_register(compilation *c, int member)
{
    int unused = 0;
    while (unused < c->code->register_count && !can_overwrite(c, member, c->registers[unused])) {
        unused++;
    }
    c->registers[unused] = c->fused->members[member];
    c->code->register_count = (int)larger(c->code->register_count, unused + 1);
    return (uint8_t)unused;
}

/* Whether the member is an iota that only the next one reads, to make it int32. That one then does
 * the counting itself. */
static bool is_narrowed_iota(const group *fused, int member)
{
    value x = fused->members[member];
    if (x->is.op != OP_IOTA || member + 1 == fused->member_count) {
        return false;
    }
    value next = fused->members[member + 1];
    return next->is.op == OP_CAST && next->type == ONR_TYPE_INT32 && operand(next, 0) == x &&
           !group_reads(fused, member + 2, x);
}

static instruction instruction_for(compilation *c, int member)
{
    value x = c->fused->members[member];
    if (member > 0 && is_narrowed_iota(c->fused, member - 1)) {
        return (instruction){.type = x->type};
    }
    instruction made = {.type = x->type, .source_count = (uint8_t)x->is.operand_count};
    if (is_conversion(x)) {
        made.source_type = x->is.op == OP_CAST ? operand(x, 0)->type : x->type;
        made.source_count = 1;
    } else if (x->is.op != OP_IOTA) {
        made.loop = loop_for(c->code->isa, x);
    }
    for (int i = 0; i < made.source_count; i++) {
        made.sources[i] = slot_of(c, operand(x, i));
    }
    for (int i = 0; i < x->is.double_count; i++) {
        made.scalars[i] = x->is.doubles[i];
    }
    return made;
}

/* Whether the member adds something else to the product before it, which nothing else reads. */
static bool adds_to_product(const group *fused, int member)
{
    value sum = fused->members[member];
    value product = fused->members[member - 1];
    return sum->is.op == OP_ADD && sum->type == ONR_TYPE_FLOAT32 && product->is.op == OP_MULTIPLY &&
           (operand(sum, 0) == product) != (operand(sum, 1) == product) &&
           !group_reads(fused, member + 1, product);
}

/* One pass for a scale and a shift reads and writes memory at the same time. */
static instruction joined_with_product(compilation *c, int member, instruction product)
{
    value sum = c->fused->members[member];
    product.loop = c->code->isa->elements->multiply_then_add;
    product.sources[product.source_count++] =
        slot_of(c, operand(sum, operand(sum, 0) == c->fused->members[member - 1]));
    const int side = product.sources[0].kind == SLOT_LITERAL;
    const slot *numbers[] = {&product.sources[1 - side], &product.sources[2]};
    if (numbers[0]->kind != SLOT_LITERAL || numbers[1]->kind != SLOT_LITERAL) {
        return product;
    }
    instruction affine = {c->code->isa->elements->scale_and_shift, .type = sum->type,
                          .source_count = 1, .sources = {product.sources[side]}};
    for (int i = 0; i < 2; i++) {
        load_doubles(sum->type, &numbers[i]->literal, 1, 1, &affine.scalars[i]);
    }
    return affine;
}

void program_compile(program *code, lowering *l, const group *fused, int first, value held,
                     const axis_order *order, step_views *step)
{
    compilation c = {code, l, fused, order, step, .held = held};
    code->first_input = step->count;
    for (int member = first; member < fused->member_count; member++) {
        if (renames_an_input(&c, fused->members[member]) || is_narrowed_iota(fused, member)) {
            continue;
        }
        const bool joins = member > first && adds_to_product(fused, member);
        code->length += !joins;
        instruction *made = &code->instructions[code->length - 1];
        *made = joins ? joined_with_product(&c, member, *made) : instruction_for(&c, member);
        made->target = take_register(&c, member);
        code->result_size = note_size(code, fused->members[member]);
    }
}

static void lower_program(const simd *isa, lowering *l, const group *fused, const kernel *k)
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
    lower_emit(l, k, fused->result, &code, sizeof code, step.placements, step.count);
}

#define PROGRAM_KERNEL(name)                                               \
    {                                                                      \
        name, sizeof(program_step), program_bind, .run = program_run_whole \
    }

void lower_pointwise(const simd *isa, lowering *l, const group *fused)
{
    static const kernel pointwise_kernel = PROGRAM_KERNEL("pointwise");
    lower_program(isa, l, fused, &pointwise_kernel);
}

void lower_quantization(const simd *isa, lowering *l, const group *fused)
{
    static const kernel quantize = PROGRAM_KERNEL("quantize");
    static const kernel dequantize = PROGRAM_KERNEL("dequantize");
    static const kernel flip_sign = PROGRAM_KERNEL("flip_sign");
    value x = fused->result;
    const kernel *conversion = x->is.op == OP_QUANTIZE ? &quantize : &dequantize;
    lower_program(isa, l, &(group){.result = x, .member_count = 1, .members = {x}},
                  x->is.op == OP_FLIP_SIGN ? &flip_sign : conversion);
}
