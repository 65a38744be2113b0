/* Attention, with its KV cache, masks and grouped-query heads, and rotary embedding (RoPE). Within
 * this file a tensor is [batch, heads, length, size]. */
#include "onnx/ops/nn/attention.h"

#include <inttypes.h>
#include <math.h>

#include "base/arithmetic.h"

enum {
    INPUT_MASK = 3,
    INPUT_PAST_KEYS = 4,
    INPUT_PAST_VALUES = 5,
    INPUT_KEY_COUNTS = 6,
    OUTPUT_SCORES = 3
};

value split_into_heads(value x, dim heads)
{
    if (!require_rank(x, "the input", 3, 3)) {
        return &x->graph->invalid;
    }
    const dim *size = x->shape.sizes;
    value apart = reshaped(x, size[0], size[1], heads, dim_divide_down(size[2], heads));
    return ir_swap_axes(apart, 1, 2);
}

value merge_heads(value x)
{
    const dim *size = x->shape.sizes;
    return reshaped(ir_swap_axes(x, 1, 2), size[0], size[2], dim_multiply(size[1], size[3]));
}

/* From [batch, length, heads * size]. A tensor of rank 4 has its heads already. */
static value split_heads(const call *c, value x, const char *count_name)
{
    if (!require_rank(x, "the input", 3, 4) || x->shape.rank == 4) {
        return x;
    }
    if (!find_attribute(c, count_name)) {
        return graph_fail(c->graph, "an input of rank 3 needs the attribute %s", count_name);
    }
    return split_into_heads(x, constant_size(c, positive_attribute(c, count_name, 1)));
}

/* Back to the form of the node's first input. */
static value join_heads(const call *c, value x)
{
    return input(c, 0)->shape.rank == 4 ? x : merge_heads(x);
}

/* ---- Which keys a query sees ---- */

/* A mask that is shorter than the keys hides the rest. */
static value given_mask(const call *c, onr_type type, dim key_count)
{
    value mask = input(c, INPUT_MASK);
    if (!mask) {
        return NULL;
    }
    require_rank(mask, "the mask", 1, 4);
    mask = mask->type == ONR_TYPE_BOOL
               ? ir_where(mask, ir_number(c->graph, type, 0), ir_number(c->graph, type, -INFINITY))
               : ir_cast(mask, type);
    mask = ir_raise_rank(mask, 4);
    dim zero = constant_size(c, 0);
    dim missing = dim_subtract(key_count, mask->shape.sizes[3]);
    if (!dim_less(zero, missing)) {
        return mask;
    }
    return ir_pad(mask, (dim[]){zero, zero, zero, zero}, (dim[]){zero, zero, zero, missing},
                  ir_scalar(mask, -INFINITY));
}

/* How far a sliding window reaches in one direction, or -1 if it has no limit. */
static int64_t window_size(const call *c, const char *name)
{
    const int64_t size = integer_attribute(c, name, -1);
    if (size < -1) {
        graph_fail(c->graph, "%s must be -1 or more, but is %" PRId64, name, size);
    }
    return smaller(size, MAX_ELEMENTS);
}

static void set_ranges(const call *c, attention_form *form)
{
    graph *g = c->graph;
    const shape *queries = &form->operands[ATTENTION_QUERIES]->shape;
    /* How many keys come before the first query's own. */
    value past = input(c, INPUT_PAST_KEYS);
    value offset = ir_size(g, past ? past->shape.sizes[2] : constant_size(c, 0));
    value ends = NULL;
    if (input(c, INPUT_KEY_COUNTS)) {
        ends = as_indices(input(c, INPUT_KEY_COUNTS));
        ends = align_at_axis(reshaped(ends, queries->sizes[0]), 0, 4);
        offset = past ? offset : ir_subtract(ends, ir_size(g, queries->sizes[2]));
    }
    value positions = ir_add(positions_along(g, queries->sizes[2], 2, 4), offset);
    const int64_t left = window_size(c, "left_window_size");
    int64_t right = window_size(c, "right_window_size");
    right = flag_attribute(c, "is_causal", false) ? 0 : right;
    if (right >= 0) {
        value window_ends = ir_plus(positions, (double)(right + 1));
        ends = ends ? ir_binary(OP_MINIMUM, ends, window_ends) : window_ends;
    }
    form->operands[ATTENTION_STARTS] = left >= 0 ? ir_plus(positions, (double)-left) : NULL;
    form->operands[ATTENTION_ENDS] = ends;
}

/* ---- Attention ---- */

/* The node, which has an axis for the groups if several heads share their keys. */
static value attention_node(attention_form form)
{
    dim heads = form.operands[ATTENTION_QUERIES]->shape.sizes[1];
    dim groups = form.operands[ATTENTION_KEYS]->shape.sizes[1];
    if (dim_equal(heads, groups) || dim_is(groups, 1)) {
        return ir_attend(&form);
    }
    if (dim_is(groups, 0) ||
        !dim_equal(dim_multiply(dim_divide_down(heads, groups), groups), heads)) {
        return graph_fail(form.operands[ATTENTION_QUERIES]->graph,
                          "the %" PRId64 " query heads are not a multiple of the %" PRId64
                          " key heads",
                          heads->present, groups->present);
    }
    attention_group_heads(&form);
    return ir_attend(&form);
}

value attend_by_heads(attention_form form)
{
    value queries = form.operands[ATTENTION_QUERIES];
    if (graph_has_failed(queries->graph)) {
        return &queries->graph->invalid;
    }
    const onr_type type = widened(queries)->type;
    for (attention_role role = 0; role < ATTENTION_ROLES; role++) {
        if (form.operands[role] && role != ATTENTION_STARTS && role != ATTENTION_ENDS) {
            form.operands[role] = ir_cast(form.operands[role], type);
        }
    }
    form.mode = ZEROES_HIDDEN_ROWS;
    return ir_cast(merge_heads(attention_ungroup_heads(attention_node(form))), queries->type);
}

/* Sets the output of scores, and returns the node's result from the same stages. */
static value attend_showing_scores(const call *c, value whole)
{
    const int64_t stage = integer_attribute(c, "qk_matmul_output_mode", STAGE_SCORES);
    if (stage < 0 || stage >= ATTENTION_STAGES || graph_has_failed(c->graph)) {
        return graph_fail(c->graph, "qk_matmul_output_mode must be 0, 1, 2 or 3");
    }
    value scores = attention_ungroup_heads(ir_attention_stage(whole, (attention_stage)stage));
    set_output(c, OUTPUT_SCORES, ir_cast(scores, input(c, 0)->type));
    return ir_decompose(whole);
}

static value with_past(const call *c, int index, int past_index)
{
    value x = split_heads(c, input(c, index), "kv_num_heads");
    value present = input(c, past_index) ? ir_concat(2, (value[]){input(c, past_index), x}, 2) : x;
    set_output(c, index, present);
    return present;
}

double default_scale(value q)
{
    return 1 / sqrt((double)larger(dim_value(q->shape.sizes[3]), 1));
}

double scale_of_scores(const call *c, value q)
{
    return find_attribute(c, "scale") ? floating_attribute(c, "scale", 1) : default_scale(q);
}

/* The softmax is never less precise than float32, whatever softmax_precision allows. */
static value attention(const call *c)
{
    if (!input(c, INPUT_PAST_KEYS) != !input(c, INPUT_PAST_VALUES)) {
        return graph_fail(c->graph, "past keys and past values must be given together");
    }
    value q = widened(split_heads(c, input(c, 0), "q_num_heads"));
    if (type_attribute(c, "softmax_precision", ONR_TYPE_FLOAT32) == ONR_TYPE_FLOAT64) {
        q = ir_cast(q, ONR_TYPE_FLOAT64);
    }
    value k = ir_cast(with_past(c, 1, INPUT_PAST_KEYS), q->type);
    value v = ir_cast(with_past(c, 2, INPUT_PAST_VALUES), q->type);
    attention_form form = {{q, k, v, given_mask(c, q->type, k->shape.sizes[2])},
                           scale_of_scores(c, q),
                           fmax(floating_attribute(c, "softcap", 0), 0),
                           ZEROES_HIDDEN_ROWS};
    set_ranges(c, &form);
    value y = attention_node(form);
    y = wants_output(c, OUTPUT_SCORES) ? attend_showing_scores(c, y) : y;
    return ir_cast(join_heads(c, attention_ungroup_heads(y)), input(c, 0)->type);
}

/* ---- Rotary embedding ---- */

/* The cosines or sines, as [batch, 1, length, pairs]. */
static value rotation_table(const call *c, int index, const shape *halves)
{
    value rows = input(c, index);
    if (input(c, 3)) {
        value positions = as_indices(input(c, 3));
        rows = ir_gather(rows, 0, 1, &positions);
    }
    require_rank(rows, "the cache, at the positions,", 3, 3);
    rows = ir_unsqueeze(rows, axis_bit(1));
    if (!require_broadcasts_to(rows, "the cache, at the positions,", halves)) {
        return rows;
    }
    shape whole = rows->shape;
    whole.sizes[3] = halves->sizes[3];
    return ir_broadcast(rows, &whole);
}

static value rotary_embedding(const call *c)
{
    value x = split_heads(c, input(c, 0), "num_heads");
    bool is_interleaved = flag_attribute(c, "interleaved", false);
    dim size = x->shape.sizes[3];
    dim rotated_size = flag_attribute(c, "rotary_embedding_dim", false)
                           ? constant_size(c, positive_attribute(c, "rotary_embedding_dim", 1))
                           : size;
    dim pairs = dim_divide_down(rotated_size, constant_size(c, 2));
    if (dim_less(size, rotated_size) || !dim_equal(dim_times(pairs, 2), rotated_size)) {
        return graph_fail(c->graph, "the rotated part must be even in size, and fit a head");
    }
    shape halves = x->shape;
    halves.sizes[3] = pairs;
    value cosines = rotation_table(c, 1, &halves);
    return join_heads(c, ir_rotary(x, cosines, rotation_table(c, 2, &halves),
                                   is_interleaved ? ROTARY_INTERLEAVED : ROTARY_HALVES));
}

const operator_row attention_operators[] = {
    {OPERATOR("Attention", 23, FLOATING, 3, 7, attention), .settings = INPUT(3), .extra_outputs = 3,
     ATTRIBUTES(INT("is_causal"), INT("kv_num_heads"), INT("q_num_heads"),
                INT("qk_matmul_output_mode"), FLOAT("scale"), FLOAT("softcap"),
                INT("softmax_precision"), INT("left_window_size", .since = 25),
                INT("right_window_size", .since = 25))},
    {OPERATOR("RotaryEmbedding", 23, FLOATING, 3, 4, rotary_embedding),
     .settings = INPUT(1) | INPUT(2),
     ATTRIBUTES(INT("interleaved"), INT("num_heads"), INT("rotary_embedding_dim"))},
    {0},
};
