#include "cli/input/labels.h"

#include <string.h>

#include "cli/folders.h"
#include "cli/job.h"
#include "cli/messages.h"
#include "cli/output/report.h"
#include "cli/unicode.h"
#include "cli/validate/case_files.h"

static char *trim(char *line, const char *blanks)
{
    line += strspn(line, " \t");
    for (size_t length = strlen(line); length > 0 && strchr(blanks, line[length - 1]); length--) {
        line[length - 1] = '\0';
    }
    return line;
}

/* `padding` is what is taken off the end of each. */
static text_list split_lines(char *text, const char *padding)
{
    text_list lines = {0};
    while (text) {
        text_list_add(&lines, trim(strsep(&text, "\n"), padding));
    }
    while (lines.count > 0 && !lines.items[lines.count - 1][0]) {
        lines.count--;
    }
    return lines;
}

/* ---- Text and CSV ---- */

static const char *unquote(const char *cell)
{
    const size_t length = strlen(cell);
    if (length < 2 || cell[0] != '"' || cell[length - 1] != '"') {
        return cell;
    }
    char *plain = scratch_allocate(length, 1);
    for (size_t from = 1, to = 0; from + 1 < length; from++) {
        plain[to++] = cell[from];
        from += cell[from] == '"' && cell[from + 1] == '"';
    }
    return plain;
}

/* What follows "NUMBER," or the like, or NULL. */
static const char *after_number(const char *line, size_t number)
{
    const char *digits = text_format(line[0] == '"' ? "\"%zu\"" : "%zu", number);
    const size_t length = strlen(digits);
    if (strncmp(line, digits, length) != 0 || !line[length] || !strchr(",;:\t", line[length])) {
        return NULL;
    }
    return line + length + 1 + strspn(line + length + 1, " ");
}

/* Lines that count the classes from 0 say where each belongs, so the lines above them can only be
 * titles, and blank ones mean nothing. */
static bool take_numbered(text_list *labels)
{
    text_list named = {0};
    for (size_t index = 0; index < labels->count; index++) {
        const char *line = labels->items[index];
        const char *label = after_number(line, named.count);
        if (label) {
            text_list_add(&named, unquote(label));
        } else if (named.count > 0 && line[0]) {
            return false;
        }
    }
    *labels = named.count > 1 ? named : *labels;
    return named.count > 1;
}

static bool parse_lines(char *text, bool is_csv, text_list *labels)
{
    const size_t hint = strncmp(text, "sep=", 4) == 0 && text[4] && text[5] == '\n' ? 6 : 0;
    *labels = split_lines(text + hint, is_csv ? " \t,;" : " \t");
    for (size_t index = 0; index < labels->count; index++) {
        if (!is_utf8(labels->items[index])) {
            return refuse("line %zu is not UTF-8; save the file in that encoding", index + 1);
        }
    }
    for (size_t index = take_numbered(labels) ? labels->count : 0; index < labels->count; index++) {
        labels->items[index] = unquote(labels->items[index]);
    }
    return true;
}

/* ---- JSON ---- */

static bool take_json(const json_t *root, text_list *labels)
{
    const json_t *list = json_object_get(root, "id2label");
    list = list ? list : root;
    const size_t count = json_is_array(list) ? json_array_size(list) : json_object_size(list);
    for (size_t index = 0; index < count; index++) {
        const json_t *label = json_is_array(list)
                                  ? json_array_get(list, index)
                                  : json_object_get(list, text_format("%zu", index));
        if (!json_is_string(label)) {
            return refuse("class %zu has no name; expected a list of names, or an object from "
                          "numbers to names such as id2label",
                          index);
        }
        text_list_add(labels, text_format("%s", json_string_value(label)));
    }
    return true;
}

static bool parse_json(const char *text, text_list *labels)
{
    json_t *root = NULL;
    *labels = (text_list){0};
    const bool is_taken = report_parse(text, &root) && take_json(root, labels);
    json_decref(root);
    return is_taken;
}

bool labels_read(const char *path, text_list *labels)
{
    char *text = NULL;
    if (!case_files_load_text(path, &text)) {
        return false;
    }
    const bool is_csv = has_extension(path, ".csv") || has_extension(path, ".tsv");
    const bool is_parsed =
        has_extension(path, ".json") ? parse_json(text, labels) : parse_lines(text, is_csv, labels);
    return (is_parsed && (labels->count > 0 || refuse("it has no labels"))) || refuse_within(path);
}

text_list labels_of_model(const onr_model *model)
{
    const char *names = model_metadata(model, "labels");
    return names ? split_lines(text_format("%s", names), " \t\r") : (text_list){0};
}
