#include "graph/composites/recurrent.h"

#include <string.h>

#include "graph/build.h"
#include "graph/composites/quantized.h"
#include "graph/ops/loop.h"
#include "graph/rules.h"

const cell_traits cell_kinds[] = {
    [CELL_RNN] = {1, 1, 1, {OP_TANH}},
    [CELL_GRU] = {GRU_GATE_COUNT, 1, 2, {OP_SIGMOID, OP_TANH}},
    [CELL_LSTM] = {LSTM_GATE_COUNT, 2, 3, {OP_SIGMOID, OP_TANH, OP_TANH}},
};

/* ---- One step. States are [batch, hidden]. ---- */

/* One direction of a layer. */
typedef struct cell {
    const recurrent_layer *layer;
    int direction;
    dim hidden;
    value *slots; /* A step sets those of OP_RECURRENT_GATES. */
} cell;

static value of_direction(const cell *c, value whole)
{
    return ir_pick(whole, 0, c->direction);
}

/* `count` slices of the last axis, each of the hidden size. */
static value parts(const cell *c, value x, int first, int count)
{
    return ir_slice(x, x->shape.rank - 1, dim_times(c->hidden, first), dim_times(c->hidden, count),
                    1);
}

static value activated(const cell *c, int which, value x)
{
    if (!c->layer->activations) {
        return ir_unary(cell_kinds[c->layer->kind].usual_activations[which], x);
    }
    const activation *chosen = &c->layer->activations[c->direction][which];
    return chosen->apply ? chosen->apply(x, chosen->scalars)
                         : ir_pointwise(chosen->op, &x, chosen->scalars);
}

static value gate(const cell *c, int which, value x)
{
    const double limit = c->layer->clip;
    return activated(c, which,
                     limit > 0 ? ir_pointwise(OP_CLIP, &x, (double[]){-limit, limit}) : x);
}

static value recurrent_matmul(const cell *c, value state)
{
    const recurrent_layer *layer = c->layer;
    if (layer->rounds_state) {
        value scale = NULL;
        value zero_point = NULL;
        value codes = ir_quantize_dynamically(state, &scale, &zero_point);
        state = ir_dequantize(codes, scale, zero_point);
    }
    return layer->multiply ? layer->multiply(layer->argument, c->direction, state)
                           : ir_matmul(state, of_direction(c, layer->operands[RECURRENT_WEIGHTS]));
}

static void rnn_step(const cell *c, value projection, const value *before, value *after)
{
    after[0] = gate(c, 0, ir_add(recurrent_matmul(c, before[0]), projection));
    c->slots[SLOT_MEMORY] = c->slots[SLOT_GATES] = after[0];
}

static void gru_step(const cell *c, value projection, const value *before, value *after)
{
    const bool resets_first = c->layer->resets_first;
    value h = before[0];
    value weights = of_direction(c, c->layer->operands[RECURRENT_WEIGHTS]);
    value sums = ir_matmul(h, resets_first ? parts(c, weights, 0, CANDIDATE) : weights);
    value *gates = c->slots + SLOT_GATES;
    for (int i = 0; i < CANDIDATE; i++) {
        gates[i] = gate(c, 0, ir_add(parts(c, sums, i, 1), parts(c, projection, i, 1)));
    }
    value reset = gates[RESET_GATE];
    value bias = of_direction(c, c->layer->operands[RECURRENT_BIAS]);
    value recalled = resets_first
                         ? ir_matmul(ir_multiply(reset, h), parts(c, weights, CANDIDATE, 1))
                         : parts(c, sums, CANDIDATE, 1);
    c->slots[SLOT_MEMORY] = recalled = ir_add(recalled, bias);
    value kept = resets_first ? recalled : ir_multiply(reset, recalled);
    value candidate = gates[CANDIDATE] =
        gate(c, 1, ir_add(kept, parts(c, projection, CANDIDATE, 1)));
    after[0] = ir_add(candidate, ir_multiply(gates[UPDATE_GATE], ir_subtract(h, candidate)));
}

static value gate_with_peephole(const cell *c, value sums, int index, value cell_state)
{
    value sum = parts(c, sums, index, 1);
    if (c->layer->peepholes) {
        sum = ir_add(
            sum, ir_multiply(parts(c, of_direction(c, c->layer->peepholes), index, 1), cell_state));
    }
    return gate(c, 0, sum);
}

static void lstm_step(const cell *c, value projection, const value *before, value *after)
{
    value sums = ir_add(recurrent_matmul(c, before[0]), projection);
    value *gates = c->slots + SLOT_GATES;
    c->slots[SLOT_MEMORY] = before[1];
    gates[INPUT_GATE] = gate_with_peephole(c, sums, INPUT_GATE, before[1]);
    gates[FORGET_GATE] = c->layer->couples_gates
                             ? ir_subtract(ir_scalar(sums, 1), gates[INPUT_GATE])
                             : gate_with_peephole(c, sums, FORGET_GATE, before[1]);
    gates[CELL_GATE] = gate(c, 1, parts(c, sums, CELL_GATE, 1));
    after[1] = ir_add(ir_multiply(gates[FORGET_GATE], before[1]),
                      ir_multiply(gates[INPUT_GATE], gates[CELL_GATE]));
    gates[OUTPUT_GATE] = gate_with_peephole(c, sums, OUTPUT_GATE, after[1]);
    after[0] = ir_multiply(gates[OUTPUT_GATE], activated(c, 2, after[1]));
}

/* ---- As loops ---- */

/* Builds the whole loop, which yields each step's output, or else its slots. */
static void build_loop(const cell *c, loop *l, int slot_count)
{
    static void (*const steps[])(const cell *, value, const value *, value *) = {
        [CELL_RNN] = rnn_step, [CELL_GRU] = gru_step, [CELL_LSTM] = lstm_step};
    const recurrent_layer *layer = c->layer;
    const int state_count = cell_kinds[layer->kind].state_count;
    value projections = of_direction(c, layer->operands[RECURRENT_PROJECTIONS]);
    value lengths = layer->operands[RECURRENT_LENGTHS];
    loop_open(l, projections->graph, projections->shape.sizes[0],
              layer->is_reversed || c->direction > 0);
    value before[MOST_STATES] = {0};
    value after[MOST_STATES] = {0};
    for (int i = 0; i < state_count; i++) {
        before[i] =
            loop_carry(l, of_direction(c, ir_pick(layer->operands[RECURRENT_INITIAL], 0, i)));
    }
    steps[layer->kind](c, loop_scan(l, projections), before, after);
    value is_within =
        lengths ? ir_binary(OP_LESS, l->counter, ir_unsqueeze(lengths, axis_bit(1))) : NULL;
    for (int i = 0; i < state_count; i++) {
        loop_continue(l, is_within ? ir_where(is_within, after[i], before[i]) : after[i]);
    }
    c->slots[SLOT_STATE] = slot_count > 0 ? before[0] : after[0];
    for (int i = 0; i == 0 || i < slot_count; i++) {
        loop_yield(l, is_within ? only_where(is_within, c->slots[i]) : c->slots[i]);
    }
    loop_close(l);
}

/* [steps + states, 1, batch, hidden] */
static value run_direction(const cell *c)
{
    const int state_count = cell_kinds[c->layer->kind].state_count;
    loop l;
    build_loop(c, &l, 0);
    value results[1 + MOST_STATES] = {loop_stack(&l, 0)};
    for (int i = 0; i < state_count; i++) {
        results[1 + i] = loop_final(&l, i);
    }
    loop_free(&l);
    for (int i = 0; i < state_count; i++) {
        results[1 + i] = ir_unsqueeze(results[1 + i], axis_bit(0));
    }
    return ir_unsqueeze(ir_concat(1 + state_count, results, 0), axis_bit(1));
}

/* [slots, 1, steps, batch, hidden] */
static value record_direction(const cell *c)
{
    const int count = SLOT_GATES + cell_kinds[c->layer->kind].gate_count;
    loop l;
    build_loop(c, &l, count);
    for (int i = 0; i < count; i++) {
        c->slots[i] = loop_stack(&l, i);
    }
    loop_free(&l);
    for (int i = 0; i < count; i++) {
        c->slots[i] = ir_unsqueeze(c->slots[i], axes_between(0, 2));
    }
    return ir_concat(count, c->slots, 0);
}

static value as_loops(const recurrent_layer *layer, value (*of_one)(const cell *))
{
    const shape *states = &layer->operands[RECURRENT_INITIAL]->shape;
    const int count = dim_is(states->sizes[1], 1) ? 1 : MOST_DIRECTIONS;
    value directions[MOST_DIRECTIONS];
    value slots[SLOT_GATES + LSTM_GATE_COUNT];
    for (int i = 0; i < count; i++) {
        directions[i] = of_one(&(cell){layer, i, states->sizes[3], slots});
    }
    return ir_concat(count, directions, 1);
}

/* ---- As one node ---- */

shape recurrent_shape(value n)
{
    shape s = operand(n, RECURRENT_INITIAL)->shape;
    s.sizes[0] = dim_add(operand(n, RECURRENT_PROJECTIONS)->shape.sizes[1], s.sizes[0]);
    return s;
}

/* The caller has checked the shapes against each other. */
static void infer_recurrent(node *n)
{
    for (int i = 0; i < RECURRENT_LENGTHS; i++) {
        require_same_type(n, operand(n, i));
    }
    n->shape = recurrent_shape(n);
}

/* The integers. Unless the activations are the usual ones, their opcodes follow, and their scalars
 * follow the first double, which is the clip. */
enum {
    FORM_KIND,
    FORM_REVERSED,
    FORM_RESETS_FIRST,
    FORM_COUPLES_GATES,
    FORM_PEEPHOLES,
    FORM_ROUNDS_STATE,
    FORM_COUNT,
    ALL_ACTIVATIONS = MOST_DIRECTIONS * MOST_ACTIVATIONS
};

recurrent_layer recurrent_layer_of(value x, activation room[MOST_DIRECTIONS][MOST_ACTIVATIONS])
{
    const int64_t *form = x->is.integers;
    recurrent_layer layer = {(cell_kind)form[FORM_KIND],
                             form[FORM_REVERSED],
                             .clip = x->is.doubles[0],
                             .peepholes = form[FORM_PEEPHOLES] ? operand(x, RECURRENT_BIAS) : NULL,
                             .couples_gates = form[FORM_COUPLES_GATES],
                             .resets_first = form[FORM_RESETS_FIRST],
                             .rounds_state = form[FORM_ROUNDS_STATE]};
    for (int i = 0; i < x->is.operand_count; i++) {
        layer.operands[i] = operand(x, i);
    }
    const cell_traits *traits = &cell_kinds[layer.kind];
    for (int i = 0; i < ALL_ACTIVATIONS; i++) {
        activation *own = &room[i / MOST_ACTIVATIONS][i % MOST_ACTIVATIONS];
        *own = (activation){.op = traits->usual_activations[i % MOST_ACTIVATIONS]};
        if (x->is.integer_count > FORM_COUNT) {
            own->op = (opcode)form[FORM_COUNT + i];
            memcpy(own->scalars, x->is.doubles + 1 + i * MAX_POINTWISE_SCALARS,
                   sizeof own->scalars);
            layer.activations = (const void *)room;
        }
    }
    return layer;
}

static value decompose_recurrent(value n)
{
    activation room[MOST_DIRECTIONS][MOST_ACTIVATIONS];
    const recurrent_layer layer = recurrent_layer_of(n, room);
    return as_loops(&layer, n->is.op == OP_RECURRENT ? run_direction : record_direction);
}

const rules recurrent_rules = {"recurrent",
                               infer_recurrent,
                               jvp_by_decomposition,
                               recurrent_vjp,
                               recurrent_has_closed_form,
                               .decompose = decompose_recurrent,
                               .integers_label = "form"};

static void infer_gates(node *n)
{
    const dim *sizes = operand(n, RECURRENT_PROJECTIONS)->shape.sizes;
    const int slots = SLOT_GATES + cell_kinds[n->is.integers[FORM_KIND]].gate_count;
    const dim all[] = {dim_constant(n->graph->dims, slots), sizes[0], sizes[1], sizes[2],
                       operand(n, RECURRENT_INITIAL)->shape.sizes[3]};
    n->shape = shape_from_dims(n->graph, COUNT_OF(all), all);
}

const rules recurrent_gates_rules = {"recurrent_gates", infer_gates, DERIVATIVES_BY_DECOMPOSITION,
                                     .decompose = decompose_recurrent, .integers_label = "form"};

static bool fits_a_node(const activation *given)
{
    const opcode op = given->op;
    return !given->apply &&
           (op == OP_SIGMOID || op == OP_TANH || op == OP_RELU || op == OP_HARD_SIGMOID);
}

value ir_recurrent(const recurrent_layer *layer)
{
    const cell_traits *traits = &cell_kinds[layer->kind];
    const bool has_two = !dim_is(layer->operands[RECURRENT_INITIAL]->shape.sizes[1], 1);
    int64_t integers[FORM_COUNT + ALL_ACTIVATIONS] = {
        layer->kind,          layer->is_reversed,       layer->resets_first,
        layer->couples_gates, layer->peepholes != NULL, layer->rounds_state};
    double doubles[1 + ALL_ACTIVATIONS * MAX_POINTWISE_SCALARS] = {layer->clip};
    bool fits = !layer->multiply;
    bool is_usual = true;
    for (int direction = 0; layer->activations && direction <= has_two; direction++) {
        for (int i = 0; i < traits->activation_count; i++) {
            const activation *given = &layer->activations[direction][i];
            const int place = direction * MOST_ACTIVATIONS + i;
            fits &= fits_a_node(given);
            is_usual &= given->op == traits->usual_activations[i];
            integers[FORM_COUNT + place] = given->op;
            memcpy(doubles + 1 + place * MAX_POINTWISE_SCALARS, given->scalars,
                   sizeof given->scalars);
        }
    }
    if (!fits) {
        return as_loops(layer, run_direction);
    }
    value operands[RECURRENT_OPERANDS];
    memcpy((void *)operands, (const void *)layer->operands, sizeof operands);
    operands[RECURRENT_BIAS] = layer->peepholes ? layer->peepholes : operands[RECURRENT_BIAS];
    return graph_intern(
        operands[0]->graph,
        &(recipe){.op = OP_RECURRENT,
                  .operand_count = RECURRENT_LENGTHS + (operands[RECURRENT_LENGTHS] != NULL),
                  .operands = operands,
                  .integer_count = is_usual ? FORM_COUNT : COUNT_OF(integers),
                  .integers = integers,
                  .double_count = is_usual ? 1 : COUNT_OF(doubles),
                  .doubles = doubles});
}
