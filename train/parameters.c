#include "train/parameters.h"

#include <fnmatch.h>
#include <string.h>

#include "base/tensor/types.h"
#include "graph/build.h"
#include "train/data/samples.h"

enum {
    NAMES_IN_A_MESSAGE = 4
};

/* ---- The form of the state ---- */

static onr_type state_type(const parameter *p)
{
    return p->weight->tensor->type == ONR_TYPE_FLOAT64 ? ONR_TYPE_FLOAT64 : ONR_TYPE_FLOAT32;
}

/* Judged by shape. A wrong guess costs a little time and changes no result. */
static bool is_channels_last(const parameter *p)
{
    const onr_tensor *original = p->weight->tensor;
    return original->rank >= 3 && original->count > 0 && original->shape[0] > 1;
}

/* For each axis of the state, the weight's axis that it is. */
static void state_order(const parameter *p, int64_t order[MAX_RANK])
{
    int rank = p->weight->tensor->rank;
    for (int axis = 0; axis < rank; axis++) {
        bool moves = is_channels_last(p) && axis > 0;
        order[axis] = moves ? axis % (rank - 1) + 1 : axis;
    }
}

value parameter_to_model(const parameter *p, value held)
{
    int64_t order[MAX_RANK];
    int64_t inverse[MAX_RANK];
    state_order(p, order);
    for (int axis = 0; axis < p->weight->tensor->rank; axis++) {
        inverse[order[axis]] = axis;
    }
    return ir_permute(ir_round(held, p->weight->tensor->type), inverse);
}

value parameter_from_model(const parameter *p, value seen)
{
    int64_t order[MAX_RANK];
    state_order(p, order);
    return ir_cast(ir_permute(seen, order), state_type(p));
}

/* Converts a stack of matrices of this size and this many rows, transposing each. */
static void copy_transposed(const onr_tensor *source, int64_t size, int64_t rows,
                            onr_tensor *target)
{
    int64_t columns = size / rows;
    for (int64_t start = 0; start < source->count; start += size) {
        for (int64_t row = 0; row < rows; row++) {
            convert_elements(source->type, element_address(source, start + row * columns), 1,
                             target->type, element_address(target, start + row), rows, columns);
        }
    }
}

/* Between the state's form and the model's, either way. `rows` counts those of the source. */
static void copy_values(const parameter *p, const onr_tensor *source, int64_t rows,
                        onr_tensor *target)
{
    if (is_channels_last(p) && rows > 1 && rows < source->count / source->shape[0]) {
        copy_transposed(source, source->count / source->shape[0], rows, target);
    } else if (source->count > 0) {
        convert_elements(source->type, source->data, 1, target->type, target->data, 1,
                         source->count);
    }
}

static const onr_tensor *constant_of(const parameter *p)
{
    return p->frozen ? p->frozen : p->weight->tensor;
}

void parameter_state_form(const parameter *p, onr_tensor *form)
{
    form->type = state_type(p);
    form->rank = p->weight->tensor->rank;
    state_order(p, form->shape);
    for (int axis = 0; axis < form->rank; axis++) {
        form->shape[axis] = p->weight->tensor->shape[form->shape[axis]];
    }
}

static onr_status create_state(const parameter_set *set, parameter *p, state_kind kind)
{
    const onr_tensor *original = p->weight->tensor;
    onr_tensor form = {0};
    parameter_state_form(p, &form);
    if (kind != STATE_VALUE) {
        return tensor_create_on(set->device, form.type, form.rank, form.shape, &p->state[kind]);
    }
    onr_tensor *values = NULL;
    onr_status status = tensor_allocate(form.type, form.rank, form.shape, &values);
    if (status == ONR_OK) {
        copy_values(p, constant_of(p), original->shape[1], values);
        storage_drop_pages(original->storage, original->data, tensor_bytes(original));
        status = tensor_share_on(set->device, values, &p->state[kind]);
    }
    onr_tensor_release(values);
    return status;
}

static void drop_state(parameter *p, state_kind kind)
{
    onr_tensor_release(p->state[kind]);
    p->state[kind] = NULL;
}

static onr_status export_own(const parameter *p, onr_tensor **copy)
{
    const onr_tensor *original = p->weight->tensor;
    onr_status status = tensor_recycle(original->type, original->rank, original->shape, copy);
    if (status != ONR_OK || original->count == 0) {
        return status;
    }
    if (!p->state[STATE_VALUE]) {
        memcpy((*copy)->data, constant_of(p)->data, tensor_bytes(original));
        return ONR_OK;
    }
    onr_tensor *values = NULL;
    status = tensor_share_on(NULL, p->state[STATE_VALUE], &values);
    if (status == ONR_OK) {
        int64_t taps =
            is_channels_last(p) ? original->count / original->shape[0] / original->shape[1] : 1;
        copy_values(p, values, taps, *copy);
    }
    onr_tensor_release(values);
    return status;
}

onr_status parameter_export(const parameter *p, onr_tensor **copy)
{
    if (!p->is_transposed) {
        return export_own(parameter_owner(p), copy);
    }
    const onr_tensor *form = p->weight->tensor;
    onr_tensor *owned = NULL;
    onr_status status = export_own(parameter_owner(p), &owned);
    status = status == ONR_OK ? tensor_recycle(form->type, 2, form->shape, copy) : status;
    if (status == ONR_OK) {
        copy_transposed(owned, owned->count, owned->shape[0], *copy);
    }
    onr_tensor_release(owned);
    return status;
}

/* ---- The set ---- */

static parameter untrained_parameter(const onnx_weight *weight, weight_role role, bool is_doubtful)
{
    return (parameter){.weight = weight,
                       .update_origin = {weight->name, "Update"},
                       .role = role,
                       .is_doubtful = is_doubtful,
                       .learning_rate = -1,
                       .weight_decay = -1};
}

onr_status parameters_create(const onnx_model *model, const device *place, parameter_set *set)
{
    size_t count = 0;
    const onnx_weight *weights = onnx_model_weights(model, &count);
    *set = (parameter_set){.model = model, .device = place, .float_type = ONR_TYPE_FLOAT32};
    set->items = memory_allocate(count, sizeof(parameter));
    weight_analysis *analyses = memory_allocate(count, sizeof *analyses);
    onr_status status =
        set->items && analyses ? onnx_model_analyse_weights(model, analyses) : fail_memory();
    for (; status == ONR_OK && set->count < count; set->count++) {
        const weight_analysis *analysis = &analyses[set->count];
        parameter *p = &set->items[set->count];
        *p = untrained_parameter(&weights[set->count], analysis->role, analysis->is_doubtful);
        p->owner_distance = (int64_t)(set->count - analysis->owner);
        p->is_transposed = analysis->is_transposed;
        p->is_trained = p->role == WEIGHT_LEARNED && p->owner_distance == 0;
        if (p->is_trained && state_type(p) == ONR_TYPE_FLOAT64) {
            set->float_type = ONR_TYPE_FLOAT64;
        }
    }
    memory_free(analyses);
    return status;
}

onr_status parameters_create_like(const parameter_set *other, parameter_set *set)
{
    *set = (parameter_set){other->model, other->device, .float_type = other->float_type};
    set->items = memory_allocate(other->count, sizeof(parameter));
    for (; set->items && set->count < other->count; set->count++) {
        const parameter *p = &other->items[set->count];
        set->items[set->count] = untrained_parameter(p->weight, p->role, p->is_doubtful);
    }
    return set->items ? ONR_OK : fail_memory();
}

void parameters_free(parameter_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        onr_tensor_release(set->items[i].frozen);
        for (int kind = 0; kind < STATE_KINDS; kind++) {
            drop_state(&set->items[i], kind);
        }
    }
    memory_free(set->items);
}

/* Exporters put brackets in names, so a name also matches itself. */
static bool matches(const parameter *p, const char *pattern)
{
    return strcmp(pattern, p->weight->name) == 0 || fnmatch(pattern, p->weight->name, 0) == 0;
}

/* The weight that a pattern chooses by matching this one, which it may be tied to; or NULL. */
static parameter *chosen_through(parameter *p, const char *pattern)
{
    return matches(p, pattern) ? p - p->owner_distance : NULL;
}

static bool matches_role(const parameter_set *set, const char *pattern, weight_role role)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->items[i].role == role && matches(&set->items[i], pattern)) {
            return true;
        }
    }
    return false;
}

static onr_status refuse_pattern(const parameter_set *set, const char *pattern)
{
    text names = {0};
    size_t count = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (set->items[i].role == WEIGHT_LEARNED && count++ < NAMES_IN_A_MESSAGE) {
            text_print(&names, "%s", count > 1 ? ", " : "; the model has ");
            text_quote(&names, set->items[i].weight->name);
        }
    }
    if (count > NAMES_IN_A_MESSAGE) {
        text_print(&names, " and %zu more", count - NAMES_IN_A_MESSAGE);
    }
    error_set("the pattern \"%s\" matches no weight%s", pattern, text_string(&names));
    text_free(&names);
    return ONR_ERROR_ARGUMENT;
}

onr_status parameters_select(parameter_set *set, const char *pattern)
{
    /* "layer1.*" should not select the layer's masks, yet naming a temperature should work. */
    weight_role role = matches_role(set, pattern, WEIGHT_LEARNED) ? WEIGHT_LEARNED : WEIGHT_OTHER;
    if (!matches_role(set, pattern, role)) {
        return matches_role(set, pattern, WEIGHT_STATISTIC)
                   ? fail(ONR_ERROR_ARGUMENT,
                          "the pattern \"%s\" matches only running statistics, which change by "
                          "training batch norm and not by gradients",
                          pattern)
                   : refuse_pattern(set, pattern);
    }
    set->selections++;
    set->revision++;
    for (size_t i = 0; i < set->count; i++) {
        set->items[i].is_trained &= set->selections > 1;
        parameter *p = chosen_through(&set->items[i], pattern);
        if (p && !p->is_trained && p->role == role) {
            p->is_doubtful &= strcmp(pattern, set->items[i].weight->name) != 0;
            p->is_trained = true;
            p->chosen_by = set->selections;
        }
    }
    return ONR_OK;
}

onr_status parameters_freeze(parameter_set *set, const char *pattern)
{
    bool has_match = false;
    for (size_t i = 0; i < set->count; i++) {
        parameter *p = chosen_through(&set->items[i], pattern);
        if (p) {
            has_match = true;
            set->revision += p->is_trained;
            p->is_trained = false;
        }
    }
    return has_match ? ONR_OK : refuse_pattern(set, pattern);
}

onr_status parameters_set_own(parameter_set *set, const char *pattern, onr_setting which,
                              double number)
{
    bool has_match = false;
    for (size_t i = 0; i < set->count; i++) {
        parameter *p = chosen_through(&set->items[i], pattern);
        if (p) {
            has_match = true;
            *(which == ONR_SETTING_LEARNING_RATE ? &p->learning_rate : &p->weight_decay) = number;
        }
    }
    set->revision += has_match && !set->has_groups;
    set->has_groups |= has_match;
    return has_match ? ONR_OK : refuse_pattern(set, pattern);
}

void parameters_prefer_added(parameter_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        set->items[i].is_trained = set->items[i].weight->is_added;
    }
}

/* The items stay where they are, since plans point to their origins. */
void parameters_exchange(parameter_set *set, parameter_set *other)
{
    for (size_t i = 0; i < set->count; i++) {
        const parameter old = set->items[i];
        set->items[i] = other->items[i];
        other->items[i] = old;
    }
    set->has_groups = other->has_groups;
    set->revision++;
}

bool parameters_has_trained(const parameter_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->items[i].is_trained) {
            return true;
        }
    }
    return false;
}

/* Plans know a constant by its address, so this never writes over an earlier one. */
static onr_status make_constant(parameter *p)
{
    onr_tensor *frozen = NULL;
    onr_status status = parameter_export(p, &frozen);
    if (status == ONR_OK) {
        onr_tensor_release(p->frozen);
        p->frozen = frozen;
        p->updates = 0;
        p->has_sum = false;
        for (int kind = 0; kind < STATE_KINDS; kind++) {
            drop_state(p, kind);
        }
    }
    return status;
}

onr_status parameters_prepare_values(parameter_set *set, bool updates_statistics)
{
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < set->count; i++) {
        parameter *p = &set->items[i];
        bool changes = p->is_trained || (updates_statistics && p->role == WEIGHT_STATISTIC);
        if (changes != (p->state[STATE_VALUE] != NULL)) {
            set->revision++;
            status = changes ? create_state(set, p, STATE_VALUE) : make_constant(p);
        }
    }
    return status;
}

onr_status parameters_prepare_state(parameter_set *set, state_kind kind, bool is_needed)
{
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < set->count; i++) {
        parameter *p = &set->items[i];
        if (!is_needed) {
            drop_state(p, kind);
        } else if (p->is_trained && !p->state[kind]) {
            status = create_state(set, p, kind);
        }
    }
    return status;
}

void parameters_forget_moments(parameter_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        drop_state(&set->items[i], STATE_FIRST_MOMENT);
        drop_state(&set->items[i], STATE_SECOND_MOMENT);
        set->items[i].updates = 0;
    }
}

/* ---- Saving ---- */

/* State that is already in the model's form is not copied. */
static onr_status take_changed(const parameter *p, onr_tensor **changed)
{
    const parameter *owner = parameter_owner(p);
    const onr_tensor *held = owner->state[STATE_VALUE];
    const bool is_in_other_form =
        held && (is_channels_last(owner) || held->type != owner->weight->tensor->type);
    if (is_in_other_form || (p->is_transposed && (held || owner->frozen))) {
        return parameter_export(p, changed);
    }
    return tensor_share_on(NULL, held ? held : owner->frozen, changed);
}

onr_status parameters_list_changed(const parameter_set *set, onr_tensor ***changed)
{
    *changed = (onr_tensor **)memory_allocate(set->count, sizeof(onr_tensor *));
    onr_status status = *changed ? ONR_OK : fail_memory();
    for (size_t i = 0; status == ONR_OK && i < set->count; i++) {
        status = take_changed(&set->items[i], &(*changed)[i]);
    }
    return status;
}

void parameters_release_list(const parameter_set *set, onr_tensor **changed)
{
    for (size_t i = 0; changed && i < set->count; i++) {
        onr_tensor_release(changed[i]);
    }
    memory_free((void *)changed);
}
