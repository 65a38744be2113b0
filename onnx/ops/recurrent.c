/* RNN, GRU and LSTM: what the three share. The input's share of every step's gates is one matmul,
 * and a loop in each direction does the rest. onnx/ops/cells.c has the steps. */
#include <inttypes.h>

#include "graph/loop.h"
#include "onnx/ops/cells.h"
#include "onnx/ops/microsoft.h"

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

typedef struct layer {
    const call *call;
    const cell_kind *kind;
    bool is_quantized;
    bool is_batch_first;
    int direction;
    int direction_count;
    value x;         /* [steps, batch, inputs] */
    value is_within; /* [steps, batch, 1], or NULL if every sequence has all the steps. */
    dim hidden;
    activation_reader activations;
} layer;

/* ---- Inputs ---- */

/* One direction's part of an input, which is checked against the shape of a part. NULL stays so. */
static value part_of(const layer *l, value whole, const char *what, int direction, int rank,
                     const dim *sizes)
{
    if (!whole) {
        return NULL;
    }
    shape expected = shape_from_sizes(whole->graph, 1, &(int64_t){l->direction_count});
    for (int axis = 0; axis < rank; axis++) {
        shape_append(whole->graph, &expected, sizes[axis]);
    }
    if (!shapes_equal(&whole->shape, &expected)) {
        return graph_fail(whole->graph, "%s must be %s, but is %s", what,
                          shape_text(&expected).characters, shape_text(&whole->shape).characters);
    }
    return ir_widen(ir_pick(whole, 0, direction));
}

static weight_matrix read_weights(const layer *l, int index, dim inputs, int direction)
{
    const call *c = l->call;
    const char *what = index == INPUT_W ? "W" : "R";
    dim gates = dim_times(l->hidden, l->kind->gate_count);
    if (!l->is_quantized) {
        value rows = part_of(l, input(c, index), what, direction, 2, (dim[]){gates, inputs});
        return (weight_matrix){.elements = ir_transpose(rows)};
    }
    const int scale = index == INPUT_W ? INPUT_W_SCALE : INPUT_R_SCALE;
    return (weight_matrix){part_of(l, input(c, index), what, direction, 2, (dim[]){inputs, gates}),
                           ir_pick(required_input(c, scale), 0, direction),
                           ir_pick(required_input(c, scale + 1), 0, direction)};
}

static value initial_state(const layer *l, int index, int direction)
{
    const dim sizes[] = {l->x->shape.sizes[1], l->hidden};
    value given = input(l->call, INPUT_FIRST_STATE + index);
    if (!given) {
        shape s = shape_from_dims(l->x->graph, 2, sizes);
        return ir_broadcast(ir_scalar(l->x, 0), &s);
    }
    given = l->is_batch_first ? ir_swap_axes(given, 0, 1) : given;
    return part_of(l, given, index == 0 ? "initial_h" : "initial_c", direction, 2, sizes);
}

static value steps_within_lengths(const layer *l)
{
    value lengths = as_indices(input(l->call, INPUT_LENGTHS));
    dim steps = l->x->shape.sizes[0];
    require_one_each(lengths, "sequence_lens", l->x->shape.sizes[1], "sequences");
    /* Through a table of the valid lengths, so that any other fails the run. */
    value index = from_start_only(lengths, dim_plus(steps, 1));
    lengths = ir_gather(ir_iota(l->x->graph, dim_plus(steps, 1)), 0, 1, &index);
    return ir_binary(OP_LESS, positions_along(l->x->graph, steps, 0, 3),
                     align_at_axis(lengths, 1, 3));
}

static cell read_cell(layer *l, int direction)
{
    const call *c = l->call;
    dim gates = dim_times(l->hidden, l->kind->gate_count);
    cell made = {
        .call = c,
        .hidden = l->hidden,
        .recurrence = read_weights(l, INPUT_R, l->hidden, direction),
        .bias = part_of(l, input(c, INPUT_BIAS), "B", direction, 1, &(dim){dim_times(gates, 2)}),
        .peepholes = part_of(l, input(c, INPUT_PEEPHOLES), "P", direction, 1,
                             &(dim){dim_times(l->hidden, 3)}),
    };
    for (int i = 0; i < l->kind->activation_count; i++) {
        made.activations[i] = next_activation(&l->activations, l->kind->default_activations[i]);
    }
    return made;
}

/* ---- One direction ---- */

/* Sets Y, [steps, batch, hidden], and then each final state, [batch, hidden]. A sequence that has
 * ended, or in reverse has not begun, keeps its state and gives zeros. */
static void run_direction(layer *l, int direction, value *results)
{
    const cell_kind *kind = l->kind;
    const cell each = read_cell(l, direction);
    const weight_matrix w = read_weights(l, INPUT_W, l->x->shape.sizes[2], direction);
    value projected = plus_bias(weighted(l->call, l->x, &w), kind->input_bias(&each));
    loop steps;
    loop_open(&steps, l->x->graph, l->x->shape.sizes[0], l->direction == REVERSE || direction == 1);
    value before[MOST_STATES];
    value after[MOST_STATES];
    for (int i = 0; i < kind->state_count; i++) {
        before[i] = loop_carry(&steps, initial_state(l, i, direction));
    }
    kind->step(&each, loop_scan(&steps, projected), before, after);
    value is_within = l->is_within ? loop_scan(&steps, l->is_within) : NULL;
    for (int i = 0; i < kind->state_count; i++) {
        loop_continue(&steps, is_within ? ir_where(is_within, after[i], before[i]) : after[i]);
    }
    loop_yield(&steps, is_within ? ir_where(is_within, after[0], ir_scalar(l->x, 0)) : after[0]);
    loop_close(&steps);
    results[0] = loop_stack(&steps, 0);
    for (int i = 0; i < kind->state_count; i++) {
        results[1 + i] = loop_final(&steps, i);
    }
    loop_free(&steps);
}

/* ---- The layer ---- */

static bool open_layer(layer *l)
{
    const call *c = l->call;
    if (!require_rank(input(c, INPUT_X), "X", 3, 3) ||
        !require_rank(input(c, INPUT_R), "R", 3, 3)) {
        return false;
    }
    l->is_batch_first = flag_attribute(c, "layout", false);
    l->direction = choice_attribute(c, "direction", CHOICES("forward", "reverse", "bidirectional"));
    l->direction_count = l->direction == BIDIRECTIONAL ? 2 : 1;
    l->x = ir_widen(input(c, INPUT_X));
    l->x = l->is_batch_first ? ir_swap_axes(l->x, 0, 1) : l->x;
    l->hidden = find_attribute(c, "hidden_size")
                    ? constant_size(c, positive_attribute(c, "hidden_size", 1))
                    : input(c, INPUT_R)->shape.sizes[l->is_quantized ? 1 : 2];
    l->is_within = input(c, INPUT_LENGTHS) ? steps_within_lengths(l) : NULL;
    l->activations = open_activations(c, l->kind->activation_count * l->direction_count);
    return !graph_has_failed(c->graph);
}

/* As in ONNX Runtime, a sequence of no steps ends with a state of zeros. */
static value zero_if_no_steps(const layer *l, value state)
{
    value lengths = input(l->call, INPUT_LENGTHS);
    if (!lengths) {
        return state;
    }
    value has_steps = align_at_axis(ir_cast(lengths, ONR_TYPE_BOOL), 0, 2);
    return ir_where(has_steps, state, ir_scalar(state, 0));
}

static value recurrent_layer(const call *c, const cell_kind *kind, bool is_quantized)
{
    layer l = {c, kind, .is_quantized = is_quantized};
    if (!open_layer(&l)) {
        return &c->graph->invalid;
    }
    value results[2][1 + MOST_STATES];
    for (int direction = 0; direction < l.direction_count; direction++) {
        run_direction(&l, direction, results[direction]);
    }
    for (int i = 0; i <= kind->state_count; i++) {
        const int axis = i == 0 ? 1 : 0;
        value parts[2];
        for (int direction = 0; direction < l.direction_count; direction++) {
            value part = results[direction][i];
            parts[direction] = ir_unsqueeze(i ? zero_if_no_steps(&l, part) : part, axis_bit(axis));
        }
        value whole = ir_concat(l.direction_count, parts, axis);
        whole = l.is_batch_first ? ir_move_axis(whole, axis + 1, 0) : whole;
        set_output(c, i, ir_cast(whole, input(c, INPUT_X)->type));
    }
    return c->outputs[0];
}

static value simple_layer(const call *c)
{
    return recurrent_layer(c, &simple_cell, false);
}

static value gated_layer(const call *c)
{
    return recurrent_layer(c, &gated_cell, false);
}

static value memory_layer(const call *c)
{
    return recurrent_layer(c, &memory_cell, false);
}

static value quantized_memory_layer(const call *c)
{
    return recurrent_layer(c, &memory_cell, true);
}

#define RECURRENT_ATTRIBUTES                                                                      \
    FLOATS("activation_alpha"), FLOATS("activation_beta"), STRINGS("activations"), FLOAT("clip"), \
        STRING("direction"), INT("hidden_size")

#define RECURRENT(name, most_inputs, builder, ...)                                                \
    OPERATOR(name, 1, FLOATING, 3, most_inputs, builder),                                         \
        .parameters = INPUT(1) | INPUT(2) | INPUT(3) | INPUT(7), .settings = INPUT(5) | INPUT(6), \
        ATTRIBUTES(RECURRENT_ATTRIBUTES, INT("output_sequence", .before = 7), __VA_ARGS__)

const operator_row recurrent_operators[] = {
    {RECURRENT("GRU", 6, gated_layer, INT("layout", .since = 14),
               INT("linear_before_reset", .since = 3)),
     .extra_outputs = 1},
    {RECURRENT("LSTM", 8, memory_layer, INT("layout", .since = 14), INT("input_forget")),
     .extra_outputs = 2},
    {RECURRENT("RNN", 6, simple_layer, INT("layout", .since = 14)), .extra_outputs = 1},
    {MICROSOFT("DynamicQuantizeLSTM", FLOATING, 3, 12, quantized_memory_layer), .extra_outputs = 2,
     .parameters = INPUT(3), .settings = INPUT(5) | INPUT(6) | INPUT(7),
     ATTRIBUTES(RECURRENT_ATTRIBUTES, INT("input_forget"))},
    {0},
};
