#include "cli/train/text_data.h"

#include <string.h>

#include "cli/folders.h"
#include "cli/input/files/columns.h"
#include "cli/input/files/tensors.h"
#include "cli/input/texts.h"
#include "cli/messages.h"
#include "cli/train/setup.h"

/* ---- Choosing the fields ---- */

/* The usual names, in the order in which they are looked for. */
static const char *const usual_fields[][2] = {
    {"messages"},
    {"prompt", "completion"},
    {"anchor", "positive"},
    {"query", "positive"},
    {"sentence1", "sentence2"},
    {"premise", "hypothesis"},
    {"text", "text_pair"},
    {"text"},
    {"sentence"},
};

static const char *const label_fields[] = {"label", "labels"};

static bool takes_tokens(const onr_model *model, const settings *asked)
{
    bool takes = asked->text.tokenizer_path != NULL;
    for (size_t index = 0; index < onr_model_input_count(model); index++) {
        const onr_port *port = onr_model_input(model, index);
        const onr_type type = onr_port_type(port);
        takes |= (type == ONR_TYPE_INT64 || type == ONR_TYPE_INT32) &&
                 (strstr(onr_port_name(port), "ids") || strstr(onr_port_name(port), "token"));
    }
    return takes;
}

static bool is_mostly_words(const record_file *file, const char *field)
{
    size_t words = 0;
    for (size_t index = 0; index < json_array_size(file->records); index++) {
        const char *cell =
            json_string_value(json_object_get(json_array_get(file->records, index), field));
        words += is_word(cell);
    }
    return 2 * words > json_array_size(file->records);
}

const char *text_data_label(const text_data *texts)
{
    for (size_t index = 0; index < COUNT_OF(label_fields); index++) {
        const char *field = records_find_field(&texts->file, label_fields[index]);
        if (field && !text_list_has(&texts->fields, field)) {
            return field;
        }
    }
    return NULL;
}

static bool find_all(const record_file *file, const char *const *names, size_t count,
                     text_list *fields)
{
    *fields = (text_list){0};
    for (size_t index = 0; index < count && names[index]; index++) {
        const char *field = records_find_field(file, names[index]);
        if (!field) {
            *fields = (text_list){0};
            return false;
        }
        text_list_add(fields, field);
    }
    return true;
}

static void find_usual_fields(text_data *texts, const text_list *targets)
{
    const record_file *file = &texts->file;
    for (size_t index = 0; index < COUNT_OF(usual_fields); index++) {
        if (find_all(file, usual_fields[index], 2, &texts->fields)) {
            return;
        }
    }
    text_list taken = {0};
    for (size_t index = 0; index < targets->count; index++) {
        const char *field = records_find_field(file, targets->items[index]);
        text_list_add(&taken, field ? field : "");
    }
    const char *label = text_data_label(texts);
    text_list_add(&taken, label ? label : "");
    for (size_t index = 0; index < file->fields.count; index++) {
        const char *field = file->fields.items[index];
        if (!text_list_has(&taken, field) && is_mostly_words(file, field)) {
            text_list_add(&texts->fields, field);
        }
    }
}

static text_list split_names(const char *chosen)
{
    text_list names = {0};
    for (char *rest = chosen ? text_format("%s", chosen) : NULL; rest;) {
        text_list_add(&names, strsep(&rest, ","));
    }
    return names;
}

static text_list header_names(const char *chosen, const text_list *targets)
{
    text_list names = split_names(chosen);
    for (size_t index = 0; index < COUNT_OF(usual_fields); index++) {
        text_list_add(&names, usual_fields[index][0]);
    }
    for (size_t index = 0; index < COUNT_OF(label_fields); index++) {
        text_list_add(&names, label_fields[index]);
    }
    for (size_t index = 0; index < targets->count; index++) {
        text_list_add(&names, targets->items[index]);
    }
    return names;
}

bool text_data_open(text_data *texts, const char *argument, const onr_model *model,
                    const settings *asked, const text_list *targets)
{
    const char *chosen = NULL;
    const char *path = split_part_name(argument, &chosen);
    const bool is_json = names_json(path);
    const bool names_input = strchr(path, '=') && !path_is_taken(path);
    if (!is_json && !(names_csv(path) && !names_input && takes_tokens(model, asked))) {
        return true;
    }
    const text_list names = split_names(chosen);
    const text_list usual = header_names(chosen, targets);
    record_file *file = &texts->file;
    if (!(is_json ? records_read_json(path, file)
                  : records_read_csv(path, text_list_join(&asked->csv_words, " "), &usual, file))) {
        return false;
    }
    if (chosen) {
        (void)find_all(file, names.items, names.count, &texts->fields);
    } else {
        find_usual_fields(texts, targets);
    }
    /* A CSV file may have the tokens themselves. */
    if (!is_json && (texts->fields.count == 0 ||
                     !json_object_get(json_array_get(file->records, 0), texts->fields.items[0]))) {
        text_data_release(texts);
        return true;
    }
    return texts->fields.count == 1 || texts->fields.count == 2 ||
           refuse("%s has the fields %s; name the one or two that are the texts, as in %s:A,B",
                  path, names_text(&file->fields), path);
}

void text_data_release(text_data *texts)
{
    records_release(&texts->file);
    *texts = (text_data){0};
}

static bool has_conversations(const text_data *texts)
{
    return json_is_array(
        json_object_get(json_array_get(texts->file.records, 0), texts->fields.items[0]));
}

bool text_data_suits_language_model(const text_data *texts, const onr_model *model)
{
    bool suits = has_conversations(texts);
    for (size_t index = 0; index < onr_model_output_count(model); index++) {
        const onr_port *output = onr_model_output(model, index);
        suits |= onr_port_rank(output) == 3 && strcmp(onr_port_name(output), "logits") == 0;
    }
    return suits;
}

/* ---- Tokenizing ---- */

static bool read_field(const record_file *file, const char *field, onr_string **strings)
{
    *strings = scratch_allocate(json_array_size(file->records), sizeof **strings);
    for (size_t index = 0; index < json_array_size(file->records); index++) {
        json_t *value = NULL;
        if (!records_get(file, index, field, &value)) {
            return false;
        }
        if (!json_is_string(value)) {
            return records_refuse(file, index, text_format("has a \"%s\" that is not text", field));
        }
        (*strings)[index] = (onr_string){json_string_value(value), json_string_length(value)};
    }
    return true;
}

typedef struct conversations {
    onr_message *messages;
    size_t count;
    size_t *lengths;
} conversations;

/* A text stands for one turn of this role. */
static bool add_turns(conversations *all, const record_file *file, size_t index, const char *field,
                      const char *role)
{
    json_t *turns = NULL;
    if (!records_get(file, index, field, &turns)) {
        return false;
    }
    for (size_t turn = 0; turn < (json_is_array(turns) ? json_array_size(turns) : 1); turn++) {
        onr_message message = {role, json_string_value(turns)};
        if (!message.content && json_unpack(json_array_get(turns, turn), "{ss ss}", "role",
                                            &message.role, "content", &message.content) != 0) {
            return records_refuse(file, index,
                                  "has a message without a \"role\" and a \"content\"");
        }
        all->messages = scratch_extend(all->messages, all->count, sizeof message);
        all->messages[all->count++] = message;
        all->lengths[index]++;
    }
    return true;
}

static bool fill_chats(const text_data *texts, onr_text_model *model, onr_dataset *dataset)
{
    const size_t count = json_array_size(texts->file.records);
    conversations all = {.lengths = scratch_allocate(count, sizeof(size_t))};
    for (size_t index = 0; index < count; index++) {
        for (size_t field = 0; field < texts->fields.count; field++) {
            if (!add_turns(&all, &texts->file, index, texts->fields.items[field],
                           field == 0 ? "user" : "assistant")) {
                return false;
            }
        }
    }
    return succeeded(onr_dataset_set_chats(dataset, model, all.messages, all.lengths, count)) ||
           refuse_within(texts->file.path);
}

static bool fill_texts(const text_data *texts, onr_text_task task, onr_text_model *model,
                       onr_dataset *dataset)
{
    onr_string *strings[2] = {0};
    for (size_t field = 0; field < texts->fields.count; field++) {
        if (!read_field(&texts->file, texts->fields.items[field], &strings[field])) {
            return false;
        }
    }
    return succeeded(onr_dataset_set_texts(dataset, model, task, strings[0], strings[1],
                                           json_array_size(texts->file.records))) ||
           refuse_within(texts->file.path);
}

bool text_data_fill(const text_data *texts, const job *work, const settings *asked,
                    onr_dataset *dataset)
{
    const onr_loss loss = chosen_loss(asked);
    const onr_text_task task = loss == ONR_LOSS_CAUSAL_LM     ? ONR_TEXT_TASK_COMPLETION
                               : loss == ONR_LOSS_CONTRASTIVE ? ONR_TEXT_TASK_MATCHING
                                                              : ONR_TEXT_TASK_LABELLED;
    const bool is_chat = asked->generation.is_chat || has_conversations(texts);
    if (is_chat && task != ONR_TEXT_TASK_COMPLETION) {
        return refuse("conversations need --loss causal-lm");
    }
    note("%s: the text%s in %s", texts->file.path, texts->fields.count > 1 ? "s are" : " is",
         text_list_join(&texts->fields, " and "));
    onr_text_model *model = NULL;
    const bool is_filled =
        text_model_open(work, asked, &model) &&
        (is_chat ? fill_chats(texts, model, dataset) : fill_texts(texts, task, model, dataset));
    if (is_filled) {
        note_truncation(model, onr_text_model_get_facts(model)->truncated_count);
    }
    onr_text_model_release(model);
    return is_filled;
}
