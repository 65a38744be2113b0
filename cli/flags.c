#include "cli/flags.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct flag flag;

/* A kind of value: how it is stored in its field, and what to tell a user who gave a bad one. */
typedef struct value_kind {
    bool (*store)(const flag *row, const char *text, void *field);
    const char *expectation; /* NULL if the flag's placeholder says it. */
} value_kind;

struct flag {
    flag_group group;
    char letter;
    const char *name;
    const char *placeholder; /* NULL for a switch, which sets a bool. */
    const value_kind *kind;
    size_t offset;
    const char *help;
};

/* ---- Values ---- */

bool parse_count(const char *text, int64_t *count)
{
    char *end = NULL;
    errno = 0;
    *count = strtoll(text, &end, 10);
    return isdigit((unsigned char)text[0]) && !*end && errno == 0;
}

/* Returns what follows the number, or NULL. */
static const char *scan_real(const char *text, double *real)
{
    char *end = NULL;
    *real = strtod(text, &end);
    return end != text && isfinite(*real) ? end : NULL;
}

static bool store_text(const flag *row, const char *text, void *field)
{
    (void)row;
    *(const char **)field = text;
    return text[0] != '\0';
}

static bool store_item(const flag *row, const char *text, void *field)
{
    (void)row;
    text_list_add(field, text);
    return text[0] != '\0';
}

static bool store_choice(const flag *row, const char *text, void *field)
{
    return store_text(row, text, field) && !strchr(text, '|') &&
           strstr(text_format("|%s|", row->placeholder), text_format("|%s|", text));
}

static bool store_count(const flag *row, const char *text, void *field)
{
    (void)row;
    return parse_count(text, field);
}

static bool store_positive(const flag *row, const char *text, void *field)
{
    const int64_t *count = field;
    return store_count(row, text, field) && *count > 0 && *count <= INT32_MAX;
}

static bool store_real(const flag *row, const char *text, void *field)
{
    (void)row;
    const char *rest = scan_real(text, field);
    return rest && !*rest && *(double *)field >= 0;
}

static bool store_extent(const flag *row, const char *text, void *field)
{
    extent *size = field;
    const char *cross = strchr(text, 'x');
    size->is_one_number = !cross;
    return store_positive(row, text_format("%.*s", (int)strcspn(text, "x"), text), &size->width) &&
           store_positive(row, cross ? cross + 1 : text, &size->height);
}

static bool store_channels(const flag *row, const char *text, void *field)
{
    (void)row;
    channel_values *list = field;
    for (list->count = 0; list->count < MOST_CHANNELS; text++) {
        text = scan_real(text, &list->values[list->count++]);
        if (!text || *text != ',') {
            return text && !*text;
        }
    }
    return false;
}

static const value_kind a_text = {store_text, NULL};
static const value_kind a_list = {store_item, NULL};
static const value_kind a_choice = {store_choice, NULL};
static const value_kind a_count = {store_count, "a whole number, 0 or more"};
static const value_kind a_positive = {store_positive, "a whole number from 1 to 2147483647"};
static const value_kind a_real = {store_real, "a number, 0 or more"};
static const value_kind an_extent = {store_extent, "a size such as 224, or 640x480"};
static const value_kind per_channel = {store_channels,
                                       "a number, or one for each channel as in 0.5,0.5,0.5"};

/* ---- The table ---- */

#define AT(member) offsetof(settings, member)

static const flag flags[] = {
    {FLAGS_RUN, 'o', "--output-dir", "DIR", &a_text, AT(output_folder),
     "write the outputs there as output_N.npy"},
    {FLAGS_RUN, 0, "--format", "npy|pb", &a_choice, AT(output_format), "the format for -o"},
    {FLAGS_RUN, 0, "--top", "K", &a_positive, AT(top), "list the K highest-scoring classes"},
    {FLAGS_RUN, 0, "--labels", "FILE", &a_text, AT(labels_path), "class names, one a line"},
    {FLAGS_RUN, 0, "--random", NULL, NULL, AT(wants_random),
     "fill missing inputs with random values"},

    {FLAGS_VALIDATE, 0, "--rtol", "R", &a_real, AT(rtol),
     "relative tolerance (default: data.json's, or 1e-3)"},
    {FLAGS_VALIDATE, 0, "--atol", "A", &a_real, AT(atol),
     "absolute tolerance (default: data.json's, or 1e-7)"},

    {FLAGS_BENCH, 0, "--seconds", "S", &a_real, AT(seconds), "how long to measure (default: 2)"},
    {FLAGS_BENCH, 0, "--profile", NULL, NULL, AT(wants_profile),
     "add the time of each step, and of each kernel"},

    {FLAGS_INSPECT, 0, "--ir", NULL, NULL, AT(wants_ir), "print the graph after optimisation"},
    {FLAGS_INSPECT, 0, "--plan", NULL, NULL, AT(wants_plan), "print the steps and the memory plan"},
    {FLAGS_INSPECT, 0, "--dot", NULL, NULL, AT(wants_dot), "print the graph for Graphviz"},

    {FLAGS_TENSORS, 'i', "--input", "[NAME=]FILE", &a_list, AT(inputs),
     "a .npy, .pb, PNG or JPEG file; repeatable"},
    {FLAGS_TENSORS, 0, "--data", "DIR", &a_text, AT(data_folder), "a folder of input_N.pb files"},
    {FLAGS_TENSORS, 0, "--dim", "NAME=N", &a_list, AT(dimensions),
     "set a dynamic dimension (default: 1); repeatable"},
    {FLAGS_TENSORS, 0, "--output", "NAME", &a_list, AT(outputs),
     "compute this tensor, even an intermediate one; repeatable"},

    {FLAGS_PICTURES, 0, "--preset", "imagenet", &a_choice, AT(pictures.preset),
     "resize, crop and normalise as for ImageNet"},
    {FLAGS_PICTURES, 0, "--resize", "N|WxH", &an_extent, AT(pictures.resize),
     "scale the short side to N, or stretch to W by H"},
    {FLAGS_PICTURES, 0, "--crop", "N|WxH", &an_extent, AT(pictures.crop), "then keep the centre"},
    {FLAGS_PICTURES, 0, "--filter", "bilinear|bicubic", &a_choice, AT(pictures.filter),
     "how to resize (default: bilinear)"},
    {FLAGS_PICTURES, 0, "--mean", "R,G,B", &per_channel, AT(pictures.mean),
     "subtract this from pixels scaled to 0..1"},
    {FLAGS_PICTURES, 0, "--std", "R,G,B", &per_channel, AT(pictures.deviation),
     "then divide by this"},

    {FLAGS_COMMON, 0, "--threads", "N", &a_positive, AT(threads), "default: the cores available"},
    {FLAGS_COMMON, 0, "--device", "NAME", &a_text, AT(device), "default: cpu"},
    {FLAGS_COMMON, 0, "--precision", "NAME", &a_text, AT(precision), "default: f32"},
    {FLAGS_COMMON, 0, "--isa", "NAME", &a_text, AT(isa),
     "avx512, avx2, neon, plain or reference (default: auto)"},
    {FLAGS_COMMON, 0, "--no-optimize", NULL, NULL, AT(skips_optimizing),
     "run the graph as traced, with no rewriting or fusion"},
    {FLAGS_COMMON, 0, "--seed", "N", &a_count, AT(seed), "for random inputs (default: 0)"},
    {FLAGS_COMMON, 0, "--json", NULL, NULL, AT(wants_json), "print the result as one JSON object"},
    {FLAGS_COMMON, 0, "--stats", NULL, NULL, AT(wants_stats), "add the engine's counters"},
    {FLAGS_COMMON, 'q', "--quiet", NULL, NULL, AT(is_quiet),
     "leave out notes, and cases that pass"},
    {FLAGS_COMMON, 'h', "--help", NULL, NULL, AT(wants_help), "print this help"},
    {FLAGS_COMMON, 0, "--version", NULL, NULL, AT(wants_version), "print the version"},
};

settings default_settings(void)
{
    return (settings){.rtol = -1, .atol = -1, .seconds = 2};
}

/* ---- Parsing ---- */

static const flag *find_flag(const char *spelling)
{
    for (const flag *row = flags; row < flags + COUNT_OF(flags); row++) {
        if (strcmp(spelling, row->name) == 0 ||
            (row->letter && spelling[1] == row->letter && !spelling[2])) {
            return row;
        }
    }
    return NULL;
}

static bool refuse_flag(const char *spelling, const command *chosen)
{
    if (find_flag(spelling)) {
        return chosen ? refuse("%s is not a flag of %s; see `onnxrun %s --help`", spelling,
                               chosen->name, chosen->name)
                      : refuse("%s must come after a command", spelling);
    }
    text_list names = {0};
    for (const flag *row = flags; row < flags + COUNT_OF(flags); row++) {
        if (!chosen || (row->group & chosen->flag_groups)) {
            text_list_add(&names, row->name);
        }
    }
    const char *advice = suggest(spelling, &names);
    return refuse("unknown flag %s%s", spelling, advice[0] ? advice : "; --help lists them");
}

static bool store_value(const flag *row, const char *spelling, const char *value, settings *asked)
{
    void *field = (char *)asked + row->offset;
    if (!row->kind) {
        *(bool *)field = true;
        return !value || refuse("%s takes no value", spelling);
    }
    const char *expectation = row->kind->expectation ? row->kind->expectation : row->placeholder;
    if (!value) {
        return refuse("%s needs a value: %s", spelling, expectation);
    }
    return row->kind->store(row, value, field) ||
           refuse("%s expects %s, not \"%s\"", spelling, expectation, value);
}

bool parse_flag(char ***cursor, const command *chosen, settings *asked)
{
    const char *argument = **cursor;
    int length = (int)strcspn(argument, "=");
    const char *spelling = text_format("%.*s", length, argument);
    const char *value = argument[length] ? argument + length + 1 : NULL;
    const flag *row = find_flag(spelling);
    if (!row || !(row->group & (chosen ? chosen->flag_groups : FLAGS_COMMON))) {
        return refuse_flag(spelling, chosen);
    }
    const char *next = (*cursor)[1];
    /* A forgotten value must not swallow the next flag. */
    if (row->kind && !value && next && !(next[0] == '-' && find_flag(next))) {
        value = next;
        ++*cursor;
    }
    return store_value(row, spelling, value, asked);
}

/* ---- Help ---- */

static const char *group_title(flag_group group)
{
    switch (group) {
    case FLAGS_TENSORS:
        return "Inputs and outputs";
    case FLAGS_PICTURES:
        return "Pictures";
    case FLAGS_COMMON:
        return "Flags of every command";
    default:
        return "Flags";
    }
}

void print_flags(unsigned groups)
{
    for (const flag *row = flags; row < flags + COUNT_OF(flags); row++) {
        if (!(row->group & groups)) {
            continue;
        }
        if (row == flags || row->group != row[-1].group) {
            printf("\n%s:\n", group_title(row->group));
        }
        const char *usage =
            text_format("%s%s %s", row->letter ? text_format("-%c, ", row->letter) : "", row->name,
                        row->placeholder ? row->placeholder : "");
        printf("  %-26s %s\n", usage, row->help);
    }
}
