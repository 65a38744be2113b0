/* The domain ai.onnx.preview.training: derivatives, and one step of an optimizer. */
#include "graph/autodiff/autodiff.h"
#include "onnx/trace/call.h"

/* ---- Gradient ---- */

/* The attributes name a function within the graph, and the inputs are where to differentiate it. */
static value gradient(const call *c)
{
    const attribute *xs = find_attribute(c, "xs");
    const attribute *zs = find_attribute(c, "zs");
    int named = xs->count + (zs ? zs->count : 0);
    if (c->input_count != named || c->output_count > xs->count) {
        return graph_fail(
            c->graph,
            "it has %d inputs and %d outputs, but xs and zs name %d tensors, and xs alone %d",
            c->input_count, c->output_count, named, xs->count);
    }
    int *slots = call_allocate(c, (size_t)named, sizeof *slots);
    value *values = call_allocate(c, 3 * (size_t)named, sizeof *values);
    if (!slots || !values) {
        return &c->graph->invalid;
    }
    value *variables = values + named;
    value *gradients = variables + named;
    size_t count = 0;
    for (int i = 0; i < named; i++) {
        slots[i] = i < xs->count || !zs ? xs->slots[i] : zs->slots[i - xs->count];
        values[i] = input(c, i);
        if (wants_output(c, i) && !onr_type_is_floating(values[i]->type)) {
            return graph_fail(c->graph, "input %d is %s, which has no gradient; name it in zs", i,
                              onr_type_name(values[i]->type));
        }
        if (wants_output(c, i)) {
            variables[count++] = values[i] = ir_variable(values[i]);
        }
    }
    value y = trace_with_substitutes(c, named, slots, values, find_attribute(c, "y")->slots[0]);
    if (!onr_type_is_floating(y->type)) {
        return graph_fail(c->graph, "y is %s, which has no gradient", onr_type_name(y->type));
    }
    ir_gradients(y, NULL, count, variables, gradients);
    for (int i = 0; i < c->output_count; i++) {
        if (wants_output(c, i)) {
            value found = *gradients++;
            c->outputs[i] = found ? found : ir_full_like(values[i], 0);
        }
    }
    return c->outputs[0];
}

/* ---- Optimizers ---- */

enum {
    MAX_MOMENTS = 2
};

/* One tensor's part in a step. */
typedef struct step {
    value rate;
    value number; /* Of the update, as a float64. */
    value x;
    value gradient; /* Including that of the L2 penalty. */
    value moments[MAX_MOMENTS];
} step;

/* Replaces the moments, and returns the new x. */
typedef value update_rule(const call *c, step *s);

/* The inputs are the rate and the update's number, then all the tensors, all their gradients, and
 * all of each moment. The outputs are the tensors and the moments. */
static value optimize(const call *c, int moment_count, update_rule *update)
{
    int count = (c->input_count - 2) / (2 + moment_count);
    if (c->input_count != 2 + count * (2 + moment_count) ||
        c->output_count != count * (1 + moment_count)) {
        return graph_fail(c->graph,
                          "it has %d inputs and %d outputs, but n tensors need 2 + %dn and %dn",
                          c->input_count, c->output_count, 2 + moment_count, 1 + moment_count);
    }
    double penalty = floating_attribute(c, "norm_coefficient", 0);
    for (int i = 0; i < count; i++) {
        step s = {.rate = ir_cast(as_scalar(input(c, 0)), ONR_TYPE_FLOAT64),
                  .number = ir_cast(as_scalar(input(c, 1)), ONR_TYPE_FLOAT64),
                  .x = c->inputs[2 + i],
                  .gradient = c->inputs[2 + count + i]};
        s.gradient = penalty == 0 ? s.gradient : ir_add(ir_times(s.x, penalty), s.gradient);
        for (int j = 0; j < moment_count; j++) {
            s.moments[j] = c->inputs[2 + (2 + j) * count + i];
        }
        set_output(c, i, update(c, &s));
        for (int j = 0; j < moment_count; j++) {
            set_output(c, (1 + j) * count + i, s.moments[j]);
        }
    }
    return c->outputs[0];
}

static value descend(const step *s, value rate, value direction)
{
    return ir_subtract(s->x, ir_multiply(ir_cast(rate, s->x->type), direction));
}

static value has_begun(const step *s)
{
    return ir_binary(OP_LESS, ir_scalar(s->number, 0), s->number);
}

static value over_root(const call *c, value x, value squares)
{
    return ir_divide(x,
                     ir_plus(ir_unary(OP_SQRT, squares), floating_attribute(c, "epsilon", 1e-6F)));
}

static value adagrad_update(const call *c, step *s)
{
    s->moments[0] = ir_add(s->moments[0], ir_multiply(s->gradient, s->gradient));
    value decay = ir_plus(ir_times(s->number, floating_attribute(c, "decay_factor", 0)), 1);
    return descend(s, ir_divide(s->rate, decay), over_root(c, s->gradient, s->moments[0]));
}

/* Adam's bias correction, 1 - decay^t. Update 0 is not corrected. */
static value bias_correction(const step *s, double decay)
{
    value one = ir_scalar(s->number, 1);
    return ir_where(has_begun(s),
                    ir_subtract(one, ir_binary(OP_POWER, ir_scalar(one, decay), s->number)), one);
}

static value adam_update(const call *c, step *s)
{
    double alpha = floating_attribute(c, "alpha", 0.9F);
    double beta = floating_attribute(c, "beta", 0.999F);
    s->moments[0] = ir_add(ir_times(s->moments[0], alpha), ir_times(s->gradient, 1 - alpha));
    s->moments[1] = ir_add(ir_times(s->moments[1], beta),
                           ir_times(ir_multiply(s->gradient, s->gradient), 1 - beta));
    value correction =
        ir_divide(ir_unary(OP_SQRT, bias_correction(s, beta)), bias_correction(s, alpha));
    value moved =
        descend(s, ir_multiply(s->rate, correction), over_root(c, s->moments[0], s->moments[1]));
    return ir_times(moved, 1 - floating_attribute(c, "norm_coefficient_post", 0));
}

static value momentum_update(const call *c, step *s)
{
    double alpha = floating_attribute(c, "alpha", 0);
    value beta = ir_where(has_begun(s), ir_scalar(s->x, floating_attribute(c, "beta", 0)),
                          ir_scalar(s->x, 1));
    value velocity = ir_add(ir_times(s->moments[0], alpha), ir_multiply(beta, s->gradient));
    s->moments[0] = velocity;
    bool is_nesterov = choice_attribute(c, "mode", CHOICES("standard", "nesterov"));
    return descend(s, s->rate,
                   is_nesterov ? ir_add(s->gradient, ir_times(velocity, alpha)) : velocity);
}

static value adagrad(const call *c)
{
    return optimize(c, 1, adagrad_update);
}

static value adam(const call *c)
{
    return optimize(c, 2, adam_update);
}

static value momentum(const call *c)
{
    return optimize(c, 1, momentum_update);
}

#define TRAINING(name, types, fewest_inputs, builder)                                           \
    OPERATOR(name, 1, types, fewest_inputs, MANY, builder), .before = 2, .extra_outputs = MANY, \
                                                            .domain = "ai.onnx.preview.training"
#define NAMES_TENSORS .names_tensors = true

const operator_row training_operators[] = {
    {TRAINING("Adagrad", FLOATING, 3, adagrad),
     ATTRIBUTES(FLOAT("decay_factor"), FLOAT("epsilon"), FLOAT("norm_coefficient"))},
    {TRAINING("Adam", FLOATING, 3, adam),
     ATTRIBUTES(FLOAT("alpha"), FLOAT("beta"), FLOAT("epsilon"), FLOAT("norm_coefficient"),
                FLOAT("norm_coefficient_post"))},
    {TRAINING("Gradient", ANY_TYPE, 1, gradient),
     ATTRIBUTES(STRINGS("xs", REQUIRED, NAMES_TENSORS), STRING("y", REQUIRED, NAMES_TENSORS),
                STRINGS("zs", NAMES_TENSORS))},
    {TRAINING("Momentum", FLOATING, 3, momentum),
     ATTRIBUTES(FLOAT("alpha", REQUIRED), FLOAT("beta", REQUIRED), STRING("mode", REQUIRED),
                FLOAT("norm_coefficient", REQUIRED))},
    {0},
};
