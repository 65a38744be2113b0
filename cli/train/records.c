#include "cli/train/records.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/elements.h"
#include "cli/folders.h"
#include "cli/input/files/columns.h"
#include "cli/input/texts.h"
#include "cli/messages.h"
#include "cli/unicode.h"

bool names_json(const char *path)
{
    static const char *const extensions[] = {".jsonl", ".ndjson", ".json"};
    return has_any_extension(path, extensions, COUNT_OF(extensions));
}

bool records_refuse(const record_file *file, size_t index, const char *fault)
{
    return refuse("%s: line %zu: sample %zu %s", file->path, file->lines[index], index + 1, fault);
}

static bool add_record(record_file *file, json_t *record, size_t line)
{
    const size_t index = json_array_size(file->records);
    file->lines = scratch_extend(file->lines, index, sizeof *file->lines);
    file->lines[index] = line;
    if (json_array_append(file->records, record) != 0) {
        exit_for_memory();
    }
    for (void *entry = index == 0 && !file->dialect ? json_object_iter(record) : NULL; entry;
         entry = json_object_iter_next(record, entry)) {
        text_list_add(&file->fields, json_object_iter_key(entry));
    }
    return json_is_object(record) ||
           records_refuse(file, index, "is not an object, such as {\"text\": \"...\"}");
}

static bool check_any(const record_file *file)
{
    return json_array_size(file->records) > 0 || refuse("%s has no samples", file->path);
}

/* ---- JSON ---- */

static const char *skip(const char *text, size_t size, size_t *line)
{
    for (size_t index = 0; index < size; index++) {
        *line += text[index] == '\n';
    }
    return text + size;
}

bool records_read_json(const char *path, record_file *file)
{
    *file = (record_file){path, .records = json_array()};
    char *whole = NULL;
    bool is_valid = text_read_file(path, &whole);
    size_t line = 1;
    for (const char *rest = whole;
         is_valid && *(rest = skip(rest, strspn(rest, " \t\n"), &line));) {
        json_error_t error;
        json_t *value = json_loads(rest,
                                   JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK |
                                       JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL,
                                   &error);
        if (!value) {
            return refuse("%s: line %zu is not valid JSON: %s", path, line + (size_t)error.line - 1,
                          error.text);
        }
        for (size_t index = 0; is_valid && index < json_array_size(value); index++) {
            is_valid = add_record(file, json_array_get(value, index), line);
        }
        is_valid = is_valid && (json_is_array(value) || add_record(file, value, line));
        json_decref(value);
        rest = skip(rest, (size_t)error.position, &line);
    }
    return is_valid && check_any(file);
}

/* ---- CSV ---- */

static bool load_csv(record_file *file, const text_list *usual, onr_csv **csv)
{
    const char *with_header = text_format("header %s", file->dialect);
    if (!strstr(file->dialect, "header") && onr_csv_load(file->path, with_header, csv) == ONR_OK) {
        size_t column = 0;
        for (size_t index = 0; index < usual->count; index++) {
            if (find_column(*csv, usual->items[index], &column)) {
                file->dialect = with_header;
                return true;
            }
        }
        onr_csv_release(*csv);
    }
    return succeeded(onr_csv_load(file->path, file->dialect, csv));
}

/* Returns those that are not all numbers. A file of tokens may have thousands of the others. */
static column_list name_columns(record_file *file, const onr_csv *csv)
{
    const size_t count = onr_csv_column_count(csv);
    column_list texts = {scratch_allocate(count, sizeof(size_t)), 0};
    for (size_t column = 0; column < count; column++) {
        const char *name = onr_csv_column_name(csv, column);
        const bool is_usable = name[0] && is_utf8(name) && !text_list_has(&file->fields, name);
        text_list_add(&file->fields,
                      is_usable ? text_format("%s", name) : text_format("%zu", column + 1));
        onr_tensor *numbers = NULL;
        if (onr_csv_read(csv, &column, 1, ONR_TYPE_FLOAT64, &numbers) != ONR_OK) {
            texts.items[texts.count++] = column;
        }
        onr_tensor_release(numbers);
    }
    return texts;
}

static bool add_row(record_file *file, column_list texts, const onr_tensor *cells, size_t row,
                    size_t line)
{
    json_t *record = json_object();
    bool is_text = true;
    for (size_t index = 0; index < texts.count; index++) {
        const onr_string cell = element_string(cells, (int64_t)(row * texts.count + index));
        is_text &= json_object_set_new(record, file->fields.items[texts.items[index]],
                                       json_stringn(cell.size ? cell.bytes : "", cell.size)) == 0;
    }
    const bool is_added = add_record(file, record, line);
    json_decref(record);
    return is_added &&
           (is_text || records_refuse(file, row, "is not valid UTF-8; save the file as UTF-8"));
}

bool records_read_csv(const char *path, const char *dialect, const text_list *usual,
                      record_file *file)
{
    *file = (record_file){path, dialect, .records = json_array()};
    onr_csv *csv = NULL;
    if (!load_csv(file, usual, &csv)) {
        return false;
    }
    const column_list texts = name_columns(file, csv);
    onr_tensor *cells = NULL;
    bool is_valid =
        texts.count == 0 ||
        succeeded(onr_csv_read(csv, texts.items, texts.count, ONR_TYPE_STRING, &cells)) ||
        refuse_within(path);
    for (int64_t row = 0; is_valid && row < onr_csv_row_count(csv); row++) {
        is_valid = add_row(file, texts, cells, (size_t)row, onr_csv_row_line(csv, row));
    }
    onr_tensor_release(cells);
    onr_csv_release(csv);
    return is_valid && check_any(file);
}

/* ---- Fields ---- */

void records_release(record_file *file)
{
    json_decref(file->records);
    *file = (record_file){0};
}

const char *records_find_field(const record_file *file, const char *name)
{
    const char *found = NULL;
    for (size_t index = 0; index < file->fields.count; index++) {
        const char *field = file->fields.items[index];
        found =
            strcmp(field, name) == 0 || (!found && strcasecmp(field, name) == 0) ? field : found;
    }
    char *end = NULL;
    const unsigned long number = strtoul(name, &end, 10);
    return found || *end || number < 1 || number > file->fields.count
               ? found
               : file->fields.items[number - 1];
}

bool records_get(const record_file *file, size_t index, const char *field, json_t **found)
{
    *found = json_object_get(json_array_get(file->records, index), field);
    return (*found && !json_is_null(*found)) ||
           records_refuse(file, index, text_format("has no \"%s\"", field));
}
