/* The tree ensembles of ai.onnx.ml. forest.h has the trees themselves. */
#include <inttypes.h>

#include "base/tensor/types.h"
#include "onnx/ops/ml/forest.h"
#include "onnx/ops/ml/ml.h"

/* ---- Lists ---- */

static value list_of_length(const call *c, const char *name, onr_type type, value like)
{
    value list = list_attribute(c, name, type);
    bool is_of_nodes = strncmp(name, "nodes_", strlen("nodes_")) == 0;
    require_length(list, name, list_length(like), is_of_nodes ? "nodes" : "weights");
    return list;
}

static value ids_for(const call *c, const char *name, value like)
{
    return list_of_length(c, name, ONR_TYPE_INT64, like);
}

/* From a list of floats or, for more precision, from a tensor. The second name may be NULL. */
static value floating_list(const call *c, const char *name, const char *tensor_name)
{
    value list = chosen_list(c, CHOICES(name, tensor_name));
    if (list && !onr_type_is_floating(list->type)) {
        return graph_fail(c->graph, "%s must be floating, not %s", tensor_name ? tensor_name : name,
                          onr_type_name(list->type));
    }
    return list ? list : list_attribute(c, name, ONR_TYPE_FLOAT32);
}

/* Sets what every version has, given the thresholds. */
static void list_branches(const call *c, value *operands)
{
    const char *missing_name = "nodes_missing_value_tracks_true";
    value nodes = operands[FOREST_THRESHOLDS];
    value missing = list_attribute(c, missing_name, ONR_TYPE_INT64);
    operands[FOREST_SAMPLES] = widened(sample_rows(input(c, 0)));
    operands[FOREST_FEATURES] = ids_for(c, "nodes_featureids", nodes);
    operands[FOREST_MODES] = list_of_length(c, "nodes_modes", ONR_TYPE_STRING, nodes);
    operands[FOREST_MISSING_TRUE] =
        list_length(missing) > 0 ? ids_for(c, missing_name, nodes) : missing;
    operands[FOREST_TRUE_CHILDREN] = ids_for(c, "nodes_truenodeids", nodes);
    operands[FOREST_FALSE_CHILDREN] = ids_for(c, "nodes_falsenodeids", nodes);
}

static value combined_votes(const call *c, host_request request, int64_t targets,
                            forest_aggregate aggregate)
{
    value x = request.operands[FOREST_SAMPLES];
    const shape s = {2, {x->shape.sizes[0], constant_size(c, targets)}};
    const int64_t setting = aggregate;
    request.type = input(c, 0)->type == ONR_TYPE_FLOAT64 ? ONR_TYPE_FLOAT64 : ONR_TYPE_FLOAT32;
    request.shape = &s;
    request.integer_count = 1;
    request.integers = &setting;
    return ir_host_call(c->graph, &request);
}

/* ---- TreeEnsemble ---- */

static int numbered_choice(const call *c, const char *name, int fallback, int count)
{
    int64_t number = integer_attribute(c, name, fallback);
    if (number < 0 || number >= count) {
        graph_fail(c->graph, "%s is %" PRId64 ", but must be from 0 to %d", name, number,
                   count - 1);
        return fallback;
    }
    return (int)number;
}

static value tree_ensemble(const call *c)
{
    static const host_function walker = {"numbered_trees", forest_score, forest_read_numbered,
                                         forest_free};
    value nodes = floating_list(c, "nodes_splits", NULL);
    value weights = floating_list(c, "leaf_weights", NULL);
    value operands[FOREST_NUMBERED_OPERANDS] = {
        [FOREST_THRESHOLDS] = nodes,
        [FOREST_WEIGHTS] = weights,
        [FOREST_TARGETS] = ids_for(c, "leaf_targetids", weights),
        [FOREST_TRUE_IS_LEAF] = ids_for(c, "nodes_trueleafs", nodes),
        [FOREST_FALSE_IS_LEAF] = ids_for(c, "nodes_falseleafs", nodes),
        [FOREST_ROOTS] = list_attribute(c, "tree_roots", ONR_TYPE_INT64),
        [FOREST_MEMBERS] = floating_list(c, "membership_values", NULL),
    };
    list_branches(c, operands);
    if (!type_is_integer(operands[FOREST_MODES]->type)) {
        return graph_fail(c->graph, "nodes_modes must hold integers, not %s",
                          onr_type_name(operands[FOREST_MODES]->type));
    }
    int aggregate = numbered_choice(c, "aggregate_function", AGGREGATE_SUM, AGGREGATE_COUNT);
    int transform = numbered_choice(c, "post_transform", TRANSFORM_NONE, TRANSFORM_COUNT);
    host_request request = {&walker, .operand_count = COUNT_OF(operands), .operands = operands};
    value scores = combined_votes(c, request, positive_attribute(c, "n_targets", 1), aggregate);
    return ir_cast(transform_scores(scores, transform), input(c, 0)->type);
}

/* ---- The regressor and the classifier ---- */

/* What each calls the lists of its votes. */
typedef struct vote_names {
    const char *weights;
    const char *precise_weights;
    const char *targets;
    const char *trees;
    const char *nodes;
} vote_names;

#define VOTE_NAMES(prefix)                                                                \
    {                                                                                     \
        prefix "_weights", prefix "_weights_as_tensor", prefix "_ids", prefix "_treeids", \
            prefix "_nodeids"                                                             \
    }

static value named_votes(const call *c, const vote_names *names, int64_t targets,
                         forest_aggregate aggregate)
{
    static const host_function walker = {"named_trees", forest_score, forest_read_named,
                                         forest_free};
    value nodes = floating_list(c, "nodes_values", "nodes_values_as_tensor");
    value weights = floating_list(c, names->weights, names->precise_weights);
    value operands[FOREST_NAMED_OPERANDS] = {
        [FOREST_THRESHOLDS] = nodes,
        [FOREST_WEIGHTS] = weights,
        [FOREST_TARGETS] = ids_for(c, names->targets, weights),
        [FOREST_TREE_IDS] = ids_for(c, "nodes_treeids", nodes),
        [FOREST_NODE_IDS] = ids_for(c, "nodes_nodeids", nodes),
        [FOREST_VOTE_TREE_IDS] = ids_for(c, names->trees, weights),
        [FOREST_VOTE_NODE_IDS] = ids_for(c, names->nodes, weights),
    };
    list_branches(c, operands);
    host_request request = {&walker, .operand_count = COUNT_OF(operands), .operands = operands};
    return combined_votes(c, request, targets, aggregate);
}

/* There is one for each of `count` things, or one for all. The scores may be of the first alone. */
static value plus_base_values(const call *c, value scores, int64_t count, const char *things)
{
    value base = floating_list(c, "base_values", "base_values_as_tensor");
    if (list_length(base) > 1) {
        require_length(base, "base_values", count, things);
        base = ir_slice(base, 0, constant_size(c, 0), scores->shape.sizes[1], 1);
    }
    return list_length(base) > 0 ? ir_add(scores, ir_cast(base, scores->type)) : scores;
}

static value tree_regressor(const call *c)
{
    static const vote_names names = VOTE_NAMES("target");
    static const forest_aggregate aggregates[] = {AGGREGATE_SUM, AGGREGATE_AVERAGE,
                                                  AGGREGATE_MINIMUM, AGGREGATE_MAXIMUM};
    int choice = choice_attribute(c, "aggregate_function", CHOICES("SUM", "AVERAGE", "MIN", "MAX"));
    const int64_t targets = positive_attribute(c, "n_targets", 1);
    value votes = named_votes(c, &names, targets, aggregates[choice]);
    value scores = plus_base_values(c, votes, targets, "targets");
    return ir_cast(transform_scores(scores, transform_attribute(c)), ONR_TYPE_FLOAT32);
}

/* The class that every vote is for, or -1. */
static int64_t only_class(const call *c)
{
    const attribute *ids = find_attribute(c, "class_ids");
    for (int i = 1; ids && i < ids->count; i++) {
        if (ids->integers[i] != ids->integers[0]) {
            return -1;
        }
    }
    return ids && ids->count > 0 ? ids->integers[0] : -1;
}

static bool has_negative(const attribute *list)
{
    int64_t count = list ? (list->tensor ? list->tensor->count : list->count) : 0;
    for (int64_t i = 0; i < count; i++) {
        if ((list->tensor ? tensor_double(list->tensor, i) : list->floats[i]) < 0) {
            return true;
        }
    }
    return false;
}

/* Without a transform, the leaves of two classes are probabilities if none is negative. */
static bool has_probabilities(const call *c)
{
    return !has_negative(find_attribute(c, "class_weights")) &&
           !has_negative(find_attribute(c, "class_weights_as_tensor"));
}

static value tree_classifier(const call *c)
{
    static const vote_names names = VOTE_NAMES("class");
    value labels = class_labels(c, "classlabels_int64s");
    const int64_t classes = list_length(labels);
    const int64_t voted = classes == 2 ? only_class(c) : -1;
    value votes = named_votes(c, &names, voted == 0 ? 1 : classes, AGGREGATE_SUM);
    value scores = plus_base_values(c, votes, classes, "classes");
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    const score_transform transform = transform_attribute(c);
    /* Exporters give the second of two classes its votes under the id of the first. */
    if (voted == 0) {
        value both = two_class_scores(scores, has_probabilities(c), transform);
        set_output(c, 1, ir_cast(both, ONR_TYPE_FLOAT32));
        return two_class_labels(labels, scores, has_probabilities(c), transform);
    }
    set_output(c, 1, ir_cast(transform_scores(scores, transform), ONR_TYPE_FLOAT32));
    /* The first column is then no probability, and only the second can decide. */
    if (voted == 1 && transform == TRANSFORM_NONE && has_probabilities(c)) {
        return two_class_labels(labels, ir_pick(scores, 1, 1), true, transform);
    }
    return top_labels(labels, scores, transform);
}

/* Hit rates are hints about speed. */
#define NAMED_TREES(prefix)                                                                      \
    INTS(prefix "_ids"), INTS(prefix "_nodeids"), INTS(prefix "_treeids"),                       \
        FLOATS(prefix "_weights"), TENSOR(prefix "_weights_as_tensor", .since = 3),              \
        FLOATS("base_values"), TENSOR("base_values_as_tensor", .since = 3),                      \
        INTS("nodes_falsenodeids"), INTS("nodes_featureids"), FLOATS("nodes_hitrates"),          \
        TENSOR("nodes_hitrates_as_tensor", .since = 3), INTS("nodes_missing_value_tracks_true"), \
        STRINGS("nodes_modes"), INTS("nodes_nodeids"), INTS("nodes_treeids"),                    \
        INTS("nodes_truenodeids"), FLOATS("nodes_values"),                                       \
        TENSOR("nodes_values_as_tensor", .since = 3), STRING("post_transform")

const operator_row ml_tree_operators[] = {
    {CLASSICAL("TreeEnsemble", 5, FLOATING, 1, 1, tree_ensemble), NO_DERIVATIVE,
     ATTRIBUTES(INT("aggregate_function"), INTS("leaf_targetids", REQUIRED),
                TENSOR("leaf_weights", REQUIRED), TENSOR("membership_values"), INT("n_targets"),
                INTS("nodes_falseleafs", REQUIRED), INTS("nodes_falsenodeids", REQUIRED),
                INTS("nodes_featureids", REQUIRED), TENSOR("nodes_hitrates"),
                INTS("nodes_missing_value_tracks_true"), TENSOR("nodes_modes", REQUIRED),
                TENSOR("nodes_splits", REQUIRED), INTS("nodes_trueleafs", REQUIRED),
                INTS("nodes_truenodeids", REQUIRED), INT("post_transform"),
                INTS("tree_roots", REQUIRED))},
    {CLASSICAL("TreeEnsembleClassifier", 1, NUMERIC, 1, 1, tree_classifier), NO_DERIVATIVE,
     .extra_outputs = 1,
     ATTRIBUTES(NAMED_TREES("class"), INTS("classlabels_int64s"), STRINGS("classlabels_strings"))},
    {CLASSICAL("TreeEnsembleRegressor", 1, NUMERIC, 1, 1, tree_regressor), NO_DERIVATIVE,
     ATTRIBUTES(NAMED_TREES("target"), STRING("aggregate_function"), INT("n_targets"))},
    {0},
};
