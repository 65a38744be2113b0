#include "cli/train/data.h"

#include <string.h>

#include "cli/folders.h"
#include "cli/input/arguments.h"
#include "cli/input/files/columns.h"
#include "cli/input/files/csv.h"
#include "cli/input/files/images.h"
#include "cli/input/files/standard_input.h"
#include "cli/input/files/tensors.h"
#include "cli/input/labels.h"
#include "cli/input/preprocessing.h"
#include "cli/messages.h"
#include "cli/output/display.h"
#include "cli/train/classes.h"
#include "cli/train/setup.h"
#include "cli/train/targets.h"
#include "cli/train/text_data.h"

/* One data set while it is read, with the flags that name its files. */
typedef struct data_files {
    const char *input_flag;
    const text_list *inputs;
    const char *target_flag;
    slot target;

    const job *work;
    settings *asked; /* Texts may settle the loss. */
    training_data *data;
    target_reader reader;
    text_list *columns; /* For each input, those of the training's CSV file, once that is read. */
    port_list ports;
    slot *folder; /* The input whose tensor is the paths of images. */
    image_folder images;
    text_data texts;
} data_files;

/* ---- Scales ---- */

static bool scale_input(onr_dataset *dataset, const slot *input)
{
    double scale = 0;
    if (!preprocessing_scale_of_tensor(input, &scale)) {
        return false;
    }
    if (scale == 0 && onr_tensor_type(input->tensor) == ONR_TYPE_UINT8 &&
        onr_type_is_floating(onr_port_type(input->port))) {
        note("%s: its uint8 values are taken as 0..255; if the model expects 0..1, add --scale "
             "1/255",
             input->path);
    }
    return scale == 0 ||
           succeeded(onr_dataset_set_scale(dataset, onr_port_name(input->port), scale));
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

static bool make_string_vector(const text_list *texts, onr_tensor **tensor)
{
    bool is_made =
        succeeded(onr_tensor_create(ONR_TYPE_STRING, 1, &(int64_t){(int64_t)texts->count}, tensor));
    for (size_t index = 0; is_made && index < texts->count; index++) {
        const char *text = texts->items[index];
        is_made = succeeded(onr_tensor_set_string(*tensor, (int64_t)index, text, strlen(text)));
    }
    return is_made;
}

static bool name_columns(onr_dataset *dataset, const slot *input)
{
    onr_tensor *names = NULL;
    const bool is_named =
        input->columns.count == 0 ||
        (make_string_vector(&input->columns, &names) &&
         succeeded(onr_dataset_set_columns(dataset, onr_port_name(input->port), names)));
    onr_tensor_release(names);
    return is_named;
}

static bool add_input(onr_dataset *dataset, const data_files *files, const slot *input)
{
    const char *name = onr_port_name(input->port);
    if (input == files->folder) {
        return succeeded(
            onr_dataset_set_pictures(dataset, name, input->tensor, &files->images.recipe));
    }
    return succeeded(onr_dataset_set_input(dataset, name, input->tensor)) &&
           name_columns(dataset, input) && scale_input(dataset, input);
}

static bool fill_dataset(onr_dataset *dataset, const data_files *files)
{
    const slot *first = NULL;
    for (const slot *input = files->ports.slots; input < files->ports.slots + files->ports.count;
         input++) {
        if (input->tensor && !(check_length(input, &first) && add_input(dataset, files, input))) {
            return false;
        }
    }
    const slot *target = &files->target;
    return !target->tensor || (check_length(target, &first) &&
                               succeeded(onr_dataset_set_target(dataset, target->tensor)));
}

/* ---- Folders of images ---- */

static bool read_folder(data_files *files, slot *input)
{
    const settings *asked = files->reader.asked;
    if (files->folder) {
        return refuse("%s is a second folder of images, and training takes one", input->path);
    }
    files->folder = input;
    text_list images = {0};
    text_list labels = {0};
    const bool has_classes = !files->target.path && chosen_loss(asked) != ONR_LOSS_OUTPUT;
    if (!(has_classes ? list_class_folders(input->path, &images, &labels)
                      : list_files_below(input->path, is_image, &images))) {
        return false;
    }
    files->images.path = input->path;
    files->images.files = images;
    files->target.path = has_classes ? input->path : files->target.path;
    return (image_make_recipe(input, &asked->images, &files->images.recipe) ||
            refuse_within(input->path)) &&
           make_string_vector(&images, &input->tensor) &&
           (!has_classes || targets_from_names(&files->reader, &labels, &files->target));
}

/* ---- A data set ---- */

/* The file of NAME=FILE:PART. */
static const char *file_of(const char *argument)
{
    const char *part = NULL;
    const char *sign = strchr(argument, '=');
    return split_part_name(sign && !names_tensor_file(argument) ? sign + 1 : argument, &part);
}

/* A target that is no file may be a column or an array of the first input's file. */
static const char *complete_target(const char *target, const text_list *inputs)
{
    const char *file = inputs->count > 0 ? file_of(inputs->items[0]) : "";
    const bool is_part = target && !names_tensor_file(target) && !strpbrk(target, "/:") &&
                         !names_csv(target) && !has_extension(target, ".npy") &&
                         (names_csv(file) || names_bundle(file) || names_json(file));
    return is_part ? text_format("%s:%s", file, target) : target;
}

/* The columns, fields or arrays of the first input's file that are targets. */
static text_list target_parts(const data_files *files)
{
    const loss_plan *losses = &files->data->losses;
    text_list parts = {0};
    for (size_t index = 0; files->inputs->count > 0 && index <= losses->added_count; index++) {
        const char *target = index == 0
                                 ? files->target.path
                                 : complete_target(losses->added[index - 1].target, files->inputs);
        const char *part = NULL;
        if (target &&
            is_same_file(split_part_name(target, &part), file_of(files->inputs->items[0])) &&
            part) {
            text_list_add(&parts, part);
        }
    }
    return parts;
}

/* Validation columns are matched with the training data's, as those are with the model's. */
static bool read_csv(const data_files *files, slot *input)
{
    text_list *trained = &files->columns[input - files->ports.slots];
    input->prepared->columns = trained->count > 0 ? *trained : input->prepared->columns;
    const text_list parts = target_parts(files);
    const bool is_read = csv_input_read_samples(
        input, parts.count > 0 ? text_format("%s:%s", file_of(files->inputs->items[0]),
                                             text_list_join(&parts, ","))
                               : files->target.path);
    *trained = input->columns;
    return is_read;
}

/* The library fills a decoder's cache, and what goes with it. */
static bool lacks_cache(const port_list *ports)
{
    bool lacks = false;
    bool has_any = false;
    for (const slot *input = ports->slots; input < ports->slots + ports->count; input++) {
        const char *name = onr_port_name(input->port);
        lacks |= !input->tensor && (strstr(name, "past") || strstr(name, "cache"));
        has_any |= input->tensor != NULL;
    }
    return lacks && has_any;
}

static bool read_inputs(data_files *files)
{
    port_list *ports = &files->ports;
    bool is_valid =
        arguments_place(ports, files->inputs,
                        text_list_join(&files->reader.asked->csv_words, " ")) &&
        preprocessing_attach(ports, files->reader.model, &files->reader.asked->training.scales);
    for (slot *input = ports->slots; is_valid && input < ports->slots + ports->count; input++) {
        if (!input->path || input->tensor) {
            continue;
        }
        if (input->csv) {
            is_valid = read_csv(files, input);
        } else if (is_folder(input->path)) {
            is_valid = read_folder(files, input);
        } else {
            return refuse("%s is no tensor file; training needs all the samples in one .npy, .npz, "
                          ".safetensors, IDX or CSV file, or in a folder of images",
                          input->path);
        }
    }
    return is_valid &&
           (lacks_cache(ports) ||
            ports_check_filled(
                ports, text_format("; give the samples with %s [NAME=]FILE", files->input_flag)));
}

/* As in Transformers, whose data sets use a "labels" array to mask tokens out of the loss. */
static const char *find_labels_array(const port_list *ports)
{
    static const char array[] = "labels";
    const char *found = NULL;
    for (const slot *input = ports->slots; !found && input < ports->slots + ports->count; input++) {
        const char *part = NULL;
        const char *path = input->path ? split_part_name(input->path, &part) : NULL;
        onr_bundle *bundle = NULL;
        if (part && !input->csv && onr_bundle_load(path, &bundle) == ONR_OK) {
            for (size_t index = 0; index < onr_bundle_count(bundle); index++) {
                const bool is_it = strcmp(onr_bundle_name(bundle, index), array) == 0;
                found = is_it ? text_format("%s:%s", path, array) : found;
            }
        }
        onr_bundle_release(bundle);
    }
    return found;
}

/* A causal language model's target is usually its own input tokens. */
static void take_tokens_as_target(data_files *files)
{
    for (const slot *input = files->ports.slots; input < files->ports.slots + files->ports.count;
         input++) {
        if (input->tensor &&
            (files->ports.count == 1 || strcmp(onr_port_name(input->port), "input_ids") == 0)) {
            files->target = (slot){.path = input->path, .tensor = onr_tensor_retain(input->tensor)};
            return;
        }
    }
}

static bool read_target(data_files *files)
{
    const onr_loss loss = chosen_loss(files->reader.asked);
    const bool has_texts = files->texts.fields.count > 0;
    if (loss == ONR_LOSS_CONTRASTIVE && !has_texts) {
        return refuse("--loss contrastive needs a CSV or JSON Lines file with pairs of texts");
    }
    if (loss == ONR_LOSS_OUTPUT || loss == ONR_LOSS_CONTRASTIVE ||
        (loss == ONR_LOSS_CAUSAL_LM && has_texts)) {
        return !files->target.path ||
               refuse("--loss %s takes no %s%s", files->asked->training.loss, files->target_flag,
                      loss == ONR_LOSS_CAUSAL_LM
                          ? "; name the prompts and completions as in -i FILE:A,B"
                          : "");
    }
    if (loss == ONR_LOSS_CAUSAL_LM && !files->target.path) {
        files->target.path = find_labels_array(&files->ports);
        if (files->target.path) {
            note("%s is the target", files->target.path);
        } else {
            take_tokens_as_target(files);
        }
    }
    if (!files->target.path && has_texts) {
        return refuse("the loss needs %s FIELD%s; %s has the fields %s", files->target_flag,
                      files->texts.fields.count == 2 ? ", unless it is --loss contrastive" : "",
                      files->texts.file.path, names_text(&files->texts.file.fields));
    }
    if (!files->target.path) {
        return refuse("the loss needs %s FILE, with the label or target of each sample",
                      files->target_flag);
    }
    return files->target.tensor || targets_read(&files->reader, &files->target);
}

static bool read_texts(data_files *files)
{
    settings *asked = files->asked;
    const text_list targets = target_parts(files);
    if (files->inputs->count == 1 && !text_data_open(&files->texts, files->inputs->items[0],
                                                     files->work->model, asked, &targets)) {
        return false;
    }
    if (files->texts.fields.count == 0) {
        return !(asked->generation.is_chat || asked->text.max_length ||
                 asked->text.tokenizer_path) ||
               refuse("the flags for text need a CSV or JSON Lines file of it after %s",
                      files->input_flag);
    }
    const char *label = text_data_label(&files->texts);
    const bool takes_target = chosen_loss(asked) < ONR_LOSS_OUTPUT;
    if (!files->target.path && takes_target && label) {
        files->target.path = text_format("%s:%s", files->texts.file.path, label);
    }
    if (!files->target.path && !asked->training.loss && !asked->training.classes &&
        text_data_suits_language_model(&files->texts, files->work->model)) {
        asked->training.loss = "causal-lm";
    }
    return true;
}

static bool read_added_target(const data_files *files, added_loss *added, onr_dataset *dataset)
{
    slot target = {.path = complete_target(added->target, files->inputs)};
    if (target.path == added->target && files->inputs != &files->asked->inputs) {
        return refuse("with --eval-input, the target of --add-loss must be a column or an array of "
                      "the input's file; or use --split");
    }
    settings own = *files->asked;
    own.training.loss = added->loss;
    own.training.classes = 0;
    target_reader reader = files->reader;
    reader.asked = &own;
    reader.classes = &added->classes;
    reader.output = added->output;
    const bool had_names = added->classes.count > 0;
    const bool is_read =
        targets_read(&reader, &target) &&
        succeeded(onr_dataset_set_named_target(dataset, added->argument, target.tensor));
    if (is_read && !had_names && added->classes.count > 0) {
        note("%s has %s", added->output, classes_text(&added->classes));
    }
    slot_release(&target);
    return is_read;
}

/* 0 unless the flags, the names or the model's declaration say. */
static int64_t count_classes(const data_files *files)
{
    const onr_port *output = onr_model_output(files->work->model, 0);
    const int rank = files->asked->outputs.count == 0 ? onr_port_rank(output) : 0;
    const int64_t declared = rank < 2 ? 0 : onr_port_size(output, rank == 3 ? 2 : 1);
    const int64_t named = (int64_t)files->data->classes.count;
    return files->asked->training.classes ? files->asked->training.classes
           : named > 0                    ? named
           : declared > 0                 ? declared
                                          : 0;
}

/* What the training data alone decides. */
static bool describe_data(const data_files *files)
{
    training_data *data = files->data;
    data->loss = files->asked->training.loss;
    data->has_masks =
        files->folder && files->target.tensor && onr_tensor_rank(files->target.tensor) > 2;
    for (const slot *input = files->ports.slots; input < files->ports.slots + files->ports.count;
         input++) {
        if (input->tensor && input != files->folder && onr_port_rank(input->port) == 2 &&
            onr_type_is_floating(onr_port_type(input->port))) {
            text_list_add(&data->tables, text_format("%s", onr_port_name(input->port)));
        }
    }
    return losses_balance(files->asked, files->target.tensor, count_classes(files), &data->losses);
}

static bool read_dataset(data_files *files, onr_dataset **dataset)
{
    const text_list *outputs = &files->asked->outputs;
    files->reader =
        (target_reader){files->asked,          files->work->model,
                        &files->data->classes, outputs->count > 0 ? outputs->items[0] : NULL,
                        &files->images,        &files->texts.file};
    files->ports = model_inputs(files->reader.model);
    files->ports.holds_samples = true;
    bool is_valid = read_texts(files);
    const bool has_texts = files->texts.fields.count > 0;
    is_valid = is_valid && (has_texts || read_inputs(files)) && read_target(files) &&
               succeeded(onr_dataset_create(dataset)) && fill_dataset(*dataset, files) &&
               (!has_texts || text_data_fill(&files->texts, files->work, files->asked, *dataset));
    const loss_plan *losses = &files->data->losses;
    for (size_t index = 0; is_valid && index < losses->added_count; index++) {
        is_valid = !losses->added[index].target ||
                   read_added_target(files, &losses->added[index], *dataset);
    }
    is_valid = is_valid && (dataset != &files->data->samples || describe_data(files));
    text_data_release(&files->texts);
    slot_release(&files->target);
    ports_release(&files->ports);
    return is_valid;
}

/* ---- Both ---- */

/* If the training targets are a part of their input's file, so are the validation targets. */
static const char *validation_target(const settings *asked)
{
    const training_settings *training = &asked->training;
    const char *target = complete_target(training->target, &asked->inputs);
    const char *part = NULL;
    if (training->validation_target || !target || asked->inputs.count == 0 ||
        training->validation_inputs.count == 0 ||
        strcmp(split_part_name(target, &part), file_of(asked->inputs.items[0])) != 0 || !part) {
        return complete_target(training->validation_target, &training->validation_inputs);
    }
    return text_format("%s:%s", file_of(training->validation_inputs.items[0]), part);
}

static bool read_validation_data(const data_files *first)
{
    training_data *data = first->data;
    const training_settings *training = &first->asked->training;
    if (training->split > 0) {
        return succeeded(onr_dataset_split(data->samples, training->split,
                                           (uint64_t)first->asked->seed, &data->validation)) ||
               refuse_within("--split");
    }
    if (!has_validation_data(training)) {
        return true;
    }
    /* Names would get numbers of their own, which need not be those of the training labels. */
    const bool had_names = data->classes.count > 0;
    data_files files = {"--eval-input",      &training->validation_inputs,
                        "--eval-target",     .target.path = validation_target(first->asked),
                        .work = first->work, .asked = first->asked,
                        .data = data,        .columns = first->columns};
    return read_dataset(&files, &data->validation) &&
           (had_names || data->classes.count == 0 ||
            refuse(
                "the validation classes have names and the training's have numbers; give --labels "
                "FILE"));
}

static bool read_both(training_data *data, const job *work, settings *asked)
{
    data_files files = {
        "-i",
        &asked->inputs,
        "--target",
        .target.path = complete_target(asked->training.target, &asked->inputs),
        .work = work,
        .asked = asked,
        .data = data,
        .columns = scratch_allocate(onr_model_input_count(work->model), sizeof(text_list))};
    if (asked->labels_path && !labels_read(asked->labels_path, &data->classes)) {
        return false;
    }
    compose_names(&data->classes);
    if (!read_dataset(&files, &data->samples)) {
        return false;
    }
    if (!files.folder && has_image_flags(&asked->images)) {
        return refuse("the flags for images need a folder of them after -i");
    }
    if (data->classes.count > 0) {
        note("the data has %s", classes_text(&data->classes));
    }
    return read_validation_data(&files);
}

bool training_data_read(training_data *data, const job *work, const settings *asked)
{
    settings resolved = *asked;
    return losses_parse(asked, &data->losses) && standard_input_take(&resolved) &&
           read_both(data, work, &resolved);
}

void training_data_release(training_data *data)
{
    onr_dataset_release(data->samples);
    onr_dataset_release(data->validation);
    *data = (training_data){0};
}
