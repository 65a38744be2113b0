/* The linear models of ai.onnx.ml, and the table rows of the support vector machines in svm.c. */
#include "onnx/ops/ml/ml.h"

static value linear_scores(const call *c, int64_t count, const char *things)
{
    value x = float_samples(c);
    value scores = ir_matmul(x, ir_transpose(weight_rows(c, "coefficients", count, x)));
    value intercepts = list_attribute(c, "intercepts", ONR_TYPE_FLOAT32);
    if (list_length(intercepts) == 0) {
        return scores;
    }
    require_length(intercepts, "intercepts", count, things);
    return ir_add(scores, intercepts);
}

static value linear_regressor(const call *c)
{
    value scores = linear_scores(c, positive_attribute(c, "targets", 1), "targets");
    return transform_scores(scores, transform_attribute(c));
}

/* multi_class only records how the model was trained: post_transform says what follows. */
static value linear_classifier(const call *c)
{
    value labels = class_labels(c, "classlabels_ints");
    dim weight_count = list_attribute(c, "coefficients", ONR_TYPE_FLOAT32)->shape.sizes[0];
    if (list_length(labels) == 2 && dim_equal(weight_count, float_samples(c)->shape.sizes[1])) {
        value margin = linear_scores(c, 1, "rows of coefficients");
        set_output(c, 1, two_class_scores(margin, true, transform_attribute(c)));
        return two_class_labels(labels, margin, false, transform_attribute(c));
    }
    value scores = linear_scores(c, list_length(labels), "classes");
    set_output(c, 1, transform_scores(scores, transform_attribute(c)));
    return top_labels(labels, scores, transform_attribute(c));
}

#define CLASS_LABELS INTS("classlabels_ints"), STRINGS("classlabels_strings")
#define SVM_ATTRIBUTES                                                                     \
    FLOATS("coefficients"), FLOATS("kernel_params"), STRING("kernel_type"), FLOATS("rho"), \
        STRING("post_transform"), FLOATS("support_vectors")

const operator_row ml_linear_operators[] = {
    {CLASSICAL("LinearClassifier", 1, NUMERIC, 1, 1, linear_classifier), .extra_outputs = 1,
     ATTRIBUTES(CLASS_LABELS, FLOATS("coefficients", REQUIRED), FLOATS("intercepts"),
                INT("multi_class"), STRING("post_transform"))},
    {CLASSICAL("LinearRegressor", 1, NUMERIC, 1, 1, linear_regressor),
     ATTRIBUTES(FLOATS("coefficients"), FLOATS("intercepts"), STRING("post_transform"),
                INT("targets"))},
    {CLASSICAL("SVMClassifier", 1, NUMERIC, 1, 1, svm_classifier), .extra_outputs = 1,
     ATTRIBUTES(CLASS_LABELS, SVM_ATTRIBUTES, FLOATS("prob_a"), FLOATS("prob_b"),
                INTS("vectors_per_class"))},
    {CLASSICAL("SVMRegressor", 1, NUMERIC, 1, 1, svm_regressor),
     ATTRIBUTES(SVM_ATTRIBUTES, INT("n_supports"), INT("one_class"))},
    {0},
};
