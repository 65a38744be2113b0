#include "onnx/trace/attribute_text.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

#include "base/tensor/types.h"

#define SPACES " \t\r\n"

typedef struct reader {
    arena *memory;
    const char *at;
    attribute *current;
} reader;

/* ---- Words ---- */

static void skip_spaces(reader *r)
{
    r->at += strspn(r->at, SPACES);
}

static bool accept(reader *r, char character)
{
    skip_spaces(r);
    bool is_there = *r->at == character;
    r->at += is_there;
    return is_there;
}

/* NULL if memory runs out. */
static const char *take_until(reader *r, const char *ends)
{
    size_t length = strcspn(r->at, ends);
    r->at += length;
    return arena_copy_string(r->memory, r->at - length, length);
}

static const char *take_word(reader *r)
{
    skip_spaces(r);
    return take_until(r, SPACES "=,[]:");
}

static onr_status fail_value(const reader *r, const char *wanted, const char *found)
{
    return fail(ONR_ERROR_ARGUMENT, "the attribute \"%s\" needs %s, but has \"%.60s\"",
                r->current->name, wanted, found);
}

/* ---- Numbers ---- */

static onr_type type_named(const char *name)
{
    for (onr_type type = ONR_TYPE_FLOAT32; onr_type_size(type) > 0; type++) {
        if (strcmp(onr_type_name(type), name) == 0) {
            return type;
        }
    }
    return ONR_TYPE_UNDEFINED;
}

static bool parse_integer(const char *word, int64_t *number)
{
    *number = strcmp(word, "true") == 0 ? 1 : (int64_t)type_named(word);
    if (*number != 0 || strcmp(word, "false") == 0) {
        return true;
    }
    char *end = NULL;
    errno = 0;
    *number = strtoll(word, &end, 10);
    return end != word && !*end && errno == 0;
}

/* Infinity must be asked for by name, and not reached by overflow. */
static bool parse_double(const char *word, onr_type type, double *number)
{
    char *end = NULL;
    errno = 0;
    *number = strtod(word, &end);
    bool overflows = isinf(type_round(type, *number)) && (errno != 0 || !isinf(*number));
    return end != word && !*end && !overflows;
}

static onr_status read_element(reader *r, onr_tensor *numbers)
{
    const char *word = take_word(r);
    if (!word) {
        return fail_memory();
    }
    void *place = (char *)numbers->data + tensor_bytes(numbers);
    numbers->count++;
    if (type_holds_fractions(numbers->type)) {
        double number = 0;
        bool is_read = parse_double(word, numbers->type, &number);
        store_doubles(numbers->type, place, 1, 1, &number);
        return is_read ? ONR_OK : fail_value(r, "a number within range", word[0] ? word : r->at);
    }
    int64_t integer = 0;
    bool is_read = parse_integer(word, &integer);
    store_integers(numbers->type, place, 1, 1, &integer);
    is_read &= tensor_integer(numbers, numbers->count - 1) == integer;
    return is_read ? ONR_OK : fail_value(r, "an integer within range", word[0] ? word : r->at);
}

/* One number, or a list of them in brackets, as the attribute's tensor. */
static onr_status read_numbers(reader *r, onr_type type)
{
    onr_tensor *numbers = arena_allocate(r->memory, 1, sizeof *numbers);
    /* Each but the last takes a separator too. */
    void *data = arena_allocate(r->memory, strcspn(r->at, "]") / 2 + 2, onr_type_size(type));
    if (!numbers || !data) {
        return fail_memory();
    }
    numbers->type = type;
    numbers->data = data;
    r->current->tensor = numbers;
    if (!accept(r, '[')) {
        return read_element(r, numbers);
    }
    numbers->rank = 1;
    onr_status status = ONR_OK;
    while (status == ONR_OK && !accept(r, ']')) {
        if (numbers->count > 0 && !accept(r, ',')) {
            return fail_value(r, "a comma or a closing bracket", r->at);
        }
        status = read_element(r, numbers);
    }
    numbers->shape[0] = numbers->count;
    return status;
}

/* ---- Values ---- */

static onr_status read_plain_numbers(reader *r, onr_type type, bool is_list)
{
    attribute *a = r->current;
    skip_spaces(r);
    if ((*r->at == '[') != is_list) {
        return fail_value(r, is_list ? "a list in brackets" : attribute_type_name(a->type), r->at);
    }
    onr_status status = read_numbers(r, type);
    if (status == ONR_OK) {
        a->count = (int)a->tensor->count;
        a->integers = type == ONR_TYPE_INT64 ? a->tensor->data : NULL;
        a->floats = type == ONR_TYPE_INT64 ? NULL : a->tensor->data;
    }
    return status;
}

static onr_status read_tensor(reader *r)
{
    const char *start = r->at;
    const char *word = take_word(r);
    if (!word) {
        return fail_memory();
    }
    if (!accept(r, ':')) {
        r->at = start;
        return read_numbers(r, ONR_TYPE_FLOAT32);
    }
    onr_type type = type_named(word);
    if (type && !type_is_computable(type)) {
        return fail_value(r, "a type that arithmetic takes", word);
    }
    return type ? read_numbers(r, type) : fail_value(r, "an element type before its colon", word);
}

/* In quotes, or else up to one of `ends`. */
static onr_status read_text(reader *r, const char *ends, onr_string *string)
{
    skip_spaces(r);
    const char quote[] = {*r->at, '\0'};
    bool is_quoted = accept(r, '"') || accept(r, '\'');
    const char *bytes = take_until(r, is_quoted ? quote : ends);
    if (!bytes) {
        return fail_memory();
    }
    *string = (onr_string){bytes, strlen(bytes)};
    bool is_whole = is_quoted ? accept(r, quote[0]) : string->size > 0;
    return is_whole ? ONR_OK : fail_value(r, is_quoted ? "a closing quote" : "a string", bytes);
}

static onr_status read_string(reader *r)
{
    onr_string *string = arena_allocate(r->memory, 1, sizeof *string);
    if (!string) {
        return fail_memory();
    }
    onr_status status = read_text(r, SPACES, string);
    r->current->count = 1;
    r->current->strings = string;
    r->current->string = string->bytes;
    return status;
}

static onr_status read_strings(reader *r)
{
    attribute *a = r->current;
    if (!accept(r, '[')) {
        return fail_value(r, "a list in brackets", r->at);
    }
    /* Each but the last takes a separator too. */
    onr_string *strings = arena_allocate(r->memory, strlen(r->at) / 2 + 2, sizeof *strings);
    a->strings = strings;
    onr_status status = strings ? ONR_OK : fail_memory();
    while (status == ONR_OK && !accept(r, ']')) {
        if (a->count > 0 && !accept(r, ',')) {
            return fail_value(r, "a comma or a closing bracket", r->at);
        }
        status = read_text(r, SPACES ",]", &strings[a->count++]);
    }
    return status;
}

static onr_status read_value(reader *r, const attribute_rule *rule)
{
    switch (rule->names_tensors ? ATTRIBUTE_UNDEFINED : rule->type) {
    case ATTRIBUTE_INT:
    case ATTRIBUTE_INTS:
        return read_plain_numbers(r, ONR_TYPE_INT64, rule->type == ATTRIBUTE_INTS);
    case ATTRIBUTE_FLOAT:
    case ATTRIBUTE_FLOATS:
        return read_plain_numbers(r, ONR_TYPE_FLOAT32, rule->type == ATTRIBUTE_FLOATS);
    case ATTRIBUTE_STRING:
        return read_string(r);
    case ATTRIBUTE_STRINGS:
        return read_strings(r);
    case ATTRIBUTE_TENSOR:
        return read_tensor(r);
    default:
        return fail(ONR_ERROR_UNSUPPORTED, "the attribute \"%s\" can be given only in a model",
                    rule->name);
    }
}

/* The narrowest that holds each element. It reads ahead in a copy of the reader. */
static attribute_type type_of_value(reader r)
{
    const bool is_list = accept(&r, '[');
    attribute_type type = ATTRIBUTE_INT;
    do {
        const char *word = take_word(&r);
        if (!word) {
            return ATTRIBUTE_UNDEFINED;
        }
        if (!is_list && type_named(word) && accept(&r, ':')) {
            return ATTRIBUTE_TENSOR;
        }
        if (word[0] && (type_named(word) || !parse_integer(word, &(int64_t){0}))) {
            const bool is_number = parse_double(word, ONR_TYPE_FLOAT64, &(double){0});
            type = is_number ? ATTRIBUTE_FLOAT : ATTRIBUTE_STRING;
        }
    } while (is_list && type != ATTRIBUTE_STRING && accept(&r, ','));
    return is_list ? type + (ATTRIBUTE_FLOATS - ATTRIBUTE_FLOAT) : type;
}

static onr_status read_pair(reader *r, const onnx_node *n, attribute_list earlier)
{
    const char *start = r->at;
    const char *name = take_word(r);
    if (!name) {
        return fail_memory();
    }
    if (!name[0] || !accept(r, '=')) {
        return fail(ONR_ERROR_ARGUMENT,
                    "attributes are written as name=value, with spaces between them, but these "
                    "have \"%.60s\"",
                    start);
    }
    const attribute_rule *rule = n->row->custom ? &(attribute_rule){name, .type = type_of_value(*r)}
                                                : operator_find_rule(n, name);
    if (!rule || rule->type == ATTRIBUTE_UNDEFINED) {
        return rule ? fail_memory() : ONR_ERROR_ARGUMENT;
    }
    if (attribute_find(earlier, name)) {
        return fail(ONR_ERROR_ARGUMENT, "the attribute \"%s\" is given twice", name);
    }
    *r->current = (attribute){.name = rule->name, .type = rule->type};
    return read_value(r, rule);
}

onr_status attributes_from_text(arena *memory, const onnx_node *n, const char *characters,
                                attribute_list *list)
{
    size_t most = 0;
    for (const char *at = characters; *at; at++) {
        most += *at == '=';
    }
    attribute *items = arena_allocate(memory, most, sizeof *items);
    /* The caller's locale may write a comma for the decimal point. */
    locale_t plain = items ? newlocale(LC_ALL_MASK, "C", (locale_t)0) : (locale_t)0;
    if (!plain) {
        return fail_memory();
    }
    locale_t callers = uselocale(plain);
    *list = (attribute_list){.items = items};
    reader r = {.memory = memory, .at = characters};
    onr_status status = ONR_OK;
    for (skip_spaces(&r); status == ONR_OK && *r.at; skip_spaces(&r)) {
        r.current = &items[list->count];
        status = read_pair(&r, n, *list);
        list->count++;
    }
    (void)uselocale(callers);
    freelocale(plain);
    return status;
}
