#include "cli/training_data.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/arguments.h"
#include "cli/display.h"
#include "cli/messages.h"
#include "cli/ports.h"
#include "cli/tensor_files.h"
#include "cli/training_setup.h"

/* The files of one data set, with the flags that name them. */
typedef struct data_files {
    const char *input_flag;
    const text_list *inputs;
    const char *target_flag;
    const char *target;
} data_files;

/* ---- Scales ---- */

/* Reads "0.5" or "1/255". */
static bool parse_scale(const char *text, double *scale)
{
    char *end = NULL;
    *scale = strtod(text, &end);
    if (end != text && *end == '/') {
        text = end + 1;
        *scale /= strtod(text, &end);
    }
    return end != text && !*end && isfinite(*scale) && *scale != 0;
}

/* Without a name, it is for every floating-point input. */
static bool apply_scale(onr_dataset *dataset, const port_list *ports, const char *argument)
{
    const char *sign = strrchr(argument, '=');
    const char *name = sign ? text_format("%.*s", (int)(sign - argument), argument) : NULL;
    double scale = 1;
    if (!parse_scale(sign ? sign + 1 : argument, &scale)) {
        return refuse("--scale expects a factor such as 0.5 or 1/255, not \"%s\"", argument);
    }
    bool is_used = false;
    for (const slot *input = ports->slots; input < ports->slots + ports->count; input++) {
        const char *input_name = onr_port_name(input->port);
        if (!input->tensor || !onr_type_is_floating(onr_port_type(input->port)) ||
            (name && strcmp(name, input_name) != 0)) {
            continue;
        }
        is_used = true;
        if (!succeeded(onr_dataset_set_scale(dataset, input_name, scale))) {
            return false;
        }
    }
    return is_used || refuse("--scale %s matches no floating-point input that was given; %s",
                             argument, ports_text(ports));
}

static void note_unscaled_bytes(const port_list *ports)
{
    for (const slot *input = ports->slots; input < ports->slots + ports->count; input++) {
        if (input->tensor && onr_tensor_type(input->tensor) == ONR_TYPE_UINT8 &&
            onr_type_is_floating(onr_port_type(input->port))) {
            note("%s: its bytes are taken as 0..255; if the model expects 0..1, add --scale 1/255",
                 input->path);
        }
    }
}

/* ---- Files ---- */

/* The library would find these faults too, but knows no file names. */
static bool check_length(const slot *file, const slot **first)
{
    if (onr_tensor_rank(file->tensor) == 0) {
        const onr_type type = onr_tensor_type(file->tensor);
        return refuse("%s is a %s, and samples must lie along a first axis", file->path,
                      onr_type_is_container(type) ? onr_type_name(type) : "scalar");
    }
    *first = *first ? *first : file;
    int64_t length = onr_tensor_shape(file->tensor)[0];
    int64_t expected = onr_tensor_shape((*first)->tensor)[0];
    if (length != expected) {
        return refuse("%s has %s, but %s has %s", file->path, count_text(length, "sample"),
                      (*first)->path, count_text(expected, "sample"));
    }
    return length > 0 || refuse("%s has no samples", file->path);
}

static bool fill_dataset(onr_dataset *dataset, const port_list *ports, const slot *target)
{
    const slot *first = NULL;
    for (const slot *input = ports->slots; input < ports->slots + ports->count; input++) {
        if (input->tensor && !(check_length(input, &first) &&
                               succeeded(onr_dataset_set_input(dataset, onr_port_name(input->port),
                                                               input->tensor)))) {
            return false;
        }
    }
    return !target->tensor || (check_length(target, &first) &&
                               succeeded(onr_dataset_set_target(dataset, target->tensor)));
}

static bool read_inputs(port_list *ports, const data_files *files)
{
    if (!arguments_place(ports, files->inputs, NULL)) {
        return false;
    }
    for (const slot *input = ports->slots; input < ports->slots + ports->count; input++) {
        if (input->path && !input->tensor) {
            return refuse("%s is no tensor file; training needs all the samples in one .npy, .npz, "
                          ".safetensors or IDX file",
                          input->path);
        }
    }
    return ports_check_filled(
        ports, text_format("; give the samples with %s [NAME=]FILE", files->input_flag));
}

static bool read_target(const data_files *files, const settings *asked, slot *target)
{
    if (chosen_loss(asked) == ONR_LOSS_OUTPUT) {
        return !files->target || refuse("--loss output takes no %s", files->target_flag);
    }
    if (!files->target) {
        return refuse("the loss needs %s FILE, with the right answer for each sample",
                      files->target_flag);
    }
    target->path = files->target;
    return tensor_file_read(files->target, &target->tensor);
}

static bool read_dataset(const data_files *files, const onr_model *model, const settings *asked,
                         onr_dataset **dataset)
{
    const text_list *scales = &asked->training.scales;
    port_list ports = model_inputs(model);
    slot target = {0};
    bool is_sound = read_inputs(&ports, files) && read_target(files, asked, &target) &&
                    succeeded(onr_dataset_create(dataset)) &&
                    fill_dataset(*dataset, &ports, &target);
    for (size_t index = 0; is_sound && index < scales->count; index++) {
        is_sound = apply_scale(*dataset, &ports, scales->items[index]);
    }
    if (is_sound && scales->count == 0) {
        note_unscaled_bytes(&ports);
    }
    onr_tensor_release(target.tensor);
    ports_release(&ports);
    return is_sound;
}

bool training_data_read(training_data *data, const onr_model *model, const settings *asked)
{
    const training_settings *training = &asked->training;
    const data_files samples = {"-i", &asked->inputs, "--target", training->target};
    const data_files held_out = {"--eval-input", &training->held_out_inputs, "--eval-target",
                                 training->held_out_target};
    bool has_held_out = held_out.inputs->count > 0 || held_out.target;
    return read_dataset(&samples, model, asked, &data->samples) &&
           (!has_held_out || read_dataset(&held_out, model, asked, &data->held_out));
}

void training_data_release(training_data *data)
{
    onr_dataset_release(data->samples);
    onr_dataset_release(data->held_out);
    *data = (training_data){0};
}
