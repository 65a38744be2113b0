/* RNN, GRU and LSTM: their inputs and attributes, as graph/composites/recurrent.h wants them. */
#include "graph/composites/recurrent.h"

#include <strings.h>

#include "onnx/ops/microsoft/microsoft.h"

enum {
    INPUT_X,
    INPUT_W,
    INPUT_R,
    INPUT_BIAS,
    INPUT_LENGTHS,
    INPUT_FIRST_STATE,
    INPUT_PEEPHOLES = INPUT_FIRST_STATE + MOST_STATES,
    INPUT_W_SCALE, /* Of DynamicQuantizeLSTM. Each is followed by its zero point. */
    INPUT_R_SCALE = INPUT_W_SCALE + 2
};

enum {
    FORWARD,
    REVERSE,
    BIDIRECTIONAL
};

/* Up to these sizes, a quantized layer's steps are too small to repay a loop of int8 matmuls. */
enum {
    SMALL_HIDDEN_SIZE = 64,
    SMALL_BATCH = 16
};

typedef struct layer_reader {
    const call *call;
    const cell_traits *cell;
    bool is_quantized;
    bool is_batch_first;
    int directions;
    value x; /* [steps, batch, inputs] */
    dim hidden;
    dim columns; /* Of all the gates. */
} layer_reader;

/* ---- Activations ---- */

static value affine(value x, const double *scalars)
{
    return ir_plus(ir_times(x, scalars[0]), scalars[1]);
}

static value scaled_tanh(value x, const double *scalars)
{
    return ir_times(ir_unary(OP_TANH, ir_times(x, scalars[1])), scalars[0]);
}

static const struct named_activation {
    const char *name;
    int scalar_count;
    activation by_default;
} named_activations[] = {
    {"Sigmoid", 0, {.op = OP_SIGMOID}},
    {"Tanh", 0, {.op = OP_TANH}},
    {"Relu", 0, {.op = OP_RELU}},
    {"Softplus", 0, {.op = OP_SOFTPLUS}},
    {"Softsign", 0, {.op = OP_SOFTSIGN}},
    {"Elu", 1, {OP_ELU, .scalars = {1}}},
    {"HardSigmoid", 2, {OP_HARD_SIGMOID, .scalars = {0.2F, 0.5F}}},
    {"LeakyRelu", 1, {OP_LEAKY_RELU, .scalars = {0.01F}}},
    {"ThresholdedRelu", 1, {OP_THRESHOLDED_RELU, .scalars = {1}}},
    {"Affine", 2, {.scalars = {1, 0}, .apply = affine}},
    {"ScaledTanh", 2, {.scalars = {1, 1}, .apply = scaled_tanh}},
};

static const struct named_activation *find_activation(const call *c, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(named_activations); i++) {
        if (strcasecmp(named_activations[i].name, name) == 0) {
            return &named_activations[i];
        }
    }
    graph_fail(c->graph, "\"%.200s\" is not an activation of recurrent layers", name);
    return &named_activations[0];
}

/* One that has an alpha or a beta takes the next of the node's list. `taken` counts those. */
static activation read_activation(const call *c, onr_string name, int taken[2])
{
    const struct named_activation *found = find_activation(c, name.bytes ? name.bytes : "");
    activation made = found->by_default;
    for (int i = 0; i < found->scalar_count; i++) {
        const attribute *list = find_attribute(c, i == 0 ? "activation_alpha" : "activation_beta");
        if (list && taken[i] < list->count) {
            made.scalars[i] = list->floats[taken[i]++];
        }
    }
    return made;
}

/* False if the node names none. */
static bool read_activations(const layer_reader *r, activation all[][MOST_ACTIVATIONS])
{
    const attribute *names = nonempty_attribute(r->call, "activations");
    const int each = r->cell->activation_count;
    const int count = each * r->directions;
    if (!names) {
        return false;
    }
    /* RNN's default is a list of two, which exporters write out even for one direction. */
    if (names->count != count && !(count == 1 && names->count == 2)) {
        graph_fail(r->call->graph, "activations has %d entries, but must have %d", names->count,
                   count);
        return false;
    }
    int taken[2] = {0};
    for (int i = 0; i < count; i++) {
        all[i / each][i % each] = read_activation(r->call, names->strings[i], taken);
    }
    return true;
}

/* ---- Inputs ---- */

/* An input that has one part of these sizes for each direction, or zeros if it is left out. */
static value per_direction(const layer_reader *r, value given, const char *what, int rank,
                           const dim *sizes)
{
    graph *g = r->call->graph;
    shape expected = shape_from_sizes(g, 1, &(int64_t){r->directions});
    for (int axis = 0; axis < rank; axis++) {
        shape_append(g, &expected, sizes[axis]);
    }
    if (given && !shapes_equal(&given->shape, &expected)) {
        return graph_fail(g, "%s must be %s, but is %s", what, shape_text(&expected).characters,
                          shape_text(&given->shape).characters);
    }
    return given ? ir_widen(given) : ir_broadcast(ir_scalar(r->x, 0), &expected);
}

/* [directions, inputs, columns] */
static value read_weights(const layer_reader *r, int index, dim inputs)
{
    value given = input(r->call, index);
    const char *what = index == INPUT_W ? "W" : "R";
    return r->is_quantized
               ? per_direction(r, given, what, 2, (dim[]){inputs, r->columns})
               : ir_transpose(per_direction(r, given, what, 2, (dim[]){r->columns, inputs}));
}

static value quantized_matmul(const call *c, value x, int weights, int scale, int direction)
{
    return dynamic_matmul(c, x, ir_pick(input(c, weights), 0, direction),
                          ir_pick(required_input(c, scale), 0, direction),
                          ir_pick(required_input(c, scale + 1), 0, direction), NULL);
}

static value multiply_quantized(const void *argument, int direction, value state)
{
    return quantized_matmul(argument, state, INPUT_R, INPUT_R_SCALE, direction);
}

static value dequantized_weights(const layer_reader *r)
{
    const call *c = r->call;
    value parts[MOST_DIRECTIONS];
    for (int i = 0; i < r->directions; i++) {
        value matrix = standard(c, "DequantizeLinear", ir_pick(input(c, INPUT_R), 0, i),
                                ir_pick(required_input(c, INPUT_R_SCALE), 0, i),
                                ir_pick(required_input(c, INPUT_R_SCALE + 1), 0, i));
        parts[i] = ir_raise_rank(ir_widen(matrix), 3);
    }
    return ir_concat(r->directions, parts, 0);
}

/* A small layer multiplies the same quantized values as floats, and so can be one node. */
static void read_quantization(const layer_reader *r, recurrent_layer *layer)
{
    const call *c = r->call;
    layer->rounds_state = !graph_has_failed(c->graph) &&
                          !dim_less(constant_size(c, SMALL_HIDDEN_SIZE), r->hidden) &&
                          !dim_less(constant_size(c, SMALL_BATCH), r->x->shape.sizes[1]);
    if (layer->rounds_state) {
        layer->operands[RECURRENT_WEIGHTS] = dequantized_weights(r);
    } else {
        layer->multiply = multiply_quantized;
        layer->argument = c;
    }
}

/* [directions, steps, batch, columns] */
static value project_input(const layer_reader *r)
{
    value weights = read_weights(r, INPUT_W, r->x->shape.sizes[2]);
    if (!r->is_quantized) {
        return ir_matmul(r->x, ir_unsqueeze(weights, axis_bit(1)));
    }
    value parts[MOST_DIRECTIONS];
    for (int i = 0; i < r->directions; i++) {
        parts[i] = ir_raise_rank(quantized_matmul(r->call, r->x, INPUT_W, INPUT_W_SCALE, i), 4);
    }
    return ir_concat(r->directions, parts, 0);
}

/* Both biases are added to the input's projection, except the part that a GRU applies before its
 * reset gate. */
static void read_projections(const layer_reader *r, recurrent_layer *layer)
{
    const call *c = r->call;
    value projections = project_input(r);
    value both = per_direction(r, input(c, INPUT_BIAS), "B", 1, &(dim){dim_times(r->columns, 2)});
    dim zero = constant_size(c, 0);
    dim last_gate = dim_subtract(r->columns, r->hidden);
    value recurrent = ir_slice(both, 1, r->columns, r->columns, 1);
    value apart = ir_slice(recurrent, 1, last_gate, r->hidden, 1);
    value joining[] = {ir_slice(recurrent, 1, zero, last_gate, 1), ir_full_like(apart, 0)};
    const bool is_gru = layer->kind == CELL_GRU;
    value bias = ir_add(ir_slice(both, 1, zero, r->columns, 1),
                        is_gru ? ir_concat(2, joining, 1) : recurrent);
    layer->operands[RECURRENT_BIAS] = is_gru ? apart : joining[1];
    layer->operands[RECURRENT_PROJECTIONS] =
        input(c, INPUT_BIAS) ? ir_add(projections, ir_unsqueeze(bias, axes_between(1, 3)))
                             : projections;
}

static value read_states(const layer_reader *r)
{
    const dim sizes[] = {r->x->shape.sizes[1], r->hidden};
    value states[MOST_STATES];
    for (int i = 0; i < r->cell->state_count; i++) {
        value given = input(r->call, INPUT_FIRST_STATE + i);
        given = given && r->is_batch_first ? ir_swap_axes(given, 0, 1) : given;
        states[i] =
            ir_raise_rank(per_direction(r, given, i ? "initial_c" : "initial_h", 2, sizes), 4);
    }
    return ir_concat(r->cell->state_count, states, 0);
}

/* Through a table of the valid lengths, so that any other fails the run. */
static value read_lengths(const layer_reader *r)
{
    value lengths = as_indices(input(r->call, INPUT_LENGTHS));
    dim limit = dim_plus(r->x->shape.sizes[0], 1);
    require_one_each(lengths, "sequence_lens", r->x->shape.sizes[1], "sequences");
    value index = without_wraparound(lengths, limit);
    return ir_gather(ir_iota(r->call->graph, limit), 0, 1, &index);
}

static void read_operands(const layer_reader *r, recurrent_layer *layer)
{
    const call *c = r->call;
    layer->operands[RECURRENT_WEIGHTS] = read_weights(r, INPUT_R, r->hidden);
    read_projections(r, layer);
    layer->operands[RECURRENT_INITIAL] = read_states(r);
    layer->operands[RECURRENT_LENGTHS] = input(c, INPUT_LENGTHS) ? read_lengths(r) : NULL;
    if (input(c, INPUT_PEEPHOLES)) {
        dim size = dim_times(r->hidden, CELL_GATE);
        layer->peepholes = per_direction(r, input(c, INPUT_PEEPHOLES), "P", 1, &size);
    }
}

/* ---- The layer ---- */

static value give_outputs(const layer_reader *r, value packed, value lengths)
{
    const call *c = r->call;
    const onr_type type = input(c, INPUT_X)->type;
    dim steps = r->x->shape.sizes[0];
    for (int i = 0; i < r->cell->state_count; i++) {
        value state = ir_slice(packed, 0, dim_plus(steps, i), constant_size(c, 1), 1);
        state = ir_squeeze(state, axis_bit(0));
        /* As in ONNX Runtime, a sequence of no length ends with a state of zeros. */
        if (lengths) {
            value has_steps = ir_unsqueeze(ir_cast(lengths, ONR_TYPE_BOOL), axis_bit(1));
            state = ir_where(has_steps, state, ir_scalar(state, 0));
        }
        set_output(c, 1 + i, ir_cast(r->is_batch_first ? ir_swap_axes(state, 0, 1) : state, type));
    }
    value y = ir_slice(packed, 0, constant_size(c, 0), steps, 1);
    return ir_cast(r->is_batch_first ? ir_move_axis(y, 2, 0) : y, type);
}

static value build_layer(const call *c, cell_kind kind, bool is_quantized)
{
    if (!require_rank(input(c, INPUT_X), "X", 3, 3) ||
        !require_rank(input(c, INPUT_R), "R", 3, 3)) {
        return &c->graph->invalid;
    }
    const int direction =
        choice_attribute(c, "direction", CHOICES("forward", "reverse", "bidirectional"));
    layer_reader r = {c, &cell_kinds[kind], is_quantized, flag_attribute(c, "layout", false),
                      .directions = direction == BIDIRECTIONAL ? 2 : 1};
    r.x = ir_widen(r.is_batch_first ? ir_swap_axes(input(c, INPUT_X), 0, 1) : input(c, INPUT_X));
    r.hidden = find_attribute(c, "hidden_size")
                   ? constant_size(c, positive_attribute(c, "hidden_size", 1))
                   : input(c, INPUT_R)->shape.sizes[is_quantized ? 1 : 2];
    r.columns = dim_times(r.hidden, r.cell->gate_count);
    activation activations[MOST_DIRECTIONS][MOST_ACTIVATIONS];
    recurrent_layer layer = {
        kind,
        direction == REVERSE,
        .activations = read_activations(&r, activations) ? (const void *)activations : NULL,
        .clip = floating_attribute(c, "clip", 0),
        .couples_gates = flag_attribute(c, "input_forget", false),
        .resets_first = kind == CELL_GRU && !flag_attribute(c, "linear_before_reset", false),
    };
    read_operands(&r, &layer);
    if (is_quantized) {
        read_quantization(&r, &layer);
    }
    return give_outputs(&r, ir_recurrent(&layer), layer.operands[RECURRENT_LENGTHS]);
}

static value rnn(const call *c)
{
    return build_layer(c, CELL_RNN, false);
}

static value gru(const call *c)
{
    return build_layer(c, CELL_GRU, false);
}

static value lstm(const call *c)
{
    return build_layer(c, CELL_LSTM, false);
}

static value quantized_lstm(const call *c)
{
    return build_layer(c, CELL_LSTM, true);
}

#define RECURRENT_ATTRIBUTES                                                                      \
    FLOATS("activation_alpha"), FLOATS("activation_beta"), STRINGS("activations"), FLOAT("clip"), \
        STRING("direction"), INT("hidden_size")

#define RECURRENT(name, most_inputs, builder, ...)                                                \
    OPERATOR(name, 1, FLOATING, 3, most_inputs, builder),                                         \
        .parameters = INPUT(1) | INPUT(2) | INPUT(3) | INPUT(7), .settings = INPUT(5) | INPUT(6), \
        ATTRIBUTES(RECURRENT_ATTRIBUTES, INT("output_sequence", .before = 7), __VA_ARGS__)

const operator_row recurrent_operators[] = {
    {RECURRENT("GRU", 6, gru, INT("layout", .since = 14), INT("linear_before_reset", .since = 3)),
     .extra_outputs = 1},
    {RECURRENT("LSTM", 8, lstm, INT("layout", .since = 14), INT("input_forget")),
     .extra_outputs = 2},
    {RECURRENT("RNN", 6, rnn, INT("layout", .since = 14)), .extra_outputs = 1},
    {MICROSOFT("DynamicQuantizeLSTM", FLOATING, 3, 12, quantized_lstm), .extra_outputs = 2,
     .parameters = INPUT(3), .settings = INPUT(5) | INPUT(6) | INPUT(7),
     ATTRIBUTES(RECURRENT_ATTRIBUTES, INT("input_forget"))},
    {0},
};
