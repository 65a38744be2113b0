/* Tells learned weights from the other constants, where the exporter has not recorded that.
 *
 * A forward pass finds the tensors that are fixed, depending on no data. A backward pass notes how
 * each is used where it meets the data, and hands that up to the weights it was made from. Where
 * the use leaves doubt, as that of an operand of Add does, the shape and the elements decide. */
#include "onnx/weights/roles.h"

#include <math.h>

#include "base/tensor/types.h"
#include "onnx/trace/operators.h"

enum {
    AS_PARAMETER = 1 << 0, /* Where the operator's row says that a weight goes. */
    AS_STATISTIC = 1 << 1,
    AS_OPERAND = 1 << 2,   /* In arithmetic with the data. */
    AS_LAYER = 1 << 3,     /* In a MatMul, or added to the result of one: learned at any size. */
    AS_REFERENCE = 1 << 4, /* In a Sub or a Div, as the mean and deviation of images are. */
    AS_FILLER = 1 << 5,    /* Chosen by a Where. */
    /* These come from further on, through the data too. */
    IN_SCORES = 1 << 6, /* A term of the input of a Softmax. */
    IN_SINE = 1 << 7,   /* A factor of an angle. */
    IN_COSINE = 1 << 8,

    AS_TABLE = 1 << 9,    /* Read by a Gather. */
    AS_BIAS = 1 << 10,    /* AS_LAYER, by being added. */
    AS_SETTING = 1 << 11, /* An exponent or a bound, which is learned only if the file says so. */

    IN_ANGLE = IN_SINE | IN_COSINE,
    WITH_DATA = AS_PARAMETER | AS_OPERAND | AS_LAYER | AS_REFERENCE | AS_FILLER
};

typedef struct slot_info {
    bool is_fixed;
    bool is_layer_output; /* It comes straight from a MatMul, or an operator with parameters. */
    unsigned uses;
    int reader_count;
    struct slot_info *callee; /* At a call's first output: the function's own slots. */
} slot_info;

static bool is_any_operator(const onnx_node *n, const char *first, const char *second)
{
    return is_operator(n, first) || is_operator(n, second);
}

static bool is_contraction(const onnx_node *n)
{
    return is_any_operator(n, "MatMul", "Einsum");
}

static bool is_setting(const onnx_node *n, int index)
{
    return n->row && (n->row->settings & INPUT(index));
}

/* NULL if it has none. */
static slot_info *first_output(const onnx_node *n, slot_info *slots)
{
    for (int i = 0; i < n->output_count; i++) {
        if (n->outputs[i] != NO_SLOT) {
            return &slots[n->outputs[i]];
        }
    }
    return NULL;
}

/* ---- Forward: what is fixed. Each returns false if memory runs out. ---- */

static bool find_fixed(arena *memory, const onnx_graph *body, slot_info *slots);

static bool find_fixed_in_call(arena *memory, const onnx_node *n, slot_info *slots)
{
    slot_info *inner = arena_allocate(memory, (size_t)n->function->slot_count, sizeof *inner);
    for (int i = 0; inner && i < n->input_count; i++) {
        inner[i].is_fixed = n->reads[i] == NO_SLOT || slots[n->reads[i]].is_fixed;
    }
    if (!inner || !find_fixed(memory, &n->function->body, inner)) {
        return false;
    }
    for (int i = 0; i < n->output_count; i++) {
        if (n->outputs[i] != NO_SLOT) {
            const slot_info *result = &inner[n->function->body.outputs[i]];
            slots[n->outputs[i]] = (slot_info){.is_fixed = result->is_fixed,
                                               .is_layer_output = result->is_layer_output,
                                               .callee = inner};
        }
    }
    return true;
}

static bool find_fixed_in_operator(arena *memory, const onnx_node *n, slot_info *slots)
{
    slot_info result = {.is_fixed = true,
                        .is_layer_output = is_contraction(n) || (n->row && n->row->parameters)};
    for (int i = 0; i < n->input_count; i++) {
        result.is_fixed &=
            n->reads[i] == NO_SLOT || is_setting(n, i) || slots[n->reads[i]].is_fixed;
    }
    /* A comparison or a random draw is data if its input is, though it has no derivative. A size
     * is not. */
    if (n->row && n->row->settings == EVERY_INPUT && n->input_count > 0 && n->reads[0] != NO_SLOT) {
        result.is_fixed = is_any_operator(n, "Shape", "Size") || slots[n->reads[0]].is_fixed;
    }
    for (int i = 0; i < n->attributes.count; i++) {
        const onnx_graph *subgraph = n->attributes.items[i].graph;
        if (subgraph && !find_fixed(memory, subgraph, slots)) {
            return false;
        }
        result.is_fixed &= !subgraph;
    }
    for (int i = 0; i < n->output_count; i++) {
        if (n->outputs[i] != NO_SLOT) {
            slots[n->outputs[i]] = result;
        }
    }
    return true;
}

static bool find_fixed(arena *memory, const onnx_graph *body, slot_info *slots)
{
    for (int i = 0; i < body->initializer_count; i++) {
        slots[body->initializers[i].slot].is_fixed = true;
    }
    for (int i = 0; i < body->node_count; i++) {
        const onnx_node *n = &body->nodes[i];
        if (!(n->function ? find_fixed_in_call : find_fixed_in_operator)(memory, n, slots)) {
            return false;
        }
    }
    return true;
}

/* ---- Backward: how each tensor is used ---- */

static unsigned use_with_data(const onnx_node *n, int index, const slot_info *slots)
{
    if (n->row && (n->row->parameters & INPUT(index))) {
        return AS_PARAMETER;
    }
    if (is_operator(n, "BatchNormalization") && index >= 3) {
        return AS_STATISTIC;
    }
    if (is_contraction(n)) {
        return AS_LAYER;
    }
    if (is_operator(n, "Add") && slots[n->reads[1 - index]].is_layer_output) {
        return AS_LAYER | AS_BIAS;
    }
    if (is_any_operator(n, "Sub", "Div")) {
        return AS_REFERENCE;
    }
    if (is_operator(n, "Gather")) {
        return AS_OPERAND | AS_TABLE;
    }
    return is_operator(n, "Where") ? AS_FILLER : AS_OPERAND;
}

/* A node among fixed tensors hands its result's uses up. But not all that goes into a parameter is
 * learned: a scalar that multiplies a weight is not. */
static unsigned use_among_fixed(const onnx_node *n, unsigned later)
{
    if (is_operator(n, "Where")) {
        return later & WITH_DATA ? AS_FILLER : 0;
    }
    if (passes_input_on(n) || (n->row && n->row->types == ANY_TYPE)) {
        return later & (WITH_DATA | AS_STATISTIC | AS_TABLE | AS_SETTING);
    }
    unsigned certain = AS_PARAMETER | AS_LAYER;
    return (later & (WITH_DATA | AS_STATISTIC | AS_SETTING) & ~certain) |
           (later & certain ? AS_OPERAND : 0);
}

static unsigned use_further_on(const onnx_node *n, unsigned later)
{
    if (is_any_operator(n, "Sin", "Cos")) {
        return is_operator(n, "Sin") ? IN_SINE : IN_COSINE;
    }
    if (is_operator(n, "Softmax")) {
        return IN_SCORES;
    }
    if (n->row && n->row->types == ANY_TYPE) {
        return later & (IN_SCORES | IN_ANGLE);
    }
    if (is_any_operator(n, "Mul", "Div") || is_contraction(n)) {
        return later & IN_ANGLE;
    }
    return is_operator(n, "Add") ? later & IN_SCORES : 0;
}

/* These have no derivative, and are how sizes are computed from scales. */
static bool rounds(const onnx_node *n)
{
    const attribute *to = is_operator(n, "Cast") ? attribute_find(n->attributes, "to") : NULL;
    bool has_type = to && to->integers && to->integers[0] > 0 && to->integers[0] <= INT32_MAX;
    return has_type ? !type_holds_fractions((onr_type)to->integers[0])
                    : is_any_operator(n, "Floor", "Ceil");
}

static void find_uses(const onnx_graph *body, slot_info *slots);

static void find_uses_in_graph(const onnx_graph *body, slot_info *slots)
{
    for (int i = 0; i < body->output_count; i++) {
        slots[body->outputs[i]].uses |= AS_OPERAND;
    }
    find_uses(body, slots);
}

static void find_uses_in_call(const onnx_node *n, slot_info *slots, slot_info *inner)
{
    for (int i = 0; i < n->output_count; i++) {
        if (n->outputs[i] != NO_SLOT) {
            inner[n->function->body.outputs[i]].uses |= slots[n->outputs[i]].uses;
        }
    }
    find_uses(&n->function->body, inner);
    for (int i = 0; i < n->input_count; i++) {
        if (n->reads[i] != NO_SLOT) {
            slots[n->reads[i]].uses |= inner[i].uses;
            slots[n->reads[i]].reader_count++;
        }
    }
}

static void find_uses_in_operator(const onnx_node *n, slot_info *slots, bool is_fixed)
{
    for (int i = 0; i < n->attributes.count; i++) {
        if (n->attributes.items[i].graph) {
            find_uses_in_graph(n->attributes.items[i].graph, slots);
        }
    }
    unsigned later = 0;
    for (int i = 0; i < n->output_count; i++) {
        later |= n->outputs[i] == NO_SLOT ? 0 : slots[n->outputs[i]].uses;
    }
    for (int i = 0; !rounds(n) && i < n->input_count; i++) {
        if (n->reads[i] == NO_SLOT) {
            continue;
        }
        slot_info *read = &slots[n->reads[i]];
        read->reader_count++;
        if (!is_setting(n, i)) {
            read->uses |= use_further_on(n, later) |
                          (is_fixed ? use_among_fixed(n, later) : use_with_data(n, i, slots));
        } else if (is_any_operator(n, "Pow", "Clip")) {
            read->uses |= AS_SETTING;
        }
    }
}

static void find_uses(const onnx_graph *body, slot_info *slots)
{
    for (int i = body->node_count - 1; i >= 0; i--) {
        const onnx_node *n = &body->nodes[i];
        const slot_info *result = first_output(n, slots);
        if (result && n->function) {
            find_uses_in_call(n, slots, result->callee);
        } else if (result) {
            find_uses_in_operator(n, slots, result->is_fixed);
        }
    }
}

/* ---- The elements. On a learned weight, each test exits after the first few. ---- */

static bool is_vector(const onr_tensor *tensor)
{
    int long_axes = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        long_axes += tensor->shape[axis] > 1;
    }
    return long_axes <= 1;
}

bool tensor_is_uniform(const onr_tensor *tensor)
{
    for (int64_t i = 1; i < tensor->count; i++) {
        if (tensor_double(tensor, i) != tensor_double(tensor, 0)) {
            return false;
        }
    }
    return true;
}

/* Zeros and one other number, or nothing but a huge number. Zeros alone may be a new bias. */
static bool is_mask(const onr_tensor *tensor)
{
    const double huge = 1e4;
    double other = 0;
    bool has_zero = false;
    for (int64_t i = 0; i < tensor->count; i++) {
        double element = tensor_double(tensor, i);
        if (!isfinite(element)) {
            return true;
        }
        if (element != 0 && other != 0 && element != other) {
            return false;
        }
        has_zero |= element == 0;
        other = element != 0 ? element : other;
    }
    return has_zero ? other != 0 : fabs(other) >= huge;
}

/* Such a mask hides something in its first or its last row, if it is causal or banded. */
static bool is_infinite_mask(const onr_tensor *tensor)
{
    const int64_t width = tensor->shape[tensor->rank - 1];
    bool has_infinity = false;
    for (int64_t i = 0; i < width; i++) {
        has_infinity |=
            isinf(tensor_double(tensor, i)) || isinf(tensor_double(tensor, tensor->count - 1 - i));
    }
    return has_infinity;
}

/* A table of sines and cosines by position: all 0 or 1 at the first, and the next begins at one
 * radian. */
static bool is_sinusoid_table(const onr_tensor *tensor)
{
    int64_t width = tensor->count;
    for (int axis = 0; axis < tensor->rank && width == tensor->count; axis++) {
        width /= tensor->shape[axis];
    }
    for (int64_t i = 0; i < width; i++) {
        if (tensor_double(tensor, i) != 0 && tensor_double(tensor, i) != 1) {
            return false;
        }
    }
    const double rounding = 4e-3;
    double next = tensor_double(tensor, width);
    return fabs(next - sin(1)) < rounding || fabs(next - cos(1)) < rounding;
}

static bool seems_learned(const onr_tensor *tensor, unsigned uses)
{
    if (tensor->count == 0 || !(uses & WITH_DATA)) {
        return false;
    }
    if (uses & AS_PARAMETER) {
        return true;
    }
    if (tensor->count == 1) {
        return tensor->rank > 0 && (uses & AS_LAYER) && !(uses & IN_SCORES) && !is_mask(tensor);
    }
    if (is_mask(tensor) || ((uses & WITH_DATA) == AS_FILLER && tensor_is_uniform(tensor))) {
        return false;
    }
    if (is_vector(tensor)) {
        bool is_frequencies = (uses & IN_ANGLE) == IN_ANGLE;
        bool is_open_mask = (uses & IN_SCORES) && tensor->rank > 2 && tensor_is_uniform(tensor);
        return !is_frequencies && !is_open_mask && (uses & WITH_DATA) != AS_REFERENCE;
    }
    return !is_sinusoid_table(tensor) && !((uses & IN_SCORES) && tensor_is_uniform(tensor));
}

/* ---- Roles ---- */

/* The exporter does not say which parameters were frozen. But one that is still exactly a table of
 * sinusoids, or that holds an infinity, has never been trained. */
static bool is_learned_parameter(const onr_tensor *tensor, unsigned uses)
{
    if (tensor->count == 0 || !(uses & (WITH_DATA | AS_SETTING))) {
        return false;
    }
    return is_vector(tensor) || !(is_sinusoid_table(tensor) || is_infinite_mask(tensor));
}

/* As PyTorch and Keras name them: "fc.weight", "lstm.bias_ih_l0", "dense/kernel:0". */
static bool has_layer_name(const char *name)
{
    static const char *const words[] = {"weight", "bias", "in_proj_",  "kernel",
                                        "gamma",  "beta", "embeddings"};
    const char *last = name;
    for (const char *next = name; *next; next++) {
        last = *next == '.' || *next == '/' ? next + 1 : last;
    }
    bool has_word = false;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        has_word |= strncmp(last, words[i], strlen(words[i])) == 0;
    }
    return has_word;
}

/* As a class token is, where an export with a fixed batch size has folded its expansion. */
static bool repeats_first_row(const onr_tensor *tensor)
{
    const size_t row = tensor->rank > 1 ? tensor_bytes(tensor) / (size_t)tensor->shape[0] : 0;
    return row > 0 && tensor->shape[0] > 1 && !tensor_is_uniform(tensor) &&
           memcmp(tensor->data, (const char *)tensor->data + row, tensor_bytes(tensor) - row) == 0;
}

/* For a weight that only seems learned. Its name may remove a doubt, but decides no role. */
static bool is_doubtful(const onnx_weight *weight, const slot_info *found, bool is_from_pytorch)
{
    if (found->reader_count > 1 && tensor_is_uniform(weight->tensor)) {
        return true;
    }
    /* The TorchScript exporter writes a buffer just as it does a parameter, under its own name. */
    const bool may_be_buffer = is_from_pytorch && !is_anonymous_tensor(weight->name);
    const bool may_be_positions = (found->uses & AS_BIAS) && !is_vector(weight->tensor);
    return !has_layer_name(weight->name) &&
           (may_be_buffer || may_be_positions || !(found->uses & (AS_PARAMETER | AS_LAYER)));
}

static weight_analysis analyse_weight(const onnx_weight *weight, const slot_info *found,
                                      const provenance *origins)
{
    weight_analysis analysis = {.is_table = found->uses & AS_TABLE,
                                .reader_count = found->reader_count};
    const source_kind kind = provenance_of_tensor(origins, weight->name).kind;
    if (found->uses & AS_STATISTIC) {
        analysis.role = WEIGHT_STATISTIC;
    } else if (weight->is_added) {
        analysis.role = WEIGHT_LEARNED;
    } else if (kind == SOURCE_PARAMETER && is_learned_parameter(weight->tensor, found->uses)) {
        analysis.role = WEIGHT_LEARNED;
        analysis.is_doubtful = repeats_first_row(weight->tensor);
    } else if (kind == SOURCE_UNKNOWN && seems_learned(weight->tensor, found->uses)) {
        analysis.role = WEIGHT_LEARNED;
        analysis.is_doubtful = is_doubtful(weight, found, origins->is_from_pytorch);
    }
    return analysis;
}

onr_status analyse_weights(const onnx_model *model, const provenance *origins,
                           weight_analysis *analyses)
{
    arena memory = {0};
    slot_info *slots = arena_allocate(&memory, (size_t)model->main.slot_count, sizeof *slots);
    if (!slots || !find_fixed(&memory, &model->main.body, slots)) {
        arena_free(&memory);
        return fail_memory();
    }
    find_uses_in_graph(&model->main.body, slots);
    for (size_t i = 0; i < model->weights.count; i++) {
        const slot_info *found = &slots[model->weight_places.items[i].slot];
        analyses[i] = analyse_weight(&model->weights.items[i], found, origins);
        analyses[i].owner = i;
    }
    arena_free(&memory);
    return ONR_OK;
}

onr_status onnx_model_analyse_weights(const onnx_model *model, weight_analysis *analyses)
{
    model_editor *editor = NULL;
    const onr_status status = editor_open(model, NULL, &editor);
    if (status != ONR_OK) {
        return status;
    }
    provenance origins;
    provenance_read(&origins, editor);
    if (editor_is_valid(editor) &&
        editor_check(editor, analyse_weights(model, &origins, analyses))) {
        (void)editor_check(editor, tie_weights(model, &origins, analyses));
    }
    provenance_free(&origins);
    return editor_close(editor);
}
