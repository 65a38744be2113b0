/* The operators of ai.onnx.ml that prepare numeric features. */
#include <inttypes.h>
#include <math.h>

#include "onnx/ops/ml/ml.h"

static value array_feature_extractor(const call *c)
{
    value x = input(c, 0);
    if (!require_rank(x, "the input", 1, MAX_RANK)) {
        return &c->graph->invalid;
    }
    x = x->shape.rank == 1 ? ir_raise_rank(x, 2) : x;
    int axis = x->shape.rank - 1;
    value indices = reshaped(as_indices(input(c, 1)), element_count(input(c, 1)));
    return ir_gather(x, axis, 1, &indices);
}

static value binarizer(const call *c)
{
    value x = widened(input(c, 0));
    value threshold = ir_scalar(x, floating_attribute(c, "threshold", 0));
    return ir_cast(ir_binary(OP_LESS, threshold, x), input(c, 0)->type);
}

/* Cut, or filled with zeros, to this many columns. */
static value feature_columns(const call *c, value x, int64_t width)
{
    if (!require_rank(x, "each input", 1, MAX_RANK)) {
        return &c->graph->invalid;
    }
    if (width < 0 || width > MAX_ELEMENTS) {
        return graph_fail(c->graph, "inputdimensions has the size %" PRId64, width);
    }
    x = ir_cast(flatten(x, x->shape.rank > 1), ONR_TYPE_FLOAT32);
    dim zero = constant_size(c, 0);
    dim missing = dim_subtract(constant_size(c, width), x->shape.sizes[1]);
    return ir_pad(x, (dim[]){zero, zero}, (dim[]){zero, missing}, ir_scalar(x, 0));
}

static value feature_vectorizer(const call *c)
{
    value *parts = call_allocate(c, (size_t)c->input_count, sizeof(value));
    value given = list_attribute(c, "inputdimensions", ONR_TYPE_INT64);
    if (!require_length(given, "inputdimensions", c->input_count, "inputs")) {
        return &c->graph->invalid;
    }
    const attribute *widths = find_attribute(c, "inputdimensions");
    for (int i = 0; i < c->input_count; i++) {
        parts[i] = feature_columns(c, input(c, i), widths->integers[i]);
    }
    return ir_concat(c->input_count, parts, 1);
}

/* A list with one entry for all the features, or one for each along the last axis. */
static value per_feature(value list, const char *name, value x)
{
    if (list_length(list) == 1) {
        return ir_cast(as_scalar(list), x->type);
    }
    if (require_rank(x, "the input", 1, MAX_RANK)) {
        require_one_each(list, name, x->shape.sizes[x->shape.rank - 1], "features");
    }
    return ir_cast(list, x->type);
}

static value imputer(const call *c)
{
    value x = input(c, 0);
    const char *name = "imputed_value_int64s";
    value is_missing = NULL;
    if (onr_type_is_floating(x->type)) {
        name = "imputed_value_floats";
        double replaced = floating_attribute(c, "replaced_value_float", 0);
        is_missing = isnan(replaced) ? ir_unary(OP_IS_NAN, x)
                                     : ir_binary(OP_EQUAL, x, ir_scalar(x, replaced));
    } else {
        int64_t replaced = integer_attribute(c, "replaced_value_int64", 0);
        is_missing = ir_binary(OP_EQUAL, ir_cast(x, ONR_TYPE_INT64),
                               ir_integer(c->graph, ONR_TYPE_INT64, replaced));
    }
    return ir_where(is_missing, per_feature(required_list(c, CHOICES(name)), name, x), x);
}

static value normalizer(const call *c)
{
    enum {
        BY_MAXIMUM,
        BY_L1,
        BY_L2
    };
    value x = float_samples(c);
    value norm = NULL;
    switch (choice_attribute(c, "norm", CHOICES("MAX", "L1", "L2"))) {
    case BY_MAXIMUM:
        norm = ir_reduce(OP_REDUCE_MAXIMUM, x, axis_bit(1));
        break;
    case BY_L1:
        norm = ir_reduce(OP_REDUCE_SUM, ir_unary(OP_ABS, x), axis_bit(1));
        break;
    default:
        norm = root_of_sum(ir_reduce(OP_REDUCE_SUM, ir_multiply(x, x), axis_bit(1)), 2);
    }
    value is_zero = ir_binary(OP_EQUAL, norm, ir_scalar(x, 0));
    value y = ir_divide(x, ir_where(is_zero, ir_scalar(x, 1), norm));
    return ir_reshape(y, &input(c, 0)->shape);
}

static value scaler(const call *c)
{
    value x = input(c, 0);
    /* float64 inputs are shifted and scaled before they are rounded to float32. */
    x = x->type == ONR_TYPE_FLOAT64 ? x : ir_cast(x, ONR_TYPE_FLOAT32);
    value offset = list_attribute(c, "offset", ONR_TYPE_FLOAT32);
    value scale = list_attribute(c, "scale", ONR_TYPE_FLOAT32);
    if (list_length(offset) > 0) {
        x = ir_subtract(x, per_feature(offset, "offset", x));
    }
    if (list_length(scale) > 0) {
        x = ir_multiply(x, per_feature(scale, "scale", x));
    }
    return ir_cast(x, ONR_TYPE_FLOAT32);
}

const operator_row ml_feature_operators[] = {
    {CLASSICAL("ArrayFeatureExtractor", 1, ANY_TYPE, 2, 2, array_feature_extractor)},
    {CLASSICAL("Binarizer", 1, NUMERIC, 1, 1, binarizer), NO_DERIVATIVE,
     ATTRIBUTES(FLOAT("threshold"))},
    {CLASSICAL("FeatureVectorizer", 1, NUMERIC, 1, MANY, feature_vectorizer),
     ATTRIBUTES(INTS("inputdimensions"))},
    {CLASSICAL("Imputer", 1, NUMERIC, 1, 1, imputer),
     ATTRIBUTES(FLOATS("imputed_value_floats"), INTS("imputed_value_int64s"),
                FLOAT("replaced_value_float"), INT("replaced_value_int64"))},
    {CLASSICAL("Normalizer", 1, NUMERIC, 1, 1, normalizer), ATTRIBUTES(STRING("norm"))},
    {CLASSICAL("Scaler", 1, NUMERIC, 1, 1, scaler), ATTRIBUTES(FLOATS("offset"), FLOATS("scale"))},
    {0},
};
