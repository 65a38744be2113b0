/* One step of Adam or AdamW for a weight and its two moments. */
#include "graph/build.h"
#include "graph/composites/training.h"
#include "graph/rules.h"

/* A multiple of the scaled and decayed gradient. The factor goes into the scalars, so that each use
 * is a chain of its own, which fuses; a shared node would be one more tensor in memory. */
static value gradient_times(const value *given, value factor)
{
    value scaled = ir_multiply(given[ADAM_GRADIENT], ir_multiply(factor, given[ADAM_SCALE]));
    if (ir_is_uniformly(given[ADAM_COUPLED_DECAY], 0)) {
        return scaled;
    }
    value decay = ir_multiply(factor, given[ADAM_COUPLED_DECAY]);
    return ir_add(scaled, ir_multiply(given[ADAM_WEIGHT], decay));
}

/* Each chain starts from its state, so that its result takes that layout and is written in place.
 */
static value next_moment(const value *given, int which)
{
    const bool is_second = which == ADAM_SECOND_MOMENT;
    value kept = ir_multiply(given[which], given[is_second ? ADAM_SECOND_DECAY : ADAM_FIRST_DECAY]);
    value added = gradient_times(given, given[is_second ? ADAM_SECOND_GAIN : ADAM_FIRST_GAIN]);
    value next = ir_add(kept, is_second ? ir_multiply(added, added) : added);
    return ir_where(given[ADAM_APPLIES], next, given[which]);
}

static value decompose_adam(value n)
{
    const value *given = n->is.operands;
    if (result_index(n) != ADAM_WEIGHT) {
        return next_moment(given, result_index(n));
    }
    value first = next_moment(given, ADAM_FIRST_MOMENT);
    value second = next_moment(given, ADAM_SECOND_MOMENT);
    value kept = ir_multiply(given[ADAM_WEIGHT], given[ADAM_DECOUPLED_DECAY]);
    value deviation = ir_multiply(ir_unary(OP_SQRT, second), given[ADAM_CORRECTION]);
    value ratio = ir_divide(first, ir_add(deviation, given[ADAM_EPSILON]));
    value next = ir_subtract(kept, ir_multiply(ratio, given[ADAM_STEP_SIZE]));
    return ir_where(given[ADAM_APPLIES], next, given[ADAM_WEIGHT]);
}

const rules adam_rules = {"adam", DERIVATIVES_BY_DECOMPOSITION, .decompose = decompose_adam,
                          .integers_label = "result"};

value ir_adam(const value operands[ADAM_OPERANDS], int result)
{
    return graph_intern(operands[0]->graph, &(recipe){.op = OP_ADAM,
                                                      .operand_count = ADAM_OPERANDS,
                                                      .operands = operands,
                                                      .integer_count = 1,
                                                      .integers = &(int64_t){result}});
}
