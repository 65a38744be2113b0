/* LinearAttention: a loop over the tokens, which carries a [key size, value size] state matrix for
 * each head. */
#include <inttypes.h>
#include <math.h>

#include "graph/ops/loop.h"
#include "onnx/trace/call.h"

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_STATE,
    DECAY,
    BETA
};

/* Each is [tokens, batch, heads, rows, columns], with the heads of the keys. */
typedef struct tokens {
    value queries; /* A row for each query head that shares the keys. */
    value keys;    /* One row, as the values have. */
    value values;
    value decays; /* A column of factors, or one. May be NULL. */
    value rates;  /* One number. May be NULL. */
} tokens;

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

static tokens read_tokens(const call *c)
{
    const int rule =
        choice_attribute(c, "update_rule", CHOICES("gated_delta", "gated", "delta", "linear"));
    const int64_t heads = positive_attribute(c, "kv_num_heads", 1);
    const int64_t query_heads = positive_attribute(c, "q_num_heads", 1);
    if (query_heads % heads != 0) {
        graph_fail(c->graph, "q_num_heads must be a multiple of kv_num_heads");
    }
    tokens t = {unpack(c, QUERY, "query", heads, (query_heads + heads - 1) / heads),
                unpack(c, KEY, "key", heads, 1), .values = unpack(c, VALUE, "value", heads, 1)};
    if (uses(c, DECAY, "decay", rule <= 1)) {
        t.decays = ir_transpose(ir_unary(OP_EXP, unpack(c, DECAY, "decay", heads, 1)));
    }
    if (uses(c, BETA, "beta", rule % 2 == 0)) {
        dim count = c->inputs[BETA]->shape.sizes[2];
        t.rates = unpack(c, BETA, "beta", dim_is(count, 1) ? 1 : heads, 1);
        if (!dim_is(t.rates->shape.sizes[4], 1)) {
            graph_fail(c->graph, "beta must have one rate for each head, or one for all");
        }
    }
    return t;
}

static value initial_state(const call *c, const tokens *t)
{
    const dim *keys = t->keys->shape.sizes;
    const dim sizes[] = {keys[1], keys[2], keys[4], t->values->shape.sizes[4]};
    shape expected = shape_from_dims(c->graph, COUNT_OF(sizes), sizes);
    value past = input(c, PAST_STATE);
    if (past && !shapes_equal(&past->shape, &expected)) {
        return graph_fail(c->graph, "past_state must be %s, but is %s",
                          shape_text(&expected).characters, shape_text(&past->shape).characters);
    }
    return ir_broadcast(past ? ir_cast(past, t->keys->type) : ir_scalar(t->keys, 0), &expected);
}

static value next_state(loop *l, const tokens *t, value state)
{
    value key = loop_scan(l, t->keys);
    value written = loop_scan(l, t->values);
    if (t->decays) {
        state = ir_multiply(state, loop_scan(l, t->decays));
    }
    if (t->rates) {
        written = ir_multiply(loop_scan(l, t->rates), ir_subtract(written, ir_matmul(key, state)));
    }
    return ir_add(state, ir_multiply(ir_transpose(key), written));
}

static value linear_attention(const call *c)
{
    const tokens t = read_tokens(c);
    loop l;
    loop_open(&l, c->graph, t.keys->shape.sizes[0], false);
    value state = next_state(&l, &t, loop_carry(&l, initial_state(c, &t)));
    loop_continue(&l, state);
    loop_yield(&l, ir_matmul(loop_scan(&l, t.queries), state));
    loop_close(&l);
    value read = loop_stack(&l, 0);
    value present = loop_final(&l, 0);
    loop_free(&l);

    const onr_type type = input(c, QUERY)->type;
    set_output(c, 1, ir_cast(present, input(c, PAST_STATE) ? input(c, PAST_STATE)->type : type));
    double scale = floating_attribute(c, "scale", 0);
    scale = scale != 0 ? scale : 1 / sqrt((double)dim_value(t.keys->shape.sizes[4]));
    read = ir_swap_axes(ir_times(read, scale), 0, 1);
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
