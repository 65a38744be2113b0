#include "cli/train/targets.h"

#include <math.h>
#include <string.h>

#include "cli/elements.h"
#include "cli/folders.h"
#include "cli/input/files/columns.h"
#include "cli/input/files/csv.h"
#include "cli/input/files/tensors.h"
#include "cli/input/labels.h"
#include "cli/input/reshaping.h"
#include "cli/messages.h"
#include "cli/train/classes.h"
#include "cli/train/setup.h"

static bool takes_class_numbers(const settings *asked)
{
    return chosen_loss(asked) == ONR_LOSS_CROSS_ENTROPY;
}

static const onr_port *compared_output(const target_reader *reader)
{
    const port_list outputs = model_outputs(reader->model);
    const slot *named = reader->output ? ports_find(&outputs, reader->output) : NULL;
    return named ? named->port : onr_model_output(reader->model, 0);
}

/* One number for each sample is a vector, or a column if that is what it is compared with. */
static bool shape_single_targets(const target_reader *reader, slot *target)
{
    const settings *asked = reader->asked;
    const bool is_vector =
        takes_class_numbers(asked) ||
        (!asked->training.classes && onr_port_rank(compared_output(reader)) == 1);
    const sizes shape = {is_vector ? 1 : 2, {onr_tensor_count(target->tensor), 1}};
    onr_tensor *given = target->tensor;
    target->tensor = NULL;
    const bool is_made = reshaped_copy(given, 0, &shape, &target->tensor);
    onr_tensor_release(given);
    return is_made;
}

/* NA is R's missing value, but it is also North America, and a list of the classes can say so. */
static bool check_none_missing(const slot *target, const text_list *names, const text_list *known)
{
    static const char *marks[] = {"", "NA", "<NA>", "#N/A", "NaN", "nan", "NULL"};
    for (size_t row = 0; target->csv && row < names->count; row++) {
        const char *name = names->items[row];
        if (text_list_has(&(text_list){marks, COUNT_OF(marks)}, name) &&
            !text_list_has(known, name)) {
            return refuse("%s: line %zu: sample %zu has no class%s", target->path,
                          onr_csv_row_line(target->csv, (int64_t)row), row + 1,
                          name[0] ? text_format("; if \"%s\" is one, list the classes in a file "
                                                "for --labels",
                                                name)
                                  : "");
        }
    }
    return true;
}

bool targets_from_names(const target_reader *reader, const text_list *given, slot *target)
{
    const settings *asked = reader->asked;
    text_list names = *given;
    text_list known = reader->classes->count > 0 || asked->training.classes
                          ? *reader->classes
                          : labels_of_model(reader->model);
    compose_names(&names);
    compose_names(&known);
    if (!check_none_missing(target, &names, &known)) {
        return false;
    }
    if (reader->classes->count == 0) {
        *reader->classes = classes_among(&names, &known);
    }
    if (!takes_class_numbers(asked) && !(is_binary(asked) && reader->classes->count == 2)) {
        return refuse("%s has %s, which --loss %s cannot take", target->path,
                      classes_text(reader->classes), asked->training.loss);
    }
    return (number_labels(&names, reader->classes, &target->tensor) ||
            refuse_within(target->path)) &&
           shape_single_targets(reader, target);
}

static bool read_names(const target_reader *reader, const onr_tensor *cells, slot *target)
{
    text_list names = {0};
    for (int64_t index = 0; index < onr_tensor_count(cells); index++) {
        const char *cell = element_string(cells, index).bytes;
        text_list_add(&names, text_format("%s", cell ? cell : ""));
    }
    return targets_from_names(reader, &names, target);
}

/* One stray word among numbers is a mistake to report, and not a reason to take them all as names.
 */
static bool are_mostly_words(const onr_tensor *cells)
{
    int64_t words = 0;
    for (int64_t index = 0; index < onr_tensor_count(cells); index++) {
        const char *cell = element_string(cells, index).bytes;
        words += is_word(cell);
    }
    return 2 * words > onr_tensor_count(cells);
}

static bool read_numbers(const target_reader *reader, bool is_single, slot *target)
{
    const bool are_classes = is_single && takes_class_numbers(reader->asked);
    const bool are_tokens = chosen_loss(reader->asked) == ONR_LOSS_CAUSAL_LM;
    if (!csv_input_read_cells(target, are_classes || are_tokens ? ONR_TYPE_INT64 : ONR_TYPE_FLOAT32,
                              &target->tensor)) {
        return are_classes &&
               refuse("%s; cross-entropy takes class numbers or names, and --loss mse any number",
                      failure_message());
    }
    return !is_single || shape_single_targets(reader, target);
}

static bool read_columns(const target_reader *reader, slot *target)
{
    onr_tensor *cells = NULL;
    if (!csv_input_read_cells(target, ONR_TYPE_STRING, &cells)) {
        return false;
    }
    const bool is_single = onr_tensor_shape(cells)[1] == 1;
    const bool has_classes = takes_class_numbers(reader->asked) || is_binary(reader->asked);
    const bool is_read = is_single && has_classes && are_mostly_words(cells)
                             ? read_names(reader, cells, target)
                             : read_numbers(reader, is_single, target);
    onr_tensor_release(cells);
    return is_read;
}

/* ---- JSON ---- */

static bool read_json_names(const target_reader *reader, const char *field, slot *target)
{
    const record_file *file = reader->texts;
    text_list names = {0};
    for (size_t index = 0; index < json_array_size(file->records); index++) {
        json_t *value = NULL;
        if (!records_get(file, index, field, &value)) {
            return false;
        }
        if (!json_is_string(value)) {
            return records_refuse(file, index, "has a label that is not a name, as the first is");
        }
        text_list_add(&names, text_format("%s", json_string_value(value)));
    }
    return targets_from_names(reader, &names, target);
}

static bool read_json_row(const json_t *value, onr_tensor *numbers, int64_t row)
{
    const int64_t width = onr_tensor_shape(numbers)[1];
    void *elements = onr_tensor_mutable_data(numbers);
    bool is_valid = (json_is_array(value) ? (int64_t)json_array_size(value) : 1) == width;
    for (int64_t column = 0; is_valid && column < width; column++) {
        const json_t *item = json_is_array(value) ? json_array_get(value, (size_t)column) : value;
        const double number = json_is_true(item) ? 1 : json_number_value(item);
        is_valid = json_is_number(item) || json_is_boolean(item);
        if (onr_tensor_type(numbers) == ONR_TYPE_FLOAT32) {
            ((float *)elements)[row * width + column] = (float)number;
        } else {
            is_valid &= number == floor(number) && fabs(number) <= INT32_MAX;
            ((int64_t *)elements)[row * width + column] = is_valid ? (int64_t)number : 0;
        }
    }
    return is_valid;
}

static bool read_json_field(const target_reader *reader, const char *name, slot *target)
{
    const record_file *file = reader->texts;
    const char *field = records_find_field(file, name);
    json_t *value = NULL;
    if (!records_get(file, 0, field ? field : name, &value)) {
        return false;
    }
    if (json_is_string(value)) {
        return read_json_names(reader, field, target);
    }
    const bool is_single = !json_is_array(value);
    const bool are_classes = is_single && takes_class_numbers(reader->asked);
    const int64_t shape[] = {(int64_t)json_array_size(file->records),
                             is_single ? 1 : (int64_t)json_array_size(value)};
    bool is_read = succeeded(onr_tensor_create(are_classes ? ONR_TYPE_INT64 : ONR_TYPE_FLOAT32, 2,
                                               shape, &target->tensor));
    for (size_t index = 0; is_read && index < (size_t)shape[0]; index++) {
        is_read =
            records_get(file, index, field, &value) &&
            (read_json_row(value, target->tensor, (int64_t)index) ||
             records_refuse(file, index,
                            are_classes
                                ? "has a label that is no class number; --loss mse takes any number"
                                : "has a target with other numbers than the first's"));
    }
    return is_read && (!is_single || shape_single_targets(reader, target));
}

/* ---- Any kind ---- */

static bool read_masks(const target_reader *reader, slot *target)
{
    if (!reader->images->path) {
        return refuse("%s is a folder of masks, so the input must be a folder of images",
                      target->path);
    }
    if (!masks_read(target->path, reader->images, &target->tensor)) {
        return false;
    }
    if (takes_class_numbers(reader->asked)) {
        return true;
    }
    /* Other losses compare them with one channel. */
    onr_tensor *masks = target->tensor;
    const int64_t *own = onr_tensor_shape(masks);
    target->tensor = NULL;
    const bool is_made =
        reshaped_copy(masks, 0, &(sizes){4, {own[0], 1, own[1], own[2]}}, &target->tensor);
    onr_tensor_release(masks);
    return is_made;
}

bool targets_read(const target_reader *reader, slot *target)
{
    if (is_folder(target->path)) {
        return read_masks(reader, target);
    }
    const char *field = NULL;
    const bool is_with_texts =
        is_same_file(split_part_name(target->path, &field), reader->texts->path);
    if (is_with_texts && field && !reader->texts->dialect) {
        return read_json_field(reader, field, target);
    }
    const char *dialect =
        is_with_texts ? reader->texts->dialect : text_list_join(&reader->asked->csv_words, " ");
    if (!csv_input_open(&(port_list){0}, dialect, target)) {
        return false;
    }
    if (target->csv) {
        return read_columns(reader, target);
    }
    if (!tensor_file_read(target->path, &target->tensor)) {
        return false;
    }
    if (onr_tensor_type(target->tensor) != ONR_TYPE_STRING ||
        onr_tensor_rank(target->tensor) != 1) {
        return true;
    }
    onr_tensor *names = target->tensor;
    target->tensor = NULL;
    const bool is_read = read_names(reader, names, target);
    onr_tensor_release(names);
    return is_read;
}
