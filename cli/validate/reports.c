#include "cli/validate/reports.h"

#include <ctype.h>
#include <string.h>

#include "cli/output/colour.h"
#include "cli/output/files/text_file.h"
#include "cli/unicode.h"

/* Printable, and "" for null. */
static const char *field(const json_t *outcome, const char *key)
{
    const char *text = json_string_value(json_object_get(outcome, key));
    return text ? printable(text) : "";
}

static bool has_status(const json_t *outcome, const char *status)
{
    return strcmp(field(outcome, "status"), status) == 0;
}

static double seconds_of(const json_t *outcome)
{
    return json_number_value(json_object_get(outcome, "seconds"));
}

static size_t count_status(const json_t *outcomes, const char *status)
{
    size_t count = 0;
    for (size_t index = 0; index < json_array_size(outcomes); index++) {
        count += has_status(json_array_get(outcomes, index), status);
    }
    return count;
}

size_t count_passed(const json_t *outcomes)
{
    return count_status(outcomes, "pass");
}

static const char *total_text(const json_t *outcomes)
{
    const size_t passed = count_passed(outcomes);
    return text_format("%zu passed, %zu failed", passed, json_array_size(outcomes) - passed);
}

/* ---- The terminal ---- */

void outcome_print(const json_t *outcome, const settings *asked)
{
    const bool has_passed = has_status(outcome, "pass");
    if (asked->wants_json || (has_passed && asked->is_quiet)) {
        return;
    }
    const colour failing = has_status(outcome, "unsupported") ? COLOUR_YELLOW : COLOUR_RED;
    const char *status = text_format("%-12s", field(outcome, "status"));
    printf("%s %s%s%s\n", painted(stdout, has_passed ? COLOUR_GREEN : failing, status),
           field(outcome, "name"), has_passed ? "" : ": ", field(outcome, "message"));
    (void)fflush(stdout);
}

void outcomes_print_total(const json_t *outcomes)
{
    puts(painted(stdout, COLOUR_BOLD, total_text(outcomes)));
}

/* ---- Markup ---- */

/* Both formats take a character by its number. */
static const char *escape(const char *text, bool (*is_special)(const char *at, const char *text))
{
    char *escaped = scratch_allocate(strlen(text) + 1, strlen("&#123;"));
    char *end = escaped;
    for (const char *next = text; *next; next++) {
        end += sprintf(end, is_special(next, text) ? "&#%d;" : "%c", (unsigned char)*next);
    }
    return escaped;
}

static bool is_special_in_xml(const char *at, const char *text)
{
    (void)text;
    return strchr("<>&\"", *at) != NULL;
}

/* Some marks count only in some places, and names are full of those. */
static bool is_special_in_markdown(const char *at, const char *text)
{
    const bool is_in_word =
        at > text && isalnum((unsigned char)at[-1]) && isalnum((unsigned char)at[1]);
    const bool starts_link = (*at == ':' && at[1] != ' ') ||
                             (*at == '.' && at >= text + 3 && strncasecmp(at - 3, "www", 3) == 0);
    return strchr("<>&|\\`*[]~$@#!", *at) || (*at == '_' && !is_in_word) || starts_link;
}

static void write_junit_case(FILE *stream, const json_t *outcome)
{
    fprintf(stream, "    <testcase classname=\"onnxrun.validate\" name=\"%s\" time=\"%.3f\"",
            escape(field(outcome, "name"), is_special_in_xml), seconds_of(outcome));
    if (has_status(outcome, "pass")) {
        fputs("/>\n", stream);
        return;
    }
    const char *element = has_status(outcome, "mismatch") ? "failure" : "error";
    const char *message = escape(field(outcome, "message"), is_special_in_xml);
    fprintf(stream, ">\n      <%s type=\"%s\" message=\"%s\">%s</%s>\n    </testcase>\n", element,
            field(outcome, "status"), message, message, element);
}

bool outcomes_save_junit(const json_t *outcomes, const char *path)
{
    const size_t count = json_array_size(outcomes);
    const size_t mismatches = count_status(outcomes, "mismatch");
    double seconds = 0;
    for (size_t index = 0; index < count; index++) {
        seconds += seconds_of(json_array_get(outcomes, index));
    }
    const char *totals = text_format(
        "name=\"onnxrun validate\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" time=\"%.3f\"",
        count, mismatches, count - mismatches - count_passed(outcomes), seconds);
    text_file file;
    FILE *stream = text_file_begin(&file);
    fprintf(stream,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites %s>\n  <testsuite %s "
            "skipped=\"0\">\n",
            totals, totals);
    for (size_t index = 0; index < count; index++) {
        write_junit_case(stream, json_array_get(outcomes, index));
    }
    fputs("  </testsuite>\n</testsuites>\n", stream);
    return text_file_save(&file, path);
}

bool outcomes_save_markdown(const json_t *outcomes, const char *path)
{
    text_file file;
    FILE *stream = text_file_begin(&file);
    fprintf(stream,
            "**%s**\n\n| Case | Status | Error | Seconds | Message |\n|---|---|--:|--:|---|\n",
            total_text(outcomes));
    for (size_t index = 0; index < json_array_size(outcomes); index++) {
        const json_t *outcome = json_array_get(outcomes, index);
        const json_t *error = json_object_get(outcome, "error");
        fprintf(stream, "| %s | %s | %s | %.2f | %s |\n",
                escape(field(outcome, "name"), is_special_in_markdown), field(outcome, "status"),
                json_is_number(error) ? text_format("%.2g", json_number_value(error))
                                      : field(outcome, "error"),
                seconds_of(outcome), escape(field(outcome, "message"), is_special_in_markdown));
    }
    return text_file_save(&file, path);
}
