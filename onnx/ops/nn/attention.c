/* Attention, with its KV cache, masks and grouped-query heads, and rotary embedding (RoPE). Within
 * this file a tensor is [batch, heads, length, size]. */
#include "onnx/ops/nn/attention.h"

#include <inttypes.h>
#include <math.h>

#include "base/arithmetic.h"
#include "graph/composites/attention.h"

enum {
    INPUT_MASK = 3,
    INPUT_PAST_KEYS = 4,
    INPUT_PAST_VALUES = 5,
    INPUT_KEY_COUNTS = 6,
    OUTPUT_SCORES = 3
};

/* What qk_matmul_output_mode chooses among. */
enum {
    STAGE_SCORES,
    STAGE_CAPPED,
    STAGE_MASKED,
    STAGE_PROBABILITIES,
    STAGE_COUNT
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

/* ---- Masks. NULL is the mask that hides nothing. ---- */

value mask_unless(value mask, value is_allowed, onr_type type)
{
    graph *g = is_allowed->graph;
    return ir_where(is_allowed, mask ? mask : ir_number(g, type, 0), ir_number(g, type, -INFINITY));
}

/* A mask that is shorter than the keys hides the rest. */
static value given_mask(const call *c, onr_type type, dim key_count)
{
    value mask = input(c, INPUT_MASK);
    if (!mask) {
        return NULL;
    }
    require_rank(mask, "the mask", 1, 4);
    mask = mask->type == ONR_TYPE_BOOL ? mask_unless(NULL, mask, type) : ir_cast(mask, type);
    mask = ir_raise_rank(mask, 4);
    dim zero = constant_size(c, 0);
    dim missing = dim_subtract(key_count, mask->shape.sizes[3]);
    if (!dim_less(zero, missing)) {
        return mask;
    }
    return ir_pad(mask, (dim[]){zero, zero, zero, zero}, (dim[]){zero, zero, zero, missing},
                  ir_scalar(mask, -INFINITY));
}

/* Sliding-window attention: hides the keys that lie further than the window's size in one
 * direction. */
static value within_window(const call *c, value mask, const char *name, value distance,
                           onr_type type)
{
    int64_t size = integer_attribute(c, name, -1);
    if (size < -1) {
        return graph_fail(c->graph, "%s must be -1 or more, but is %" PRId64, name, size);
    }
    value limit = ir_integer(c->graph, ONR_TYPE_INT64, size);
    return size < 0 ? mask : mask_unless(mask, ir_binary(OP_LESS_OR_EQUAL, distance, limit), type);
}

static value whole_mask(const call *c, value q, value k)
{
    graph *g = c->graph;
    dim query_count = q->shape.sizes[2];
    value mask = given_mask(c, q->type, k->shape.sizes[2]);
    value keys = ir_iota(g, k->shape.sizes[2]);
    /* How many keys come before the first query's own. */
    value past = input(c, INPUT_PAST_KEYS);
    value offset = ir_size(g, past ? past->shape.sizes[2] : constant_size(c, 0));
    if (input(c, INPUT_KEY_COUNTS)) {
        value counts = as_indices(input(c, INPUT_KEY_COUNTS));
        counts = align_at_axis(reshaped(counts, q->shape.sizes[0]), 0, 4);
        mask = mask_unless(mask, ir_binary(OP_LESS, keys, counts), q->type);
        offset = past ? offset : ir_subtract(counts, ir_size(g, query_count));
    }
    value queries = ir_add(positions_along(g, query_count, 0, 2), offset);
    if (flag_attribute(c, "is_causal", false)) {
        mask = mask_unless(mask, ir_binary(OP_LESS_OR_EQUAL, keys, queries), q->type);
    }
    mask = within_window(c, mask, "left_window_size", ir_subtract(queries, keys), q->type);
    mask = within_window(c, mask, "right_window_size", ir_subtract(keys, queries), q->type);
    return mask ? ir_raise_rank(mask, 4) : NULL;
}

/* A causal mask alone always leaves the first key. */
static bool may_hide_rows(const call *c)
{
    return input(c, INPUT_MASK) || input(c, INPUT_KEY_COUNTS) ||
           integer_attribute(c, "left_window_size", -1) >= 0;
}

/* Only the mask decides, so that a NaN among the scores is kept. */
static value zero_masked_rows(const call *c, value mask, value x)
{
    return mask && may_hide_rows(c) ? ir_zero_hidden_rows(mask, x) : x;
}

/* ---- Attention ---- */

/* To [batch, groups, heads / groups, ...], so that each group's keys broadcast over its queries. */
static value group_heads(value x, dim groups)
{
    const dim *size = x->shape.sizes;
    dim outer = dim_is(size[1], 1) ? size[1] : groups;
    return reshaped(x, size[0], outer, dim_divide_down(size[1], outer), size[2], size[3]);
}

static value ungroup_heads(value x)
{
    const dim *size = x->shape.sizes;
    return x->shape.rank < 5
               ? x
               : reshaped(x, size[0], dim_multiply(size[1], size[2]), size[3], size[4]);
}

/* The unfused form, for a soft cap or for the scores as an output, which the composite does not
 * support. */
static value attend_unfused(const call *c, value q, value k, value v, value mask, double scale)
{
    int last = q->shape.rank - 1;
    int64_t shown = integer_attribute(c, "qk_matmul_output_mode", STAGE_SCORES);
    if (shown < 0 || shown >= STAGE_COUNT || last < 1) {
        return graph_fail(c->graph, "qk_matmul_output_mode must be 0, 1, 2 or 3");
    }
    value stages[STAGE_COUNT];
    value scores = ir_multiply(ir_matmul(q, ir_swap_axes(k, last - 1, last)), ir_scalar(q, scale));
    stages[STAGE_SCORES] = scores;
    if (floating_attribute(c, "softcap", 0) > 0) {
        value cap = ir_scalar(q, floating_attribute(c, "softcap", 0));
        scores = ir_multiply(ir_unary(OP_TANH, ir_divide(scores, cap)), cap);
    }
    stages[STAGE_CAPPED] = scores;
    stages[STAGE_MASKED] = mask ? ir_add(scores, mask) : scores;
    scores = mask ? ir_add(scores, zero_masked_rows(c, mask, mask)) : scores;
    value weights = zero_masked_rows(c, mask, ir_softmax(scores, last));
    stages[STAGE_PROBABILITIES] = weights;
    set_output(c, OUTPUT_SCORES, ir_cast(ungroup_heads(stages[shown]), input(c, 0)->type));
    return ir_matmul(weights, v);
}

static value with_past(const call *c, int index, int past_index)
{
    value x = split_heads(c, input(c, index), "kv_num_heads");
    value present = input(c, past_index) ? ir_concat(2, (value[]){input(c, past_index), x}, 2) : x;
    set_output(c, index, present);
    return present;
}

double scale_of_scores(const call *c, value q)
{
    return find_attribute(c, "scale") ? floating_attribute(c, "scale", 1)
                                      : 1 / sqrt((double)larger(dim_value(q->shape.sizes[3]), 1));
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
    value mask = whole_mask(c, q, k);
    double scale = scale_of_scores(c, q);
    dim groups = k->shape.sizes[1];
    if (!dim_equal(q->shape.sizes[1], groups) && !dim_is(groups, 1)) {
        q = group_heads(q, groups);
        k = group_heads(k, groups);
        v = group_heads(v, groups);
        mask = mask ? group_heads(mask, groups) : NULL;
    }
    bool needs_stages = wants_output(c, OUTPUT_SCORES) || floating_attribute(c, "softcap", 0) > 0;
    value y = needs_stages
                  ? attend_unfused(c, q, k, v, mask, scale)
                  : ir_attention_with(q, k, v, mask, scale,
                                      may_hide_rows(c) ? ZEROES_HIDDEN_ROWS : KEEPS_NAN_ROWS);
    return ir_cast(join_heads(c, ungroup_heads(y)), input(c, 0)->type);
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
    return join_heads(c, ir_rotary(x, cosines, rotation_table(c, 2, &halves), is_interleaved));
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
