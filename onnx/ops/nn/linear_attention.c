/* LinearAttention: its inputs and attributes, as graph/composites/attention.h wants them. */
#include <inttypes.h>
#include <math.h>

#include "graph/composites/attention.h"
#include "onnx/trace/call.h"

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_STATE,
    DECAY,
    BETA
};

/* [tokens, batch, heads, rows, columns], with the heads of the keys. */
static value unpack(const call *c, int index, const char *what, int64_t heads, int64_t rows)
{
    value x = c->inputs[index];
    const dim *sizes = x->shape.sizes;
    if (!require_rank(x, what, 3, 3)) {
        return &c->graph->invalid;
    }
    dim columns = dim_divide_down(sizes[2], constant_size(c, heads * rows));
    if (!dim_equal(sizes[0], input(c, QUERY)->shape.sizes[0]) ||
        !dim_equal(sizes[1], input(c, QUERY)->shape.sizes[1]) ||
        !dim_equal(sizes[2], dim_times(columns, heads * rows))) {
        return graph_fail(c->graph,
                          "%s is %s, which does not suit the query %s and %" PRId64 " heads", what,
                          shape_text(&x->shape).characters,
                          shape_text(&input(c, QUERY)->shape).characters, heads * rows);
    }
    return ir_swap_axes(reshaped(ir_widen(x), sizes[0], sizes[1], constant_size(c, heads),
                                 constant_size(c, rows), columns),
                        0, 1);
}

/* Whether the rule uses this input, which must be given exactly if it does. */
static bool uses(const call *c, int index, const char *what, bool is_used)
{
    if (is_used != (input(c, index) != NULL)) {
        graph_fail(c->graph, "this update_rule %s %s", is_used ? "requires" : "forbids", what);
    }
    return is_used && input(c, index);
}

static value read_decays(const call *c, int64_t heads, value keys)
{
    value decays = ir_transpose(ir_unary(OP_EXP, unpack(c, DECAY, "decay", heads, 1)));
    if (!dim_is(decays->shape.sizes[3], 1) &&
        !dim_equal(decays->shape.sizes[3], keys->shape.sizes[4])) {
        graph_fail(c->graph,
                   "decay must have one value for each head, or for each of its keys' elements");
    }
    return decays;
}

static value read_rates(const call *c, int64_t heads)
{
    dim count = c->inputs[BETA]->shape.sizes[2];
    value rates = unpack(c, BETA, "beta", dim_is(count, 1) ? 1 : heads, 1);
    if (!dim_is(rates->shape.sizes[4], 1)) {
        graph_fail(c->graph, "beta must have one rate for each head, or one for all");
    }
    return rates;
}

static value initial_state(const call *c, value keys, value values)
{
    const dim *size = keys->shape.sizes;
    const dim sizes[] = {size[1], size[2], size[4], values->shape.sizes[4]};
    shape expected = shape_from_dims(c->graph, COUNT_OF(sizes), sizes);
    value past = input(c, PAST_STATE);
    if (past && !shapes_equal(&past->shape, &expected)) {
        return graph_fail(c->graph, "past_state must be %s, but is %s",
                          shape_text(&expected).characters, shape_text(&past->shape).characters);
    }
    return ir_broadcast(past ? ir_cast(past, keys->type) : ir_scalar(keys, 0), &expected);
}

static void read_operands(const call *c, value *operands)
{
    const int rule =
        choice_attribute(c, "update_rule", CHOICES("gated_delta", "gated", "delta", "linear"));
    const int64_t heads = positive_attribute(c, "kv_num_heads", 1);
    const int64_t query_heads = positive_attribute(c, "q_num_heads", 1);
    if (query_heads % heads != 0) {
        graph_fail(c->graph, "q_num_heads must be a multiple of kv_num_heads");
    }
    operands[LINEAR_QUERIES] = unpack(c, QUERY, "query", heads, (query_heads + heads - 1) / heads);
    value keys = operands[LINEAR_KEYS] = unpack(c, KEY, "key", heads, 1);
    if (!dim_equal(operands[LINEAR_QUERIES]->shape.sizes[4], keys->shape.sizes[4])) {
        graph_fail(c->graph, "a head's queries and keys differ in size");
    }
    operands[LINEAR_VALUES] = unpack(c, VALUE, "value", heads, 1);
    shape one_each = shape_from_dims(c->graph, 1, keys->shape.sizes);
    operands[LINEAR_DECAYS] =
        uses(c, DECAY, "decay", rule <= 1)
            ? read_decays(c, heads, keys)
            : ir_unsqueeze(ir_broadcast(ir_scalar(keys, 1), &one_each), axes_between(1, 5));
    operands[LINEAR_RATES] = uses(c, BETA, "beta", rule % 2 == 0) ? read_rates(c, heads) : NULL;
    operands[LINEAR_STATE] = initial_state(c, keys, operands[LINEAR_VALUES]);
}

static value linear_attention(const call *c)
{
    value operands[LINEAR_OPERANDS];
    read_operands(c, operands);
    value packed = ir_linear_attention(operands);
    const dim *queries = operands[LINEAR_QUERIES]->shape.sizes;
    const onr_type type = input(c, QUERY)->type;
    value present = ir_slice(packed, 2, constant_size(c, 0), queries[4], 1);
    set_output(c, 1, ir_cast(present, input(c, PAST_STATE) ? input(c, PAST_STATE)->type : type));

    value read = ir_slice(packed, 2, queries[4], dim_multiply(queries[0], queries[3]), 1);
    read = reshaped(read, queries[1], queries[2], queries[0], queries[3], read->shape.sizes[3]);
    double scale = floating_attribute(c, "scale", 0);
    scale = scale != 0 ? scale : 1 / sqrt((double)dim_value(queries[4]));
    read = ir_times(ir_swap_axes(read, 1, 2), scale);
    const dim *sizes = read->shape.sizes;
    return ir_cast(reshaped(read, sizes[0], sizes[1], shape_product(c->graph, &read->shape, 2, 5)),
                   type);
}

const operator_row linear_attention_operators[] = {
    {OPERATOR("LinearAttention", 27, FLOATING, 3, 6, linear_attention), .extra_outputs = 1,
     .settings = INPUT(PAST_STATE),
     ATTRIBUTES(INT("chunk_size"), INT("kv_num_heads", REQUIRED), INT("q_num_heads", REQUIRED),
                FLOAT("scale"), STRING("update_rule"))},
    {0},
};
