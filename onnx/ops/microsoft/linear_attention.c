/* The layers of Gated DeltaNet, as in Qwen3.5: ONNX Runtime's forms of LinearAttention and
 * CausalConvWithState, which are built as the standard ones, and the gates around them. */
#include <inttypes.h>
#include <string.h>

#include "base/arithmetic.h"
#include "onnx/ops/microsoft/microsoft.h"

/* The standard operator of the same name, which also gives the next state. */
static value standard_with_state(const call *c, const value *inputs, value *state)
{
    refuse_flag(c, "state_window");
    value outputs[] = {NULL, &c->graph->invalid};
    call inner = standard_call(c, c->row->name, c->input_count, inputs);
    inner.output_count = COUNT_OF(outputs);
    inner.outputs = outputs;
    value y = graph_has_failed(c->graph) ? outputs[1] : inner.row->build(&inner);
    *state = outputs[1];
    return y;
}

/* ---- LinearAttention ---- */

/* x is [batch, length, heads * size]. Each head is repeated until there are `wanted`. */
static value repeated_heads(const call *c, value x, const char *what, dim size, dim wanted)
{
    const dim *sizes = x->shape.sizes;
    dim one = constant_size(c, 1);
    dim heads = dim_maximum(dim_divide_down(sizes[2], dim_maximum(size, one)), one);
    dim copies = dim_divide_down(wanted, heads);
    if (!dim_equal(dim_multiply(sizes[2], copies), dim_multiply(wanted, size))) {
        return graph_fail(c->graph,
                          "%s is %s, which %" PRId64 " heads of size %" PRId64 " cannot share",
                          what, shape_text(&x->shape).characters, wanted->present, size->present);
    }
    value apart = reshaped(x, sizes[0], sizes[1], heads, one, size);
    shape repeated = apart->shape;
    repeated.sizes[3] = copies;
    return reshaped(ir_broadcast(apart, &repeated), sizes[0], sizes[1], dim_multiply(wanted, size));
}

/* Here the queries and the keys may each have fewer heads than the values. */
static value linear_attention(const call *c)
{
    if (!require_rank(input(c, 0), "query", 3, 3) || !require_rank(input(c, 1), "key", 3, 3)) {
        return &c->graph->invalid;
    }
    value inputs[6];
    memcpy(inputs, c->inputs, (size_t)c->input_count * sizeof(value));
    const int64_t heads = positive_attribute(c, "kv_num_heads", 1);
    const int64_t given = positive_attribute(c, "q_num_heads", 1);
    int64_t query_heads = larger(given, heads);
    dim size = dim_divide_down(input(c, 0)->shape.sizes[2], constant_size(c, given));
    inputs[0] = repeated_heads(c, inputs[0], "query", size, constant_size(c, query_heads));
    inputs[1] = repeated_heads(c, inputs[1], "key", size, constant_size(c, heads));

    attribute *items = call_allocate(c, (size_t)c->attributes.count, sizeof *items);
    if (!items) {
        return &c->graph->invalid;
    }
    memcpy(items, c->attributes.items, (size_t)c->attributes.count * sizeof *items);
    items[find_attribute(c, "q_num_heads") - c->attributes.items].integers = &query_heads;
    call repeated = *c;
    repeated.attributes.items = items;
    value state = NULL;
    value y = standard_with_state(&repeated, inputs, &state);
    set_output(c, 1, state);
    return y;
}

/* ---- CausalConvWithState ---- */

/* From [batch, length, channels...] to [batch, channels, length]. */
static value channels_first(value x)
{
    const shape *s = &x->shape;
    dim channels = shape_product(x->graph, s, 2, s->rank);
    return ir_transpose(reshaped(x, s->sizes[0], s->sizes[1], channels));
}

/* The reverse, with the channel axes of `like`. */
static value channels_last(value x, value like)
{
    shape wanted = like->shape;
    wanted.sizes[1] = x->shape.sizes[2];
    return ir_reshape(ir_transpose(x), &wanted);
}

static value causal_convolution(const call *c)
{
    const bool is_last = flag_attribute(c, "channels_last", false);
    refuse_mode(c, integer_attribute(c, "ndim", 1) != 1, "ndim other than 1");
    refuse_mode(c, integer_attribute(c, "state_channels_last", -1) != -1, "state_channels_last");
    refuse_mode(c, wants_output(c, 2), "the output state_update");
    refuse_flag(c, "state_update_capacity");
    refuse_flag(c, "state_length");
    refuse_flag(c, "input_channels");
    refuse_flag(c, "input_channel_offset");
    value x = c->inputs[0];
    value inputs[] = {x, input(c, 1), input(c, 2), input(c, 3)};
    if (is_last && require_rank(x, "the input", 3, MAX_RANK)) {
        inputs[0] = channels_first(x);
        inputs[3] = inputs[3] ? channels_first(inputs[3]) : NULL;
    }
    value state = NULL;
    value y = standard_with_state(c, inputs, &state);
    set_output(c, 1, is_last ? channels_last(state, x) : state);
    return is_last ? channels_last(y, x) : y;
}

/* ---- Gates ---- */

/* LinearAttention's decay and beta. */
static value linear_attention_gate(const call *c)
{
    value a = ir_widen(input(c, 0));
    if (!require_rank(a, "a", 3, 3) ||
        !require_one_each(input(c, 2), "decay_scale", a->shape.sizes[2], "heads")) {
        return &c->graph->invalid;
    }
    if (wants_output(c, 1)) {
        value b = required_input(c, 3);
        require_shape(b, "b", &a->shape);
        set_output(c, 1, ir_unary(OP_SIGMOID, b));
    }
    value steps = ir_unary(OP_SOFTPLUS, plus_bias(a, ir_cast(input(c, 1), a->type)));
    return ir_cast(ir_multiply(ir_cast(input(c, 2), a->type), steps), input(c, 0)->type);
}

/* Each run of as many elements as the scale has is normalized alone. */
static value gated_rms_norm(const call *c)
{
    const bool is_sigmoid =
        choice_attribute(c, "activation", CHOICES("silu", "swish", "sigmoid")) == 2;
    value x = ir_widen(input(c, 0));
    value scale = ir_widen(input(c, 1));
    if (!require_rank(x, "X", 1, MAX_RANK - 1) || !require_rank(scale, "the scale", 1, 1) ||
        !require_shape(input(c, 2), "the gate", &x->shape)) {
        return &c->graph->invalid;
    }
    const int last = x->shape.rank - 1;
    dim size = scale->shape.sizes[0];
    shape heads = x->shape;
    heads.sizes[last] = dim_divide_down(heads.sizes[last], dim_maximum(size, constant_size(c, 1)));
    shape_append(c->graph, &heads, size);
    value y = ir_rms_norm(ir_reshape(x, &heads), scale, last + 1,
                          floating_attribute(c, "epsilon", 1e-5F));
    value gate = ir_reshape(ir_widen(input(c, 2)), &heads);
    y = ir_multiply(y, ir_unary(is_sigmoid ? OP_SIGMOID : OP_SWISH, gate));
    return ir_cast(ir_reshape(y, &x->shape), input(c, 0)->type);
}

/* It adds a shared expert's result to a mixture's. */
static value gated_add(const call *c)
{
    refuse_mode(c, input(c, 3) != NULL, "gate_weight");
    value x = input(c, 0);
    require_shape(input(c, 1), "Y", &x->shape);
    require_broadcasts_to(input(c, 2), "the gate", &x->shape);
    return ir_add(x, ir_multiply(input(c, 1), input(c, 2)));
}

const operator_row microsoft_linear_attention_operators[] = {
    {MICROSOFT("CausalConvWithState", FLOATING, 2, 4, causal_convolution), .extra_outputs = 2,
     .parameters = INPUT(1) | INPUT(2), .settings = INPUT(3),
     ATTRIBUTES(STRING("activation"), INT("ndim"), INT("dilation"), INT("channels_last"),
                INT("state_window"), INT("state_length"), INT("state_channels_last"),
                INT("state_update_capacity"), INT("input_channels"), INT("input_channel_offset"))},
    {MICROSOFT("GatedAdd", FLOATING, 3, 4, gated_add)},
    {MICROSOFT("GatedRMSNorm", FLOATING, 3, 3, gated_rms_norm), .parameters = INPUT(1),
     ATTRIBUTES(STRING("activation"), FLOAT("epsilon"))},
    {MICROSOFT("LinearAttention", FLOATING, 3, 6, linear_attention), .extra_outputs = 1,
     .settings = INPUT(3),
     ATTRIBUTES(INT("chunk_size"), INT("kv_num_heads", REQUIRED), INT("q_num_heads", REQUIRED),
                FLOAT("scale"), STRING("update_rule"), INT("state_window"))},
    {MICROSOFT("LinearAttentionGate", FLOATING, 3, 4, linear_attention_gate), .extra_outputs = 1,
     .parameters = INPUT(1) | INPUT(2)},
    {0},
};
