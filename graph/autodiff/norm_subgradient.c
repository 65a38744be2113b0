#include "graph/autodiff/norm_subgradient.h"

#include "graph/build.h"
#include "graph/walk.h"

static value before_rearranging(value x)
{
    while (x->is.op == OP_PERMUTE || x->is.op == OP_RESHAPE) {
        x = operand(x, 0);
    }
    return x;
}

/* Whether x is a magnitude whatever its operands are. */
static bool is_term(value x)
{
    double exponent = 0;
    switch (x->is.op) {
    case OP_ABS:
    case OP_RELU:
        return true;
    case OP_CLIP:
        return x->is.doubles[0] == 0;
    case OP_MAXIMUM:
        return ir_is_uniformly(operand(x, 0), 0) || ir_is_uniformly(operand(x, 1), 0);
    case OP_MULTIPLY:
        return operand(x, 0) == operand(x, 1);
    case OP_MATMUL:
        return before_rearranging(operand(x, 0)) == before_rearranging(operand(x, 1));
    case OP_POWER:
        return ir_known_scalar(operand(x, 1), &exponent) && exponent > 1;
    default:
        return ir_is_uniformly(x, 0);
    }
}

/* Which operands must be magnitudes for a node to be one. */
typedef enum requirement {
    NEVER,
    FIRST_OPERAND,
    ANY_OPERAND,
    EACH_FLOATING_OPERAND
} requirement;

static requirement requirement_of(opcode op)
{
    static const requirement requirements[OPCODE_COUNT] = {
        [OP_CAST] = FIRST_OPERAND,
        [OP_DIVIDE] = FIRST_OPERAND,
        [OP_POWER] = FIRST_OPERAND,
        [OP_SQRT] = FIRST_OPERAND,
        [OP_GATHER] = FIRST_OPERAND,
        [OP_PAD_FROM_INSIDE] = FIRST_OPERAND,
        [OP_TRIANGLE] = FIRST_OPERAND,
        [OP_RELAY] = FIRST_OPERAND,
        [OP_SUM_POOL] = FIRST_OPERAND,
        [OP_MAX_POOL] = FIRST_OPERAND,
        [OP_CUMULATIVE_SUM] = FIRST_OPERAND,
        [OP_MULTIPLY] = ANY_OPERAND,
        [OP_ADD] = EACH_FLOATING_OPERAND,
        [OP_MINIMUM] = EACH_FLOATING_OPERAND,
        [OP_MAXIMUM] = EACH_FLOATING_OPERAND,
        [OP_WHERE] = EACH_FLOATING_OPERAND,
        [OP_CONCAT] = EACH_FLOATING_OPERAND,
        [OP_PAD] = EACH_FLOATING_OPERAND,
    };
    return is_view(op) || is_reduction(op) ? FIRST_OPERAND : requirements[op];
}

static bool is_settled(void *argument, value x)
{
    (void)argument;
    return is_term(x) || requirement_of(x->is.op) == NEVER;
}

/* `found` has the results for the nodes of `order` that come before x. */
static bool follows_from_operands(value x, const value_list *order, const bool *found)
{
    const requirement needed = requirement_of(x->is.op);
    bool has_any = false;
    bool has_each = true;
    for (int i = 0; i < (needed == FIRST_OPERAND ? 1 : x->is.operand_count); i++) {
        const bool is_one = found[walk_position(order, operand(x, i))];
        has_any |= is_one;
        has_each &= is_one || !onr_type_is_floating(operand(x, i)->type);
    }
    return needed == EACH_FLOATING_OPERAND ? has_each : has_any;
}

bool is_magnitude(value x)
{
    value_list order = walk(x->graph, &x, 1, is_settled, NULL);
    bool *found = memory_allocate(order.count + 1, sizeof *found);
    if (!found) {
        graph_fail_memory(x->graph);
    }
    bool is_one = false;
    for (size_t i = 0; found && i < order.count; i++) {
        value n = order.items[i];
        is_one = is_settled(NULL, n) ? is_term(n) : follows_from_operands(n, &order, found);
        found[i] = is_one;
    }
    memory_free(found);
    array_free(&order);
    return is_one;
}
