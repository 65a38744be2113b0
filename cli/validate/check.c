#include "cli/validate/check.h"

#include <math.h>
#include <string.h>

#include "cli/file_guard.h"
#include "cli/input/inputs.h"
#include "cli/output/display.h"
#include "cli/unicode.h"
#include "cli/validate/data_set.h"
#include "cli/validate/tolerances.h"

verdict unless_unsupported(verdict otherwise)
{
    return failure_status() == ONR_ERROR_UNSUPPORTED ? VERDICT_UNSUPPORTED : otherwise;
}

/* ---- The two configurations ---- */

static bool is_among(const char *word, const char *words)
{
    return strstr(words, text_format(" %s ", word)) != NULL;
}

static bool apply_word(const char *word, settings *other)
{
    if (strcmp(word, "reference") == 0) {
        other->precision = "f32";
        other->skips_optimizing = true;
    }
    if (is_among(word, " reference plain neon avx2 avx512 ")) {
        other->isa = word;
        other->device = "cpu";
    } else if (is_among(word, " f32 tf32 f16 bf16 i16 ")) {
        other->precision = word;
    } else if (is_among(word, " optimize no-optimize ")) {
        other->skips_optimizing = word[0] == 'n';
    } else if (strcmp(word, "cpu") == 0 || strncmp(word, "cuda", strlen("cuda")) == 0) {
        other->device = word;
    } else {
        return refuse("--against expects any of reference, an instruction set, a device, a "
                      "precision, optimize and no-optimize, with commas between; not \"%s\"",
                      word);
    }
    return true;
}

static const char *configuration_text(const settings *asked)
{
    const char *device = asked->device ? asked->device : "cpu";
    return text_format("%s %s %s %d", strcmp(device, "cuda") == 0 ? "cuda:0" : device,
                       asked->isa ? asked->isa : "auto",
                       asked->precision ? asked->precision : "f32", asked->skips_optimizing);
}

static bool check_differ(const settings *asked, const settings *other)
{
    return strcmp(configuration_text(asked), configuration_text(other)) != 0 ||
           refuse("--against %s changes nothing, so nothing could differ; choose the first "
                  "configuration with --device, --isa or --precision",
                  asked->validation.against);
}

bool settings_against(const settings *asked, settings *other)
{
    *other = *asked;
    bool is_valid = true;
    for (char *rest = text_format("%s", asked->validation.against); is_valid && rest;) {
        is_valid = apply_word(strsep(&rest, ","), other);
    }
    return is_valid && check_differ(asked, other);
}

bool checker_open(checker *c, const settings *asked)
{
    settings other;
    c->asked = asked;
    return make_options(asked, &c->options) &&
           (!asked->validation.against ||
            (settings_against(asked, &other) && make_options(&other, &c->other_options)));
}

void checker_close(checker *c)
{
    onr_options_release(c->options);
    onr_options_release(c->other_options);
}

/* ---- One data set ---- */

typedef struct case_check {
    settings asked; /* With only the --dim arguments that the model has. */
    text_list dimension_names;
    job subject;
    job reference; /* Unused without --against. */
    onr_tolerance allowed;
    double error;                 /* The largest so far, or NaN. */
    onr_evidence *evidence;       /* Of each output of the latest run. Scratch. */
    onr_divergence *diverged;     /* Owned, or NULL. */
    bool has_evidence;            /* Some output has had a value to compare. */
    const char *valueless_output; /* The first that had none, described. */
} case_check;

static verdict run_with(const case_check *t, const job *work, const port_list *inputs)
{
    const text_list *outputs = &t->asked.outputs;
    if (!inputs_feed(inputs, work)) {
        return unless_unsupported(VERDICT_BAD_DATA);
    }
    if (succeeded(onr_context_select_outputs(work->context, outputs->items, outputs->count)) &&
        succeeded(onr_context_run(work->context))) {
        return VERDICT_PASS;
    }
    return unless_unsupported(failure_status() == ONR_ERROR_INPUT ? VERDICT_BAD_DATA
                                                                  : VERDICT_ERROR);
}

/* Compares one output of the latest run. The report's text is scratch. */
static bool compare(const case_check *t, size_t index, const onr_tensor *expected,
                    onr_comparison *compared)
{
    onr_comparison *made = NULL;
    if (!succeeded(onr_tensor_compare(onr_context_output(t->subject.context, index), expected,
                                      &t->allowed, &made))) {
        return false;
    }
    *compared = *made;
    compared->mismatch = printable(text_format("%s", made->mismatch));
    onr_comparison_release(made);
    return true;
}

/* The first output that differs. Its strings are scratch, or NULL if all agree. */
typedef struct wrong_output {
    const char *name;
    const char *mismatch;
} wrong_output;

static bool compare_outputs(case_check *t, const data_set *set, wrong_output *wrong)
{
    const onr_context *context = t->subject.context;
    t->evidence = scratch_allocate(onr_context_output_count(context), sizeof *t->evidence);
    for (size_t index = 0; index < onr_context_output_count(context); index++) {
        const onr_tensor *expected = t->reference.context
                                         ? onr_context_output(t->reference.context, index)
                                         : set->expected.slots[index].tensor;
        onr_comparison compared = {.mismatch = "no file holds what is expected", .error = NAN};
        if (expected && !compare(t, index, expected, &compared)) {
            return false;
        }
        t->error = fmax(t->error, compared.error);
        t->evidence[index] = compared.evidence;
        if (!compared.agrees && !wrong->name) {
            /* The context's own copy of the name goes when other outputs are selected. */
            wrong->name = text_format("%s", onr_context_output_name(context, index));
            wrong->mismatch = compared.mismatch;
        }
    }
    return true;
}

static bool find_divergence(case_check *t, const data_set *set, const char *output)
{
    onr_tolerance allowed = t->allowed;
    allowed.is_scaled = true;
    if (t->reference.context) {
        return !output ||
               succeeded(onr_context_find_divergence(t->subject.context, t->reference.context,
                                                     output, &allowed, &t->diverged));
    }
    return set->intermediate_count == 0 ||
           data_set_find_divergence(set, t->subject.context, output, &allowed, &t->diverged);
}

static const char *divergence_text(const onr_divergence *found, const wrong_output *wrong)
{
    const char *doubt = "";
    if (found->unchecked_count > 0) {
        doubt = text_format(", or in the %s before it that no stored tensor covers",
                            count_text((int64_t)found->unchecked_count, "node"));
    }
    return text_format(
        "first divergence at node \"%s\" (%s)%s%s: tensor \"%s\": %s", found->node->name,
        found->node->operator_name, doubt,
        found->is_fused ? ", only when it is optimised together with the nodes before it" : "",
        found->tensor, found->mismatch[0] ? printable(found->mismatch) : wrong->mismatch);
}

static verdict compare_results(case_check *t, const data_set *set)
{
    wrong_output wrong = {0};
    if (!compare_outputs(t, set, &wrong)) {
        return VERDICT_ERROR;
    }
    text_list findings = {0};
    if (wrong.name) {
        text_list_add(&findings, text_format("output \"%s\": %s", wrong.name, wrong.mismatch));
    }
    if (!find_divergence(t, set, wrong.name)) {
        if (findings.count == 0) {
            return unless_unsupported(VERDICT_BAD_DATA);
        }
        text_list_add(&findings, text_format("cannot look inside: %s", failure_message()));
    }
    if (t->diverged) {
        text_list_add(&findings, divergence_text(t->diverged, &wrong));
    }
    failure_set(ONR_ERROR_INPUT, "%s", text_list_join(&findings, "; "));
    return findings.count ? VERDICT_MISMATCH : VERDICT_PASS;
}

static bool quantizes_activations(const job *work)
{
    bool does = false;
    const onr_plan_step *step = NULL;
    for (size_t index = 0; (step = onr_context_plan_step(work->context, index)); index++) {
        does |= strstr(step->kernel, "_matmul_int8") != NULL;
    }
    return does;
}

/* At accuracy level 4, MatMulNBits lets each kernel choose whether to round its input to 8 bits. */
static void allow_for_quantizing(case_check *t)
{
    const double int8_tolerance = 0.1;
    if (t->allowed.relative < int8_tolerance && t->asked.validation.rtol < 0 &&
        (quantizes_activations(&t->subject) || quantizes_activations(&t->reference))) {
        t->allowed.relative = int8_tolerance;
        note("%s: it lets kernels quantize activations to int8, so rtol is %g; see --rtol",
             t->subject.path, int8_tolerance);
    }
}

static verdict check_loaded(case_check *t, const data_set *set)
{
    verdict result = run_with(t, &t->subject, &set->inputs);
    if (result == VERDICT_PASS && t->reference.context) {
        result = run_with(t, &t->reference, &set->inputs);
        allow_for_quantizing(t);
    }
    return result == VERDICT_PASS ? compare_results(t, set) : result;
}

/* Whether the data set states that the output is as it is, whatever that is. */
static bool matches_stored_output(const case_check *t, const char *path, size_t index)
{
    data_set set = {0};
    onr_comparison compared = {0};
    const bool is_so =
        path && t->asked.outputs.count == 0 && data_set_load(path, t->subject.model, true, &set) &&
        set.expected.slots[index].tensor &&
        compare(t, index, set.expected.slots[index].tensor, &compared) && compared.agrees;
    data_set_release(&set);
    return is_so;
}

/* Two configurations agree on NaN, and on an empty tensor, whatever they computed before it.
 * `path` is that of the data set, or NULL. */
static verdict record_evidence(case_check *t, const char *path)
{
    const onr_context *context = t->subject.context;
    for (size_t index = 0; index < onr_context_output_count(context); index++) {
        const onr_evidence found = t->evidence[index];
        const char *name = onr_context_output_name(context, index);
        if (found == ONR_EVIDENCE_VALUES || !t->reference.context ||
            matches_stored_output(t, path, index)) {
            t->has_evidence = true;
        } else if (found == ONR_EVIDENCE_ALL_NAN) {
            failure_set(ONR_ERROR_INPUT,
                        "nothing to compare: output \"%s\" is all NaN in both configurations; give "
                        "inputs that suit the model with -i",
                        name);
            return VERDICT_BAD_DATA;
        } else if (!t->valueless_output) {
            t->valueless_output =
                text_format("output \"%s\" %s", name,
                            found == ONR_EVIDENCE_EMPTY ? "is empty" : "has no finite value");
        }
    }
    return VERDICT_PASS;
}

static verdict check_with_evidence(case_check *t, const data_set *set, const char *path)
{
    const verdict result = check_loaded(t, set);
    return result == VERDICT_PASS ? record_evidence(t, path) : result;
}

static verdict check_stored(case_check *t, const char *path)
{
    data_set set = {0};
    verdict result = VERDICT_PASS;
    if (!data_set_load(path, t->subject.model, !t->reference.context, &set)) {
        result = unless_unsupported(VERDICT_BAD_DATA);
    } else if ((result = check_with_evidence(t, &set, path)) != VERDICT_PASS) {
        (void)refuse_within(basename(path));
    }
    data_set_release(&set);
    return result;
}

/* Two configurations need no stored data. */
static verdict check_given_inputs(case_check *t)
{
    input_set inputs = {0};
    const bool is_read = inputs_read(&inputs, t->subject.model, &t->asked) &&
                         inputs_make_up(&inputs, t->subject.model, &t->asked);
    inputs_note_assumptions(&inputs);
    const verdict result = is_read
                               ? check_with_evidence(t, &(data_set){.inputs = inputs.ports}, NULL)
                               : unless_unsupported(VERDICT_BAD_DATA);
    inputs_release(&inputs);
    return result;
}

/* ---- One case ---- */

static bool start(job *work, const char *path, onr_options *options, const settings *asked)
{
    return job_load(work, path, options) &&
           succeeded(onr_context_create(work->model, &work->context)) &&
           job_check_tensors(work, &asked->outputs);
}

/* Random operators draw by the number of the run, and each data set is a first run. */
static bool restart(job *work)
{
    onr_context_release(work->context);
    work->context = NULL;
    return !work->model || succeeded(onr_context_create(work->model, &work->context));
}

/* The flags may leave to the machine what --against names, as with `--against avx2`. */
static bool check_configurations_differ(const case_check *t)
{
    settings first = t->asked;
    settings other;
    if (!settings_against(&t->asked, &other)) {
        return false;
    }
    first.isa = onr_model_get_facts(t->subject.model)->isa;
    other.isa = onr_model_get_facts(t->reference.model)->isa;
    return check_differ(&first, &other);
}

static verdict require_evidence(const case_check *t)
{
    if (t->has_evidence) {
        if (t->valueless_output) {
            note("%s: %s, so only the others were compared", t->subject.path, t->valueless_output);
        }
        return VERDICT_PASS;
    }
    failure_set(ONR_ERROR_INPUT,
                "nothing to compare: %s; give inputs that suit the model with -i, or choose "
                "another tensor with --output",
                t->valueless_output);
    return VERDICT_BAD_DATA;
}

static verdict check_data(case_check *t, const test_case *item)
{
    text_list sets = {0};
    if (!choose_tolerance(item->folder, &t->asked.validation, &t->allowed) ||
        (item->folder[0] && !gives_inputs(&t->asked) && !list_data_sets(item->folder, &sets))) {
        return VERDICT_BAD_DATA;
    }
    t->allowed.is_scaled |= t->reference.context != NULL;
    if (sets.count == 0 && t->reference.context) {
        return check_given_inputs(t);
    }
    if (sets.count == 0) {
        failure_set(ONR_ERROR_INPUT,
                    "nothing to check: %s has no test_data_set_N folder beside it; "
                    "--against reference needs none",
                    item->path);
        return VERDICT_BAD_DATA;
    }
    verdict result = VERDICT_PASS;
    for (size_t index = 0; result == VERDICT_PASS && index < sets.count; index++) {
        const bool is_ready = index == 0 || (restart(&t->subject) && restart(&t->reference));
        result = is_ready ? check_stored(t, sets.items[index]) : VERDICT_ERROR;
    }
    return result;
}

static verdict try_case(case_check *t, const checker *c, const test_case *item)
{
    if (!start(&t->subject, item->path, c->options, c->asked) ||
        (c->other_options && !start(&t->reference, item->path, c->other_options, c->asked))) {
        return unless_unsupported(VERDICT_ERROR);
    }
    const port_list inputs = model_inputs(t->subject.model);
    t->dimension_names = dimension_names(&inputs);
    t->asked.dimensions = c->has_one_case
                              ? c->asked->dimensions
                              : dimensions_keep(&c->asked->dimensions, &t->dimension_names);
    if (c->other_options && !check_configurations_differ(t)) {
        return VERDICT_BAD_DATA;
    }
    const verdict result = check_data(t, item);
    return result == VERDICT_PASS ? require_evidence(t) : result;
}

json_t *outcome_create(const char *name, const char *path, verdict result)
{
    static const char *const names[] = {
        [VERDICT_PASS] = "pass",
        [VERDICT_MISMATCH] = "mismatch",
        [VERDICT_UNSUPPORTED] = "unsupported",
        [VERDICT_BAD_DATA] = "bad-data",
        [VERDICT_ERROR] = "error",
    };
    const int longest_message = 8000;
    json_t *message = result == VERDICT_PASS
                          ? json_null()
                          : report_text(text_format("%.*s", longest_message, failure_message()));
    return json_pack("{so ss so so sn sn sn sb sf}", "name", report_text(name), "status",
                     names[result], "model", report_text(path), "message", message, "error",
                     "dimensions", "divergence", "checksum", false, "seconds", 0.0);
}

json_t *check_case(const checker *c, const test_case *item, counters *total)
{
    case_check t = {.asked = *c->asked, .error = NAN};
    const verdict result = try_case(&t, c, item);
    const bool is_fatal =
        result == VERDICT_ERROR && (failure_status() == ONR_ERROR_DEVICE || guard_has_refused());
    json_t *outcome = is_fatal ? NULL : outcome_create(item->name, item->path, result);
    if (outcome && !isnan(t.error)) {
        json_object_set_new(outcome, "error", report_float(t.error));
    }
    if (outcome && t.subject.context) {
        json_object_set_new(outcome, "dimensions", report_texts(&t.dimension_names));
    }
    if (outcome && t.diverged) {
        json_object_set_new(
            outcome, "divergence",
            json_pack("{so so so sb sI}", "node", report_text(t.diverged->node->name), "operator",
                      report_text(t.diverged->node->operator_name), "tensor",
                      report_text(t.diverged->tensor), "fused", t.diverged->is_fused,
                      "unchecked_nodes", (json_int_t)t.diverged->unchecked_count));
    }
    counters_add(total, t.subject.model);
    onr_divergence_release(t.diverged);
    job_close(&t.subject);
    job_close(&t.reference);
    return outcome;
}
