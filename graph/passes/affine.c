/* Folds the constant scales and shifts that follow a convolution, such as a batch norm that the
 * exporter left, into its weight and one bias. Each would otherwise be a pass over the result,
 * which costs as much as a narrow convolution does. */
#include <math.h>

#include "graph/build.h"
#include "graph/ops/window.h"
#include "graph/passes/constants.h"
#include "graph/passes/passes.h"

enum {
    /* A scaled weight is a second copy. A larger one keeps its scale as one multiplication, which
     * is little beside its sums. */
    LARGEST_SCALED_WEIGHT = (1 << 16) - 1
};

typedef struct chain_link {
    int uses;
    value convolution; /* That the chain through this node starts from, or NULL. */
    int side;          /* The operand that is the link before. */
    /* In the new graph the node is start * scale + shift. Either of the last two may be NULL. */
    value start;
    value scale;
    value shift;
} chain_link;

static bool starts_chain(value x)
{
    return x->type == ONR_TYPE_FLOAT32 &&
           (x->is.op == OP_CONVOLUTION || x->is.op == OP_CONVOLUTION_INPUT_GRADIENT);
}

static bool is_finite(double element, int64_t index)
{
    (void)index;
    return isfinite(element);
}

static bool is_invertible(double element, int64_t index)
{
    (void)index;
    return isnormal((float)element);
}

static bool varies_only_by_channel(value c, value x)
{
    const int axis = c->shape.rank - (x->shape.rank - 1);
    return dim_is_always(element_count(c), 1) ||
           (axis >= 0 && element_count(c) == c->shape.sizes[axis]);
}

static bool continues_chain(const chain_link *links, value n, int side)
{
    const opcode op = n->is.op;
    const bool commutes = op == OP_ADD || op == OP_MULTIPLY;
    if (!commutes && (side == 1 || (op != OP_SUBTRACT && op != OP_DIVIDE))) {
        return false;
    }
    value x = operand(n, side);
    value c = operand(n, 1 - side);
    /* An infinity does not distribute over a sum. */
    return links[x->id].convolution && links[x->id].uses == 1 &&
           shapes_identical(&x->shape, &n->shape) && varies_only_by_channel(c, x) &&
           constant_passes(c, op == OP_DIVIDE ? is_invertible : is_finite);
}

/* Returns whether any chain is more than a convolution and its bias. */
static bool find_chains(const computation *c, chain_link *links)
{
    value_list order = computation_walk(c);
    for (size_t i = 0; i < order.count; i++) {
        for (int j = 0; j < order.items[i]->is.operand_count; j++) {
            links[operand(order.items[i], j)->id].uses++;
        }
    }
    for (size_t i = 0; order.count > 0 && i < c->outputs.count; i++) {
        links[c->outputs.items[i]->id].uses++;
    }
    bool finds_some = false;
    for (size_t i = 0; i < order.count; i++) {
        value n = order.items[i];
        chain_link *self = &links[n->id];
        self->convolution = starts_chain(n) ? n : NULL;
        for (int side = 0; side < 2 && !self->convolution; side++) {
            if (continues_chain(links, n, side)) {
                self->convolution = links[operand(n, side)->id].convolution;
                self->side = side;
                finds_some |= n->is.op != OP_ADD || operand(n, side) != self->convolution;
            }
        }
    }
    array_free(&order);
    return finds_some;
}

static value scaled_convolution(value x, value scale)
{
    value weight = operand(x, 1);
    const onr_tensor *stored = constant_behind(weight);
    const bool is_transposed = x->is.op == OP_CONVOLUTION_INPUT_GRADIENT;
    if (!stored || stored->count > LARGEST_SCALED_WEIGHT ||
        (is_transposed && window_of(x).groups > 1)) {
        return ir_multiply(x, scale);
    }
    shape along_outputs = weight->shape;
    for (int axis = 0; axis < along_outputs.rank; axis++) {
        along_outputs.sizes[axis] =
            axis == is_transposed ? element_count(scale) : x->graph->dims->one;
    }
    const value operands[] = {operand(x, 0),
                              ir_multiply(weight, ir_reshape(scale, &along_outputs))};
    const origin *own = x->graph->dims->origin;
    graph_set_origin(x->graph, x->origin);
    value scaled = graph_rebuild(x->graph, x, operands);
    graph_set_origin(x->graph, own);
    return scaled;
}

static value fold_link(void *argument, value original, value n)
{
    chain_link *links = argument;
    chain_link *self = &links[original->id];
    self->start = n;
    if (!self->convolution || self->convolution == original || graph_has_failed(n->graph)) {
        return n;
    }
    const chain_link *before = &links[operand(original, self->side)->id];
    const opcode op = original->is.op;
    value c = links[operand(original, 1 - self->side)->id].start;
    self->start = before->start;
    self->scale = before->scale;
    self->shift = before->shift ? ir_binary(op, before->shift, c) : NULL;
    if (op == OP_MULTIPLY || op == OP_DIVIDE) {
        self->scale = ir_binary(op, self->scale ? self->scale : ir_scalar(c, 1), c);
    } else if (!self->shift) {
        self->shift = op == OP_ADD ? c : ir_unary(OP_NEGATE, c);
    }
    value scaled = self->scale ? scaled_convolution(self->start, self->scale) : self->start;
    return self->shift ? ir_add(scaled, self->shift) : scaled;
}

bool fold_affine_chains(computation *c)
{
    chain_link *links = allocate_per_node(c->graph, sizeof *links);
    const bool finds_some = links && find_chains(c, links);
    if (finds_some) {
        computation_rewrite(c, fold_link, links);
    }
    memory_free(links);
    return finds_some;
}
