/* Adam's update, as in graph/composites/training.h. The views are the three results, and then the
 * node's operands. */

typedef view_type<0> real;

enum {
    WEIGHT = 3,
    FIRST,
    SECOND,
    GRADIENT,
    SCALE,
    COUPLED_DECAY,
    FIRST_DECAY,
    FIRST_GAIN,
    SECOND_DECAY,
    SECOND_GAIN,
    DECOUPLED_DECAY,
    STEP_SIZE,
    CORRECTION,
    EPSILON,
    APPLIES
};

inline void evaluate(const arguments &given, const place &at)
{
    const auto scalar = [&](int view) { return load<real>(given.views[view], 0); };
    pack<real, PACK> weights = at.read<real>(WEIGHT);
    pack<real, PACK> firsts = at.read<real>(FIRST);
    pack<real, PACK> seconds = at.read<real>(SECOND);
    const auto gradients = at.read<view_type<GRADIENT>>(GRADIENT);
    if (load<boolean>(given.views[APPLIES], 0)) {
#pragma unroll
        for (int i = 0; i < PACK; i++) {
            real g = as<view_type<GRADIENT>>::widen(gradients.at[i]) * scalar(SCALE);
            g += scalar(COUPLED_DECAY) != 0 ? weights.at[i] * scalar(COUPLED_DECAY) : 0;
            const real added = g * scalar(SECOND_GAIN);
            firsts.at[i] = firsts.at[i] * scalar(FIRST_DECAY) + g * scalar(FIRST_GAIN);
            seconds.at[i] = seconds.at[i] * scalar(SECOND_DECAY) + added * added;
            const real deviation = sqrt(seconds.at[i]) * scalar(CORRECTION) + scalar(EPSILON);
            weights.at[i] = weights.at[i] * scalar(DECOUPLED_DECAY) -
                            firsts.at[i] / deviation * scalar(STEP_SIZE);
        }
    }
    at.write(0, weights);
    at.write(1, firsts);
    at.write(2, seconds);
}
