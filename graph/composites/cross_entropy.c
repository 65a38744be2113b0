/* The cross-entropy of rows of logits with their labels, and its gradient. */
#include "graph/build.h"
#include "graph/composites/training.h"
#include "graph/rules.h"

static void infer_cross_entropy(node *n)
{
    if (result_index(n) == ENTROPY_LOSSES) {
        n->shape.sizes[last_axis(n)] = n->graph->dims->one;
    }
}

static value decompose_cross_entropy(value n)
{
    const value *given = n->is.operands;
    const int last = last_axis(n);
    value logits = given[ENTROPY_LOGITS];
    value classes = ir_cast(ir_iota(n->graph, logits->shape.sizes[last]), n->type);
    value counts = ir_binary(OP_LESS_OR_EQUAL, ir_scalar(n, 0), given[ENTROPY_LABELS]);
    value peaks =
        only_where(ir_binary(OP_EQUAL, classes, given[ENTROPY_LABELS]), given[ENTROPY_PEAKS]);
    value wanted = ir_add(peaks, given[ENTROPY_FLOORS]);
    value logarithms = ir_log_softmax(logits, last);
    if (result_index(n) == ENTROPY_GRADIENT) {
        value mass =
            ir_add(given[ENTROPY_PEAKS], ir_reduce_all(OP_REDUCE_SUM, given[ENTROPY_FLOORS]));
        return only_where(counts,
                          ir_subtract(ir_multiply(ir_unary(OP_EXP, logarithms), mass), wanted));
    }
    /* A class that is masked out has a logarithm of minus infinity, and must add nothing. */
    value terms = ir_where(ir_binary(OP_EQUAL, wanted, ir_scalar(n, 0)), ir_scalar(n, 0),
                           ir_multiply(wanted, logarithms));
    return only_where(
        counts, ir_subtract(ir_scalar(n, 0), ir_reduce(OP_REDUCE_SUM, terms, axis_bit(last))));
}

const rules cross_entropy_rules = {
    "cross_entropy", infer_cross_entropy, DERIVATIVES_BY_DECOMPOSITION,
    .decompose = decompose_cross_entropy, .integers_label = "result"};

value ir_cross_entropy(const value operands[ENTROPY_OPERANDS], int result)
{
    return graph_intern(operands[0]->graph, &(recipe){.op = OP_CROSS_ENTROPY,
                                                      .operand_count = ENTROPY_OPERANDS,
                                                      .operands = operands,
                                                      .integer_count = 1,
                                                      .integers = &(int64_t){result}});
}
