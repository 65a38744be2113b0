/* GroupQueryAttention: causal attention with grouped heads, a KV cache, and a length for each
 * sequence. Positions are int64 [batch, length], and what a sequence has one of is [batch, 1]. */
#include <inttypes.h>

#include "base/arithmetic.h"
#include "onnx/ops/microsoft/attention.h"

enum {
    INPUT_PAST = 3, /* The keys, and then the values. */
    INPUT_LAST_POSITIONS = 5,
    INPUT_TOTAL_LENGTH,
    INPUT_COSINES,
    INPUT_POSITIONS = 9,
    INPUT_ATTENTION_BIAS,
    INPUT_HEAD_SINK
};

typedef struct sequences {
    value first; /* The position of the first new token. */
    value last;
    value positions;
    dim total;      /* The longest length. */
    int64_t window; /* How many keys a query sees, its own among them; or 0 for all. */
} sequences;

static void refuse_modes(const call *c)
{
    refuse_flag(c, "kv_cache_bit_width");
    refuse_flag(c, "qk_output");
    choice_attribute(c, "k_quant_type", CHOICES("NONE"));
    choice_attribute(c, "v_quant_type", CHOICES("NONE"));
    for (int i = INPUT_HEAD_SINK + 1; i < c->input_count; i++) {
        refuse_mode(c, input(c, i) != NULL, "an input after head_sink");
    }
}

static sequences read_sequences(const call *c, dim batch, dim length)
{
    graph *g = c->graph;
    sequences s = {.last = as_indices(required_input(c, INPUT_LAST_POSITIONS))};
    s.last = reshaped(s.last, batch, g->dims->one);
    s.total = size_of_scalar(c, required_input(c, INPUT_TOTAL_LENGTH));
    /* In prefill the prompt may be padded on the right, and still starts at 0. */
    s.first = ir_subtract(s.last, ir_size(g, dim_plus(length, -1)));
    s.first = ir_binary(OP_MAXIMUM, s.first, ir_scalar(s.first, 0));
    s.positions = ir_add(s.first, ir_iota(g, length));
    if (integer_attribute(c, "local_window_size", -1) != -1) {
        s.window = smaller(positive_attribute(c, "local_window_size", 1), MAX_ELEMENTS);
    }
    if (s.window > 0 && !flag_attribute(c, "causal", true)) {
        graph_fail(g, "local_window_size needs causal = 1");
    }
    return s;
}

/* The queries, keys or values, which may all be packed into the first input. */
static value grouped_heads(const call *c, int index)
{
    dim heads = head_count(c, "num_heads");
    dim groups = head_count(c, "kv_num_heads");
    if (input(c, 1) || input(c, 2)) {
        return split_into_heads(required_input(c, index), index == 0 ? heads : groups);
    }
    dim size = dim_divide_down(input(c, 0)->shape.sizes[2], dim_add(heads, dim_times(groups, 2)));
    dim widths[] = {dim_multiply(heads, size), dim_multiply(groups, size),
                    dim_multiply(groups, size)};
    return split_into_heads(packed_part(input(c, 0), widths, index), index == 0 ? heads : groups);
}

/* In a first prompt only the first of position_ids counts, and every sequence goes on from it. */
static value rotary_positions(const call *c, value positions, dim total)
{
    value given = input(c, INPUT_POSITIONS);
    if (!given || !require_rank(given, "position_ids", 2, 2)) {
        return positions;
    }
    dim zero = constant_size(c, 0);
    dim length = positions->shape.sizes[1];
    given = ir_slice(as_indices(given), 1, zero, dim_minimum(length, given->shape.sizes[1]), 1);
    if (!dim_equal(length, total) || dim_is(element_count(given), 0)) {
        return given;
    }
    return ir_add(positions, ir_pick(ir_pick(given, 0, 0), 0, 0));
}

/* ---- The KV cache ---- */

/* A layer with no keys of its own, as in Gemma 4, attends to a KV cache that another has filled. */
static value shared_cache(value past, dim total)
{
    if (dim_less(past->shape.sizes[2], total)) {
        return graph_fail(past->graph,
                          "there are no new keys, and the past %s is shorter than the "
                          "total_sequence_length of %" PRId64,
                          shape_text(&past->shape).characters, total->present);
    }
    return past;
}

/* With zeros after it, if it is shorter. A carried cache takes a concat in place. */
static value lengthened(value cache, dim length)
{
    shape growth = cache->shape;
    growth.sizes[2] = dim_subtract(dim_maximum(length, growth.sizes[2]), growth.sizes[2]);
    return ir_concat(2, (value[]){cache, ir_broadcast(ir_scalar(cache, 0), &growth)}, 2);
}

/* The rows past a sequence's end are unspecified. They are zeros, as in ONNX Runtime, unless the
 * cache is carried and so is only written where it changes. */
static value updated_cache(const call *c, const sequences *s, value past, value x)
{
    value cache = lengthened(past, s->total);
    if (!trace_is_carried(c->trace, past) && !dim_is_always(past->shape.sizes[2], 0)) {
        value rows = positions_along(c->graph, cache->shape.sizes[2], 2, 4);
        cache = only_where(ir_binary(OP_LESS, rows, align_at_axis(s->first, 0, 4)), cache);
    }
    return write_to_cache(cache, x, s->positions);
}

/* A windowed cache starts at the oldest position that it holds. When full, it evicts all that have
 * left the window. This is how many it has evicted by the time that it has seen so many. */
static value evicted_count(const sequences *s, value seen, dim capacity)
{
    value at_once = ir_size(seen->graph, dim_plus(capacity, 1 - s->window));
    value beyond = ir_plus(seen, (double)-s->window);
    beyond = ir_binary(OP_MAXIMUM, beyond, ir_scalar(beyond, 0));
    return ir_multiply(ir_divide(beyond, at_once), at_once);
}

/* Sets the output to what a windowed cache keeps, and returns all that it had and x. *start is the
 * position at which that begins. */
static value staged_window(const call *c, const sequences *s, int index, value x, value *start)
{
    graph *g = c->graph;
    value past = required_input(c, INPUT_PAST + index - 1);
    refuse_mode(c, input(c, INPUT_ATTENTION_BIAS), "attention_bias with sliding_window_cache");
    if (s->window == 0 || !require_past_fits(past, x)) {
        return graph_fail(g, "sliding_window_cache needs a local_window_size");
    }
    dim capacity = dim_maximum(past->shape.sizes[2], constant_size(c, s->window));
    dim length = dim_add(capacity, x->shape.sizes[2]);
    *start = evicted_count(s, s->first, capacity);
    value all = write_to_cache(lengthened(past, length), x, ir_subtract(s->positions, *start));
    value shift = ir_subtract(evicted_count(s, ir_plus(s->last, 1), capacity), *start);
    value rows = ir_binary(OP_MINIMUM, ir_add(shift, ir_iota(g, capacity)),
                           ir_size(g, dim_plus(length, -1)));
    const value indices[] = {positions_along(g, x->shape.sizes[0], 0, 3),
                             positions_along(g, x->shape.sizes[1], 1, 3),
                             ir_unsqueeze(rows, axis_bit(1))};
    set_output(c, index, ir_gather(all, 0, COUNT_OF(indices), indices));
    return all;
}

/* The keys or the values to attend to, with that output set. */
static value present(const call *c, const sequences *s, int index, value x, bool is_shared)
{
    dim zero = constant_size(c, 0);
    value past =
        is_shared ? required_input(c, INPUT_PAST + index - 1) : input(c, INPUT_PAST + index - 1);
    past = past ? past : ir_slice(x, 2, zero, zero, 1);
    if (!require_past_fits(past, x)) {
        return &c->graph->invalid;
    }
    value cache = is_shared ? shared_cache(past, s->total) : updated_cache(c, s, past, x);
    set_output(c, index, cache);
    return cache;
}

/* ---- Attention ---- */

/* `start` is the position of the first key, or NULL for 0. */
static void set_ranges(const call *c, const sequences *s, value start, attention_form *form)
{
    /* Padding attends to the same keys as the last token. */
    value last =
        flag_attribute(c, "causal", true) ? ir_binary(OP_MINIMUM, s->positions, s->last) : s->last;
    last = start ? ir_subtract(last, start) : last;
    value ends = ir_unsqueeze(ir_plus(last, 1), axis_bit(1) | axis_bit(3));
    form->operands[ATTENTION_STARTS] = s->window > 0 ? ir_plus(ends, (double)-s->window) : NULL;
    form->operands[ATTENTION_ENDS] = ends;
}

/* The bias on the scores. It may be shorter than the KV cache's capacity. */
static value attention_bias(const call *c, value k)
{
    value bias = input(c, INPUT_ATTENTION_BIAS);
    if (!bias || !require_rank(bias, "attention_bias", 4, 4)) {
        return NULL;
    }
    dim zero = constant_size(c, 0);
    dim missing = dim_subtract(k->shape.sizes[2], bias->shape.sizes[3]);
    return ir_pad(bias, (dim[]){zero, zero, zero, zero}, (dim[]){zero, zero, zero, missing},
                  ir_scalar(bias, 0));
}

/* A smooth softmax has sinks of zero. */
static value sinks_of(const call *c, value q)
{
    if (input(c, INPUT_HEAD_SINK)) {
        return per_channel(input(c, INPUT_HEAD_SINK), "head_sink", q);
    }
    return integer_attribute(c, "smooth_softmax", 0) == 1 ? ir_scalar(q, 0) : NULL;
}

static value group_query_attention(const call *c)
{
    refuse_modes(c);
    if (!require_rank(input(c, 0), "the query", 3, 3)) {
        return &c->graph->invalid;
    }
    dim length = input(c, 0)->shape.sizes[1];
    const sequences s = read_sequences(c, input(c, 0)->shape.sizes[0], length);
    attention_form form = {
        .operands = {grouped_heads(c, 0), grouped_heads(c, 1), grouped_heads(c, 2)}};
    value *heads = form.operands;
    dim new_keys = heads[ATTENTION_KEYS]->shape.sizes[2];
    const bool is_shared = input(c, INPUT_PAST) && dim_is(new_keys, 0);
    if (!is_shared && !dim_equal(new_keys, length)) {
        return graph_fail(c->graph, "there must be a key for each query, or none and a past");
    }
    for (int i = 0; flag_attribute(c, "do_rotary", false) && i < (is_shared ? 1 : 2); i++) {
        heads[i] = rotated(c, heads[i], rotary_positions(c, s.positions, s.total), INPUT_COSINES,
                           flag_attribute(c, "rotary_interleaved", false));
    }
    const bool is_windowed = flag_attribute(c, "sliding_window_cache", false);
    refuse_mode(c, is_windowed && is_shared, "sliding_window_cache with no new keys");
    value start = NULL;
    for (int i = ATTENTION_KEYS; i <= ATTENTION_VALUES; i++) {
        heads[i] = is_windowed ? staged_window(c, &s, i, heads[i], &start)
                               : present(c, &s, i, heads[i], is_shared);
    }
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    set_ranges(c, &s, start, &form);
    form.operands[ATTENTION_MASK] = attention_bias(c, heads[ATTENTION_KEYS]);
    form.operands[ATTENTION_SINKS] = sinks_of(c, heads[ATTENTION_QUERIES]);
    return attend_with_settings(c, form);
}

const operator_row group_query_attention_operators[] = {
    {MICROSOFT("GroupQueryAttention", FLOATING, 1, 17, group_query_attention), .extra_outputs = 3,
     .settings = INPUT(7),
     ATTRIBUTES(INT("num_heads", REQUIRED), INT("kv_num_heads", REQUIRED), FLOAT("scale"),
                FLOAT("softcap"), INT("local_window_size"), INT("do_rotary"),
                INT("rotary_interleaved"), INT("causal"), INT("smooth_softmax"), INT("qk_output"),
                INT("sliding_window_cache"), INT("kv_cache_bit_width"), STRING("k_quant_type"),
                STRING("v_quant_type"), FLOAT("q_norm_epsilon"), FLOAT("k_norm_epsilon"),
                FLOAT("qk_norm_epsilon"))},
    {0},
};
