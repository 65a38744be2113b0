#include "onnx/trace/operators.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/tensor/types.h"

static const operator_row *const families[] = {
    activation_operators,
    attention_operators,
    cast_operators,
    constant_operators,
    container_operators,
    control_operators,
    convolution_operators,
    detection_operators,
    determinant_operators,
    einsum_operators,
    elementwise_operators,
    experimental_operators,
    flex_attention_operators,
    fourier_operators,
    image_operators,
    indexing_operators,
    linear_attention_operators,
    loop_operators,
    loss_operators,
    matrix_operators,
    microsoft_alias_operators,
    microsoft_attention_operators,
    group_query_attention_operators,
    microsoft_rotary_operators,
    microsoft_block_operators,
    microsoft_classical_operators,
    microsoft_diffusion_operators,
    microsoft_expert_operators,
    microsoft_layer_operators,
    microsoft_linear_attention_operators,
    microsoft_quantization_operators,
    ml_feature_operators,
    ml_label_operators,
    ml_linear_operators,
    ml_map_operators,
    ml_tree_operators,
    movement_operators,
    ngram_operators,
    normalization_operators,
    ordering_operators,
    placement_operators,
    pooling_operators,
    quantization_operators,
    random_operators,
    recurrent_operators,
    reduction_operators,
    region_operators,
    resize_operators,
    sampling_operators,
    shape_operators,
    signal_operators,
    string_operators,
    time_step_operators,
    training_operators,
};

static const char *const type_class_names[] = {
    [ANY_TYPE] = "any",        [NUMERIC] = "numeric", [FLOATING] = "floating",
    [FRACTIONAL] = "floating", [INTEGER] = "integer", [BOOLEAN] = "bool",
};

typedef struct entry {
    onr_operator description;
    const operator_row *row;
} entry;

/* In order of domain and name. It has room for twice what ONNX defines. */
static entry entries[512];
static size_t entry_count;
static pthread_once_t entries_once = PTHREAD_ONCE_INIT;

static int compare_entries(const void *first, const void *second)
{
    const onr_operator *a = first;
    const onr_operator *b = second;
    int order = strcmp(a->domain, b->domain);
    return order ? order : strcmp(a->name, b->name);
}

/* An operator with a subgraph has the derivatives of what that computes. */
static bool is_differentiable(const operator_row *row)
{
    for (const attribute_rule *rule = row->attributes; rule && rule->name; rule++) {
        if (rule->type == ATTRIBUTE_GRAPH) {
            return true;
        }
    }
    return row->inputs.most > 0 && row->types != INTEGER && row->types != BOOLEAN &&
           row->settings != EVERY_INPUT;
}

/* Every operator is built from primitives that each back end has. */
#ifdef HAVE_CUDA
#define DEVICES "cpu,cuda"
#else
#define DEVICES "cpu"
#endif

static void list_entries(void)
{
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        for (const operator_row *row = families[i]; row->name && entry_count < COUNT_OF(entries);
             row++) {
            onr_operator description = {.domain = row->domain ? row->domain : "",
                                        .name = row->name,
                                        .first_opset = row->since,
                                        .last_opset = row->before ? row->before - 1 : LATEST_OPSET,
                                        .types = type_class_names[row->types],
                                        .devices = DEVICES,
                                        .is_differentiable = is_differentiable(row)};
            entries[entry_count++] = (entry){description, row};
        }
    }
    qsort(entries, entry_count, sizeof *entries, compare_entries);
}

const onr_operator *onnx_supported_operator(size_t index)
{
    (void)pthread_once(&entries_once, list_entries);
    return index < entry_count ? &entries[index].description : NULL;
}

const operator_row *operator_find(const char *domain, const char *name)
{
    (void)pthread_once(&entries_once, list_entries);
    entry key = {.description = {.domain = domain, .name = name}};
    const entry *found = bsearch(&key, entries, entry_count, sizeof *entries, compare_entries);
    return found ? found->row : NULL;
}

/* ---- Inputs and outputs ---- */

static arity input_arity(const onnx_node *n)
{
    return n->opset < n->row->inputs_since ? (arity){1, 1} : n->row->inputs;
}

static onr_status check_count(const onnx_node *n, const char *what, int count, arity allowed)
{
    if (count >= allowed.fewest && count <= allowed.most) {
        return ONR_OK;
    }
    bool has_too_few = count < allowed.fewest;
    const char *bound = has_too_few ? "at least " : "at most ";
    return fail(ONR_ERROR_FORMAT, "it has %d %s%s, but takes %s%d at opset %" PRId64, count, what,
                count == 1 ? "" : "s", allowed.fewest == allowed.most ? "" : bound,
                has_too_few ? allowed.fewest : allowed.most, n->opset);
}

static int required_inputs(const onnx_node *n)
{
    arity allowed = input_arity(n);
    return allowed.most == MANY && !n->row->has_optional_inputs ? n->input_count : allowed.fewest;
}

static onr_status fail_missing_input(int index)
{
    return fail(ONR_ERROR_FORMAT, "input %d is required, but is left empty", index);
}

onr_status operator_check_arity(const onnx_node *n)
{
    int extra = n->row->extra_outputs;
    onr_status status = check_count(n, "input", n->input_count, input_arity(n));
    if (status == ONR_OK) {
        status = check_count(n, "output", n->output_count, (arity){1, extra + (extra != MANY)});
    }
    for (int i = 0; status == ONR_OK && i < required_inputs(n); i++) {
        if (n->reads[i] == NO_SLOT) {
            return fail_missing_input(i);
        }
    }
    return status;
}

static bool is_of_class(onr_type type, type_class types)
{
    switch (types) {
    case NUMERIC:
        return type_is_numeric(type);
    case FLOATING:
        return onr_type_is_floating(type);
    case FRACTIONAL:
        return type_holds_fractions(type);
    case INTEGER:
        return type_is_integer(type);
    case BOOLEAN:
        return type == ONR_TYPE_BOOL;
    default:
        return true;
    }
}

onr_status operator_check_inputs(const onnx_node *n, const value *inputs)
{
    /* A function's caller may have left out what its body requires. */
    for (int i = 0; i < required_inputs(n); i++) {
        if (!inputs[i]) {
            return fail_missing_input(i);
        }
    }
    for (int i = 0; !n->row->takes_containers && i < n->input_count; i++) {
        if (inputs[i] && onr_type_is_container(inputs[i]->type)) {
            return fail(ONR_ERROR_FORMAT, "input %d must be a tensor, not a %s", i,
                        onr_type_name(inputs[i]->type));
        }
    }
    if (required_inputs(n) > 0 && !is_of_class(inputs[0]->type, n->row->types)) {
        return fail(ONR_ERROR_FORMAT, "the input's type must be %s, not %s",
                    type_class_names[n->row->types], onr_type_name(inputs[0]->type));
    }
    return ONR_OK;
}

/* ---- Attributes ---- */

const attribute *attribute_find(attribute_list attributes, const char *name)
{
    for (int i = 0; i < attributes.count; i++) {
        if (strcmp(attributes.items[i].name, name) == 0) {
            return &attributes.items[i];
        }
    }
    return NULL;
}

const char *attribute_type_name(attribute_type type)
{
    static const char *const names[] = {
        [ATTRIBUTE_FLOAT] = "a float",
        [ATTRIBUTE_INT] = "an integer",
        [ATTRIBUTE_STRING] = "a string",
        [ATTRIBUTE_TENSOR] = "a tensor",
        [ATTRIBUTE_GRAPH] = "a graph",
        [ATTRIBUTE_FLOATS] = "a list of floats",
        [ATTRIBUTE_INTS] = "a list of integers",
        [ATTRIBUTE_STRINGS] = "a list of strings",
        [ATTRIBUTE_SPARSE_TENSOR] = "a sparse tensor",
        [ATTRIBUTE_TYPE] = "a type",
    };
    return (size_t)type < COUNT_OF(names) && names[type] ? names[type] : "of another type";
}

static bool applies_at(const attribute_rule *rule, int64_t opset)
{
    return covers_opset(rule->since, rule->before, opset);
}

const attribute_rule *operator_find_rule(const onnx_node *n, const char *name)
{
    for (const attribute_rule *rule = n->row->attributes; rule && rule->name; rule++) {
        if (applies_at(rule, n->opset) && strcmp(rule->name, name) == 0) {
            return rule;
        }
    }
    error_set("unknown attribute \"%.200s\": %s has none such at opset %" PRId64, name,
              n->row->name, n->opset);
    return NULL;
}

static onr_status check_attribute(const onnx_node *n, const attribute *given)
{
    const attribute_rule *rule = operator_find_rule(n, given->name);
    if (!rule) {
        return ONR_ERROR_FORMAT;
    }
    /* A reference is checked again once it has a value. */
    if (given->type == rule->type || given->reference) {
        return ONR_OK;
    }
    return fail(ONR_ERROR_FORMAT, "the attribute \"%s\" must be %s, but is %s", rule->name,
                attribute_type_name(rule->type), attribute_type_name(given->type));
}

onr_status operator_check_attributes(const onnx_node *n, attribute_list attributes)
{
    for (int i = 0; !n->row->custom && i < attributes.count; i++) {
        onr_status status = check_attribute(n, &attributes.items[i]);
        if (status != ONR_OK) {
            return status;
        }
    }
    for (const attribute_rule *rule = n->row->attributes; rule && rule->name; rule++) {
        if (rule->is_required && applies_at(rule, n->opset) &&
            !attribute_find(attributes, rule->name)) {
            return fail(ONR_ERROR_FORMAT, "the required attribute \"%s\" is missing", rule->name);
        }
    }
    return ONR_OK;
}
