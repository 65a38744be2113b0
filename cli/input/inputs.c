#include "cli/input/inputs.h"

#include <string.h>

#include "cli/folders.h"
#include "cli/input/arguments.h"
#include "cli/input/files/audio.h"
#include "cli/input/files/csv.h"
#include "cli/input/files/images.h"
#include "cli/input/files/standard_input.h"
#include "cli/input/preprocessing.h"
#include "cli/input/reshaping.h"
#include "cli/input/string_inputs.h"
#include "cli/messages.h"
#include "cli/output/display.h"
#include "cli/unicode.h"

/* From NumPy's default types to those that models take. Other conversions could hide a real
 * mistake, such as pixels of 0..255 where 0..1 is meant. */
static const struct {
    onr_type given;
    onr_type wanted;
} safe_conversions[] = {
    {ONR_TYPE_FLOAT64, ONR_TYPE_FLOAT32},
    {ONR_TYPE_INT32, ONR_TYPE_INT64},
};

static void replace_tensor(slot *input, onr_tensor *tensor)
{
    onr_tensor_release(input->tensor);
    input->tensor = tensor;
}

static bool convert_safely(slot *input)
{
    onr_type given = onr_tensor_type(input->tensor);
    onr_type wanted = onr_port_type(input->port);
    for (size_t index = 0; index < COUNT_OF(safe_conversions); index++) {
        if (safe_conversions[index].given != given || safe_conversions[index].wanted != wanted) {
            continue;
        }
        onr_tensor *converted = NULL;
        if (!succeeded(onr_tensor_convert(input->tensor, wanted, &converted))) {
            return false;
        }
        note("%s: converted from %s to %s", input->path, onr_type_name(given),
             onr_type_name(wanted));
        replace_tensor(input, converted);
    }
    return true;
}

/* Whether `shape`, which is the tensor's after a 1, suits the port. */
static bool lacks_batch_axis(const slot *input, sizes *shape)
{
    shape->rank = onr_tensor_rank(input->tensor) + 1;
    if (shape->rank != onr_port_rank(input->port) || shape->rank > ONR_MAX_RANK) {
        return false;
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        shape->of[axis] = axis == 0 ? 1 : onr_tensor_shape(input->tensor)[axis - 1];
        int64_t size = onr_port_size(input->port, axis);
        if (size >= 0 && size != shape->of[axis]) {
            return false;
        }
    }
    return true;
}

static bool add_batch_axis(slot *input)
{
    sizes shape;
    if (onr_tensor_type(input->tensor) != onr_port_type(input->port) ||
        !lacks_batch_axis(input, &shape)) {
        return true;
    }
    onr_tensor *batch = NULL;
    if (!reshaped_copy(input->tensor, 0, &shape, &batch)) {
        return false;
    }
    note("%s: added a batch axis, to give %s", input->path, tensor_text(batch));
    replace_tensor(input, batch);
    return true;
}

/* Training adds the axes of size 1 that its samples lack, so the same samples must run. */
static bool add_unit_axes(slot *input)
{
    sizes shape;
    if (onr_tensor_rank(input->tensor) >= onr_port_rank(input->port) ||
        !shape_with_unit_axes(input->port, input->tensor, &shape)) {
        return true;
    }
    onr_tensor *reshaped = NULL;
    const bool is_made = reshaped_copy(input->tensor, 0, &shape, &reshaped);
    replace_tensor(input, reshaped);
    return is_made;
}

/* In doubles, as training does it. */
static bool multiply(slot *input, double scale)
{
    onr_tensor *doubles = NULL;
    onr_tensor *scaled = NULL;
    if (!succeeded(onr_tensor_convert(input->tensor, ONR_TYPE_FLOAT64, &doubles))) {
        return refuse_within(input->path);
    }
    double *values = onr_tensor_mutable_data(doubles);
    for (int64_t index = 0; index < onr_tensor_count(doubles); index++) {
        values[index] *= scale;
    }
    const bool is_made =
        succeeded(onr_tensor_convert(doubles, onr_port_type(input->port), &scaled));
    onr_tensor_release(doubles);
    replace_tensor(input, scaled);
    return is_made;
}

static bool scale_tensor(slot *input)
{
    double scale = 0;
    return preprocessing_scale_of_tensor(input, &scale) &&
           (scale == 0 || (multiply(input, scale) && add_unit_axes(input)));
}

/* Fills the slots that -i left empty. */
static bool read_data_folder(port_list *ports, const onr_model *model, const char *folder)
{
    port_list stored = model_inputs(model);
    bool is_valid = ports_load_folder(&stored, folder);
    bool has_files = false;
    for (size_t index = 0; is_valid && index < stored.count; index++) {
        has_files = has_files || stored.slots[index].path;
        if (!ports->slots[index].path) {
            ports->slots[index] = stored.slots[index];
            stored.slots[index].tensor = NULL;
        }
    }
    ports_release(&stored);
    if (is_valid && !has_files && ports->count > 0 && !onr_port_has_default(ports->slots[0].port)) {
        const char *inner = path_join(folder, "test_data_set_0");
        return refuse("%s has no input_N.pb files%s", folder,
                      is_folder(inner) ? text_format("; did you mean %s?", inner) : "");
    }
    return is_valid;
}

static bool adapt_tensor(slot *input)
{
    const char *name = onr_tensor_name(input->tensor);
    if (name[0] && strcmp(name, onr_port_name(input->port)) != 0) {
        note("%s: its tensor \"%s\" is taken as input \"%s\"", input->path, name,
             onr_port_name(input->port));
    }
    if (onr_type_is_container(onr_port_type(input->port)) ||
        onr_type_is_container(onr_tensor_type(input->tensor))) {
        return true;
    }
    return scale_tensor(input) && convert_safely(input) && add_batch_axis(input);
}

/* Which kinds of input there were, so that a flag for another kind is not ignored. */
typedef struct kinds_seen {
    bool images;
    bool audio;
} kinds_seen;

static bool list_samples(input_set *inputs, slot *input, kinds_seen *seen)
{
    text_list audio = {0};
    if (!list_files_below(input->path, is_image, &inputs->files) ||
        /* Audio often has cover art beside it, and no waveform has four axes. */
        ((inputs->files.count == 0 || onr_port_rank(input->port) < 4) &&
         !list_files_below(input->path, is_audio_file, &audio))) {
        return false;
    }
    seen->audio |= audio.count > 0;
    seen->images |= audio.count == 0;
    inputs->files = audio.count > 0 ? audio : inputs->files;
    if (inputs->files.count == 0) {
        return refuse("%s is a folder with no images or audio; one of input_N.pb files goes "
                      "after --data",
                      input->path);
    }
    const bool is_allowed = inputs->takes_folder && !inputs->folder;
    inputs->folder = input;
    return is_allowed ||
           refuse("%s is a folder; only `run` takes a folder of images or audio, and only one",
                  input->path);
}

static bool finish_slot(input_set *inputs, slot *input, const onr_model *model,
                        const settings *asked, kinds_seen *seen)
{
    if (input->tensor) {
        return adapt_tensor(input);
    }
    if (input->csv) {
        return csv_input_read(input) && scale_tensor(input);
    }
    if (input->prepared->stored.image) {
        note("%s: prepared as the model's images were in training%s", input->path,
             has_image_flags(&asked->images) ? ", but for the flags" : "");
    }
    if (is_folder(input->path)) {
        return list_samples(inputs, input, seen);
    }
    if (is_audio_file(input->path)) {
        seen->audio = true;
        return audio_read(input, asked, model);
    }
    seen->images = true;
    return image_input_read(input, &asked->images, &inputs->dimensions);
}

static bool check_flags_are_used(const settings *asked, kinds_seen seen)
{
    if (!seen.images && has_image_flags(&asked->images)) {
        return refuse("--preset, --resize, --crop, --filter, --mean and --std are for images, "
                      "and no input is an image");
    }
    return seen.audio || !asked->standardizes ||
           refuse("--standardize is for audio, and no input is an audio file");
}

bool gives_inputs(const settings *asked)
{
    return asked->inputs.count || asked->strings.count || asked->dimensions.count ||
           asked->data_folder || asked->standardizes || asked->training.scales.count ||
           has_image_flags(&asked->images);
}

bool inputs_read(input_set *inputs, const onr_model *model, const settings *asked)
{
    port_list *ports = &inputs->ports;
    *ports = model_inputs(model);
    settings resolved = *asked;
    /* The files of --data are what the model itself takes, so they get no preprocessing. */
    bool is_valid =
        standard_input_take(&resolved) &&
        dimensions_parse(&inputs->dimensions, &asked->dimensions, ports) &&
        string_inputs_read(ports, &asked->strings) &&
        arguments_place(ports, &resolved.inputs, text_list_join(&asked->csv_words, " ")) &&
        preprocessing_attach(ports, model, &asked->training.scales) &&
        (!asked->data_folder || read_data_folder(ports, model, asked->data_folder));
    kinds_seen seen = {0};
    for (slot *input = ports->slots; is_valid && input < ports->slots + ports->count; input++) {
        is_valid = (!input->path || finish_slot(inputs, input, model, asked, &seen)) &&
                   (!input->tensor || dimensions_learn(&inputs->dimensions, input));
    }
    return is_valid && check_flags_are_used(asked, seen);
}

static bool is_missing(const slot *input)
{
    return !input->path && !may_be_left_out(input->port);
}

bool inputs_make_up(input_set *inputs, const onr_model *model, const settings *asked)
{
    port_list *ports = &inputs->ports;
    onr_tensor **tensors = (onr_tensor **)scratch_allocate(ports->count, sizeof *tensors);
    bool lacks_any = false;
    for (size_t index = 0; index < ports->count; index++) {
        tensors[index] = ports->slots[index].tensor;
        lacks_any |= is_missing(&ports->slots[index]);
    }
    /* A check is better for a second row, but times and FLOPs are expected of one. */
    const bool is_check = asked->validation.against || asked->case_folder;
    const size_request wanted = dimensions_request(&inputs->dimensions, !is_check);
    if (lacks_any &&
        !succeeded(onr_model_make_inputs(model, wanted.names.items, wanted.sizes,
                                         wanted.names.count, (uint64_t)asked->seed, tensors))) {
        return false;
    }
    for (size_t index = 0; index < ports->count; index++) {
        slot *input = &ports->slots[index];
        if (is_missing(input)) {
            input->tensor = tensors[index];
            dimensions_note_assumed(&inputs->dimensions, input);
        } else if (input == inputs->folder) {
            onr_tensor_release(tensors[index]);
        }
    }
    return true;
}

void inputs_note_assumptions(const input_set *inputs)
{
    const char *assumed = assumed_dimensions_text(&inputs->dimensions);
    if (assumed[0]) {
        note("assuming %s; set sizes with --dim NAME=N", assumed);
    }
}

bool inputs_feed(const port_list *ports, const job *work)
{
    for (const slot *input = ports->slots; input < ports->slots + ports->count; input++) {
        if (!succeeded(
                onr_context_set_input(work->context, onr_port_name(input->port), input->tensor))) {
            return refuse_within(input->path ? input->path : work->path);
        }
    }
    return true;
}

const char *inputs_text(const input_set *inputs)
{
    text_list parts = {0};
    for (size_t index = 0; index < inputs->ports.count; index++) {
        const slot *input = &inputs->ports.slots[index];
        if (input->tensor) {
            const char *shape =
                sizes_text(onr_tensor_rank(input->tensor), onr_tensor_shape(input->tensor));
            text_list_add(&parts, text_format("%s %s", onr_port_name(input->port), shape));
        }
    }
    if (parts.count > 4) {
        const char *rest = text_format("and %zu more", parts.count - 3);
        parts.count = 3;
        text_list_add(&parts, rest);
    }
    return parts.count ? text_list_join(&parts, ", ") : "no inputs";
}

json_t *inputs_report(const input_set *inputs)
{
    json_t *shapes = json_object();
    for (size_t index = 0; index < inputs->ports.count; index++) {
        const slot *input = &inputs->ports.slots[index];
        if (input->tensor) {
            json_object_set_new(
                shapes, as_utf8(onr_port_name(input->port)),
                report_sizes(onr_tensor_rank(input->tensor), onr_tensor_shape(input->tensor)));
        }
    }
    return shapes;
}

void inputs_release(input_set *inputs)
{
    ports_release(&inputs->ports);
}
