/* The activations, matmuls and normalisations that ONNX Runtime's optimizers fuse. */
#include "onnx/ops/microsoft/microsoft.h"
#include "onnx/ops/nn/normalizations.h"
#include "onnx/ops/nn/windows.h"

/* ---- Activations ---- */

static value biased_gelu(const call *c)
{
    return ir_unary(c->row->op, plus_bias(input(c, 0), input(c, 1)));
}

static value quick_gelu(const call *c)
{
    return ir_pointwise(OP_SWISH, c->inputs, (double[]){floating_attribute(c, "alpha", 1.702F)});
}

/* ---- Matmul and convolution ---- */

/* With the batch flag, the row axis comes first, before the batch axes. */
static value factor(const call *c, int index, const char *transposed, const char *batch_transposed)
{
    value x = input(c, index);
    if (flag_attribute(c, batch_transposed, false) && require_rank(x, "an operand", 3, MAX_RANK)) {
        for (int axis = 0; axis < x->shape.rank - 2; axis++) {
            x = ir_swap_axes(x, axis, axis + 1);
        }
    }
    return flag_attribute(c, transposed, false) && x->shape.rank > 1 ? ir_transpose(x) : x;
}

static value fused_matmul(const call *c)
{
    value a = factor(c, 0, "transA", "transBatchA");
    value y = ir_matmul(a, factor(c, 1, "transB", "transBatchB"));
    double alpha = floating_attribute(c, "alpha", 1);
    return alpha == 1 ? y : ir_times(y, alpha);
}

static value matmul_and_gelu(const call *c)
{
    return ir_unary(OP_GELU_TANH, plus_bias(ir_matmul(input(c, 0), input(c, 1)), input(c, 2)));
}

static value activated(const call *c, value x)
{
    static const opcode ops[] = {OP_RELU, OP_TANH,         OP_SIGMOID,   OP_LEAKY_RELU,
                                 OP_CLIP, OP_HARD_SIGMOID, OP_HARD_SWISH};
    opcode op = ops[choice_attribute(
        c, "activation",
        CHOICES("Relu", "Tanh", "Sigmoid", "LeakyRelu", "Clip", "HardSigmoid", "HardSwish"))];
    const attribute *given = find_attribute(c, "activation_params");
    /* The optimizer may leave HardSwish the two parameters of the HardSigmoid that it was made
     * from. */
    int count = given && op != OP_HARD_SWISH ? given->count : 0;
    if (count != pointwise_rows[op].scalar_count) {
        return graph_fail(c->graph, "activation_params has %d entries, but the activation takes %d",
                          count, pointwise_rows[op].scalar_count);
    }
    double scalars[MAX_POINTWISE_SCALARS] = {0};
    for (int i = 0; i < count; i++) {
        scalars[i] = given->floats[i];
    }
    return ir_pointwise(op, &x, scalars);
}

static value fused_convolution(const call *c)
{
    value y = standard(c, "Conv", input(c, 0), input(c, 1), input(c, 2));
    if (input(c, 3) && require_broadcasts_to(input(c, 3), "Z", &y->shape)) {
        y = ir_add(y, input(c, 3));
    }
    return nonempty_attribute(c, "activation") ? activated(c, y) : y;
}

/* The activation's own attributes are those of the node whose names have a prefix. */
static value fused_gemm(const call *c)
{
    static const char *const activations[] = {"Celu",
                                              "Elu",
                                              "HardSigmoid",
                                              "LeakyRelu",
                                              "ParametricSoftplus",
                                              "Relu",
                                              "ScaledTanh",
                                              "Selu",
                                              "Sigmoid",
                                              "Softplus",
                                              "Softsign",
                                              "Tanh",
                                              "ThresholdedRelu",
                                              NULL};
    static const char *const names[] = {"activation_alpha", "activation_beta", "activation_gamma"};
    value y = standard(c, "Gemm", input(c, 0), input(c, 1), input(c, 2));
    if (!nonempty_attribute(c, "activation")) {
        return y;
    }
    attribute items[COUNT_OF(names)];
    call plain = *c;
    plain.attributes = (attribute_list){.items = items};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const attribute *given = find_attribute(c, names[i]);
        if (given) {
            items[plain.attributes.count] = *given;
            items[plain.attributes.count++].name = names[i] + strlen("activation_");
        }
    }
    return standard(&plain, activations[choice_attribute(c, "activation", activations)], y);
}

/* ---- Normalisations ---- */

static double epsilon_of(const call *c)
{
    return floating_attribute(c, "epsilon", 1e-12F);
}

static value simplified_normalization(const call *c)
{
    if (wants_output(c, 1)) {
        int axis = axis_attribute(c, "axis", -1, input(c, 0)->shape.rank);
        norm_statistics found =
            statistics_of(input(c, 0), axis, floating_attribute(c, "epsilon", 1e-5F), false);
        onr_type stash = type_attribute(c, "stash_type", ONR_TYPE_FLOAT32);
        set_output(c, 1, ir_cast(found.inverse_deviation, stash));
    }
    return standard(c, "RMSNormalization", input(c, 0), input(c, 1));
}

/* The sum that a Skip form normalises. Sets the outputs after the first. */
static value residual_sum(const call *c, value bias, bool is_centred)
{
    require_rank(input(c, 0), "the input", 2, 3);
    require_broadcasts_to(input(c, 1), "skip", &input(c, 0)->shape);
    value sum = ir_add(plus_bias(input(c, 0), bias), input(c, 1));
    if (wants_output(c, 1) || wants_output(c, 2)) {
        int last = ir_axis(c->graph, -1, sum->shape.rank);
        norm_statistics found = statistics_of(sum, last, epsilon_of(c), is_centred);
        set_output(c, 1, ir_cast(found.mean, ONR_TYPE_FLOAT32));
        set_output(c, 2, ir_cast(found.inverse_deviation, ONR_TYPE_FLOAT32));
    }
    set_output(c, 3, sum);
    return sum;
}

static value skip_normalization(const call *c)
{
    value sum = residual_sum(c, input(c, 4), true);
    int last = ir_axis(c->graph, -1, sum->shape.rank);
    return ir_layer_norm(sum, input(c, 2), input(c, 3), last, epsilon_of(c));
}

static value skip_simplified_normalization(const call *c)
{
    value sum = residual_sum(c, input(c, 3), false);
    return ir_rms_norm(sum, input(c, 2), ir_axis(c->graph, -1, sum->shape.rank), epsilon_of(c));
}

/* ---- Embeddings ---- */

enum {
    /* In the quantized form, how far after each weight its scale and its zero point are. */
    SCALE_OFFSET = 6,
    ZERO_POINT_OFFSET = 11
};

static bool is_quantized(const call *c)
{
    return is_operator(c->node, "QEmbedLayerNormalization");
}

/* x is input `index`, or rows of it. */
static value as_floating(const call *c, int index, value x)
{
    if (!is_quantized(c)) {
        return x;
    }
    value scale = as_scalar(required_input(c, index + SCALE_OFFSET));
    return standard(c, "DequantizeLinear", x, scale,
                    as_scalar(required_input(c, index + ZERO_POINT_OFFSET)));
}

static value embedded(const call *c, int table_index, value ids)
{
    value rows = required_input(c, table_index);
    if (!require_rank(rows, "an embedding", 2, 2) ||
        !require_broadcasts_to(ids, "a tensor of ids", &input(c, 0)->shape)) {
        return &c->graph->invalid;
    }
    value indices = without_wraparound(as_indices(ids), rows->shape.sizes[0]);
    return as_floating(c, table_index, ir_gather(rows, 0, 1, &indices));
}

/* How many tokens of each sequence the mask keeps. Without a mask it is zero. */
static value mask_index(value mask, value ids)
{
    mask = mask ? ir_broadcast(mask, &ids->shape) : ir_full_like(ids, 0);
    value kept = ir_cast(ir_binary(OP_EQUAL, mask, ir_scalar(mask, 1)), ONR_TYPE_INT32);
    return ir_squeeze(ir_reduce(OP_REDUCE_SUM, kept, axis_bit(1)), axis_bit(1));
}

static value embed_and_normalize(const call *c)
{
    value ids = input(c, 0);
    if (!require_rank(ids, "input_ids", 2, 2)) {
        return &c->graph->invalid;
    }
    value positions =
        input(c, 8) && !is_quantized(c) ? input(c, 8) : ir_iota(c->graph, ids->shape.sizes[1]);
    value words = embedded(c, 2, ids);
    value sum = ir_add(words, embedded(c, 3, positions));
    if (input(c, 1) || input(c, 4)) {
        sum = ir_add(sum, embedded(c, 4, required_input(c, 1)));
    }
    if (wants_output(c, 1)) {
        set_output(c, 1, mask_index(input(c, 7), ids));
    }
    set_output(c, 2, sum);
    value scale = as_floating(c, 5, required_input(c, 5));
    return ir_layer_norm(sum, scale, as_floating(c, 6, required_input(c, 6)), 2, epsilon_of(c));
}

const operator_row microsoft_layer_operators[] = {
    {MICROSOFT("BiasGelu", FLOATING, 2, 2, biased_gelu), .op = OP_GELU, .parameters = INPUT(1)},
    {MICROSOFT("EmbedLayerNormalization", ANY_TYPE, 1, 9, embed_and_normalize), .extra_outputs = 2,
     .parameters = INPUT(2) | INPUT(3) | INPUT(4) | INPUT(5) | INPUT(6),
     ATTRIBUTES(FLOAT("epsilon"), INT("mask_index_type"))},
    {MICROSOFT("FastGelu", FLOATING, 1, 2, biased_gelu), .op = OP_GELU_TANH,
     .parameters = INPUT(1)},
    {MICROSOFT("FusedConv", FLOATING, 2, 4, fused_convolution), .parameters = INPUT(1) | INPUT(2),
     ATTRIBUTES(CONVOLUTION_ATTRIBUTES, STRING("activation"), FLOATS("activation_params"))},
    {MICROSOFT("FusedGemm", FLOATING, 2, 3, fused_gemm),
     .parameters = INPUT(0) | INPUT(1) | INPUT(2),
     ATTRIBUTES(FLOAT("alpha"), FLOAT("beta"), INT("transA"), INT("transB"), STRING("activation"),
                FLOAT("activation_alpha"), FLOAT("activation_beta"), FLOAT("activation_gamma"))},
    {MICROSOFT("FusedMatMul", FLOATING, 2, 2, fused_matmul), .parameters = INPUT(0) | INPUT(1),
     ATTRIBUTES(FLOAT("alpha"), INT("transA"), INT("transB"), INT("transBatchA"),
                INT("transBatchB"))},
    {MICROSOFT("Gelu", FLOATING, 1, 1, biased_gelu), .op = OP_GELU},
    {MICROSOFT("GemmFastGelu", FLOATING, 2, 3, matmul_and_gelu), .parameters = INPUT(1) | INPUT(2)},
    {MICROSOFT("QEmbedLayerNormalization", INTEGER, 1, 18, embed_and_normalize), .extra_outputs = 1,
     NO_DERIVATIVE, ATTRIBUTES(FLOAT("epsilon"))},
    {MICROSOFT("QuickGelu", FLOATING, 1, 1, quick_gelu), ATTRIBUTES(FLOAT("alpha"))},
    /* ONNX Runtime puts this one in the default domain. */
    {OPERATOR("SimplifiedLayerNormalization", 1, FLOATING, 2, 2, simplified_normalization),
     .parameters = INPUT(1), .extra_outputs = 1,
     ATTRIBUTES(INT("axis"), FLOAT("epsilon"), INT("stash_type"))},
    {MICROSOFT("SkipLayerNormalization", FLOATING, 3, 5, skip_normalization), .extra_outputs = 3,
     .parameters = INPUT(2) | INPUT(3) | INPUT(4), ATTRIBUTES(FLOAT("epsilon"))},
    {MICROSOFT("SkipSimplifiedLayerNormalization", FLOATING, 3, 4, skip_simplified_normalization),
     .extra_outputs = 3, .parameters = INPUT(2) | INPUT(3), ATTRIBUTES(FLOAT("epsilon"))},
    /* FusedMatMul's first name. */
    {MICROSOFT("TransposeMatMul", FLOATING, 2, 2, fused_matmul), .parameters = INPUT(0) | INPUT(1),
     ATTRIBUTES(FLOAT("alpha"), INT("transA"), INT("transB"))},
    {0},
};
