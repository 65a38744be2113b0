/* What ONNX Runtime's transformer optimizer fuses in the networks of diffusion models. */
#include "onnx/ops/microsoft/microsoft.h"

static value bias_and_residual(const call *c)
{
    require_broadcasts_to(input(c, 2), "skip", &input(c, 0)->shape);
    return ir_add(plus_bias(input(c, 0), input(c, 1)), input(c, 2));
}

static value gated_gelu(const call *c)
{
    value x = plus_bias(input(c, 0), input(c, 1));
    if (!require_rank(x, "the input", 3, 3)) {
        return &c->graph->invalid;
    }
    dim half = dim_divide_down(x->shape.sizes[2], constant_size(c, 2));
    if (!dim_equal(dim_times(half, 2), x->shape.sizes[2])) {
        return graph_fail(c->graph, "the last axis of %s cannot be halved",
                          shape_text(&x->shape).characters);
    }
    value gate = ir_unary(OP_GELU, ir_slice(x, 2, half, half, 1));
    return ir_multiply(ir_slice(x, 2, constant_size(c, 0), half, 1), gate);
}

static int channel_axis(const call *c)
{
    return flag_attribute(c, "channels_last", true) ? 3 : 1;
}

/* The scale and the bias are float32 even in a float16 model. */
static value normalize_groups(const call *c, value x)
{
    if (!require_rank(x, "the input", 4, 4)) {
        return &c->graph->invalid;
    }
    const int64_t groups = positive_attribute(c, "groups", 1);
    attribute items[2] = {
        {.name = "num_groups", .type = ATTRIBUTE_INT, .count = 1, .integers = &groups}};
    call plain = *c;
    plain.attributes = (attribute_list){.items = items, .count = 1};
    if (find_attribute(c, "epsilon")) {
        items[plain.attributes.count++] = *find_attribute(c, "epsilon");
    }
    x = ir_move_axis(ir_widen(x), channel_axis(c), 1);
    value y = standard(&plain, "GroupNormalization", x, ir_cast(input(c, 1), x->type),
                       ir_cast(input(c, 2), x->type));
    if (graph_has_failed(c->graph)) {
        return y;
    }
    y = flag_attribute(c, "activation", false) ? ir_unary(OP_SWISH, y) : y;
    return ir_cast(ir_move_axis(y, 1, channel_axis(c)), input(c, 0)->type);
}

static value group_norm(const call *c)
{
    return normalize_groups(c, input(c, 0));
}

/* A skip of rank 2 has a row of channels for each image. */
static value skip_group_norm(const call *c)
{
    value x = input(c, 0);
    value skip = input(c, 3);
    if (!require_rank(x, "the input", 4, 4)) {
        return &c->graph->invalid;
    }
    const bool is_last = channel_axis(c) == 3;
    if (skip->shape.rank == 2) {
        skip = ir_unsqueeze(skip, is_last ? axes_between(1, 3) : axes_between(2, 4));
    }
    require_broadcasts_to(skip, "skip", &x->shape);
    value sum = ir_add(x, skip);
    if (input(c, 4)) {
        sum = is_last ? plus_bias(sum, input(c, 4))
                      : ir_add(sum, per_channel(input(c, 4), "the bias", x));
    }
    set_output(c, 1, sum);
    return normalize_groups(c, sum);
}

#define GROUP_NORM_ATTRIBUTES                                                              \
    ATTRIBUTES(INT("groups", REQUIRED), INT("activation", REQUIRED), INT("channels_last"), \
               FLOAT("epsilon"))

const operator_row microsoft_diffusion_operators[] = {
    {MICROSOFT("BiasAdd", FLOATING, 3, 3, bias_and_residual), .parameters = INPUT(1)},
    {MICROSOFT("BiasSplitGelu", FLOATING, 2, 2, gated_gelu), .parameters = INPUT(1)},
    {MICROSOFT("GroupNorm", FLOATING, 3, 3, group_norm), .parameters = INPUT(1) | INPUT(2),
     GROUP_NORM_ATTRIBUTES},
    {MICROSOFT("SkipGroupNorm", FLOATING, 4, 5, skip_group_norm), .extra_outputs = 1,
     .parameters = INPUT(1) | INPUT(2) | INPUT(4), GROUP_NORM_ATTRIBUTES},
    {0},
};
