#include "formats/tokenizer/fields.h"

#include <math.h>

#include "formats/tokenizer/characters.h"

void field_fail(field_reader *reader, onr_status status, const char *format, ...)
{
    if (reader->status == ONR_OK) {
        va_list arguments;
        va_start(arguments, format);
        error_set_list(format, arguments);
        va_end(arguments);
        reader->status = status;
    }
}

static void fail_field(field_reader *reader, const char *name, const char *expected)
{
    field_fail(reader, ONR_ERROR_FORMAT, "\"%s\" must be %s", name, expected);
}

void *field_allocate(field_reader *reader, size_t count, size_t size)
{
    if (reader->status != ONR_OK) {
        return NULL;
    }
    void *block = arena_allocate(&reader->store->memory, count, size);
    reader->status = block ? ONR_OK : fail_memory();
    return block;
}

void *field_copy(field_reader *reader, const void *source, size_t size)
{
    void *copy = field_allocate(reader, 1, size);
    return copy ? memcpy(copy, source, size) : NULL;
}

onr_string field_copy_string(field_reader *reader, onr_string string)
{
    char *copy = field_allocate(reader, string.size + 1, 1);
    return copy ? (onr_string){memcpy(copy, string.bytes, string.size), string.size}
                : string_from("");
}

const json_t *field_find(const json_t *object, const char *name)
{
    const json_t *field = json_object_get(object, name);
    return json_is_null(field) ? NULL : field;
}

bool field_flag(field_reader *reader, const json_t *object, const char *name, bool fallback)
{
    const json_t *field = field_find(object, name);
    if (field && !json_is_boolean(field)) {
        fail_field(reader, name, "true or false");
    }
    return field ? json_is_true(field) : fallback;
}

int32_t field_as_count(field_reader *reader, const json_t *number, const char *name)
{
    const double count = json_number_value(number);
    if (!json_is_number(number) || count < 0 || count != floor(count)) {
        fail_field(reader, name, "a whole number of zero or more");
        return 0;
    }
    return (int32_t)fmin(count, INT32_MAX);
}

int32_t field_count(field_reader *reader, const json_t *object, const char *name, int32_t fallback)
{
    const json_t *field = field_find(object, name);
    return field || fallback == FIELD_REQUIRED ? field_as_count(reader, field, name) : fallback;
}

onr_string field_string(field_reader *reader, const json_t *object, const char *name,
                        const char *fallback)
{
    const json_t *field = field_find(object, name);
    if (!field && fallback) {
        return string_from(fallback);
    }
    if (!json_is_string(field)) {
        fail_field(reader, name, "a string");
    }
    return field_copy_string(reader,
                             (onr_string){json_string_value(field), json_string_length(field)});
}

onr_string field_character(field_reader *reader, const json_t *object, const char *name)
{
    const onr_string string = field_string(reader, object, name, NULL);
    if (utf8_length(string) != 1) {
        fail_field(reader, name, "one character");
    }
    return string;
}

int field_choice(field_reader *reader, const json_t *object, const char *name,
                 const char *const *choices, int fallback)
{
    if (!field_find(object, name) && fallback != FIELD_REQUIRED) {
        return fallback;
    }
    const onr_string given = field_string(reader, object, name, NULL);
    for (int i = 0; choices[i]; i++) {
        if (strings_match(given, string_from(choices[i]))) {
            return i;
        }
    }
    field_fail(reader, ONR_ERROR_UNSUPPORTED, "the %s \"%.100s\" is not supported", name,
               given.bytes);
    return 0;
}

const json_t *field_array(field_reader *reader, const json_t *object, const char *name)
{
    const json_t *field = field_find(object, name);
    if (!json_is_array(field)) {
        fail_field(reader, name, "a list");
    }
    return field;
}

static void read_component(field_reader *reader, const json_t *component,
                           const component_family *family, void *target)
{
    const char *type = json_string_value(field_find(component, "type"));
    if (!type) {
        field_fail(reader, ONR_ERROR_FORMAT, "a %s has no \"type\"", family->name);
        return;
    }
    if (strcmp(type, "Sequence") == 0) {
        const json_t *members = field_array(reader, component, family->sequence);
        for (size_t i = 0; reader->status == ONR_OK && i < json_array_size(members); i++) {
            read_component(reader, json_array_get(members, i), family, target);
        }
        return;
    }
    for (size_t i = 0; i < family->type_count; i++) {
        if (strcmp(type, family->types[i].name) == 0) {
            family->types[i].read(reader, component, target);
            if (reader->status != ONR_OK) {
                error_prefix("the %s \"%s\"", family->name, type);
            }
            return;
        }
    }
    field_fail(reader, ONR_ERROR_UNSUPPORTED, "the %s \"%.100s\" is not supported", family->name,
               type);
}

void field_components(field_reader *reader, const json_t *root, const component_family *family,
                      void *target)
{
    const json_t *component = field_find(root, family->name);
    if (component && reader->status == ONR_OK) {
        read_component(reader, component, family, target);
    }
}

bool field_has_room_for_step(field_reader *reader, size_t count)
{
    if (count == MAX_TOKENIZER_STEPS) {
        field_fail(reader, ONR_ERROR_UNSUPPORTED, "a Sequence may have at most %d steps",
                   MAX_TOKENIZER_STEPS);
    }
    return reader->status == ONR_OK;
}
