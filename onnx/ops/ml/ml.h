/* What the operators of ai.onnx.ml share: rows of features in, scores and labels out.
 * docs/reference/operator-notes.md states the conventions that the specification leaves open. */
#ifndef ONNX_OPS_ML_ML_H
#define ONNX_OPS_ML_ML_H

#include "onnx/ops/lists.h"

/* As OPERATOR(). */
#define CLASSICAL(...) OPERATOR(__VA_ARGS__), .domain = ML_DOMAIN, .before = LATEST_ML_OPSET + 1

/* Numbered as in TreeEnsemble. */
typedef enum score_transform {
    TRANSFORM_NONE,
    TRANSFORM_SOFTMAX,
    TRANSFORM_LOGISTIC,
    TRANSFORM_SOFTMAX_ZERO,
    TRANSFORM_PROBIT,
    TRANSFORM_COUNT
} score_transform;

/* x as a matrix with a row for each sample. A vector is one sample. */
value sample_rows(value x);

/* The first input as such a matrix, in float32. */
value float_samples(const call *c);

/* A list that holds `count` rows as wide as the samples, as a matrix. */
value weight_rows(const call *c, const char *name, int64_t count, value samples);

/* The strings of classlabels_strings, or else the attribute of this name. There is at least one. */
value class_labels(const call *c, const char *integers_name);

/* The label for each row of a column of class numbers or truth values. */
value labels_at(value labels, value column);

/* The label of the first score of each row that is highest once transformed. */
value top_labels(value labels, value scores, score_transform transform);

/* From the attribute post_transform. */
score_transform transform_attribute(const call *c);

value transform_scores(value scores, score_transform transform);

/* The transformed scores of two classes, from a column for the second: a probability, or else a
 * margin around zero. */
value two_class_scores(value column, bool is_probability, score_transform transform);

/* The label of the higher of those two scores, or of the first if they are equal. */
value two_class_labels(value labels, value column, bool is_probability, score_transform transform);

/* ---- svm.c ---- */

value svm_classifier(const call *c);
value svm_regressor(const call *c);

#endif
