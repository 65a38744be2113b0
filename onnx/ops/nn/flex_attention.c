/* FlexAttention, whose subgraphs change the scores and the probabilities. */
#include "onnx/ops/nn/attention.h"

static bool check_shapes(value q, value k, value v)
{
    if (!require_rank(q, "the query", 4, 4) || !require_rank(k, "the key", 4, 4) ||
        !require_rank(v, "the value", 4, 4)) {
        return false;
    }
    const dim *keys = k->shape.sizes;
    dim heads = q->shape.sizes[1];
    dim members = dim_divide_down(heads, dim_maximum(keys[1], q->graph->dims->one));
    bool fits = dim_equal(dim_multiply(members, keys[1]), heads) &&
                dim_equal(q->shape.sizes[0], keys[0]) && dim_equal(q->shape.sizes[3], keys[3]);
    for (int axis = 0; fits && axis < 3; axis++) {
        fits = dim_equal(v->shape.sizes[axis], keys[axis]);
    }
    if (!fits) {
        graph_fail(q->graph, "the query %s, the key %s and the value %s do not suit each other",
                   shape_text(&q->shape).characters, shape_text(&k->shape).characters,
                   shape_text(&v->shape).characters);
    }
    return fits;
}

/* The heads that share keys become the rows of one matrix, so that no key is copied. */
static value rows_by_group(value x, value keys)
{
    const dim *size = x->shape.sizes;
    dim groups = keys->shape.sizes[1];
    dim members = dim_divide_down(size[1], dim_maximum(groups, x->graph->dims->one));
    return reshaped(x, size[0], groups, dim_multiply(members, size[2]), size[3]);
}

static value rows_by_head(value x, value queries)
{
    const dim *size = queries->shape.sizes;
    return reshaped(x, size[0], size[1], size[2], x->shape.sizes[3]);
}

/* The subgraph, if there is one, sees x in this type. */
static value modified(const call *c, const char *name, value x, onr_type type)
{
    const attribute *given = find_attribute(c, name);
    if (!given || graph_has_failed(c->graph)) {
        return x;
    }
    if (given->graph->input_count != 1 || given->graph->output_count != 1) {
        return graph_fail(c->graph, "%s has %d inputs and %d outputs, but must have one of each",
                          name, given->graph->input_count, given->graph->output_count);
    }
    value before = ir_cast(x, type);
    value after = &c->graph->invalid;
    trace_subgraph(c, given->graph, &before, &after);
    if (!after || after->type != type || !shapes_equal(&after->shape, &x->shape)) {
        return graph_fail(c->graph, "%s must keep the type and shape of its input, %s %s", name,
                          onr_type_name(type), shape_text(&x->shape).characters);
    }
    return ir_cast(after, x->type);
}

/* Outside the subgraphs nothing is less precise than float32, whatever softmax_precision allows. */
static value flex_attention(const call *c)
{
    value q = ir_widen(input(c, 0));
    onr_type precision = type_attribute(c, "softmax_precision", q->type);
    if (!onr_type_is_floating(precision)) {
        return graph_fail(c->graph, "softmax_precision must be a floating type, not %s",
                          onr_type_name(precision));
    }
    if (!check_shapes(q, c->inputs[1], c->inputs[2])) {
        return &c->graph->invalid;
    }
    q = precision == ONR_TYPE_FLOAT64 ? ir_cast(q, precision) : q;
    value k = ir_cast(input(c, 1), q->type);
    value v = ir_cast(input(c, 2), q->type);
    double scale = scale_of_scores(c, q);
    value y = NULL;
    if (find_attribute(c, "score_mod") || find_attribute(c, "prob_mod")) {
        value products = ir_matmul(rows_by_group(q, k), ir_transpose(k));
        value scores = ir_times(rows_by_head(products, q), scale);
        value weights = ir_softmax(modified(c, "score_mod", scores, precision), 3);
        y = ir_matmul(rows_by_group(modified(c, "prob_mod", weights, precision), k), v);
    } else {
        y = ir_attention(rows_by_group(q, k), k, v, NULL, scale, false);
    }
    return ir_cast(rows_by_head(y, q), input(c, 0)->type);
}

const operator_row flex_attention_operators[] = {
    {OPERATOR("FlexAttention", 1, FLOATING, 3, 3, flex_attention), .domain = "ai.onnx.preview",
     .before = 2,
     ATTRIBUTES(FLOAT("scale"), INT("softmax_precision"), GRAPH("score_mod"), GRAPH("prob_mod"))},
    {0},
};
