#include "cli/train/targets.h"

#include <string.h>

#include "cli/elements.h"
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

/* One number for each sample is a vector, or a column if that is what it is compared with. */
static bool shape_single_targets(const target_reader *reader, slot *target)
{
    const settings *asked = reader->asked;
    const bool is_vector =
        takes_class_numbers(asked) ||
        (!asked->training.classes && onr_port_rank(onr_model_output(reader->model, 0)) == 1);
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
        words += cell && cell[strspn(cell, "0123456789+-.,eE ")];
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

bool targets_read(const target_reader *reader, slot *target)
{
    if (!csv_input_open(&(port_list){0}, text_list_join(&reader->asked->csv_words, " "), target)) {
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
