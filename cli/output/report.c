#include "cli/output/report.h"

#include <math.h>
#include <stdlib.h>

#include "cli/elements.h"
#include "cli/messages.h"
#include "cli/output/display.h"
#include "cli/unicode.h"

static void *allocate_or_exit(size_t size)
{
    void *block = malloc(size);
    if (!block) {
        exit_for_memory();
    }
    return block;
}

void report_initialize(void)
{
    json_set_alloc_funcs(allocate_or_exit, free);
}

json_t *report_text(const char *text)
{
    return json_string(as_utf8(text));
}

json_t *report_texts(const text_list *texts)
{
    json_t *list = json_array();
    for (size_t index = 0; index < texts->count; index++) {
        json_array_append_new(list, report_text(texts->items[index]));
    }
    return list;
}

json_t *report_string(onr_string string)
{
    return json_stringn_nocheck(string.bytes, string.size);
}

json_t *report_float(double number)
{
    if (isnan(number)) {
        return json_string("nan");
    }
    if (isinf(number)) {
        return json_string(number > 0 ? "inf" : "-inf");
    }
    return json_real(number);
}

json_t *report_element(const onr_tensor *tensor, int64_t index)
{
    onr_type type = onr_tensor_type(tensor);
    if (kind_of(type) == ELEMENT_STRING) {
        return report_text(string_text(element_string(tensor, index)));
    }
    if (kind_of(type) == ELEMENT_COMPLEX) {
        double parts[2];
        element_complex(tensor, index, parts);
        return json_pack("[oo]", report_float(parts[0]), report_float(parts[1]));
    }
    if (kind_of(type) == ELEMENT_FLOAT) {
        return report_float(element_double(tensor, index));
    }
    int64_t integer = element_integer(tensor, index);
    if (type == ONR_TYPE_UINT64 && integer < 0) {
        /* Past jansson's integers, and a double would lose digits. */
        return json_string(element_text(tensor, index, 0));
    }
    return type == ONR_TYPE_BOOL ? json_boolean(integer) : json_integer(integer);
}

json_t *report_sizes(size_t count, const int64_t *sizes)
{
    json_t *list = json_array();
    for (size_t axis = 0; axis < count; axis++) {
        json_array_append_new(list, json_integer(sizes[axis]));
    }
    return list;
}

bool report_parse(const char *text, json_t **root)
{
    json_error_t error;
    *root = json_loads(text, 0, &error);
    return *root || refuse("it is not JSON: line %d: %s", error.line, error.text);
}

void report_write(json_t *report, FILE *stream)
{
    /* Whoever closes the stream notices a failure to write. */
    (void)json_dumpf(report, stream, JSON_ENSURE_ASCII);
    fputc('\n', stream);
    json_decref(report);
}
