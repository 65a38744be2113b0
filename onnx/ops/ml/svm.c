/* Support vector machines, laid out as LIBSVM stores them. A classifier has a machine for each pair
 * of classes, in the order (0, 1), (0, 2), ... (1, 2), ..., and a positive decision is a vote for
 * the first of the pair. */
#include <inttypes.h>
#include <math.h>

#include "base/arithmetic.h"
#include "base/ranges.h"
#include "base/tensor/types.h"
#include "graph/composites/linear_algebra.h"
#include "onnx/ops/ml/ml.h"

enum {
    /* Up to these sizes, one matmul for all pairs costs less than one for each class, although most
     * of its weights are zeros. */
    MOST_DENSE_PAIRS = 32,
    MOST_DENSE_WEIGHTS = 1 << 17
};

/* ---- Kernels ---- */

typedef enum kernel_kind {
    LINEAR,
    POLYNOMIAL,
    RADIAL,
    SIGMOID
} kernel_kind;

static kernel_kind kernel_attribute(const call *c)
{
    return (kernel_kind)choice_attribute(c, "kernel_type",
                                         CHOICES("LINEAR", "POLY", "RBF", "SIGMOID"));
}

/* Between each sample and each of `count` support vectors. */
static value kernel_values(const call *c, int64_t count)
{
    const kernel_kind kernel = kernel_attribute(c);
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

/* Those times a constant matrix with a row for each support vector. A linear kernel's two matrices
 * fold into one. */
static value weighted_kernels(const call *c, int64_t count, value weights)
{
    value kernels = kernel_values(c, count);
    if (kernel_attribute(c) != LINEAR || graph_has_failed(c->graph)) {
        return ir_matmul(kernels, weights);
    }
    value x = float_samples(c);
    value vectors = ir_transpose(weight_rows(c, "support_vectors", count, x));
    return ir_matmul(x, ir_matmul(vectors, weights));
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
        value weights = list_attribute(c, "coefficients", ONR_TYPE_FLOAT32);
        require_length(weights, "coefficients", count, "support vectors");
        y = weighted_kernels(c, count, ir_unsqueeze(weights, axis_bit(1)));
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

static value list_pairs(graph *g, int64_t classes)
{
    static const host_function lister = {.name = "class_pairs", .run = write_pairs};
    shape s = shape_from_sizes(g, 2, (int64_t[]){2, pair_count(classes)});
    return ir_host_call(g, &(host_request){&lister, ONR_TYPE_INT64, &s, HOST_INTEGERS(classes)});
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

/* From the coefficients, as [classes - 1, vectors], and the counts, to [vectors, pairs]. */
static onr_status write_pair_weights(const host_call *job)
{
    const float *coefficients = job->operands[0].data;
    const int64_t *counts = job->operands[1].data;
    const int64_t classes = job->operands[1].count;
    const int64_t vectors = job->result->shape[0];
    float *weight = job->result->data;
    for (int64_t own = 0, vector = 0; own < classes; own++) {
        for (const int64_t end = vector + counts[own]; vector < end; vector++) {
            for (int64_t first = 0; first < classes; first++) {
                for (int64_t second = first + 1; second < classes; second++) {
                    const int64_t row = own == first ? second - 1 : first;
                    *weight++ =
                        own == first || own == second ? coefficients[row * vectors + vector] : 0;
                }
            }
        }
    }
    return ONR_OK;
}

/* As [samples, classes, classes - 1]. */
static value class_sums(const call *c, int64_t classes, value kernels, value weights)
{
    value *sums = call_allocate(c, (size_t)classes, sizeof(value));
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    const int64_t *counts = find_attribute(c, "vectors_per_class")->integers;
    dim start = constant_size(c, 0);
    for (int64_t i = 0; i < classes; i++) {
        dim count = constant_size(c, counts[i]);
        value sum = ir_matmul(ir_slice(kernels, 1, start, count, 1),
                              ir_transpose(ir_slice(weights, 1, start, count, 1)));
        sums[i] = ir_unsqueeze(sum, axis_bit(1));
        start = dim_add(start, count);
    }
    return ir_concat((int)classes, sums, 1);
}

/* A support vector has a coefficient against each class but its own. */
static value pair_sums(const call *c, int64_t classes, int64_t vector_count)
{
    static const host_function spreader = {.name = "pair_weights", .run = write_pair_weights};
    value kernels = kernel_values(c, vector_count);
    value weights = weight_rows(c, "coefficients", classes - 1, kernels);
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    const int64_t pairs = pair_count(classes);
    if (pairs <= MOST_DENSE_PAIRS && vector_count * pairs <= MOST_DENSE_WEIGHTS) {
        const shape s = shape_from_sizes(c->graph, 2, (int64_t[]){vector_count, pairs});
        value counts = list_attribute(c, "vectors_per_class", ONR_TYPE_INT64);
        const host_request request = {&spreader, ONR_TYPE_FLOAT32, &s,
                                      HOST_OPERANDS(weights, counts)};
        return weighted_kernels(c, vector_count, ir_host_call(c->graph, &request));
    }
    value sums = class_sums(c, classes, kernels, weights);
    value firsts = ir_pick(list_pairs(c->graph, classes), 0, 0);
    value seconds = ir_pick(list_pairs(c->graph, classes), 0, 1);
    return ir_add(ir_gather(sums, 1, 2, (value[]){firsts, ir_plus(seconds, -1)}),
                  ir_gather(sums, 1, 2, (value[]){seconds, firsts}));
}

/* The first class with the most votes. A class has all of its own once it has come first. */
static onr_status count_votes(const host_call *job)
{
    const int64_t classes = job->integers[0];
    const float *decision = job->operands[0].data;
    int64_t *results = job->result->data;
    int64_t *votes = host_allocate(job, (size_t)classes, sizeof *votes);
    if (!votes) {
        return fail_memory();
    }
    memset(votes, 0, (size_t)classes * sizeof *votes);
    for (int64_t row = 0; row < job->result->count; row++) {
        int64_t most = -1;
        int64_t winner = 0;
        for (int64_t first = 0; first < classes; first++) {
            int64_t own = votes[first];
            votes[first] = 0;
            for (int64_t second = first + 1; second < classes; second++) {
                const bool is_for_first = *decision++ > 0;
                own += is_for_first;
                votes[second] += !is_for_first;
            }
            winner = own > most ? first : winner;
            most = larger(most, own);
        }
        results[row] = winner;
    }
    return ONR_OK;
}

static value winners(value decisions, int64_t classes)
{
    static const host_function counter = {.name = "count_votes", .run = count_votes};
    const shape s = {1, {decisions->shape.sizes[0]}};
    return ir_host_call(decisions->graph,
                        &(host_request){&counter, ONR_TYPE_INT64, &s, HOST_OPERANDS(decisions),
                                        HOST_INTEGERS(classes)});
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
        double shrinkage = 1 / (1 + step);
        total = (total + step * (step * row[i] + 2 * problem->qp[i])) * shrinkage * shrinkage;
        problem->p[i] += step;
        for (int64_t j = 0; j < n; j++) {
            problem->qp[j] = (problem->qp[j] + step * row[j]) * shrinkage;
            problem->p[j] *= shrinkage;
        }
    }
    return !is_settled;
}

typedef struct couplings {
    const host_call *job;
    int64_t stride; /* From worker to worker. */
    double *memory;
} couplings;

static void couple_range(void *argument, int64_t first, int64_t end, int worker)
{
    const couplings *all = argument;
    const int64_t n = all->job->result->shape[1];
    const int64_t most_rounds = larger(100, n);
    double *memory = all->memory + worker * all->stride;
    const coupling problem = {n, memory + 2 * n, memory, memory + n};
    const float *pairwise = all->job->operands[0].data;
    float *probabilities = all->job->result->data;
    for (int64_t row = first; row < end; row++) {
        set_up_coupling(&problem, pairwise + row * pair_count(n));
        int64_t round = 0;
        while (round < most_rounds && improve_estimate(&problem)) {
            round++;
        }
        store_doubles(ONR_TYPE_FLOAT32, probabilities + row * n, 1, n, problem.p);
    }
}

static onr_status couple_pairs(const host_call *job)
{
    const int64_t n = job->result->shape[1];
    const size_t bytes = memory_align((size_t)(n * (n + 2)) * sizeof(double));
    couplings all = {job, (int64_t)(bytes / sizeof(double)),
                     host_allocate_aligned(job, (size_t)pool_size(job->workers) * bytes)};
    if (!all.memory) {
        return fail_memory();
    }
    run_ranges(job->workers, job->result->shape[0], 32 * all.stride, couple_range, &all);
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
    value decisions = ir_add(pair_sums(c, classes, vector_count), per_pair(c, "rho", classes));
    set_output(c, 1, classifier_scores(c, classes, decisions));
    return labels_at(labels, winners(decisions, classes));
}
