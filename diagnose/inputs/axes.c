#include "diagnose/inputs/axes.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/tensor/types.h"
#include "diagnose/inputs/names.h"

enum {
    /* Lengths are 7, 9, 11 and so on, so that a mix-up of two axes shows, and so does the tail of a
     * vector loop. */
    FIRST_LENGTH = 7,
    DISTINCT_LENGTHS = 12,
    /* Of a feature map, such as a latent image. */
    SMALL_HEIGHT = 16,
    SMALL_WIDTH = 24
};

static const axis_place nowhere = {0, -1};

const onr_port *tensor_port(const input_axes *axes, size_t input)
{
    return tensor_within_port(&axes->summary->inputs[input]);
}

static const char *input_name(const input_axes *axes, size_t input)
{
    return axes->summary->inputs[input].name;
}

bool is_missing(const input_axes *axes, size_t input)
{
    const onr_port *port = &axes->summary->inputs[input];
    return !axes->given[input] && !port->has_default && port->type != ONR_TYPE_OPTIONAL;
}

bool is_sample_rate(const onr_port *port)
{
    return strcmp(port->name, "sr") == 0 ||
           mentions(port->name, "sample_rate sampling_rate samplerate");
}

static bool has_given_size(const input_axes *axes, axis_place place)
{
    const onr_tensor *given = axes->given[place.input];
    return given && place.axis < given->rank;
}

variable *variable_at(const input_axes *axes, axis_place place)
{
    const int index = place.axis < 0 ? NO_VARIABLE : axes->variable_of[place.input][place.axis];
    return index == NO_VARIABLE ? NULL : &axes->variables.items[index];
}

int64_t size_at(const input_axes *axes, axis_place place)
{
    if (place.axis < 0) {
        return 0;
    }
    if (has_given_size(axes, place)) {
        return axes->given[place.input]->shape[place.axis];
    }
    const variable *v = variable_at(axes, place);
    return v ? v->size : tensor_port(axes, place.input)->sizes[place.axis];
}

/* ---- Guesses ---- */

static int find_variable(const input_axes *axes, const char *name, size_t length)
{
    for (size_t i = 0; i < axes->variables.count; i++) {
        const char *own = axes->variables.items[i].name;
        if (strncmp(own, name, length) == 0 && !own[length]) {
            return (int)i;
        }
    }
    return NO_VARIABLE;
}

static double size_by_name(const void *argument, const char *name, size_t length)
{
    const input_axes *axes = argument;
    const int index = find_variable(axes, name, length);
    return index == NO_VARIABLE ? NAN : (double)axes->variables.items[index].size;
}

/* The channels of what may be an image: first, unless there are a fixed few at the end. */
static int channel_axis(const onr_port *port)
{
    const int64_t last = port->sizes[port->rank - 1];
    return last >= 1 && last <= 4 ? port->rank - 1 : port->rank > 3;
}

static bool holds_pixels(const input_axes *axes, size_t input)
{
    const onr_port *port = tensor_port(axes, input);
    const int64_t channels = size_at(axes, (axis_place){input, channel_axis(port)});
    return port->rank <= 4 && (channels == 1 || channels == 3);
}

int64_t axes_guess(const input_axes *axes, const variable *v)
{
    if (v->role == ROLE_FORMULA) {
        const double size = formula_value(v->name, size_by_name, axes);
        return size >= 0 && size <= (double)MAX_ELEMENTS ? (int64_t)size : v->usual;
    }
    if (v->role == ROLE_TOTAL) {
        return size_at(axes, axes->past) + size_at(axes, axes->tokens);
    }
    if (v->leader != NO_VARIABLE) {
        return axes->variables.items[v->leader].size;
    }
    if (v->role == ROLE_HEIGHT) {
        return holds_pixels(axes, v->first.input) ? USUAL_HEIGHT : SMALL_HEIGHT;
    }
    if (v->role == ROLE_WIDTH) {
        return holds_pixels(axes, v->first.input) ? USUAL_WIDTH : SMALL_WIDTH;
    }
    return v->usual;
}

void axes_settle(input_axes *axes)
{
    variable *all = axes->variables.items;
    for (size_t i = 0; i < axes->variables.count; i++) {
        all[i].size = all[i].chosen == NOT_CHOSEN ? all[i].usual : all[i].chosen;
    }
    /* Twice, since a variable may follow a later one. */
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < axes->variables.count; i++) {
            all[i].size = all[i].chosen == NOT_CHOSEN ? axes_guess(axes, &all[i]) : all[i].size;
        }
    }
}

/* ---- A decoder's tokens and past ---- */

static axis_place find_past(const input_axes *axes)
{
    for (size_t input = 0; input < axes->summary->input_count; input++) {
        const onr_port *port = tensor_port(axes, input);
        if (!is_own_cache(&axes->summary->inputs[input])) {
            continue;
        }
        if (named_past_axis(port) >= 0) {
            return (axis_place){input, named_past_axis(port)};
        }
        const axis_place usual = {input, port->rank - 2};
        const variable *v = variable_at(axes, usual);
        if (port->rank >= 4 && v && v->first.input == input) {
            return usual;
        }
    }
    return nowhere;
}

static axis_place find_tokens(const input_axes *axes)
{
    const onr_port *tokens = find_token_input(axes->summary, true);
    return tokens ? (axis_place){(size_t)(tokens - axes->summary->inputs), 1} : nowhere;
}

/* ---- Roles ---- */

static bool is_in_same_place(const input_axes *axes, axis_place one, axis_place other)
{
    return one.axis == other.axis &&
           tensor_port(axes, one.input)->rank == tensor_port(axes, other.input)->rank;
}

static bool is_batch_axis(const onr_port *port, int axis)
{
    for (int other = 0; other < port->rank; other++) {
        if (port->sizes[other] < 0 && mentions(port->size_names[other], "batch")) {
            return other == axis;
        }
    }
    /* A recurrent layer's state is [layers, batch, width]. */
    if (port->rank == 3 && port->sizes[0] >= 0 && is_placeholder(port->size_names[1]) &&
        mentions(port->name, "state") && !mentions(port->name, "hidden_states")) {
        return axis == 1;
    }
    return axis == 0 && !mentions(port->size_names[0], "seq len time frame token height");
}

/* ROLE_LENGTH if the input does not look like an image. */
static axis_role role_in_image(const onr_port *port, int axis)
{
    if (port->rank < 3 || !(type_holds_fractions(port->type) || port->type == ONR_TYPE_UINT8)) {
        return ROLE_LENGTH;
    }
    const int channels = channel_axis(port);
    if (port->rank == 3 && (port->sizes[channels] != 3 || mentions(port->size_names[0], "batch"))) {
        return ROLE_LENGTH;
    }
    const int width = port->rank - 1 - (channels == port->rank - 1);
    if (axis == width || axis == width - 1) {
        return axis == width ? ROLE_WIDTH : ROLE_HEIGHT;
    }
    return axis == channels ? ROLE_CHANNELS : ROLE_LENGTH;
}

static bool is_waveform(const input_axes *axes, const variable *v)
{
    const onr_port *port = tensor_port(axes, v->first.input);
    bool has_rate = false;
    for (size_t input = 0; input < axes->summary->input_count; input++) {
        has_rate |= is_sample_rate(&axes->summary->inputs[input]);
    }
    return type_holds_fractions(port->type) && v->first.axis == port->rank - 1 &&
           (port->rank <= 2 || port->sizes[1] == 1) &&
           ((has_rate && v->first.input == 0) || mentions(v->name, "sample") ||
            mentions(input_name(axes, v->first.input), "audio wav speech pcm input_values"));
}

static axis_role choose_role(const input_axes *axes, const variable *v)
{
    const onr_port *port = tensor_port(axes, v->first.input);
    const onr_port *input = &axes->summary->inputs[v->first.input];
    const bool has_past = axes->past.axis >= 0;
    if (!is_placeholder(v->name) && !isnan(formula_value(v->name, size_by_name, axes))) {
        return ROLE_FORMULA;
    }
    if (v == variable_at(axes, axes->past) ||
        (is_own_cache(input) && is_in_same_place(axes, v->first, axes->past) &&
         v != variable_at(axes, axes->tokens))) {
        return ROLE_PAST;
    }
    const bool is_mask_length = v->is_only_in_masks && v->first.axis > 0 &&
                                v->first.axis == port->rank - 1 && (has_past || port->rank == 2);
    if (axes->tokens.axis >= 0 && v != variable_at(axes, axes->tokens) &&
        (is_mask_length || mentions(v->name, "total_seq total_len"))) {
        return ROLE_TOTAL;
    }
    if (is_waveform(axes, v)) {
        return ROLE_SAMPLES;
    }
    const axis_role in_image = is_cache(input) ? ROLE_LENGTH : role_in_image(port, v->first.axis);
    return in_image == ROLE_LENGTH && is_batch_axis(port, v->first.axis) ? ROLE_BATCH : in_image;
}

/* Exporters often give axes that must be equal different names, or none. */
static bool are_likely_equal(const input_axes *axes, const variable *v, const variable *other)
{
    return v->role == other->role && (v->role == ROLE_BATCH || v->role == ROLE_PAST ||
                                      (is_placeholder(v->name) && is_placeholder(other->name) &&
                                       is_in_same_place(axes, v->first, other->first)));
}

/* One that the caller has fixed, or else the first. */
static int find_leader(const input_axes *axes, int index)
{
    const variable *all = axes->variables.items;
    int leader = NO_VARIABLE;
    for (int other = (int)axes->variables.count - 1; other >= 0; other--) {
        const bool is_better =
            all[other].is_fixed || (other < index && (leader < 0 || !all[leader].is_fixed));
        if (other != index && is_better && are_likely_equal(axes, &all[index], &all[other])) {
            leader = other;
        }
    }
    return leader;
}

/* ONNX Runtime's GroupQueryAttention takes several tokens after a past only in a batch of 1. */
static int64_t usual_batch(const input_axes *axes)
{
    return uses_operator(axes->summary, "GroupQueryAttention") ? 1 : 2;
}

static bool is_past_switched_off(const input_axes *axes)
{
    for (size_t input = 0; input < axes->summary->input_count; input++) {
        const onr_tensor *given = axes->given[input];
        if (given && is_cache_switch(&axes->summary->inputs[input]) && given->count == 1 &&
            !given->device) {
            return tensor_integer(given, 0) == 0;
        }
    }
    return false;
}

static void assign_roles(input_axes *axes, int64_t batch)
{
    const int64_t usual_by_role[ROLE_FORMULA + 1] = {
        [ROLE_BATCH] = batch, [ROLE_CHANNELS] = 3, [ROLE_SAMPLES] = USUAL_SAMPLE_RATE};
    for (size_t i = 0; i < axes->variables.count; i++) {
        axes->variables.items[i].role = choose_role(axes, &axes->variables.items[i]);
    }
    int64_t lengths = 0;
    for (size_t i = 0; i < axes->variables.count; i++) {
        variable *v = &axes->variables.items[i];
        v->leader = find_leader(axes, (int)i);
        v->usual = usual_by_role[v->role];
        if (v->usual == 0) {
            v->usual = FIRST_LENGTH + 2 * (lengths % DISTINCT_LENGTHS);
            lengths += !follows_others(v) && v->leader == NO_VARIABLE;
        }
        v->usual = v->role == ROLE_PAST && is_past_switched_off(axes) ? 0 : v->usual;
    }
}

/* ---- Opening ---- */

static bool add_axis(input_axes *axes, axis_place place)
{
    const onr_port *port = tensor_port(axes, place.input);
    const char *name = port->size_names[place.axis];
    int *index = &axes->variable_of[place.input][place.axis];
    *index = NO_VARIABLE;
    if (port->sizes[place.axis] >= 0) {
        return true;
    }
    *index = is_placeholder(name) ? NO_VARIABLE : find_variable(axes, name, strlen(name));
    if (*index == NO_VARIABLE) {
        *index = (int)axes->variables.count;
        const variable added = {name, place, .is_only_in_masks = true, .chosen = NOT_CHOSEN,
                                .size = 1};
        if (!array_push(&axes->variables, added)) {
            return false;
        }
    }
    variable *v = &axes->variables.items[*index];
    const char *owner = input_name(axes, place.input);
    v->is_only_in_masks &= mentions(owner, "mask") && !mentions(owner, "encoder");
    if (has_given_size(axes, place) && !v->is_fixed) {
        v->is_fixed = true;
        v->chosen = size_at(axes, place);
    }
    return true;
}

static bool is_called(const input_axes *axes, const variable *v, const char *name)
{
    const char *owner = input_name(axes, v->first.input);
    char suffix[16];
    (void)snprintf(suffix, sizeof suffix, ":%d", v->first.axis);
    return v->name[0] ? strcmp(v->name, name) == 0
                      : strncmp(name, owner, strlen(owner)) == 0 &&
                            strcmp(name + strlen(owner), suffix) == 0;
}

static onr_status fix_size(input_axes *axes, const char *name, int64_t size)
{
    bool is_known = false;
    for (size_t i = 0; i < axes->variables.count; i++) {
        variable *v = &axes->variables.items[i];
        if (!is_called(axes, v, name)) {
            continue;
        }
        if (v->is_fixed && v->chosen != size) {
            return fail(ONR_ERROR_INPUT,
                        "the axis \"%s\" cannot be %" PRId64 ", since it is given as %" PRId64,
                        name, size, v->chosen);
        }
        is_known = v->is_fixed = true;
        v->chosen = size;
    }
    return is_known ? ONR_OK : fail(ONR_ERROR_ARGUMENT, "no input has a dynamic axis \"%s\"", name);
}

onr_status axes_open(input_axes *axes, const onnx_summary *summary, const onr_tensor *const *given,
                     const char *const *names, const int64_t *sizes, size_t count)
{
    *axes = (input_axes){summary, given,
                         .variable_of =
                             memory_allocate(summary->input_count, sizeof *axes->variable_of)};
    bool has_memory = axes->variable_of != NULL;
    for (size_t input = 0; input < summary->input_count; input++) {
        for (int axis = 0; has_memory && axis < tensor_port(axes, input)->rank; axis++) {
            has_memory = add_axis(axes, (axis_place){input, axis});
        }
    }
    onr_status status = has_memory ? ONR_OK : fail_memory();
    int64_t batch = usual_batch(axes);
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        if (sizes[i] < 0 || sizes[i] > MAX_ELEMENTS) {
            status = fail(ONR_ERROR_ARGUMENT, "the size %" PRId64 " of the axis \"%s\" is %s",
                          sizes[i], names[i], sizes[i] < 0 ? "negative" : "too large");
        } else if (strcmp(names[i], "*:0") == 0) {
            batch = sizes[i];
        } else {
            status = fix_size(axes, names[i], sizes[i]);
        }
    }
    if (status == ONR_OK) {
        axes->past = find_past(axes);
        axes->tokens = find_tokens(axes);
        assign_roles(axes, batch);
        axes_settle(axes);
    }
    return status;
}

void axes_close(input_axes *axes)
{
    array_free(&axes->variables);
    memory_free(axes->variable_of);
}
