/* ONNX Runtime's Attention, QAttention and MultiHeadAttention, with their KV caches. Each brings
 * its tensors to [batch, heads, length, size]. */
#include "onnx/ops/microsoft/attention.h"

#include <inttypes.h>
#include <math.h>

dim head_count(const call *c, const char *name)
{
    return constant_size(c, positive_attribute(c, name, 1));
}

value packed_part(value packed, const dim widths[3], int index)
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

value attend_with_settings(const call *c, attention_form form)
{
    /* Here a scale of 0 stands for the default. */
    form.scale = floating_attribute(c, "scale", 0);
    form.scale = form.scale != 0 ? form.scale : default_scale(form.operands[ATTENTION_QUERIES]);
    form.softcap = fmax(floating_attribute(c, "softcap", 0), 0);
    return attend_by_heads(form);
}

bool require_past_fits(value past, value x)
{
    shape expected = x->shape;
    expected.sizes[2] = past->shape.sizes[2];
    if (require_rank(past, "the past", 4, 4) && !shapes_equal(&past->shape, &expected)) {
        graph_fail(x->graph, "the past %s does not fit the new heads %s",
                   shape_text(&past->shape).characters, shape_text(&x->shape).characters);
    }
    return !graph_has_failed(x->graph);
}

value write_to_cache(value cache, value x, value rows)
{
    /* Position by position, which is how a projection leaves x in memory. */
    const value indices[] = {positions_along(x->graph, x->shape.sizes[0], 0, 3),
                             positions_along(x->graph, x->shape.sizes[1], 2, 3),
                             ir_unsqueeze(ir_raise_rank(rows, 2), axis_bit(2))};
    return ir_scatter(OP_SCATTER_REPLACE, cache, ir_swap_axes(x, 1, 2), 0, COUNT_OF(indices),
                      indices);
}

/* ---- Masks ---- */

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
    attention_form form = {.operands = {q, k, v, mask}};
    if (flag_attribute(c, "unidirectional", false)) {
        dim first_end = dim_plus(dim_subtract(scores.sizes[3], scores.sizes[2]), 1);
        form.operands[ATTENTION_ENDS] =
            ir_add(positions_along(g, scores.sizes[2], 2, 4), ir_size(g, first_end));
    }
    if (mask) {
        (void)require_broadcasts_to(mask, "the mask", &scores);
    }
    return attend_with_settings(c, form);
}

/* ---- The operators ---- */

static value appended_to(value past, value x)
{
    return past ? ir_concat(2, (value[]){past, x}, 2) : x;
}

/* Appends to a KV cache that holds keys and then values along its first axis, and sets that output.
 * The pair become its halves. */
static void extend_joint_cache(const call *c, value past, value pair[2])
{
    if (past && (past->shape.rank != 5 || !dim_is(past->shape.sizes[0], 2))) {
        graph_fail(c->graph, "past is %s, but must be [2,batch,heads,length,size]",
                   shape_text(&past->shape).characters);
        return;
    }
    const value halves[] = {ir_unsqueeze(pair[0], axis_bit(0)), ir_unsqueeze(pair[1], axis_bit(0))};
    value present = ir_concat(2, halves, 0);
    present = past ? ir_concat(2, (value[]){past, present}, 3) : present;
    set_output(c, 1, present);
    for (int i = 0; past && i < 2; i++) {
        pair[i] = ir_pick(present, 0, i);
    }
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
    value pair[] = {split_into_heads(packed_part(packed, widths, 1), heads),
                    split_into_heads(packed_part(packed, widths, 2), heads)};
    if (past || wants_output(c, 1)) {
        extend_joint_cache(c, past, pair);
    }
    return attend_with_masks(c, q, pair[0], pair[1], bias, padding);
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
    if (!require_past_fits(past, x)) {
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
    value present = write_to_cache(
        past, x, ir_add(ir_iota(c->graph, x->shape.sizes[2]), ir_size(c->graph, filled)));
    set_output(c, output, present);
    return ir_slice(present, 2, constant_size(c, 0), end, 1);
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

#define HEADS_AND_MASKS \
    INT("num_heads", REQUIRED), FLOAT("scale"), FLOAT("mask_filter_value"), INT("unidirectional")

const operator_row microsoft_attention_operators[] = {
    {MICROSOFT("Attention", FLOATING, 2, 7, projecting_attention), .extra_outputs = 1,
     .parameters = INPUT(1) | INPUT(2), .settings = INPUT(5),
     ATTRIBUTES(HEADS_AND_MASKS, INTS("qkv_hidden_sizes"), INT("do_rotary"),
                INT("rotary_embedding_dim"), INT("past_present_share_buffer"))},
    {MICROSOFT("MultiHeadAttention", FLOATING, 1, 10, multi_head_attention), .extra_outputs = 3,
     .parameters = INPUT(3), .settings = INPUT(5), ATTRIBUTES(HEADS_AND_MASKS)},
    {MICROSOFT("QAttention", NUMERIC, 5, 9, quantized_attention), .extra_outputs = 1,
     .parameters = INPUT(2), .settings = INPUT(3) | INPUT(4),
     ATTRIBUTES(HEADS_AND_MASKS, INT("do_rotary"), INT("past_present_share_buffer"))},
    {0},
};
