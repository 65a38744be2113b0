#include "cli/validate/tolerances.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/file_guard.h"
#include "cli/messages.h"
#include "cli/output/report.h"
#include "cli/validate/case_files.h"

/* ---- data.json, of ONNX's own test runner ---- */

static bool read_number(const json_t *object, const char *key, double *number)
{
    const json_t *value = json_object_get(object, key);
    if (value && (!json_is_number(value) || json_number_value(value) < 0)) {
        return refuse("\"%s\" must be a number, 0 or more", key);
    }
    *number = value ? json_number_value(value) : *number;
    return true;
}

static bool read_flag(const json_t *object, const char *key, bool *flag)
{
    const json_t *value = json_object_get(object, key);
    *flag = json_is_true(value);
    return !value || json_is_boolean(value) || refuse("\"%s\" must be true or false", key);
}

static bool parse_json(char *text, onr_tolerance *allowed)
{
    json_t *object = NULL;
    const bool is_read = report_parse(text, &object) &&
                         (json_is_object(object) || refuse("it is not a JSON object")) &&
                         read_number(object, "rtol", &allowed->relative) &&
                         read_number(object, "atol", &allowed->absolute) &&
                         read_flag(object, "scaled", &allowed->is_scaled);
    json_decref(object);
    return is_read;
}

/* ---- config.txt, of onnx_test_runner: a key and a value to a line ---- */

static const char gaps[] = " \t:=";

static bool parse_value(const char *key, const char *text, double *number)
{
    text += strspn(text, gaps);
    char *end = NULL;
    *number = strtod(text, &end);
    end += end != text ? strspn(end, " \t") : 0;
    return (end != text && (!*end || *end == '#') && isfinite(*number) && *number >= 0) ||
           refuse("%s must be a number, 0 or more, and not \"%s\"", key, text);
}

static bool parse_line(const char *line, onr_tolerance *allowed)
{
    static const char *const keys[] = {"per_sample_tolerance", "relative_per_sample_tolerance"};
    line += strspn(line, " \t");
    const size_t length = strcspn(line, gaps);
    const char *key = text_format("%.*s", (int)length, line);
    if (strcmp(key, keys[0]) == 0 || strcmp(key, keys[1]) == 0) {
        return parse_value(key, line + length,
                           key[0] == 'r' ? &allowed->relative : &allowed->absolute);
    }
    /* Other keys are for other programs, but a near miss would be a tolerance that is not applied.
     */
    const char *advice =
        key[0] == '#' ? "" : suggest(key, &(text_list){(const char **)keys, COUNT_OF(keys)});
    return !advice[0] || refuse("unknown key \"%s\"%s", key, advice);
}

static bool parse_config(char *text, onr_tolerance *allowed)
{
    for (size_t number = 1; text; number++) {
        if (!parse_line(strsep(&text, "\n"), allowed)) {
            return refuse_within(text_format("line %zu", number));
        }
    }
    return true;
}

/* The later overrides the earlier. */
static const struct {
    const char *name;
    bool (*parse)(char *text, onr_tolerance *allowed);
} files[] = {{"data.json", parse_json}, {"config.txt", parse_config}};

bool guard_tolerances(const char *folder)
{
    bool are_safe = true;
    for (size_t index = 0; are_safe && index < COUNT_OF(files); index++) {
        are_safe = guard_input(path_join(folder, files[index].name), "a case's tolerances");
    }
    return are_safe;
}

bool choose_tolerance(const char *folder, const validation_settings *flags, onr_tolerance *allowed)
{
    /* Those of ONNX's own test runner. */
    *allowed = (onr_tolerance){.relative = 1e-3, .absolute = 1e-7, .is_strict = flags->rtol >= 0};
    for (size_t index = 0; folder[0] && index < COUNT_OF(files); index++) {
        const char *path = path_join(folder, files[index].name);
        char *text = NULL;
        if (case_files_has_file(path) &&
            !(case_files_load_text(path, &text) &&
              (files[index].parse(text, allowed) || refuse_within(path)))) {
            return false;
        }
    }
    allowed->relative = flags->rtol < 0 ? allowed->relative : flags->rtol;
    allowed->absolute = flags->atol < 0 ? allowed->absolute : flags->atol;
    return true;
}
