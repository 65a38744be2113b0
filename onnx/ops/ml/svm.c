/* Support vector machines, laid out as LIBSVM stores them. A classifier has a machine for each pair
 * of classes, in the order (0, 1), (0, 2), ... (1, 2), ..., and a positive decision is a vote for
 * the first of the pair. */
#include <inttypes.h>
#include <math.h>

#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "graph/composites/linear_algebra.h"
#include "onnx/ops/ml/ml.h"

/* ---- Kernels ---- */

/* Between each sample and each of `count` support vectors. */
static value kernel_values(const call *c, int64_t count)
{
    enum {
        LINEAR,
        POLYNOMIAL,
        RADIAL,
        SIGMOID
    };
    int kernel = choice_attribute(c, "kernel_type", CHOICES("LINEAR", "POLY", "RBF", "SIGMOID"));
    const attribute *given = find_attribute(c, "kernel_params");
    if (given && given->count != 0 && given->count != 3) {
        return graph_fail(c->graph, "kernel_params must hold gamma, coef0 and degree");
    }
    const float *parameters = given && given->count > 0 ? given->floats : (const float[3]){0};
    const double gamma = parameters[0];
    const double offset = parameters[1];
    const double degree = parameters[2];

    value x = float_samples(c);
    value vectors = weight_rows(c, "support_vectors", count, x);
    if (kernel == RADIAL) {
        return ir_unary(OP_EXP, ir_times(ir_squared_distances(x, vectors), -gamma));
    }
    value products = ir_matmul(x, ir_transpose(vectors));
    if (kernel == LINEAR) {
        return products;
    }
    value inner = ir_plus(ir_times(products, gamma), offset);
    return kernel == SIGMOID ? ir_unary(OP_TANH, inner)
                             : ir_binary(OP_POWER, inner, ir_scalar(inner, degree));
}

/* With no support vectors, the coefficients are `count` rows of weights. */
static value primal_scores(const call *c, int64_t count)
{
    value x = float_samples(c);
    return ir_matmul(x, ir_transpose(weight_rows(c, "coefficients", count, x)));
}

static value plus_first_rho(const call *c, value scores)
{
    value rho = list_attribute(c, "rho", ONR_TYPE_FLOAT32);
    return list_length(rho) > 0 ? ir_add(scores, ir_pick(rho, 0, 0))
                                : graph_fail(c->graph, "it needs the attribute rho");
}

value svm_regressor(const call *c)
{
    int64_t count = integer_attribute(c, "n_supports", 0);
    value y = NULL;
    if (count == 0) {
        y = primal_scores(c, 1);
    } else {
        value kernels = kernel_values(c, count);
        value weights = list_attribute(c, "coefficients", ONR_TYPE_FLOAT32);
        require_length(weights, "coefficients", count, "support vectors");
        y = ir_matmul(kernels, ir_unsqueeze(weights, axis_bit(1)));
    }
    y = plus_first_rho(c, y);
    if (flag_attribute(c, "one_class", false)) {
        y = ir_where(ir_binary(OP_LESS, ir_scalar(y, 0), y), ir_scalar(y, 1), ir_scalar(y, -1));
    }
    return transform_scores(y, transform_attribute(c));
}

/* ---- Pairs of classes ---- */

static int64_t pair_count(int64_t classes)
{
    return classes * (classes - 1) / 2;
}

/* The two classes of each pair, as [2, pairs]. */
static onr_status write_pairs(const host_call *job)
{
    int64_t *firsts = job->result->data;
    int64_t *seconds = firsts + job->result->shape[1];
    for (int64_t first = 0; first < job->integers[0]; first++) {
        for (int64_t second = first + 1; second < job->integers[0]; second++) {
            *firsts++ = first;
            *seconds++ = second;
        }
    }
    return ONR_OK;
}

typedef struct pairing {
    int64_t classes;
    value firsts;
    value seconds;
} pairing;

static pairing pair_classes(graph *g, int64_t classes)
{
    static const host_function lister = {.name = "class_pairs", .run = write_pairs};
    shape s = shape_from_sizes(g, 2, (int64_t[]){2, pair_count(classes)});
    value both =
        ir_host_call(g, &(host_request){&lister, ONR_TYPE_INT64, &s, HOST_INTEGERS(classes)});
    return (pairing){classes, ir_pick(both, 0, 0), ir_pick(both, 0, 1)};
}

static value per_pair(const call *c, const char *name, int64_t classes)
{
    value list = list_attribute(c, name, ONR_TYPE_FLOAT32);
    require_length(list, name, pair_count(classes), "pairs of classes");
    return list;
}

/* The sum of vectors_per_class. */
static int64_t count_vectors(const call *c)
{
    const attribute *counts = find_attribute(c, "vectors_per_class");
    int64_t total = 0;
    for (int i = 0; counts && i < counts->count; i++) {
        if (counts->integers[i] < 0 || counts->integers[i] > INT32_MAX) {
            graph_fail(c->graph, "vectors_per_class has the count %" PRId64, counts->integers[i]);
            return 0;
        }
        total += counts->integers[i];
    }
    return total;
}

/* A support vector has a coefficient against each class but its own. */
static value pair_decisions(const call *c, const pairing *pairs, int64_t vector_count)
{
    value kernels = kernel_values(c, vector_count);
    value weights = weight_rows(c, "coefficients", pairs->classes - 1, kernels);
    value *sums = call_allocate(c, (size_t)pairs->classes, sizeof(value));
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    const int64_t *counts = find_attribute(c, "vectors_per_class")->integers;
    dim start = constant_size(c, 0);
    for (int64_t i = 0; i < pairs->classes; i++) {
        dim count = constant_size(c, counts[i]);
        value sum = ir_matmul(ir_slice(kernels, 1, start, count, 1),
                              ir_transpose(ir_slice(weights, 1, start, count, 1)));
        sums[i] = ir_unsqueeze(sum, axis_bit(1));
        start = dim_add(start, count);
    }
    value against = ir_concat((int)pairs->classes, sums, 1);
    value of_first =
        ir_gather(against, 1, 2, (value[]){pairs->firsts, ir_plus(pairs->seconds, -1)});
    value of_second = ir_gather(against, 1, 2, (value[]){pairs->seconds, pairs->firsts});
    return ir_add(ir_add(of_first, of_second), per_pair(c, "rho", pairs->classes));
}

static value count_votes(const call *c, const pairing *pairs, value decisions)
{
    value for_first =
        ir_cast(ir_binary(OP_LESS, ir_scalar(decisions, 0), decisions), decisions->type);
    value for_second = ir_plus(ir_unary(OP_NEGATE, for_first), 1);
    const shape s = {2, {decisions->shape.sizes[0], constant_size(c, pairs->classes)}};
    value votes = ir_broadcast(ir_scalar(decisions, 0), &s);
    votes = ir_scatter(OP_SCATTER_ADD, votes, for_first, 1, 1, &pairs->firsts);
    return ir_scatter(OP_SCATTER_ADD, votes, for_second, 1, 1, &pairs->seconds);
}

/* ---- Probabilities ----
 *
 * The second method of Wu, Lin and Weng (2004): the p with a sum of 1 that minimises p'Qp, found a
 * coordinate at a time. It stops early, by LIBSVM's rule, so another solver would give other
 * digits. */

typedef struct coupling {
    int64_t classes;
    double *q; /* [classes, classes] */
    double *p;
    double *qp;
} coupling;

static void set_up_coupling(const coupling *problem, const float *pairwise)
{
    const int64_t n = problem->classes;
    memset(problem->q, 0, (size_t)(n * n) * sizeof(double));
    for (int64_t i = 0; i < n; i++) {
        problem->p[i] = 1 / (double)n;
        for (int64_t j = i + 1; j < n; j++) {
            double for_i = *pairwise++;
            double for_j = 1 - for_i;
            problem->q[i * n + i] += for_j * for_j;
            problem->q[j * n + j] += for_i * for_i;
            problem->q[i * n + j] = problem->q[j * n + i] = -for_i * for_j;
        }
    }
}

/* Sets Qp, and returns p'Qp. */
static double weigh_estimate(const coupling *problem)
{
    const int64_t n = problem->classes;
    double total = 0;
    for (int64_t i = 0; i < n; i++) {
        problem->qp[i] = 0;
        for (int64_t j = 0; j < n; j++) {
            problem->qp[i] += problem->q[i * n + j] * problem->p[j];
        }
        total += problem->p[i] * problem->qp[i];
    }
    return total;
}

/* Returns false if the estimate was good enough as it was. */
static bool improve_estimate(const coupling *problem)
{
    const int64_t n = problem->classes;
    const double tolerance = 0.005 / (double)n;
    double total = weigh_estimate(problem);
    bool is_settled = true;
    for (int64_t i = 0; i < n; i++) {
        is_settled &= fabs(problem->qp[i] - total) < tolerance;
    }
    for (int64_t i = 0; !is_settled && i < n; i++) {
        const double *row = problem->q + i * n;
        double step = (total - problem->qp[i]) / row[i];
        double growth = 1 + step;
        total = (total + step * (step * row[i] + 2 * problem->qp[i])) / (growth * growth);
        problem->p[i] += step;
        for (int64_t j = 0; j < n; j++) {
            problem->qp[j] = (problem->qp[j] + step * row[j]) / growth;
            problem->p[j] /= growth;
        }
    }
    return !is_settled;
}

static onr_status couple_pairs(const host_call *job)
{
    const int64_t n = job->result->shape[1];
    const int64_t most_rounds = larger(100, n);
    double *memory = host_allocate(job, (size_t)(n * (n + 2)), sizeof(double));
    if (!memory) {
        return fail_memory();
    }
    const coupling problem = {n, memory + 2 * n, memory, memory + n};
    const float *pairwise = job->operands[0].data;
    float *probabilities = job->result->data;
    for (int64_t row = 0; row < job->result->shape[0]; row++) {
        set_up_coupling(&problem, pairwise + row * pair_count(n));
        int64_t round = 0;
        while (round < most_rounds && improve_estimate(&problem)) {
            round++;
        }
        store_doubles(ONR_TYPE_FLOAT32, probabilities + row * n, 1, n, problem.p);
    }
    return ONR_OK;
}

static value class_probabilities(const call *c, int64_t classes, value decisions)
{
    static const host_function coupler = {.name = "couple_pairs", .run = couple_pairs};
    const double least = 1e-7;
    value against = ir_add(ir_multiply(decisions, per_pair(c, "prob_a", classes)),
                           per_pair(c, "prob_b", classes));
    value pairwise = clamp(ir_unary(OP_SIGMOID, ir_unary(OP_NEGATE, against)),
                           ir_scalar(against, least), ir_scalar(against, 1 - least));
    const shape s = {2, {decisions->shape.sizes[0], constant_size(c, classes)}};
    return ir_host_call(c->graph,
                        &(host_request){&coupler, ONR_TYPE_FLOAT32, &s, HOST_OPERANDS(pairwise)});
}

/* ---- The classifier ---- */

static value classifier_scores(const call *c, int64_t classes, value decisions)
{
    score_transform transform = transform_attribute(c);
    if (list_length(list_attribute(c, "prob_a", ONR_TYPE_FLOAT32)) > 0) {
        return transform_scores(class_probabilities(c, classes, decisions), transform);
    }
    return classes == 2 ? two_class_scores(decisions, false, transform)
                        : transform_scores(decisions, transform);
}

value svm_classifier(const call *c)
{
    value labels = class_labels(c, "classlabels_ints");
    int64_t classes = list_length(labels);
    int64_t vector_count = count_vectors(c);
    if (vector_count == 0) {
        value scores = plus_first_rho(c, primal_scores(c, classes));
        set_output(c, 1, transform_scores(scores, transform_attribute(c)));
        return top_labels(labels, scores, transform_attribute(c));
    }
    require_length(list_attribute(c, "vectors_per_class", ONR_TYPE_INT64), "vectors_per_class",
                   classes, "classes");
    /* The length of rho bounds the work below by the size of the file. */
    per_pair(c, "rho", classes);
    const pairing pairs = pair_classes(c->graph, classes);
    value decisions = pair_decisions(c, &pairs, vector_count);
    set_output(c, 1, classifier_scores(c, classes, decisions));
    return top_labels(labels, count_votes(c, &pairs, decisions), TRANSFORM_NONE);
}
