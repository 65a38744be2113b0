#include "train/step/straight_through.h"

#include "graph/autodiff/autodiff.h"
#include "graph/build.h"
#include "graph/composites/quantized.h"
#include "graph/computation.h"
#include "graph/rules.h"

enum {
    MOST_OPERANDS = 16
};

/* The arrays are by id. */
typedef struct estimator {
    size_t first_weight;
    bool *is_active; /* It depends on a weight. */
    value *twins;    /* The float form of each integer node that has one. */
} estimator;

static value held(value x)
{
    return ir_scale_derivatives(x, 0, 0);
}

static value float_operand(const estimator *e, value original, value rebuilt, int index)
{
    value twin = e->twins[operand(original, index)->id];
    return twin ? twin : ir_cast(operand(rebuilt, index), ONR_TYPE_FLOAT32);
}

static value twin_of_quantize(value n)
{
    const double lowest = n->type == ONR_TYPE_INT8 ? INT8_MIN : 0;
    value steps = ir_cast(ir_divide(operand(n, 0), operand(n, 1)), ONR_TYPE_FLOAT32);
    value zero = ir_cast(operand(n, 2), ONR_TYPE_FLOAT32);
    value rounded = ir_add(ir_unary(OP_ROUND, held(steps)), zero);
    value kept = ir_pointwise(OP_CLIP, &rounded, (double[]){lowest, lowest + UINT8_MAX});
    value nothing = ir_subtract(steps, held(steps));
    return ir_where(ir_binary(OP_EQUAL, kept, rounded), ir_add(kept, nothing), kept);
}

static value twin_of_sums(const estimator *e, value original, value n)
{
    value a = float_operand(e, original, n, INT8_A);
    return ir_accumulation(n, a, float_operand(e, original, n, INT8_B));
}

/* Whether it does to whole floats what it does to integers. */
static bool is_alike_in_floats(opcode op)
{
    return is_view(op) || op == OP_CONCAT || op == OP_MAX_POOL || op == OP_GATHER || op == OP_ADD ||
           op == OP_SUBTRACT || op == OP_MAXIMUM || op == OP_MINIMUM;
}

static value twin_of(const estimator *e, value original, value n)
{
    const opcode op = n->is.op;
    if (is_int8_matmul(n)) {
        return n->type == ONR_TYPE_INT32 ? twin_of_sums(e, original, n) : NULL;
    }
    if (op == OP_CAST) {
        const bool widens = onr_type_size(n->type) > onr_type_size(operand(n, 0)->type);
        return widens ? float_operand(e, original, n, 0) : NULL;
    }
    if (!is_alike_in_floats(op) || n->is.operand_count > MOST_OPERANDS) {
        return NULL;
    }
    value operands[MOST_OPERANDS];
    for (int i = 0; i < n->is.operand_count; i++) {
        operands[i] = op == OP_GATHER && i > 0 ? operand(n, i) : float_operand(e, original, n, i);
    }
    recipe wanted = n->is;
    wanted.operands = operands;
    return ir_node(n->graph, &wanted);
}

static bool reads_twin(const estimator *e, value n)
{
    const int count = n->is.op == OP_GATHER ? 1 : n->is.operand_count;
    bool reads = false;
    for (int i = 0; i < count; i++) {
        reads |= e->twins[operand(n, i)->id] != NULL;
    }
    return reads;
}

static bool note_activity(const estimator *e, value n)
{
    /* A loop's parameter may stand for anything. */
    bool is_active = n->is.op == OP_PARAMETER ||
                     (n->is.op == OP_INPUT && (size_t)n->is.integers[1] >= e->first_weight);
    for (int i = 0; i < n->is.operand_count; i++) {
        is_active |= e->is_active[operand(n, i)->id];
    }
    e->is_active[n->id] = is_active;
    return is_active;
}

static value rewrite(void *argument, value original, value rebuilt)
{
    const estimator *e = argument;
    const opcode op = original->is.op;
    if (!note_activity(e, original)) {
        return rebuilt;
    }
    /* A dynamic grid follows the values, and is not something to learn from. */
    if (op == OP_DYNAMIC_GRID) {
        return held(rebuilt);
    }
    if (rebuilt->is.op != op) {
        return rebuilt;
    }
    if (op == OP_QUANTIZE) {
        const bool is_zero_point = rebuilt->shape.rank == 0;
        e->twins[original->id] = is_zero_point ? NULL : twin_of_quantize(rebuilt);
    } else if (reads_twin(e, original) && !onr_type_is_floating(rebuilt->type)) {
        e->twins[original->id] = twin_of(e, original, rebuilt);
    } else if (reads_twin(e, original) && (op == OP_CAST || op == OP_DEQUANTIZE)) {
        value steps = ir_cast(float_operand(e, original, rebuilt, 0), rebuilt->type);
        return op == OP_CAST
                   ? steps
                   : ir_multiply(ir_subtract(steps, ir_cast(operand(rebuilt, 2), steps->type)),
                                 operand(rebuilt, 1));
    }
    return rebuilt;
}

void pass_straight_through(size_t first_weight, size_t count, value *values)
{
    if (count == 0) {
        return;
    }
    graph *g = values[0]->graph;
    estimator e = {first_weight, allocate_per_node(g, sizeof(bool)),
                   (value *)allocate_per_node(g, sizeof(value))};
    if (e.is_active && e.twins) {
        rewrite_values(g, count, values, 0, rewrite, &e);
    }
    memory_free(e.is_active);
    memory_free((void *)e.twins);
}
