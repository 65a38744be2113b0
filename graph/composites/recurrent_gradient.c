/* Backpropagation through time, from the gates that the forward pass saved. Only the states'
 * gradients are sequential. The weights' gradient is one matmul over all the steps. */
#include "graph/build.h"
#include "graph/composites/recurrent.h"
#include "graph/ops/loop.h"
#include "graph/rules.h"

/* ---- One step. All values are [batch, hidden]. ---- */

typedef struct backward_step {
    value slots[SLOT_GATES + LSTM_GATE_COUNT];
    /* The gradients of the states after the step. It replaces them by what passes straight to the
     * states before, or by NULL. */
    value states[MOST_STATES];
    value by_projections[LSTM_GATE_COUNT];
    value by_sums[LSTM_GATE_COUNT]; /* NULL where it is the same. */
} backward_step;

static value complement(value x)
{
    return ir_subtract(ir_scalar(x, 1), x);
}

/* These two take the activation's result. */
static value through_sigmoid(value y, value g)
{
    return ir_multiply(g, ir_multiply(y, complement(y)));
}

static value through_tanh(value y, value g)
{
    return ir_multiply(g, complement(ir_multiply(y, y)));
}

static void rnn_backward(backward_step *s)
{
    s->by_projections[0] = through_tanh(s->slots[SLOT_GATES], s->states[0]);
    s->states[0] = NULL;
}

static void gru_backward(backward_step *s)
{
    const value *gates = s->slots + SLOT_GATES;
    value g = s->states[0];
    value by_candidate =
        through_tanh(gates[CANDIDATE], ir_multiply(g, complement(gates[UPDATE_GATE])));
    value change = ir_subtract(s->slots[SLOT_STATE], gates[CANDIDATE]);
    s->by_projections[UPDATE_GATE] = through_sigmoid(gates[UPDATE_GATE], ir_multiply(g, change));
    s->by_projections[RESET_GATE] =
        through_sigmoid(gates[RESET_GATE], ir_multiply(by_candidate, s->slots[SLOT_MEMORY]));
    s->by_projections[CANDIDATE] = by_candidate;
    s->by_sums[CANDIDATE] = ir_multiply(by_candidate, gates[RESET_GATE]);
    s->states[0] = ir_multiply(g, gates[UPDATE_GATE]);
}

static void lstm_backward(backward_step *s)
{
    const value *gates = s->slots + SLOT_GATES;
    value before = s->slots[SLOT_MEMORY];
    value shown = ir_unary(OP_TANH, ir_add(ir_multiply(gates[FORGET_GATE], before),
                                           ir_multiply(gates[INPUT_GATE], gates[CELL_GATE])));
    value g =
        ir_add(s->states[1], through_tanh(shown, ir_multiply(s->states[0], gates[OUTPUT_GATE])));
    value *by = s->by_projections;
    by[INPUT_GATE] = through_sigmoid(gates[INPUT_GATE], ir_multiply(g, gates[CELL_GATE]));
    by[OUTPUT_GATE] = through_sigmoid(gates[OUTPUT_GATE], ir_multiply(s->states[0], shown));
    by[FORGET_GATE] = through_sigmoid(gates[FORGET_GATE], ir_multiply(g, before));
    by[CELL_GATE] = through_tanh(gates[CELL_GATE], ir_multiply(g, gates[INPUT_GATE]));
    s->states[0] = NULL;
    s->states[1] = ir_multiply(g, gates[FORGET_GATE]);
}

/* ---- The node ---- */

static const cell_traits *traits_of(value n)
{
    return &cell_kinds[n->is.integers[0]];
}

shape recurrent_gradient_shape(value n, int result)
{
    const dim *sizes = operand(n, BACKWARD_GATES)->shape.sizes;
    const dim states[] = {dim_constant(n->graph->dims, traits_of(n)->state_count), sizes[1],
                          sizes[3], sizes[4]};
    const dim gates[] = {sizes[1], sizes[2], sizes[3],
                         dim_times(sizes[4], traits_of(n)->gate_count)};
    return shape_from_dims(n->graph, COUNT_OF(gates), result == BY_INITIAL ? states : gates);
}

static void infer_gradient(node *n)
{
    n->shape = recurrent_gradient_shape(n, result_index(n));
}

static value where_within(value is_within, value x, value otherwise)
{
    return is_within ? ir_where(is_within, x, otherwise) : x;
}

/* The body of a loop that yields the gradients of the projections and of the sums. */
static void build_body(value n, int direction, loop *l)
{
    static void (*const steps[])(backward_step *) = {
        [CELL_RNN] = rnn_backward, [CELL_GRU] = gru_backward, [CELL_LSTM] = lstm_backward};
    const cell_traits *traits = traits_of(n);
    value cotangent = ir_pick(operand(n, BACKWARD_COTANGENT), 1, direction);
    dim_table *dims = n->graph->dims;
    backward_step s = {0};
    value carried[MOST_STATES] = {0};
    for (int i = 0; i < traits->state_count; i++) {
        value last = ir_slice(cotangent, 0, dim_plus(l->count, i), dims->one, 1);
        s.states[i] = carried[i] = loop_carry(l, ir_squeeze(last, axis_bit(0)));
    }
    value outputs = ir_slice(cotangent, 0, dim_constant(dims, 0), l->count, 1);
    s.states[0] = ir_add(carried[0], loop_scan(l, outputs));
    for (int i = 0; i < SLOT_GATES + traits->gate_count; i++) {
        s.slots[i] = loop_scan(l, ir_pick(ir_pick(operand(n, BACKWARD_GATES), 0, i), 0, direction));
    }
    steps[n->is.integers[0]](&s);
    for (int i = 0; i < traits->gate_count; i++) {
        s.by_sums[i] = s.by_sums[i] ? s.by_sums[i] : s.by_projections[i];
    }
    value by_sums = ir_concat(traits->gate_count, s.by_sums, 1);
    value weights = ir_pick(operand(n, BACKWARD_WEIGHTS), 0, direction);
    s.states[0] = add_derivatives(s.states[0], ir_matmul(by_sums, weights));
    value is_within = n->is.operand_count > BACKWARD_LENGTHS
                          ? ir_binary(OP_LESS, l->counter,
                                      ir_unsqueeze(operand(n, BACKWARD_LENGTHS), axis_bit(1)))
                          : NULL;
    for (int i = 0; i < traits->state_count; i++) {
        loop_continue(l, where_within(is_within, s.states[i], carried[i]));
    }
    value zero = ir_scalar(n, 0);
    loop_yield(l,
               where_within(is_within, ir_concat(traits->gate_count, s.by_projections, 1), zero));
    loop_yield(l, where_within(is_within, by_sums, zero));
}

static value run_backward(value n, int direction)
{
    loop l;
    loop_open(&l, n->graph, operand(n, BACKWARD_GATES)->shape.sizes[2],
              !n->is.integers[1] && direction == 0);
    build_body(n, direction, &l);
    loop_close(&l);
    const bool wants_states = result_index(n) == BY_INITIAL;
    const int count = wants_states ? traits_of(n)->state_count : 1;
    value parts[MOST_STATES];
    for (int i = 0; i < count; i++) {
        parts[i] = wants_states ? loop_final(&l, i) : loop_stack(&l, result_index(n) == BY_SUMS);
    }
    loop_free(&l);
    for (int i = 0; i < count; i++) {
        parts[i] = ir_raise_rank(parts[i], n->shape.rank);
    }
    return ir_concat(count, parts, 0);
}

static int direction_count(value gates)
{
    return dim_is(gates->shape.sizes[1], 1) ? 1 : MOST_DIRECTIONS;
}

static value decompose_gradient(value n)
{
    const int count = direction_count(operand(n, BACKWARD_GATES));
    value directions[MOST_DIRECTIONS];
    for (int i = 0; i < count; i++) {
        directions[i] = run_backward(n, i);
    }
    return ir_concat(count, directions, result_index(n) == BY_INITIAL);
}

const rules recurrent_gradient_rules = {
    "recurrent_gradient", infer_gradient, DERIVATIVES_BY_DECOMPOSITION,
    .decompose = decompose_gradient, .integers_label = "kind_reversed_and_result"};

/* ---- The layer's VJP ---- */

bool recurrent_has_closed_form(value n)
{
    activation room[MOST_DIRECTIONS][MOST_ACTIVATIONS];
    const recurrent_layer layer = recurrent_layer_of(n, room);
    return !layer.activations && layer.clip == 0 && !layer.peepholes && !layer.couples_gates &&
           !layer.resets_first && !layer.rounds_state;
}

/* One direction of [directions, steps, batch, columns], as a matrix. */
static value all_rows(value x, int direction)
{
    const dim sizes[] = {shape_product(x->graph, &x->shape, 1, 3), x->shape.sizes[3]};
    const shape rows = shape_from_dims(x->graph, COUNT_OF(sizes), sizes);
    return ir_reshape(ir_pick(x, 0, direction), &rows);
}

/* It is made transposed, as ONNX stores the weights. */
static value weights_gradient(value gates, value by_sums)
{
    const int count = direction_count(gates);
    value states = ir_pick(gates, 0, SLOT_STATE);
    value directions[MOST_DIRECTIONS];
    for (int i = 0; i < count; i++) {
        value sum = ir_matmul(ir_transpose(all_rows(by_sums, i)), all_rows(states, i));
        directions[i] = ir_unsqueeze(sum, axis_bit(0));
    }
    return ir_transpose(ir_concat(count, directions, 0));
}

static value candidate_bias_gradient(value by_sums, dim hidden)
{
    value own = ir_slice(by_sums, 3, dim_times(hidden, CANDIDATE), hidden, 1);
    return ir_squeeze(ir_reduce(OP_REDUCE_SUM, own, axes_between(1, 3)), axes_between(1, 3));
}

value recurrent_vjp(value n, int index, value g)
{
    if (!recurrent_has_closed_form(n)) {
        return vjp_by_decomposition(n, index, g);
    }
    activation room[MOST_DIRECTIONS][MOST_ACTIVATIONS];
    const recurrent_layer layer = recurrent_layer_of(n, room);
    recipe wanted = n->is;
    wanted.op = OP_RECURRENT_GATES;
    value gates = ir_widen(graph_intern(n->graph, &wanted));
    const value operands[] = {gates, ir_transpose(wide_operand(n, RECURRENT_WEIGHTS)), ir_widen(g),
                              layer.operands[RECURRENT_LENGTHS]};
    const bool has_own_sums = layer.kind == CELL_GRU && index != RECURRENT_PROJECTIONS;
    const int result = index == RECURRENT_INITIAL ? BY_INITIAL
                       : has_own_sums             ? BY_SUMS
                                                  : BY_PROJECTIONS;
    const int64_t integers[] = {layer.kind, layer.is_reversed, result};
    value gradient =
        graph_intern(n->graph, &(recipe){.op = OP_RECURRENT_GRADIENT,
                                         .operand_count = BACKWARD_LENGTHS +
                                                          (operands[BACKWARD_LENGTHS] != NULL),
                                         .operands = operands,
                                         .integer_count = COUNT_OF(integers),
                                         .integers = integers});
    if (index == RECURRENT_BIAS) {
        return has_own_sums ? ir_cast(candidate_bias_gradient(gradient, n->shape.sizes[3]), n->type)
                            : NULL;
    }
    return ir_cast(index == RECURRENT_WEIGHTS ? weights_gradient(gates, gradient) : gradient,
                   n->type);
}
