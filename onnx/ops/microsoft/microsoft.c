#include "onnx/ops/microsoft/microsoft.h"

value required_input(const call *c, int index)
{
    return input(c, index) ? input(c, index)
                           : graph_fail(c->graph, "input %d is required, but is left empty", index);
}

value same_as_standard(const call *c)
{
    return build_standard(c, c->row->name, c->input_count, c->inputs);
}

void refuse_mode(const call *c, bool is_used, const char *what)
{
    if (is_used) {
        graph_fail_with(c->graph, ONR_ERROR_UNSUPPORTED, "%s is not supported", what);
    }
}

void refuse_flag(const call *c, const char *name)
{
    refuse_mode(c, flag_attribute(c, name, false), name);
}

bool require_shape(value x, const char *what, const shape *wanted)
{
    if (!shapes_equal(&x->shape, wanted)) {
        graph_fail(x->graph, "%s must be %s, but is %s", what, shape_text(wanted).characters,
                   shape_text(&x->shape).characters);
    }
    return !graph_has_failed(x->graph);
}

value plus_bias(value x, value bias)
{
    if (!bias || !require_rank(x, "the input", 1, MAX_RANK)) {
        return x;
    }
    require_one_each(bias, "the bias", x->shape.sizes[x->shape.rank - 1], "columns");
    return ir_add(x, bias);
}

value optional_scalar(value x)
{
    return x ? as_scalar(x) : NULL;
}

value rescaled(value sums, value scale, value bias)
{
    require_broadcasts_to(scale, "the product of the scales", &sums->shape);
    return plus_bias(ir_multiply(ir_cast(sums, scale->type), scale), bias);
}
