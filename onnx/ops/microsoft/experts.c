/* Mixtures of experts: MoE, and QMoE with quantized weights. A router sends each token to k
 * experts, each a small feed-forward network, and weighs their results. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/arithmetic.h"
#include "graph/composites/expert_matmul.h"
#include "onnx/ops/microsoft/microsoft.h"

enum {
    INPUT_LOGITS = 1,
    INPUT_FIRST_WEIGHT,
    INPUT_FIRST_ZERO_POINTS = 11,
    INPUT_ROUTER_WEIGHTS = 14
};

/* An expert's layers, which the schema calls fc1, fc2 and fc3. */
typedef enum layer {
    LAYER_IN,
    LAYER_OUT,
    LAYER_LINEAR /* Beside the first, if there is one. */
} layer;

typedef enum activation {
    RELU,
    GELU,
    SILU,
    IDENTITY,
    SQUARED_RELU,
    SWIGLU,
    GEGLU
} activation;

/* Whether the first layer also computes the linear half of a gated activation, and where. */
enum {
    NOT_FUSED,
    INTERLEAVED,
    CONCATENATED
};

typedef struct mixture {
    const call *call;
    bool is_quantized;
    dim expert_count;
    value chosen; /* [tokens, k] */
} mixture;

/* ---- Routing ---- */

/* Of equal logits, which are common in 16 bits, ONNX Runtime takes the last. */
static value best_experts(const call *c, value logits)
{
    dim count = logits->shape.sizes[1];
    dim k = constant_size(c, positive_attribute(c, "k", 1));
    if (dim_less(count, k)) {
        return graph_fail(c->graph, "k is %" PRId64 ", but there are only %" PRId64 " experts",
                          k->present, count->present);
    }
    return ir_subtract(ir_size(c->graph, dim_plus(count, -1)),
                       ir_sorted_order(ir_flip(logits, 1), 1, k, true));
}

/* SparseMixer, as in Phi-3.5-MoE. A choice's softmax is over the experts that are not yet chosen,
 * and whose logits lie within 2% of its own. */
static value sparse_mixer_weights(const mixture *m, value logits)
{
    const call *c = m->call;
    refuse_mode(c, !dim_is(m->chosen->shape.sizes[1], 2), "use_sparse_mixer with k other than 2");
    value own = ir_unsqueeze(gather_along(logits, m->chosen, 1), axis_bit(2));
    value all = ir_unsqueeze(logits, axis_bit(1));
    value reach = ir_times(ir_binary(OP_MAXIMUM, ir_unary(OP_ABS, all), own), 0.02);
    value is_far = ir_binary(OP_LESS, reach, ir_subtract(own, all));
    value previous = ir_unsqueeze(ir_delay(m->chosen, 1, -1), axis_bit(2));
    value is_taken = ir_binary(OP_EQUAL, previous, ir_iota(c->graph, m->expert_count));
    value rivals = ir_where(ir_binary(OP_OR, is_far, is_taken), ir_scalar(all, -INFINITY), all);
    value weights = gather_along(ir_softmax(rivals, 2), ir_unsqueeze(m->chosen, axis_bit(2)), 2);
    return ir_reshape(weights, &m->chosen->shape);
}

/* [tokens, k] */
static value routing_weights(const mixture *m, value logits)
{
    const call *c = m->call;
    const bool normalizes = flag_attribute(c, "normalize_routing_weights", false);
    value given = input(c, INPUT_ROUTER_WEIGHTS);
    if (flag_attribute(c, "use_sparse_mixer", false)) {
        refuse_mode(c, given != NULL, "use_sparse_mixer with router_weights");
        return sparse_mixer_weights(m, logits);
    }
    if (!given) {
        return normalizes ? ir_softmax(gather_along(logits, m->chosen, 1), 1)
                          : gather_along(ir_softmax(logits, 1), m->chosen, 1);
    }
    require_shape(given, "router_weights", &logits->shape);
    value weights = gather_along(ir_widen(given), m->chosen, 1);
    value sums = ir_reduce(OP_REDUCE_SUM, weights, axis_bit(1));
    sums = ir_where(ir_binary(OP_EQUAL, sums, ir_scalar(sums, 0)), ir_scalar(sums, 1), sums);
    return normalizes ? ir_divide(weights, sums) : weights;
}

/* ---- Layers ---- */

/* A layer's inputs are its weight, any scales, and its bias. */
static int weight_index(const mixture *m, layer which)
{
    return INPUT_FIRST_WEIGHT + (int)which * (m->is_quantized ? 3 : 2);
}

/* Checks a layer's input that has a row for each expert. `last` is NULL if it is a matrix. */
static value layer_input(const mixture *m, layer which, const char *part, value x, dim rows,
                         dim last)
{
    char name[32];
    (void)snprintf(name, sizeof name, "fc%d_%s", (int)which + 1, part);
    const shape wanted =
        shape_from_dims(x->graph, last ? 3 : 2, (const dim[]){m->expert_count, rows, last});
    return require_shape(x, name, &wanted) ? x : &x->graph->invalid;
}

static int layer_bits(const call *c, layer which)
{
    static const char *const names[] = {"fc1_expert_weight_bits", "fc2_expert_weight_bits",
                                        "fc3_expert_weight_bits"};
    return code_bits(c, find_attribute(c, names[which]) ? names[which] : "expert_weight_bits");
}

/* With no blocks, the zero points are packed along an expert's rows. */
static value layer_zero_points(const mixture *m, layer which, const block_weight *w,
                               bool has_blocks)
{
    value given = input(m->call, INPUT_FIRST_ZERO_POINTS + (int)which);
    const dim *sizes = w->scales->shape.sizes;
    const int bits = w->format.bits;
    if (!given || !require_packed_bytes(given, "the zero points")) {
        return NULL;
    }
    if (has_blocks) {
        return layer_input(m, which, "zero_points", given, sizes[1], bytes_for(sizes[2], bits));
    }
    given = layer_input(m, which, "zero_points", given, bytes_for(sizes[1], bits), NULL);
    return ir_unsqueeze(ir_unpack_codes(given, bits, sizes[1]), axis_bit(2));
}

static value times_quantized(const mixture *m, layer which, value a, dim columns)
{
    const call *c = m->call;
    value codes = required_input(c, weight_index(m, which));
    value scales = required_input(c, weight_index(m, which) + 1);
    dim depth = a->shape.sizes[2];
    const bool has_blocks = scales->shape.rank == 3;
    const int64_t whole = dim_value(depth);
    const int64_t size =
        has_blocks && flag_attribute(c, "block_size", false) ? block_size_of(c) : whole;
    if (!require_packed_bytes(codes, "the experts' weights")) {
        return &c->graph->invalid;
    }
    block_weight w = {.format = {layer_bits(c, which), smaller(size, whole),
                                 .allows_int8 = has_blocks && allows_int8(c)}};
    dim blocks = dim_divide_up(depth, constant_size(c, size));
    w.codes =
        layer_input(m, which, "experts_weights", codes, columns, bytes_for(depth, w.format.bits));
    scales = layer_input(m, which, "scales", scales, columns, has_blocks ? blocks : NULL);
    w.scales = reshaped(scales, m->expert_count, columns, blocks);
    w.zero_points = layer_zero_points(m, which, &w, has_blocks);
    return ir_expert_block_matmul(a, &w, m->chosen);
}

static value times_floats(const mixture *m, layer which, value a, dim columns)
{
    value weight = required_input(m->call, weight_index(m, which));
    dim depth = a->shape.sizes[2];
    const dim *sizes = weight->shape.sizes;
    /* Older files hold the same elements, but swap the last two sizes. */
    if (weight->shape.rank == 3 && !dim_equal(sizes[2], depth) && dim_equal(sizes[1], depth)) {
        weight = reshaped(weight, sizes[0], sizes[2], depth);
    }
    weight = layer_input(m, which, "experts_weights", weight, columns, depth);
    return ir_expert_matmul(a, ir_transpose(weight), m->chosen);
}

/* From [tokens, k, depth] to [tokens, k, columns]. */
static value apply_layer(const mixture *m, layer which, value a, dim columns)
{
    if (graph_has_failed(a->graph)) {
        return &a->graph->invalid;
    }
    value y = (m->is_quantized ? times_quantized : times_floats)(m, which, a, columns);
    value bias = input(m->call, weight_index(m, which) + (m->is_quantized ? 2 : 1));
    if (!bias) {
        return y;
    }
    bias = layer_input(m, which, "experts_bias", bias, columns, NULL);
    return ir_add(y, ir_cast(ir_gather(bias, 0, 1, &m->chosen), y->type));
}

/* ---- Activations ---- */

static value clipped(value x, double low, double high)
{
    return high == INFINITY ? x : ir_pointwise(OP_CLIP, &x, (const double[]){low, high});
}

static value swiglu(const call *c, value gate, value linear)
{
    const double limit = floating_attribute(c, "swiglu_limit", INFINITY);
    const double alpha = floating_attribute(c, "activation_alpha", 1);
    const bool clips_last = flag_attribute(c, "swiglu_limit_after_activation", false);
    gate = clips_last ? gate : clipped(gate, -INFINITY, limit);
    gate = ir_pointwise(OP_SWISH, &gate, &alpha);
    gate = clips_last ? clipped(gate, -INFINITY, limit) : gate;
    linear = ir_plus(clipped(linear, -limit, limit), floating_attribute(c, "activation_beta", 0));
    return ir_multiply(gate, linear);
}

/* `linear` may be NULL, unless the activation is gated. */
static value activated(const call *c, activation kind, value x, value linear)
{
    static const opcode functions[] = {[RELU] = OP_RELU,
                                       [GELU] = OP_GELU_TANH,
                                       [SILU] = OP_SWISH,
                                       [SQUARED_RELU] = OP_RELU,
                                       [GEGLU] = OP_GELU_TANH};
    if (kind == SWIGLU) {
        return swiglu(c, x, linear);
    }
    x = kind == IDENTITY ? x : ir_unary(functions[kind], x);
    x = kind == SQUARED_RELU ? ir_multiply(x, x) : x;
    return linear ? ir_multiply(x, linear) : x;
}

/* The columns of the first layer. */
static dim inner_width(const mixture *m, dim hidden)
{
    const shape *weight = &input(m->call, INPUT_FIRST_WEIGHT)->shape;
    const bool is_swapped = !m->is_quantized && !dim_equal(weight->sizes[2], hidden);
    return weight->sizes[is_swapped ? 2 : 1];
}

static value hidden_units(const mixture *m, value x)
{
    const call *c = m->call;
    const activation kind =
        choice_attribute(c, "activation_type",
                         CHOICES("relu", "gelu", "silu", "identity", "relu2", "swiglu", "geglu"));
    const bool is_gated = kind == SWIGLU || kind == GEGLU;
    const int64_t fusion = is_gated ? integer_attribute(c, "swiglu_fusion", NOT_FUSED) : NOT_FUSED;
    const bool has_linear = input(c, weight_index(m, LAYER_LINEAR)) != NULL;
    if (fusion < NOT_FUSED || fusion > CONCATENATED) {
        return graph_fail(c->graph, "swiglu_fusion must be 0, 1 or 2, but is %" PRId64, fusion);
    }
    if (is_gated && has_linear != (fusion == NOT_FUSED)) {
        return graph_fail(c->graph, "swiglu_fusion = %" PRId64 " %s fc3_experts_weights", fusion,
                          has_linear ? "forbids" : "requires");
    }
    dim width = inner_width(m, x->shape.sizes[2]);
    dim half = dim_divide_down(width, constant_size(c, 2));
    if (dim_is(width, 0) || (fusion != NOT_FUSED && !dim_equal(dim_times(half, 2), width))) {
        return graph_fail(c->graph, "fc1_experts_weights cannot have %" PRId64 " rows",
                          width->present);
    }
    value y = apply_layer(m, LAYER_IN, x, width);
    if (fusion == NOT_FUSED) {
        return activated(c, kind, y, has_linear ? apply_layer(m, LAYER_LINEAR, x, width) : NULL);
    }
    const int64_t step = fusion == INTERLEAVED ? 2 : 1;
    dim linear_start = fusion == INTERLEAVED ? constant_size(c, 1) : half;
    return activated(c, kind, ir_slice(y, 2, constant_size(c, 0), half, step),
                     ir_slice(y, 2, linear_start, half, step));
}

/* ---- The operators ---- */

static value mix_experts(const call *c, bool is_quantized)
{
    value given = input(c, 0);
    value weight = input(c, INPUT_FIRST_WEIGHT);
    if (!require_rank(given, "the input", 2, 3) ||
        !require_rank(weight, "fc1_experts_weights", 3, 3)) {
        return &c->graph->invalid;
    }
    value x = flatten(is_quantized ? ir_widen(given) : given, given->shape.rank - 1);
    dim tokens = x->shape.sizes[0];
    dim hidden = x->shape.sizes[1];
    mixture m = {c, is_quantized, .expert_count = weight->shape.sizes[0]};
    if (dim_is(hidden, 0)) {
        return graph_fail(c->graph, "the input's last axis is empty");
    }
    const shape routed = shape_from_dims(c->graph, 2, (const dim[]){tokens, m.expert_count});
    if (!require_shape(input(c, INPUT_LOGITS), "router_probs", &routed)) {
        return &c->graph->invalid;
    }
    value logits = ir_widen(input(c, INPUT_LOGITS));
    m.chosen = best_experts(c, logits);
    const shape copies =
        shape_from_dims(c->graph, 3, (const dim[]){tokens, m.chosen->shape.sizes[1], hidden});
    x = ir_broadcast(ir_unsqueeze(x, axis_bit(1)), &copies);
    value results = apply_layer(&m, LAYER_OUT, hidden_units(&m, x), hidden);
    value weights = ir_unsqueeze(ir_cast(routing_weights(&m, logits), x->type), axis_bit(1));
    return ir_cast(ir_reshape(ir_matmul(weights, results), &given->shape), given->type);
}

static value mixture_of_experts(const call *c)
{
    return mix_experts(c, false);
}

static value quantized_mixture_of_experts(const call *c)
{
    refuse_mode(
        c,
        choice_attribute(c, "quant_type", CHOICES("int", "fp4", "nvfp4", "fp8", "wfp4afp8")) != 0,
        "a quant_type other than int");
    refuse_mode(c, integer_attribute(c, "weights_prepacked", 0) == 1, "weights_prepacked = 1");
    for (int i = INPUT_ROUTER_WEIGHTS + 1; i < c->input_count; i++) {
        refuse_mode(c, input(c, i) != NULL, "an input after router_weights");
    }
    return mix_experts(c, true);
}

#define ROUTING_AND_ACTIVATION                                                          \
    INT("k"), INT("normalize_routing_weights"), INT("use_sparse_mixer"),                \
        STRING("activation_type"), FLOAT("activation_alpha"), FLOAT("activation_beta"), \
        INT("swiglu_fusion"), FLOAT("swiglu_limit"), INT("swiglu_limit_after_activation")

const operator_row microsoft_expert_operators[] = {
    {MICROSOFT("MoE", FLOATING, 3, 8, mixture_of_experts),
     .parameters = INPUT(2) | INPUT(3) | INPUT(4) | INPUT(5) | INPUT(6) | INPUT(7),
     ATTRIBUTES(ROUTING_AND_ACTIVATION)},
    {MICROSOFT("QMoE", FLOATING, 3, 21, quantized_mixture_of_experts),
     .parameters = INPUT(4) | INPUT(7) | INPUT(10), .settings = INPUT(3) | INPUT(6) | INPUT(9),
     ATTRIBUTES(ROUTING_AND_ACTIVATION, INT("expert_weight_bits"), INT("fc1_expert_weight_bits"),
                INT("fc2_expert_weight_bits"), INT("fc3_expert_weight_bits"), INT("block_size"),
                INT("accuracy_level"), STRING("quant_type"), INT("weights_prepacked"))},
    {0},
};
