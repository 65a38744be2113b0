#include "onnx/ops/cells.h"

#include <math.h>
#include <strings.h>

#include "onnx/ops/microsoft.h"

/* ---- Activations ---- */

typedef struct activation_kind {
    const char *name;
    opcode op;
    int scalar_count;
    double defaults[2];
    value (*apply)(value x, const double *scalars); /* In place of a row. */
} activation_kind;

static value affine(value x, const double *scalars)
{
    return ir_plus(ir_times(x, scalars[0]), scalars[1]);
}

static value scaled_tanh(value x, const double *scalars)
{
    return ir_times(ir_unary(OP_TANH, ir_times(x, scalars[1])), scalars[0]);
}

static const activation_kind activation_kinds[] = {
    {"Sigmoid", .op = OP_SIGMOID},
    {"Tanh", .op = OP_TANH},
    {"Relu", .op = OP_RELU},
    {"Softplus", .op = OP_SOFTPLUS},
    {"Softsign", .op = OP_SOFTSIGN},
    {"Elu", OP_ELU, 1, .defaults = {1}},
    {"HardSigmoid", OP_HARD_SIGMOID, 2, .defaults = {0.2F, 0.5F}},
    {"LeakyRelu", OP_LEAKY_RELU, 1, .defaults = {0.01F}},
    {"ThresholdedRelu", OP_THRESHOLDED_RELU, 1, .defaults = {1}},
    {"Affine", .scalar_count = 2, .defaults = {1, 0}, .apply = affine},
    {"ScaledTanh", .scalar_count = 2, .defaults = {1, 1}, .apply = scaled_tanh},
};

activation_reader open_activations(const call *c, int count)
{
    const attribute *names = find_attribute(c, "activations");
    /* RNN's default is a list of two, which exporters write out even for one direction. */
    if (names && names->count != count && !(count == 1 && names->count == 2)) {
        graph_fail(c->graph, "activations has %d entries, but must have %d", names->count, count);
    }
    return (activation_reader){.call = c};
}

static const activation_kind *find_activation(const call *c, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(activation_kinds); i++) {
        if (strcasecmp(activation_kinds[i].name, name) == 0) {
            return &activation_kinds[i];
        }
    }
    graph_fail(c->graph, "\"%.200s\" is not an activation of recurrent layers", name);
    return &activation_kinds[0];
}

activation next_activation(activation_reader *reader, const char *fallback)
{
    const call *c = reader->call;
    const attribute *names = find_attribute(c, "activations");
    const char *name = names ? names->strings[reader->taken++].bytes : fallback;
    activation found = {.kind = find_activation(c, name ? name : "")};
    for (int i = 0; i < found.kind->scalar_count; i++) {
        const attribute *list = find_attribute(c, i == 0 ? "activation_alpha" : "activation_beta");
        const int next = reader->scalars_taken[i]++;
        found.scalars[i] = list && next < list->count ? list->reals[next] : found.kind->defaults[i];
    }
    return found;
}

static value activated(const cell *c, int which, value x)
{
    const activation *chosen = &c->activations[which];
    return chosen->kind->apply ? chosen->kind->apply(x, chosen->scalars)
                               : ir_pointwise(chosen->kind->op, &x, chosen->scalars);
}

/* An activation of a gate, whose input is clipped if the node says so. */
static value gate(const cell *c, int which, value x)
{
    const double limit = real_attribute(c->call, "clip", INFINITY);
    if (isfinite(limit)) {
        x = ir_pointwise(OP_CLIP, &x, (const double[]){-limit, limit});
    }
    return activated(c, which, x);
}

/* ---- Weights ---- */

value weighted(const call *c, value x, const weight_matrix *w)
{
    return w->scale ? dynamic_product(c, x, w->elements, w->scale, w->zero_point, NULL)
                    : ir_matmul(x, w->elements);
}

/* `count` parts of the last axis, each as wide as a state. NULL stays so. */
static value parts(const cell *c, value x, int first, int count)
{
    return x ? ir_slice(x, x->shape.rank - 1, dim_times(c->hidden, first),
                        dim_times(c->hidden, count), 1)
             : NULL;
}

static value both_biases(const cell *c, int gate_count, int count)
{
    return c->bias ? ir_add(parts(c, c->bias, 0, count), parts(c, c->bias, gate_count, count))
                   : NULL;
}

/* ---- RNN ---- */

static value simple_bias(const cell *c)
{
    return both_biases(c, 1, 1);
}

static void simple_step(const cell *c, value input_share, const value *before, value *after)
{
    after[0] = gate(c, 0, ir_add(weighted(c->call, before[0], &c->recurrence), input_share));
}

const cell_kind simple_cell = {1, 1, 1, {"Tanh"}, simple_bias, simple_step};

/* ---- GRU ---- */

enum {
    UPDATE_GATE,
    RESET_GATE,
    CANDIDATE,
    GATED_COUNT
};

static bool resets_last(const cell *c)
{
    return flag_attribute(c->call, "linear_before_reset", false);
}

/* If the reset comes last, it scales the candidate's recurrent bias too. */
static value gated_bias(const cell *c)
{
    if (!c->bias || !resets_last(c)) {
        return both_biases(c, GATED_COUNT, GATED_COUNT);
    }
    const value pieces[] = {both_biases(c, GATED_COUNT, CANDIDATE),
                            parts(c, c->bias, CANDIDATE, 1)};
    return ir_concat(2, pieces, 0);
}

static void gated_step(const cell *c, value input_share, const value *before, value *after)
{
    value h = before[0];
    value r = c->recurrence.elements;
    value shares = ir_matmul(h, resets_last(c) ? r : parts(c, r, 0, CANDIDATE));
    value gates[CANDIDATE];
    for (int i = 0; i < CANDIDATE; i++) {
        gates[i] = gate(c, 0, ir_add(parts(c, shares, i, 1), parts(c, input_share, i, 1)));
    }
    value recalled = NULL;
    if (resets_last(c)) {
        value bias = parts(c, c->bias, GATED_COUNT + CANDIDATE, 1);
        recalled = ir_multiply(gates[RESET_GATE], plus_bias(parts(c, shares, CANDIDATE, 1), bias));
    } else {
        recalled = ir_matmul(ir_multiply(gates[RESET_GATE], h), parts(c, r, CANDIDATE, 1));
    }
    value candidate = gate(c, 1, ir_add(recalled, parts(c, input_share, CANDIDATE, 1)));
    after[0] = ir_add(candidate, ir_multiply(gates[UPDATE_GATE], ir_subtract(h, candidate)));
}

const cell_kind gated_cell = {GATED_COUNT, 1, 2, {"Sigmoid", "Tanh"}, gated_bias, gated_step};

/* ---- LSTM ---- */

enum {
    INPUT_GATE,
    OUTPUT_GATE,
    FORGET_GATE,
    NEW_MEMORY,
    MEMORY_COUNT
};

static value memory_bias(const cell *c)
{
    return both_biases(c, MEMORY_COUNT, MEMORY_COUNT);
}

static value peeping_gate(const cell *c, value sums, int index, value memory)
{
    value sum = parts(c, sums, index, 1);
    return gate(c, 0,
                c->peepholes ? ir_add(sum, ir_multiply(parts(c, c->peepholes, index, 1), memory))
                             : sum);
}

static void memory_step(const cell *c, value input_share, const value *before, value *after)
{
    value sums = ir_add(weighted(c->call, before[0], &c->recurrence), input_share);
    value taken = peeping_gate(c, sums, INPUT_GATE, before[1]);
    value kept = flag_attribute(c->call, "input_forget", false)
                     ? ir_subtract(ir_scalar(taken, 1), taken)
                     : peeping_gate(c, sums, FORGET_GATE, before[1]);
    value offered = gate(c, 1, parts(c, sums, NEW_MEMORY, 1));
    after[1] = ir_add(ir_multiply(kept, before[1]), ir_multiply(taken, offered));
    after[0] = ir_multiply(peeping_gate(c, sums, OUTPUT_GATE, after[1]), activated(c, 2, after[1]));
}

const cell_kind memory_cell = {MEMORY_COUNT, 2,          3, {"Sigmoid", "Tanh", "Tanh"},
                               memory_bias,  memory_step};
