#include "cli/messages.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "cli/output/colour.h"
#include "cli/unicode.h"

static onr_status recorded_status;
static const char *recorded_message = "";
static bool is_silenced;
static bool hides_failures;

void failure_set(onr_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    recorded_message = text_format_list(format, arguments);
    va_end(arguments);
    recorded_status = status;
}

onr_status failure_status(void)
{
    return recorded_status;
}

const char *failure_message(void)
{
    return recorded_message;
}

bool succeeded(onr_status status)
{
    if (status != ONR_OK) {
        failure_set(status, "%s", onr_last_error());
    }
    return status == ONR_OK;
}

static void print_message(colour chosen, const char *message)
{
    /* Keeps the order when both streams go to one file. */
    fflush(stdout);
    fprintf(stderr, "%s %s\n", painted(stderr, chosen, "onnxrun:"), printable(message));
}

void failure_print(void)
{
    if (!hides_failures) {
        print_message(COLOUR_RED, recorded_message);
    }
}

void note(const char *format, ...)
{
    if (is_silenced) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    print_message(COLOUR_YELLOW, text_format_list(format, arguments));
    va_end(arguments);
}

void notes_silence(void)
{
    is_silenced = true;
}

void messages_silence(void)
{
    is_silenced = true;
    hides_failures = true;
}

enum {
    LONGEST_SUGGESTION = 96
};

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Counts insertions, deletions, replacements and swaps of neighbours, and ignores case. */
static size_t count_edits(const char *a, size_t a_length, const char *b, size_t b_length)
{
    unsigned char edits[LONGEST_SUGGESTION + 1][LONGEST_SUGGESTION + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0) {
                bool differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
                best = least(edits[i - 1][j - 1] + differs,
                             least(edits[i - 1][j], edits[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
                best = least(best, edits[i - 2][j - 2] + 1U);
            }
            edits[i][j] = (unsigned char)best;
        }
    }
    return edits[a_length][b_length];
}

const char *suggest(const char *typed, const text_list *names)
{
    size_t length = strlen(typed);
    size_t telling_length = length - strspn(typed, "-");
    size_t fewest = telling_length / 3 + 1;
    const char *closest = NULL;
    for (size_t index = 0; index < names->count && length <= LONGEST_SUGGESTION; index++) {
        const char *name = names->items[index];
        size_t name_length = strlen(name);
        if (name_length > LONGEST_SUGGESTION) {
            continue;
        }
        /* "seq" for "sequence", and "benchmark" for "bench". */
        bool starts_alike = telling_length >= 3 && name_length >= 3 &&
                            strncmp(typed, name, least(length, name_length)) == 0;
        size_t edits = count_edits(typed, length, name, name_length);
        edits = starts_alike ? least(edits, telling_length / 3) : edits;
        if (edits < fewest) {
            fewest = edits;
            closest = name;
        }
    }
    return closest ? text_format("; did you mean \"%s\"?", closest) : "";
}
