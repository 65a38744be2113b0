#include "formats/tokenizer/document.h"

#include <math.h>

#include "base/arithmetic.h"
#include "formats/tokenizer/characters.h"

/* ---- Lexemes: a string with its quotes, a bracket, or a bare word such as a number ---- */

static bool is_separator(char byte)
{
    return (uint8_t)byte <= ' ' || byte == ',' || byte == ':';
}

static bool is_opening(char byte)
{
    return byte == '[' || byte == '{';
}

static bool is_closing(char byte)
{
    return byte == ']' || byte == '}';
}

static bool is_bracket(char byte)
{
    return is_opening(byte) || is_closing(byte);
}

/* Empty at the end, and for a string that never ends. */
static onr_string take_lexeme(onr_string *rest)
{
    const char *bytes = rest->bytes;
    const size_t size = rest->size;
    size_t start = 0;
    while (start < size && is_separator(bytes[start])) {
        start++;
    }
    size_t end = start + 1;
    if (start < size && bytes[start] == '"') {
        while (end < size && bytes[end] != '"') {
            end += bytes[end] == '\\' ? 2 : 1;
        }
        end++;
    } else if (start < size && !is_bracket(bytes[start])) {
        while (end < size && !is_separator(bytes[end]) && !is_bracket(bytes[end])) {
            end++;
        }
    }
    if (end > size) {
        start = end = size;
    }
    *rest = substring(*rest, end, size);
    return (onr_string){bytes + start, end - start};
}

/* ---- The document ---- */

static onr_status fail_to_parse(const json_error_t *error)
{
    return json_error_code(error) == json_error_out_of_memory
               ? fail_memory()
               : fail(ONR_ERROR_FORMAT, "it is not valid JSON: %s", error->text);
}

/* `rest` follows the list's opening bracket, and is moved past its closing one. */
static onr_status measure_list(onr_string *rest, scalar_list *list)
{
    *list = (scalar_list){.rest = *rest};
    for (size_t depth = 1; depth > 0;) {
        const onr_string lexeme = take_lexeme(rest);
        if (lexeme.size == 0) {
            return fail(ONR_ERROR_FORMAT, "it ends within its vocabulary, so it is truncated");
        }
        depth += is_opening(lexeme.bytes[0]);
        depth -= is_closing(lexeme.bytes[0]);
        list->count += !is_bracket(lexeme.bytes[0]);
        list->is_nested |= depth > 1;
    }
    list->rest.size -= rest->size;
    return ONR_OK;
}

static scalar_list *list_named(tokenizer_document *document, onr_string key)
{
    if (strings_match(key, string_from("\"vocab\""))) {
        return &document->vocab;
    }
    return strings_match(key, string_from("\"merges\"")) ? &document->merges : NULL;
}

/* Copies the source to `others`, with a null for each of the model's lists. */
static onr_status set_lists_aside(onr_string source, tokenizer_document *document, text *others)
{
    onr_string rest = source;
    onr_string key = {"", 0};
    const char *copied = source.bytes;
    int64_t depth = 0;
    bool is_in_model = false;
    for (onr_string lexeme; (lexeme = take_lexeme(&rest)).size > 0; key = lexeme) {
        const bool opens = is_opening(lexeme.bytes[0]);
        scalar_list *list = opens && depth == 2 && is_in_model ? list_named(document, key) : NULL;
        if (list) {
            const onr_status status = measure_list(&rest, list);
            if (status != ONR_OK) {
                return status;
            }
            text_append(others, copied, (size_t)(lexeme.bytes - copied));
            append_string(others, string_from("null"));
            copied = rest.bytes;
        } else {
            is_in_model = depth == 1 ? strings_match(key, string_from("\"model\"")) : is_in_model;
            depth += opens - is_closing(lexeme.bytes[0]);
        }
    }
    text_append(others, copied, (size_t)(source.bytes + source.size - copied));
    return others->has_failed ? fail_memory() : ONR_OK;
}

onr_status tokenizer_document_parse(onr_string source, tokenizer_document *document)
{
    *document = (tokenizer_document){0};
    text others = {0};
    onr_status status = utf8_check(source, ONR_ERROR_FORMAT);
    status = status == ONR_OK ? set_lists_aside(source, document, &others) : status;
    if (status == ONR_OK) {
        json_error_t error;
        /* Some files give a limit that no integer can hold, to mean none. */
        document->root = json_loadb(text_string(&others), others.bytes.count,
                                    JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);
        status = document->root ? ONR_OK : fail_to_parse(&error);
    }
    text_free(&others);
    return status;
}

/* ---- The lists ---- */

static onr_string take_scalar(scalar_list *list)
{
    onr_string lexeme;
    do {
        lexeme = take_lexeme(&list->rest);
    } while (lexeme.size > 0 && is_bracket(lexeme.bytes[0]));
    return lexeme;
}

static onr_status fail_scalar(const char *expected, onr_string lexeme)
{
    return fail(ONR_ERROR_FORMAT, "%s is expected, but %s%.*s follows", expected,
                lexeme.size > 0 ? "" : "nothing", (int)smaller((int64_t)lexeme.size, 100),
                lexeme.bytes);
}

onr_status scalar_list_take_string(scalar_list *list, text *buffer, onr_string *string)
{
    const onr_string lexeme = take_scalar(list);
    if (lexeme.size == 0 || lexeme.bytes[0] != '"') {
        return fail_scalar("a string", lexeme);
    }
    *string = substring(lexeme, 1, lexeme.size - 1);
    if (!memchr(string->bytes, '\\', string->size)) {
        return ONR_OK;
    }
    json_error_t error;
    json_t *parsed =
        json_loadb(lexeme.bytes, lexeme.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (!parsed) {
        return fail_to_parse(&error);
    }
    text_clear(buffer);
    text_append(buffer, json_string_value(parsed), json_string_length(parsed));
    json_decref(parsed);
    *string = text_contents(buffer);
    return buffer->has_failed ? fail_memory() : ONR_OK;
}

static bool take_byte(onr_string *rest, char byte)
{
    const bool is_there = rest->size > 0 && rest->bytes[0] == byte;
    *rest = substring(*rest, is_there, rest->size);
    return is_there;
}

typedef struct digit_run {
    int64_t kept;
    int64_t dropped; /* For want of room. */
} digit_run;

/* Appends digits to *number. */
static digit_run take_digits(onr_string *rest, uint64_t *number)
{
    digit_run run = {0};
    for (; rest->size > 0 && rest->bytes[0] >= '0' && rest->bytes[0] <= '9';
         *rest = substring(*rest, 1, rest->size)) {
        const uint64_t digit = (uint64_t)(rest->bytes[0] - '0');
        if (run.dropped == 0 && *number <= (UINT64_MAX - digit) / 10) {
            *number = *number * 10 + digit;
            run.kept++;
        } else {
            run.dropped++;
        }
    }
    return run;
}

/* `tokenizers` rounds the digits to a double and then scales that, which can be one bit from what
 * strtod() gives. That bit breaks the ties between a Unigram's paths, so this does the same. */
onr_status scalar_list_take_number(scalar_list *list, double *number)
{
    const onr_string lexeme = take_scalar(list);
    onr_string rest = lexeme;
    const bool is_negative = take_byte(&rest, '-');
    uint64_t significand = 0;
    const digit_run whole = take_digits(&rest, &significand);
    double exponent = (double)whole.dropped;
    if (take_byte(&rest, '.')) {
        exponent -= (double)take_digits(&rest, &significand).kept;
    }
    if (take_byte(&rest, 'e') || take_byte(&rest, 'E')) {
        const bool is_down = !take_byte(&rest, '+') && take_byte(&rest, '-');
        uint64_t written = 0;
        (void)take_digits(&rest, &written);
        exponent += is_down ? -(double)written : (double)written;
    }
    const double scale = exponent == 0 ? 1 : pow(10, fabs(exponent));
    const double size = exponent < 0 ? (double)significand / scale : (double)significand * scale;
    *number = is_negative ? -size : size;
    return whole.kept > 0 && rest.size == 0 && isfinite(size) ? ONR_OK
                                                              : fail_scalar("a number", lexeme);
}
