/* onnxrun validate: checks models against their stored outputs. */
#include <string.h>
#include <unistd.h>

#include "cli/cases.h"
#include "cli/commands.h"
#include "cli/comparison.h"
#include "cli/folders.h"
#include "cli/inputs.h"
#include "cli/unicode.h"

/* For all but the first, the reason is the recorded failure. */
typedef enum verdict {
    VERDICT_PASS,
    VERDICT_MISMATCH,
    VERDICT_UNSUPPORTED,
    VERDICT_BAD_DATA,
    VERDICT_ERROR
} verdict;

static const char *const verdict_names[] = {
    [VERDICT_PASS] = "pass",
    [VERDICT_MISMATCH] = "mismatch",
    [VERDICT_UNSUPPORTED] = "unsupported",
    [VERDICT_BAD_DATA] = "bad-data",
    [VERDICT_ERROR] = "error",
};

static verdict unless_unsupported(verdict otherwise)
{
    return failure_status() == ONR_ERROR_UNSUPPORTED ? VERDICT_UNSUPPORTED : otherwise;
}

/* ---- Tolerances ---- */

static bool read_number(const json_t *object, const char *key, double *number)
{
    const json_t *value = json_object_get(object, key);
    if (value && (!json_is_number(value) || json_number_value(value) < 0)) {
        return refuse("\"%s\" must be a number, 0 or more", key);
    }
    *number = value ? json_number_value(value) : *number;
    return true;
}

static bool read_tolerance(const char *path, tolerance *allowed)
{
    json_error_t error;
    json_t *object = json_load_file(path, 0, &error);
    if (!json_is_object(object)) {
        json_decref(object);
        return refuse("not a JSON object%s%s", error.text[0] ? ": " : "", error.text);
    }
    bool is_read = read_number(object, "rtol", &allowed->relative) &&
                   read_number(object, "atol", &allowed->absolute);
    json_decref(object);
    return is_read;
}

static bool choose_tolerance(const char *folder, const settings *asked, tolerance *allowed)
{
    /* Those of ONNX's own test runner. */
    *allowed = (tolerance){.relative = 1e-3, .absolute = 1e-7};
    const char *path = path_join(folder, "data.json");
    if (access(path, F_OK) == 0 && !read_tolerance(path, allowed)) {
        return refuse_within(path);
    }
    allowed->relative = asked->rtol < 0 ? allowed->relative : asked->rtol;
    allowed->is_strict = asked->rtol >= 0;
    allowed->absolute = asked->atol < 0 ? allowed->absolute : asked->atol;
    return true;
}

/* ---- One case ---- */

static bool load_all(port_list *ports, const char *folder)
{
    return ports_load_folder(ports, folder) &&
           (ports_check_filled(ports, "") || refuse_within(folder));
}

static verdict compare_outputs(const job *work, const port_list *expected, const char *folder,
                               tolerance allowed)
{
    for (size_t index = 0; index < expected->count; index++) {
        const slot *stored = &expected->slots[index];
        const char *mismatch =
            stored->tensor
                ? find_mismatch(onr_context_output(work->context, index), stored->tensor, allowed)
                : "no file holds what is expected";
        if (mismatch) {
            failure_set(ONR_ERROR_INPUT, "%s: output \"%s\": %s", basename(folder),
                        onr_port_name(stored->port), mismatch);
            return VERDICT_MISMATCH;
        }
    }
    return VERDICT_PASS;
}

static verdict check_data_set(const job *work, const char *folder, tolerance allowed)
{
    port_list inputs = model_inputs(work->model);
    port_list expected = model_outputs(work->model);
    verdict result = VERDICT_PASS;
    if (!load_all(&inputs, folder) || !inputs_feed(&inputs, work) || !load_all(&expected, folder)) {
        result = unless_unsupported(VERDICT_BAD_DATA);
    } else if (!succeeded(onr_context_run(work->context)) && !refuse_within(basename(folder))) {
        result = unless_unsupported(failure_status() == ONR_ERROR_INPUT ? VERDICT_BAD_DATA
                                                                        : VERDICT_ERROR);
    } else {
        result = compare_outputs(work, &expected, folder, allowed);
    }
    ports_release(&inputs);
    ports_release(&expected);
    return result;
}

static verdict check_case(const test_case *item, const settings *asked, const onr_options *options,
                          job *work)
{
    if (!job_load(work, item->model_path, options) ||
        !succeeded(onr_context_create(work->model, &work->context))) {
        return unless_unsupported(VERDICT_ERROR);
    }
    tolerance allowed;
    text_list sets = {0};
    if (!choose_tolerance(item->folder, asked, &allowed) ||
        !list_numbered(item->folder, "test_data_set_", "", &sets)) {
        return VERDICT_BAD_DATA;
    }
    if (sets.count == 0 || onr_model_output_count(work->model) == 0) {
        failure_set(ONR_ERROR_INPUT, "nothing to check: %s",
                    sets.count ? "the model has no outputs"
                               : text_format("%s has no test_data_set_N folder", item->folder));
        return VERDICT_BAD_DATA;
    }
    verdict result = VERDICT_PASS;
    for (size_t index = 0; result == VERDICT_PASS && index < sets.count; index++) {
        result = check_data_set(work, sets.items[index], allowed);
    }
    return result;
}

/* ---- All the cases ---- */

static void show_case(const test_case *item, verdict result, const settings *asked, json_t *list)
{
    bool has_passed = result == VERDICT_PASS;
    if (asked->wants_json) {
        json_array_append_new(
            list, json_pack("{so ss so so}", "name", report_text(item->name), "status",
                            verdict_names[result], "model", report_text(item->model_path),
                            "message", has_passed ? json_null() : report_text(failure_message())));
    } else if (!has_passed || !asked->is_quiet) {
        printf("%-12s %s%s%s\n", verdict_names[result], printable(item->name),
               has_passed ? "" : ": ", has_passed ? "" : printable(failure_message()));
        fflush(stdout);
    }
}

static exit_status validate(const settings *asked, const onr_options *options)
{
    case_list cases = {0};
    for (size_t index = 0; index < asked->operands.count; index++) {
        if (!cases_find(asked->operands.items[index], &cases)) {
            return EXIT_REFUSED;
        }
    }
    json_t *list = json_array();
    counters total = {0};
    size_t failed = 0;
    for (size_t index = 0; index < cases.count; index++) {
        job work = {0};
        verdict result = check_case(&cases.items[index], asked, options, &work);
        counters_add(&total, work.model);
        job_close(&work);
        /* That is no fault of the case's, and would be the same for all. */
        if (result == VERDICT_ERROR && failure_status() == ONR_ERROR_DEVICE) {
            json_decref(list);
            return EXIT_REFUSED;
        }
        failed += result != VERDICT_PASS;
        show_case(&cases.items[index], result, asked, list);
    }
    size_t passed = cases.count - failed;
    finish_output(asked,
                  json_pack("{sI sI so}", "passed", (json_int_t)passed, "failed",
                            (json_int_t)failed, "cases", list),
                  &total);
    if (!asked->wants_json) {
        printf("%zu passed, %zu failed\n", passed, failed);
    }
    return failed ? EXIT_CHECK_FAILED : EXIT_DONE;
}

const command validate_command = {
    .name = "validate",
    .operands = "PATH...",
    .fewest_operands = 1,
    .most_operands = SIZE_MAX,
    .flag_groups = FLAGS_VALIDATE | FLAGS_COMMON,
    .summary = "Check models against their stored outputs",
    .details = "A PATH is a model, or a folder to search. Beside each model are folders called\n"
               "test_data_set_N, holding input_N.pb and output_N.pb. A case that can't run fails.",
    .examples = "  onnxrun validate exports --rtol 1e-4 --atol 1e-5\n"
                "  onnxrun validate resnet50/model.onnx --isa plain --no-optimize",
    .perform = validate,
};
