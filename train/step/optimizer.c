#include "train/step/optimizer.h"

#include <math.h>

#include "graph/composites/training.h"
#include "train/step/scalars.h"

update_rule optimizer_rule(const settings *chosen)
{
    if (chosen->optimizer != ONR_OPTIMIZER_SGD) {
        return chosen->optimizer == ONR_OPTIMIZER_ADAM ? RULE_ADAM : RULE_ADAMW;
    }
    if (!setting_is_on(chosen, ONR_SETTING_MOMENTUM)) {
        return RULE_SGD;
    }
    return setting_is_on(chosen, ONR_SETTING_NESTEROV) ? RULE_NESTEROV : RULE_MOMENTUM;
}

static bool is_adam(update_rule rule)
{
    return rule == RULE_ADAM || rule == RULE_ADAMW;
}

onr_status optimizer_prepare(update_rule rule, parameter_set *set)
{
    onr_status status = parameters_prepare_state(set, STATE_FIRST_MOMENT, rule != RULE_SGD);
    return status == ONR_OK ? parameters_prepare_state(set, STATE_SECOND_MOMENT, is_adam(rule))
                            : status;
}

static void set_weight_scalars(const settings *chosen, double rate_factor, const parameter *p,
                               size_t weight, onr_tensor *scalars)
{
    const double peak = p->learning_rate >= 0 ? p->learning_rate
                                              : setting_number(chosen, ONR_SETTING_LEARNING_RATE);
    const double rate = peak * rate_factor;
    const double decay =
        p->weight_decay >= 0 ? p->weight_decay : setting_number(chosen, ONR_SETTING_WEIGHT_DECAY);
    const bool shrinks = chosen->optimizer == ONR_OPTIMIZER_ADAMW;
    scalar_set(scalars, weight_scalar(weight, SCALAR_LEARNING_RATE), rate);
    scalar_set(scalars, weight_scalar(weight, SCALAR_COUPLED_DECAY), decay);
    scalar_set(scalars, weight_scalar(weight, SCALAR_DECOUPLED_DECAY),
               shrinks ? 1 - rate * decay : 1);
    if (p->is_trained && chosen->optimizer != ONR_OPTIMIZER_SGD) {
        const double updates = (double)p->updates + 1;
        scalar_set(scalars, weight_scalar(weight, SCALAR_STEP_SIZE),
                   rate / (1 - pow(setting_number(chosen, ONR_SETTING_BETA1), updates)));
        scalar_set(scalars, weight_scalar(weight, SCALAR_SECOND_CORRECTION),
                   1 / sqrt(1 - pow(setting_number(chosen, ONR_SETTING_BETA2), updates)));
    }
}

void optimizer_set_scalars(const settings *chosen, double rate_factor, const parameter_set *set,
                           onr_tensor *scalars)
{
    for (size_t i = 0; i < set->count; i++) {
        set_weight_scalars(chosen, rate_factor, &set->items[i], i, scalars);
    }
    if (chosen->optimizer == ONR_OPTIMIZER_SGD) {
        scalar_set(scalars, SCALAR_FIRST_DECAY, setting_number(chosen, ONR_SETTING_MOMENTUM));
        scalar_set(scalars, SCALAR_FIRST_GAIN, 1);
        return;
    }
    double beta1 = setting_number(chosen, ONR_SETTING_BETA1);
    double beta2 = setting_number(chosen, ONR_SETTING_BETA2);
    scalar_set(scalars, SCALAR_FIRST_DECAY, beta1);
    scalar_set(scalars, SCALAR_FIRST_GAIN, 1 - beta1);
    scalar_set(scalars, SCALAR_SECOND_DECAY, beta2);
    scalar_set(scalars, SCALAR_SECOND_GAIN, sqrt(1 - beta2));
    scalar_set(scalars, SCALAR_EPSILON, setting_number(chosen, ONR_SETTING_EPSILON));
}

/* ---- Nodes ---- */

typedef struct weight_update {
    const optimizer_step *shared;
    value weight;
    value gradient;
    size_t group; /* The weight whose rate and decay it reads. Sharing them saves steps. */
} weight_update;

static value scalar(const weight_update *u, int64_t place)
{
    return scalar_at(u->shared->scalars, place, u->weight->type);
}

/* A multiple of the scaled and decayed gradient. The factor goes into the scalars, so that each use
 * is a chain of its own, which fuses; a shared node would be one more tensor in memory. */
static value gradient_times(const weight_update *u, int64_t which)
{
    value factor = scalar(u, which);
    value scale = ir_cast(u->shared->gradient_scale, u->weight->type);
    value scaled = ir_multiply(u->gradient, ir_multiply(factor, scale));
    value decay = ir_multiply(factor, scalar(u, weight_scalar(u->group, SCALAR_COUPLED_DECAY)));
    return ir_add(scaled, ir_multiply(u->weight, decay));
}

/* Each chain starts from its state, so that its result takes that layout and is written in place.
 */
static value next_velocity(const weight_update *u, value velocity)
{
    value kept = ir_multiply(velocity, scalar(u, SCALAR_FIRST_DECAY));
    value next = ir_add(kept, gradient_times(u, SCALAR_FIRST_GAIN));
    return ir_where(u->shared->applies, next, velocity);
}

static value sgd_change(const weight_update *u, value velocity)
{
    value rate = scalar(u, weight_scalar(u->group, SCALAR_LEARNING_RATE));
    if (u->shared->rule == RULE_MOMENTUM) {
        return ir_multiply(velocity, rate);
    }
    value plain = gradient_times(u, weight_scalar(u->group, SCALAR_LEARNING_RATE));
    if (u->shared->rule == RULE_SGD) {
        return plain;
    }
    return ir_add(plain, ir_multiply(velocity, ir_multiply(rate, scalar(u, SCALAR_FIRST_DECAY))));
}

static void update_by_adam(const weight_update *u, size_t weight, value state[STATE_KINDS])
{
    const value operands[ADAM_OPERANDS] = {
        [ADAM_WEIGHT] = u->weight,
        [ADAM_FIRST_MOMENT] = state[STATE_FIRST_MOMENT],
        [ADAM_SECOND_MOMENT] = state[STATE_SECOND_MOMENT],
        [ADAM_GRADIENT] = u->gradient,
        [ADAM_SCALE] = ir_cast(u->shared->gradient_scale, u->weight->type),
        [ADAM_COUPLED_DECAY] = u->shared->rule == RULE_ADAMW
                                   ? ir_scalar(u->weight, 0)
                                   : scalar(u, weight_scalar(u->group, SCALAR_COUPLED_DECAY)),
        [ADAM_FIRST_DECAY] = scalar(u, SCALAR_FIRST_DECAY),
        [ADAM_FIRST_GAIN] = scalar(u, SCALAR_FIRST_GAIN),
        [ADAM_SECOND_DECAY] = scalar(u, SCALAR_SECOND_DECAY),
        [ADAM_SECOND_GAIN] = scalar(u, SCALAR_SECOND_GAIN),
        [ADAM_DECOUPLED_DECAY] = scalar(u, weight_scalar(u->group, SCALAR_DECOUPLED_DECAY)),
        [ADAM_STEP_SIZE] = scalar(u, weight_scalar(weight, SCALAR_STEP_SIZE)),
        [ADAM_CORRECTION] = scalar(u, weight_scalar(weight, SCALAR_SECOND_CORRECTION)),
        [ADAM_EPSILON] = scalar(u, SCALAR_EPSILON),
        [ADAM_APPLIES] = u->shared->applies};
    /* Decomposed, the moments may read the old weight, so they come first. */
    state[STATE_FIRST_MOMENT] = ir_adam(operands, ADAM_FIRST_MOMENT);
    state[STATE_SECOND_MOMENT] = ir_adam(operands, ADAM_SECOND_MOMENT);
    state[STATE_VALUE] = ir_adam(operands, ADAM_WEIGHT);
}

void optimizer_update(const optimizer_step *shared, size_t weight, value gradient,
                      value state[STATE_KINDS])
{
    const weight_update u = {shared, state[STATE_VALUE], gradient, shared->has_groups ? weight : 0};
    if (is_adam(shared->rule)) {
        update_by_adam(&u, weight, state);
        return;
    }
    value *velocity = &state[STATE_FIRST_MOMENT];
    if (shared->rule != RULE_SGD) {
        *velocity = next_velocity(&u, *velocity);
    }
    value next = ir_subtract(u.weight, sgd_change(&u, *velocity));
    state[STATE_VALUE] = ir_where(shared->applies, next, u.weight);
}
