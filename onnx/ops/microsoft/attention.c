/* ONNX Runtime's forms of attention (multi-head and grouped-query, with their KV caches) and rotary
 * embedding (RoPE). Each brings its tensors to [batch, heads, length, size], and leaves the rest to
 * the standard operator. */
#include <inttypes.h>

#include "onnx/ops/microsoft/microsoft.h"
#include "onnx/ops/nn/attention.h"

static dim head_count(const call *c, const char *name)
{
    return constant_size(c, positive_attribute(c, name, 1));
}

/* One of the three parts that lie side by side along the last axis. */
static value packed_part(value packed, const dim widths[3], int index)
{
    dim start = dim_constant(packed->graph->dims, 0);
    for (int i = 0; i < index; i++) {
        start = dim_add(start, widths[i]);
    }
    int last = ir_axis(packed->graph, -1, packed->shape.rank);
    dim total = dim_add(dim_add(widths[0], widths[1]), widths[2]);
    if (graph_has_failed(packed->graph) || !dim_equal(packed->shape.sizes[last], total)) {
        return graph_fail(packed->graph, "%s does not divide into queries, keys and values",
                          shape_text(&packed->shape).characters);
    }
    return ir_slice(packed, last, start, widths[index], 1);
}

/* Here a scale of 0 stands for the default. */
static value attend(const call *c, value q, value k, value v, value mask)
{
    attribute kept[2];
    call plain = *c;
    plain.attributes = (attribute_list){.items = kept};
    const char *const names[] = {"scale", "softcap"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (floating_attribute(c, names[i], 0) != 0) {
            kept[plain.attributes.count++] = *find_attribute(c, names[i]);
        }
    }
    return merge_heads(standard(&plain, "Attention", q, k, v, mask));
}

/* ---- Attention, QAttention and MultiHeadAttention ---- */

/* From the end of each sequence's keys, optionally followed by their start. */
static value keys_in_range(const call *c, value bounds, dim batch, value keys)
{
    bool has_starts = !dim_equal(bounds->shape.sizes[0], batch);
    refuse_mode(c, has_starts && !dim_equal(bounds->shape.sizes[0], dim_times(batch, 2)),
                "a mask of rank 1 with other than one or two entries for each sequence");
    value ends = ir_slice(bounds, 0, constant_size(c, 0), batch, 1);
    value is_kept = ir_binary(OP_LESS, keys, align_at_axis(ends, 0, 4));
    if (!has_starts) {
        return is_kept;
    }
    value starts = align_at_axis(ir_slice(bounds, 0, batch, batch, 1), 0, 4);
    return ir_binary(OP_AND, is_kept, ir_binary(OP_LESS_OR_EQUAL, starts, keys));
}

/* Padding gets a large finite penalty, so a sequence that is all padding still attends to its
 * keys. */
static value padding_mask(const call *c, value given, value q, value keys)
{
    int rank = given->shape.rank;
    refuse_mode(c, rank < 1 || rank > 3, "a mask whose rank is not 1, 2 or 3");
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    given = as_indices(given);
    value is_kept = rank == 1 ? keys_in_range(c, given, q->shape.sizes[0], keys)
                              : ir_unsqueeze(ir_binary(OP_LESS, ir_scalar(given, 0), given),
                                             axes_between(1, 5 - rank));
    double penalty = floating_attribute(c, "mask_filter_value", -10000);
    return ir_where(is_kept, ir_scalar(q, 0), ir_scalar(q, penalty));
}

/* The queries line up with the last keys. `bias` and `padding` may be NULL. */
static value attend_with_masks(const call *c, value q, value k, value v, value bias, value padding)
{
    graph *g = c->graph;
    if (graph_has_failed(g)) {
        return &g->invalid;
    }
    shape scores = q->shape;
    scores.sizes[3] = k->shape.sizes[2];
    value keys = ir_iota(g, scores.sizes[3]);
    value mask = bias;
    if (padding) {
        value penalty = padding_mask(c, padding, q, keys);
        mask = mask ? ir_add(mask, penalty) : penalty;
    }
    if (flag_attribute(c, "unidirectional", false)) {
        value past = ir_size(g, dim_subtract(scores.sizes[3], scores.sizes[2]));
        value queries = ir_add(positions_along(g, scores.sizes[2], 0, 2), past);
        mask = mask_unless(mask, ir_binary(OP_LESS_OR_EQUAL, keys, queries), q->type);
    }
    if (mask && require_broadcasts_to(mask, "the mask", &scores)) {
        /* The standard operator would pad a short last axis, and not broadcast it. */
        shape full = ir_raise_rank(mask, 4)->shape;
        full.sizes[3] = scores.sizes[3];
        mask = ir_broadcast(mask, &full);
    }
    return attend(c, q, k, v, mask);
}

static value appended_to(value past, value x)
{
    return past ? ir_concat(2, (value[]){past, x}, 2) : x;
}

/* The KV cache holds keys and then values along its first axis. NULL stays NULL. */
static value half_of_past(const call *c, value past, int index)
{
    if (!past) {
        return NULL;
    }
    if (past->shape.rank != 5 || !dim_is(past->shape.sizes[0], 2)) {
        return graph_fail(c->graph, "past is %s, but must be [2,batch,heads,length,size]",
                          shape_text(&past->shape).characters);
    }
    return ir_pick(past, 0, index);
}

/* `packed` is the matmul of inputs 0 and 1, with the bias. */
static value attend_to_projection(const call *c, value packed, value past, value bias,
                                  value padding)
{
    refuse_flag(c, "do_rotary");
    refuse_flag(c, "past_present_share_buffer");
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    dim third = dim_divide_down(input(c, 1)->shape.sizes[1], constant_size(c, 3));
    dim widths[] = {third, third, third};
    if (nonempty_attribute(c, "qkv_hidden_sizes")) {
        exact_sizes_argument(c, "qkv_hidden_sizes", NO_INPUT, 3, widths);
    }
    dim heads = head_count(c, "num_heads");
    value q = split_into_heads(packed_part(packed, widths, 0), heads);
    value k = appended_to(half_of_past(c, past, 0),
                          split_into_heads(packed_part(packed, widths, 1), heads));
    value v = appended_to(half_of_past(c, past, 1),
                          split_into_heads(packed_part(packed, widths, 2), heads));
    if (wants_output(c, 1)) {
        value halves[] = {ir_unsqueeze(k, axis_bit(0)), ir_unsqueeze(v, axis_bit(0))};
        set_output(c, 1, ir_concat(2, halves, 0));
    }
    return attend_with_masks(c, q, k, v, bias, padding);
}

static void check_projection(const call *c)
{
    require_rank(input(c, 0), "the input", 3, 3);
    require_rank(input(c, 1), "the weights", 2, 2);
}

static value projecting_attention(const call *c)
{
    refuse_mode(c, input(c, 6) != NULL, "past_sequence_length");
    check_projection(c);
    value packed = plus_bias(ir_matmul(input(c, 0), input(c, 1)), input(c, 2));
    return attend_to_projection(c, packed, input(c, 4), input(c, 5), input(c, 3));
}

/* Only the projection is in integers. */
static value quantized_attention(const call *c)
{
    check_projection(c);
    value sums = standard(c, "MatMulInteger", input(c, 0), input(c, 1),
                          optional_scalar(input(c, 6)), input(c, 7));
    value scale = ir_multiply(ir_widen(as_scalar(input(c, 3))), ir_widen(input(c, 4)));
    value packed = ir_cast(rescaled(sums, scale, ir_widen(input(c, 2))), input(c, 2)->type);
    return attend_to_projection(c, packed, input(c, 8), NULL, input(c, 5));
}

/* Keys and values of rank 4 come from a KV cache, and already include their bias. */
static value biased_heads(const call *c, int index, const dim widths[3])
{
    value x = input(c, index);
    if (index > 0 && x->shape.rank == 4) {
        return x;
    }
    value bias = input(c, 3) ? packed_part(input(c, 3), widths, index) : NULL;
    return split_into_heads(plus_bias(x, bias), head_count(c, "num_heads"));
}

/* Appends x to the KV cache, returns the part in use, and sets that output. With
 * past_sequence_length the past is a buffer that is filled only that far, and the output is that
 * buffer with x written into it. */
static value extend_cache(const call *c, int output, value past, value x)
{
    if (!past || !input(c, 8)) {
        set_output(c, output, appended_to(past, x));
        return appended_to(past, x);
    }
    dim filled = size_of_scalar(c, input(c, 8));
    if (!require_rank(past, "the past", 4, 4)) {
        return &c->graph->invalid;
    }
    dim end = dim_add(filled, x->shape.sizes[2]);
    dim spare = dim_subtract(past->shape.sizes[2], end);
    if (dim_is_negative(filled) || dim_is_negative(spare)) {
        return graph_fail(c->graph,
                          "past_sequence_length is %" PRId64
                          ", so the new tokens do not lie within the past %s",
                          filled->present, shape_text(&past->shape).characters);
    }
    value used = appended_to(ir_slice(past, 2, constant_size(c, 0), filled, 1), x);
    set_output(c, output, appended_to(used, ir_slice(past, 2, end, spare, 1)));
    return used;
}

static value multi_head_attention(const call *c)
{
    refuse_mode(c, !input(c, 1) || !input(c, 2), "packing keys or values into another input");
    refuse_mode(c, input(c, 9) != NULL, "cache_indirection");
    refuse_mode(c, wants_output(c, 3), "the output qk");
    if (!input(c, 6) != !input(c, 7)) {
        return graph_fail(c->graph, "past keys and past values must be given together");
    }
    if (!require_rank(input(c, 0), "the query", 3, 3) ||
        !require_rank(input(c, 1), "the key", 3, 4) ||
        !require_rank(input(c, 2), "the value", 3, 4)) {
        return &c->graph->invalid;
    }
    const shape *values = &input(c, 2)->shape;
    dim width = input(c, 0)->shape.sizes[2];
    dim widths[] = {width, width,
                    values->rank == 3 ? values->sizes[2]
                                      : dim_multiply(values->sizes[1], values->sizes[3])};
    value q = biased_heads(c, 0, widths);
    value k = biased_heads(c, 1, widths);
    if (flag_attribute(c, "unidirectional", false) && !graph_has_failed(c->graph)) {
        refuse_mode(c, !dim_equal(q->shape.sizes[2], k->shape.sizes[2]),
                    "unidirectional attention with unequal numbers of queries and new keys");
    }
    k = extend_cache(c, 1, input(c, 6), k);
    value v = extend_cache(c, 2, input(c, 7), biased_heads(c, 2, widths));
    return attend_with_masks(c, q, k, v, input(c, 5), input(c, 4));
}

/* ---- Rotary embedding ---- */

/* In multimodal RoPE (M-RoPE) a token has a time, a row and a column. This is which of them, from 0
 * to 2, rotates each pair of a head. */
static value mrope_streams(const call *c, dim pair_count)
{
    graph *g = c->graph;
    dim sections[3];
    if (!exact_sizes_argument(c, "mrope_section", NO_INPUT, COUNT_OF(sections), sections)) {
        return &g->invalid;
    }
    if (dim_is_negative(dim_minimum(sections[0], dim_minimum(sections[1], sections[2]))) ||
        !dim_equal(dim_add(dim_add(sections[0], sections[1]), sections[2]), pair_count)) {
        return graph_fail(g, "mrope_section must divide up the %" PRId64 " columns of the cache",
                          pair_count->present);
    }
    const int64_t layout = integer_attribute(c, "mrope_layout", 0);
    refuse_mode(c, layout != 0 && layout != 1, "an mrope_layout other than 0 and 1");
    value pairs = ir_iota(g, pair_count);
    value rounds = ir_divide(pairs, ir_scalar(pairs, 3));
    value turns = ir_subtract(pairs, ir_times(rounds, 3));
    value streams = ir_scalar(pairs, 0);
    dim start = sections[0];
    for (int i = 1; i < 3; start = dim_add(start, sections[i++])) {
        value is_own = layout == 0
                           ? ir_binary(OP_LESS_OR_EQUAL, ir_size(g, start), pairs)
                           : ir_binary(OP_AND, ir_binary(OP_EQUAL, turns, ir_scalar(pairs, i)),
                                       ir_binary(OP_LESS, rounds, ir_size(g, sections[i])));
        streams = ir_where(is_own, ir_scalar(pairs, i), streams);
    }
    return streams;
}

/* From positions [3, batch, length], the cache's elements as [batch, length, pairs]. */
static value mrope_table(const call *c, value cache, value positions)
{
    if (positions->shape.rank != 3 || !dim_is(positions->shape.sizes[0], 3)) {
        return graph_fail(c->graph, "position_ids is %s, but must be [3,batch,length]",
                          shape_text(&positions->shape).characters);
    }
    dim pairs = cache->shape.sizes[1];
    value streams = mrope_streams(c, pairs);
    value rows = ir_gather(ir_move_axis(positions, 0, 2), 2, 1, &streams);
    return ir_gather(cache, 0, 2, (value[]){rows, ir_iota(c->graph, pairs)});
}

/* The cosine and sine caches are this input and the next. Their width says how much of a head is
 * rotated. */
static value rotated(const call *c, value x, value positions, int cache_index, bool is_interleaved)
{
    value cosines = required_input(c, cache_index);
    value sines = required_input(c, cache_index + 1);
    if (!require_rank(cosines, "the cache", 2, 2)) {
        return &c->graph->invalid;
    }
    int64_t numbers[] = {is_interleaved, dim_value(dim_times(cosines->shape.sizes[1], 2))};
    attribute items[] = {
        {.name = "interleaved", .type = ATTRIBUTE_INT, .count = 1, .integers = &numbers[0]},
        {.name = "rotary_embedding_dim",
         .type = ATTRIBUTE_INT,
         .count = 1,
         .integers = &numbers[1]},
    };
    call plain = *c;
    plain.attributes = (attribute_list){.items = items, .count = COUNT_OF(items)};
    positions = without_wraparound(positions, cosines->shape.sizes[0]);
    if (find_attribute(c, "mrope_section")) {
        return standard(&plain, "RotaryEmbedding", x, mrope_table(c, cosines, positions),
                        mrope_table(c, sines, positions));
    }
    return standard(&plain, "RotaryEmbedding", x, cosines, sines, positions);
}

static value rotary_embedding(const call *c)
{
    refuse_flag(c, "is_packed_batching");
    refuse_mode(c, floating_attribute(c, "scale", 1) != 1, "a scale other than 1");
    value x = input(c, 0);
    if (!require_rank(x, "the input", 3, 4) || !require_rank(input(c, 2), "the cache", 2, 2)) {
        return &c->graph->invalid;
    }
    dim rotated_size = dim_times(input(c, 2)->shape.sizes[1], 2);
    if (x->shape.rank == 3) {
        dim one = constant_size(c, 1);
        dim fitting =
            dim_maximum(dim_divide_down(x->shape.sizes[2], dim_maximum(rotated_size, one)), one);
        x = split_into_heads(x, flag_attribute(c, "num_heads", false) ? head_count(c, "num_heads")
                                                                      : fitting);
    }
    int64_t part = integer_attribute(c, "rotary_embedding_dim", 0);
    if (graph_has_failed(c->graph) ||
        !dim_equal(rotated_size, part ? constant_size(c, part) : x->shape.sizes[3])) {
        return graph_fail(c->graph, "the cache must be half as wide as the rotated part of a head");
    }
    value positions = as_indices(input(c, 1));
    if (positions->shape.rank < 2) {
        /* A single position is that of the first token. */
        positions = ir_add(ir_iota(c->graph, x->shape.sizes[2]), as_scalar(positions));
        positions = ir_raise_rank(positions, 2);
    }
    value y = rotated(c, x, positions, 2, flag_attribute(c, "interleaved", false));
    return input(c, 0)->shape.rank == 3 ? merge_heads(y) : y;
}

/* ---- GroupQueryAttention ---- */

enum {
    INPUT_POSITIONS = 9,
    INPUT_ATTENTION_BIAS,
    INPUT_HEAD_SINK
};

static void refuse_grouped_modes(const call *c)
{
    refuse_flag(c, "kv_cache_bit_width");
    refuse_flag(c, "qk_output");
    refuse_flag(c, "sliding_window_cache");
    refuse_mode(c, !flag_attribute(c, "causal", true), "causal = 0");
    choice_attribute(c, "k_quant_type", CHOICES("NONE"));
    choice_attribute(c, "v_quant_type", CHOICES("NONE"));
    for (int i = INPUT_HEAD_SINK + 1; i < c->input_count; i++) {
        refuse_mode(c, input(c, i) != NULL, "an input after head_sink");
    }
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

static bool require_past_fits(value past, value x)
{
    shape expected = x->shape;
    expected.sizes[2] = past->shape.sizes[2];
    if (require_rank(past, "the past", 4, 4) && !shapes_equal(&past->shape, &expected)) {
        graph_fail(x->graph, "the past %s does not fit the new heads %s",
                   shape_text(&past->shape).characters, shape_text(&x->shape).characters);
    }
    return !graph_has_failed(x->graph);
}

/* A layer with no keys of its own, as in Gemma 4, attends to a KV cache that another has filled. */
static value shared_cache(value past, value x, dim total)
{
    if (require_past_fits(past, x) && dim_less(past->shape.sizes[2], total)) {
        return graph_fail(x->graph,
                          "there are no new keys, and the past %s is shorter than the "
                          "total_sequence_length of %" PRId64,
                          shape_text(&past->shape).characters, total->present);
    }
    return past;
}

/* The KV cache, grown to `total` if it is shorter, with x written at `positions` and zeros
 * beyond. */
static value updated_cache(const call *c, value past, value x, value positions, dim total)
{
    graph *g = c->graph;
    dim zero = constant_size(c, 0);
    past = past ? past : ir_slice(x, 2, zero, zero, 1);
    if (!require_past_fits(past, x)) {
        return &g->invalid;
    }
    dim length = dim_maximum(total, past->shape.sizes[2]);
    dim growth[] = {zero, zero, dim_subtract(length, past->shape.sizes[2]), zero};
    value cache = ir_pad(past, (dim[]){zero, zero, zero, zero}, growth, ir_scalar(x, 0));
    value first = align_at_axis(ir_reduce(OP_REDUCE_MINIMUM, positions, axis_bit(1)), 0, 4);
    cache = ir_where(ir_binary(OP_LESS, positions_along(g, length, 2, 4), first), cache,
                     ir_scalar(x, 0));
    value indices[] = {positions_along(g, x->shape.sizes[0], 0, 3),
                       positions_along(g, x->shape.sizes[1], 1, 3),
                       ir_unsqueeze(positions, axis_bit(1))};
    return ir_scatter(OP_SCATTER_REPLACE, cache, x, 0, COUNT_OF(indices), indices);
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

/* A sliding window includes the query's own key. */
static value causal_mask(const call *c, value positions, value k)
{
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    value queries = ir_unsqueeze(positions, axis_bit(1) | axis_bit(3));
    value distance = ir_subtract(queries, ir_iota(c->graph, k->shape.sizes[2]));
    value is_seen = ir_binary(OP_LESS_OR_EQUAL, ir_scalar(distance, 0), distance);
    if (integer_attribute(c, "local_window_size", -1) != -1) {
        value size = ir_scalar(distance, (double)positive_attribute(c, "local_window_size", 1));
        is_seen = ir_binary(OP_AND, is_seen, ir_binary(OP_LESS, distance, size));
    }
    return is_seen;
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

/* An attention sink is one more key, with a value of zero and a score of its own for each head. */
static value attend_with_sinks(const call *c, value q, value k, value v, value mask)
{
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    value given = input(c, INPUT_HEAD_SINK);
    value sinks = given ? per_channel(given, "head_sink", q) : ir_scalar(q, 0);
    dim zero = constant_size(c, 0);
    dim one = constant_size(c, 1);
    shape scores = q->shape;
    scores.sizes[3] = one;
    sinks = ir_broadcast(sinks, &scores);
    scores.sizes[3] = k->shape.sizes[2];
    mask = ir_concat(2, (value[]){ir_broadcast(mask, &scores), sinks}, 3);
    const dim none[] = {zero, zero, zero, zero};
    const dim last[] = {zero, zero, one, zero};
    return attend(c, q, ir_pad(k, none, last, ir_scalar(k, 0)),
                  ir_pad(v, none, last, ir_scalar(v, 0)), mask);
}

static value grouped_query_attention(const call *c)
{
    if (!require_rank(input(c, 0), "the query", 3, 3)) {
        return &c->graph->invalid;
    }
    dim batch = input(c, 0)->shape.sizes[0];
    dim length = input(c, 0)->shape.sizes[1];
    refuse_grouped_modes(c);
    value last = reshaped(as_indices(required_input(c, 5)), batch, constant_size(c, 1));
    dim total = size_of_scalar(c, required_input(c, 6));
    /* In prefill the prompt may be padded on the right, and still starts at 0. */
    value first = ir_subtract(last, ir_size(c->graph, dim_plus(length, -1)));
    first = ir_binary(OP_MAXIMUM, first, ir_scalar(first, 0));
    value positions = ir_add(first, ir_iota(c->graph, length));
    value q = grouped_heads(c, 0);
    value k = grouped_heads(c, 1);
    value v = grouped_heads(c, 2);
    const bool is_shared = input(c, 3) && dim_is(k->shape.sizes[2], 0);
    if (!is_shared && !dim_equal(k->shape.sizes[2], length)) {
        return graph_fail(c->graph, "there must be a key for each query, or none and a past");
    }
    if (flag_attribute(c, "do_rotary", false)) {
        const bool is_interleaved = flag_attribute(c, "rotary_interleaved", false);
        value places = rotary_positions(c, positions, total);
        q = rotated(c, q, places, 7, is_interleaved);
        k = is_shared ? k : rotated(c, k, places, 7, is_interleaved);
    }
    k = is_shared ? shared_cache(input(c, 3), k, total)
                  : updated_cache(c, input(c, 3), k, positions, total);
    v = is_shared ? shared_cache(required_input(c, 4), v, total)
                  : updated_cache(c, input(c, 4), v, positions, total);
    set_output(c, 1, k);
    set_output(c, 2, v);
    /* Padding attends to the same keys as the last token. */
    value is_seen = causal_mask(c, ir_binary(OP_MINIMUM, positions, last), k);
    value mask = mask_unless(attention_bias(c, k), is_seen, q->type);
    bool has_sinks = input(c, INPUT_HEAD_SINK) || integer_attribute(c, "smooth_softmax", 0) == 1;
    return has_sinks ? attend_with_sinks(c, q, k, v, mask) : attend(c, q, k, v, mask);
}

#define HEADS_AND_MASKS \
    INT("num_heads", REQUIRED), FLOAT("scale"), FLOAT("mask_filter_value"), INT("unidirectional")

#define ROTATION                                                                                  \
    INT("interleaved"), INT("num_heads"), INT("rotary_embedding_dim"), INT("is_packed_batching"), \
        FLOAT("scale")

const operator_row microsoft_attention_operators[] = {
    {MICROSOFT("Attention", FLOATING, 2, 7, projecting_attention), .extra_outputs = 1,
     .parameters = INPUT(1) | INPUT(2), .settings = INPUT(5),
     ATTRIBUTES(HEADS_AND_MASKS, INTS("qkv_hidden_sizes"), INT("do_rotary"),
                INT("rotary_embedding_dim"), INT("past_present_share_buffer"))},
    {MICROSOFT("GroupQueryAttention", FLOATING, 1, 17, grouped_query_attention), .extra_outputs = 3,
     .settings = INPUT(7),
     ATTRIBUTES(INT("num_heads", REQUIRED), INT("kv_num_heads", REQUIRED), FLOAT("scale"),
                FLOAT("softcap"), INT("local_window_size"), INT("do_rotary"),
                INT("rotary_interleaved"), INT("causal"), INT("smooth_softmax"), INT("qk_output"),
                INT("sliding_window_cache"), INT("kv_cache_bit_width"), STRING("k_quant_type"),
                STRING("v_quant_type"), FLOAT("q_norm_epsilon"), FLOAT("k_norm_epsilon"),
                FLOAT("qk_norm_epsilon"))},
    {MICROSOFT("MRotaryEmbedding", FLOATING, 4, 4, rotary_embedding),
     .settings = INPUT(2) | INPUT(3),
     ATTRIBUTES(ROTATION, INTS("mrope_section", REQUIRED), INT("mrope_layout"))},
    {MICROSOFT("MultiHeadAttention", FLOATING, 1, 10, multi_head_attention), .extra_outputs = 3,
     .parameters = INPUT(3), .settings = INPUT(5), ATTRIBUTES(HEADS_AND_MASKS)},
    {MICROSOFT("QAttention", NUMERIC, 5, 9, quantized_attention), .extra_outputs = 1,
     .parameters = INPUT(2), .settings = INPUT(3) | INPUT(4),
     ATTRIBUTES(HEADS_AND_MASKS, INT("do_rotary"), INT("past_present_share_buffer"))},
    {MICROSOFT("RotaryEmbedding", FLOATING, 4, 4, rotary_embedding),
     .settings = INPUT(2) | INPUT(3), ATTRIBUTES(ROTATION)},
    {0},
};
