/* onnxrun gradcheck: compares a model's derivatives with finite differences. */
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "cli/commands/commands.h"
#include "cli/input/inputs.h"
#include "cli/output/display.h"

enum {
    /* For the few operators that join the outputs. The model keeps its own. */
    JOINING_OPSET = 21
};

typedef struct named_expressions {
    text_list names;
    const onr_lazy **items; /* Scratch. */
} named_expressions;

typedef struct gradcheck_run {
    const settings *asked;
    job work;
    onr_graph *graph;
    named_expressions arguments;
    named_expressions checked; /* Some of the arguments. */
    named_expressions outputs;
    const onr_gradient_report *report;
    const char *failed_output; /* NULL for a projection. */
    int64_t failed_output_element;
} gradcheck_run;

static void add_expression(named_expressions *list, const char *name, const onr_lazy *x)
{
    list->items = (const onr_lazy **)scratch_extend((void *)list->items, list->names.count,
                                                    sizeof(const onr_lazy *));
    list->items[list->names.count] = x;
    text_list_add(&list->names, text_format("%s", name));
}

/* ---- What is checked ---- */

static bool matches(const char *pattern, const char *name)
{
    return strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}

static bool is_chosen(const gradcheck_run *e, const char *name, bool by_default)
{
    const text_list *patterns = &e->asked->checked_patterns;
    for (size_t index = 0; index < patterns->count; index++) {
        if (matches(patterns->items[index], name)) {
            return true;
        }
    }
    return patterns->count == 0 && by_default;
}

static void add_argument(gradcheck_run *e, const char *name, const onr_tensor *tensor,
                         bool is_checked)
{
    const onr_lazy *variable = onr_lazy_variable(e->graph, name, tensor);
    add_expression(&e->arguments, name, variable);
    if (is_checked) {
        add_expression(&e->checked, name, variable);
    }
}

static void add_inputs(gradcheck_run *e, const port_list *ports)
{
    for (const slot *input = ports->slots; input < ports->slots + ports->count; input++) {
        const char *name = onr_port_name(input->port);
        if (input->tensor) {
            bool is_floating = onr_type_is_floating(onr_tensor_type(input->tensor));
            add_argument(e, name, input->tensor, is_floating && is_chosen(e, name, true));
        }
    }
}

static bool is_argument(const gradcheck_run *e, const char *name)
{
    for (size_t index = 0; index < e->arguments.names.count; index++) {
        if (strcmp(e->arguments.names.items[index], name) == 0) {
            return true;
        }
    }
    return false;
}

/* A trainer knows the weights, and which of them are parameters, not buffers or constants. */
static bool add_weights(gradcheck_run *e)
{
    onr_trainer *trainer = NULL;
    bool is_valid = job_succeeded(&e->work, onr_trainer_create(e->work.model, &trainer));
    const onr_parameter *weight = NULL;
    for (size_t index = 0; is_valid && (weight = onr_trainer_parameter(trainer, index)); index++) {
        if (is_chosen(e, weight->name, weight->is_trained) && !is_argument(e, weight->name)) {
            onr_tensor *copy = NULL;
            is_valid = succeeded(onr_trainer_read_parameter(trainer, index, &copy));
            add_argument(e, weight->name, copy, true);
            onr_tensor_release(copy);
        }
    }
    onr_trainer_release(trainer);
    return is_valid;
}

static bool require_matches(const gradcheck_run *e)
{
    const text_list *patterns = &e->asked->checked_patterns;
    for (size_t index = 0; index < patterns->count; index++) {
        bool has_match = false;
        for (size_t other = 0; other < e->checked.names.count; other++) {
            has_match |= matches(patterns->items[index], e->checked.names.items[other]);
        }
        if (!has_match) {
            return refuse("--wrt \"%s\" matches no floating-point input or weight of %s",
                          patterns->items[index], e->work.path);
        }
    }
    return e->checked.names.count > 0 ||
           refuse("%s has no floating-point input or weight, so there is no derivative to check",
                  e->work.path);
}

static bool choose_variables(gradcheck_run *e, const port_list *ports)
{
    add_inputs(e, ports);
    bool needs_weights = e->asked->checked_patterns.count > 0 || e->checked.names.count == 0;
    return (!needs_weights || add_weights(e)) && require_matches(e);
}

static void add_output(gradcheck_run *e, const char *name)
{
    const onr_lazy *y = onr_lazy_call(e->graph, e->work.model, e->arguments.names.items,
                                      e->arguments.items, e->arguments.names.count, name);
    y = onr_lazy_apply(e->graph, "Cast", &y, 1, "to=float64");
    add_expression(&e->outputs, name, onr_lazy_apply(e->graph, "Flatten", &y, 1, "axis=0"));
}

static bool choose_outputs(gradcheck_run *e)
{
    const text_list *named = &e->asked->outputs;
    if (!job_check_tensors(&e->work, named)) {
        return false;
    }
    for (size_t index = 0; index < named->count; index++) {
        add_output(e, named->items[index]);
    }
    const onr_port *port = NULL;
    for (size_t index = 0; !named->count && (port = onr_model_output(e->work.model, index));
         index++) {
        if (onr_type_is_floating(onr_port_type(port)) ||
            onr_port_type(port) == ONR_TYPE_UNDEFINED) {
            add_output(e, onr_port_name(port));
        }
    }
    return e->outputs.names.count > 0 ||
           refuse("%s has no floating-point output; --output chooses another tensor", e->work.path);
}

/* ---- Checking ---- */

static bool is_full(const gradcheck_run *e)
{
    return e->asked->check_mode && strcmp(e->asked->check_mode, "full") == 0;
}

/* The report counts elements through all of the outputs together. */
static bool locate_failure(gradcheck_run *e)
{
    size_t last = e->outputs.names.count - 1;
    const onr_lazy **sizes =
        (const onr_lazy **)scratch_allocate(last + 1, sizeof(const onr_lazy *));
    onr_tensor **counts = (onr_tensor **)scratch_allocate(last + 1, sizeof(onr_tensor *));
    for (size_t index = 0; index < last; index++) {
        sizes[index] = onr_lazy_apply(e->graph, "Size", &e->outputs.items[index], 1, NULL);
    }
    if (!job_succeeded(&e->work, onr_lazy_evaluate(sizes, last, counts))) {
        return false;
    }
    size_t found = 0;
    e->failed_output_element = e->report->output_element;
    for (size_t index = 0; index < last; index++) {
        int64_t count = *(const int64_t *)onr_tensor_data(counts[index]);
        if (found == index && e->failed_output_element >= count) {
            e->failed_output_element -= count;
            found++;
        }
        onr_tensor_release(counts[index]);
    }
    e->failed_output = e->outputs.names.items[found];
    return true;
}

static bool check_gradients(gradcheck_run *e)
{
    const onr_lazy *y =
        onr_lazy_apply(e->graph, "Concat", e->outputs.items, e->outputs.names.count, "axis=1");
    onr_status status =
        onr_lazy_check_gradients(y, e->checked.items, e->checked.names.count,
                                 is_full(e) ? ONR_CHECK_FULL : ONR_CHECK_FAST, &e->report);
    return job_succeeded(&e->work, status) &&
           (e->report->passed || e->report->output_element < 0 || locate_failure(e));
}

/* ---- Results ---- */

static const char *names_text(const char *const *names, size_t count)
{
    enum {
        MOST_SHOWN = 4
    };
    text_list shown = {0};
    for (size_t index = 0; index < count && index < MOST_SHOWN; index++) {
        text_list_add(&shown, names[index]);
    }
    if (count > MOST_SHOWN) {
        text_list_add(&shown, text_format("and %zu more", count - MOST_SHOWN));
    }
    return text_list_join(&shown, ", ");
}

static const char *failed_mode(const onr_gradient_report *report)
{
    return report->is_reverse_mode ? "reverse" : "forward";
}

static void add_failure_rows(const gradcheck_run *e, text_table *table)
{
    const onr_gradient_report *report = e->report;
    table_add_row(table, "result", text_format("FAILED in %s mode", failed_mode(report)));
    table_add_row(table, "input",
                  text_format("%s, element %" PRId64, report->variable, report->element));
    table_add_row(table, "output",
                  e->failed_output ? text_format("%s, element %" PRId64, e->failed_output,
                                                 e->failed_output_element)
                                   : "a random projection");
    table_add_row(table, "computed", text_format("%.10g", report->computed));
    table_add_row(table, "measured", text_format("%.10g", report->measured));
    table_add_row(table, "node",
                  report->operator_name[0]
                      ? text_format("\"%s\" (%s)", report->node, report->operator_name)
                      : "none whose own rule disagrees");
}

static void print_result(const gradcheck_run *e)
{
    const onr_gradient_report *report = e->report;
    text_table table = {.alignments = "ll"};
    table_add_row(&table, "model", e->work.path);
    table_add_row(&table, "checked",
                  text_format("%s, with respect to %s",
                              names_text(e->outputs.names.items, e->outputs.names.count),
                              names_text(e->checked.names.items, e->checked.names.count)));
    table_add_row(&table, is_full(e) ? "full" : "fast",
                  text_format("%s, %s", count_text(report->comparisons, "comparison"),
                              count_text((int64_t)onr_graph_counter(e->graph, ONR_COUNTER_COMPILES),
                                         "compile")));
    if (report->kinks > 0) {
        table_add_row(&table, "kinks",
                      text_format("%" PRId64 " met, and stepped round", report->kinks));
    }
    if (report->passed) {
        table_add_row(&table, "result",
                      text_format("passed in both modes; the worst error is %.2g of the tolerance",
                                  report->worst_error));
    } else {
        add_failure_rows(e, &table);
    }
    table_print(&table, "");
}

static json_t *report_names(const char *const *names, size_t count)
{
    json_t *list = json_array();
    for (size_t index = 0; index < count; index++) {
        json_array_append_new(list, report_text(names[index]));
    }
    return list;
}

static json_t *report_failure(const gradcheck_run *e)
{
    const onr_gradient_report *report = e->report;
    return json_pack(
        "{ss so sI so so so so so so}", "mode", failed_mode(report), "input",
        report_text(report->variable), "element", (json_int_t)report->element, "output",
        e->failed_output ? report_text(e->failed_output) : json_null(), "output_element",
        e->failed_output ? json_integer(e->failed_output_element) : json_null(), "computed",
        report_float(report->computed), "measured", report_float(report->measured), "node",
        report_text(report->node), "operator", report_text(report->operator_name));
}

static json_t *report_result(const gradcheck_run *e)
{
    const onr_gradient_report *report = e->report;
    return json_pack("{sb sI ss sI sI so sI so so so so}", "passed", report->passed, "compiles",
                     (json_int_t)onr_graph_counter(e->graph, ONR_COUNTER_COMPILES), "mode",
                     is_full(e) ? "full" : "fast", "comparisons", (json_int_t)report->comparisons,
                     "resolved", (json_int_t)report->resolved, "worst_error",
                     report_float(report->worst_error), "kinks", (json_int_t)report->kinks,
                     "inputs", report_names(e->checked.names.items, e->checked.names.count),
                     "outputs", report_names(e->outputs.names.items, e->outputs.names.count),
                     "idle", report_names(report->idle, report->idle_count), "failure",
                     report->passed ? json_null() : report_failure(e));
}

static void show(const gradcheck_run *e)
{
    if (e->report->idle_count > 0) {
        note("no floating-point path leads to the outputs from %s",
             names_text(e->report->idle, e->report->idle_count));
    }
    if (e->report->passed && e->report->resolved == 0) {
        note("every derivative is zero at these values, which says little about the rules");
    }
    if (!e->asked->wants_json) {
        print_result(e);
    }
    counters total = {0};
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        total.values[counter] = onr_graph_counter(e->graph, (onr_counter)counter);
    }
    finish_output(e->asked, e->asked->wants_json ? report_result(e) : NULL, &total);
}

static exit_status gradcheck(const settings *asked, onr_options *options)
{
    gradcheck_run e = {.asked = asked};
    input_set inputs = {0};
    bool is_valid = job_open(&e.work, asked, options) &&
                    inputs_read(&inputs, e.work.model, asked) &&
                    inputs_make_up(&inputs, e.work.model, asked) &&
                    succeeded(onr_graph_create(options, JOINING_OPSET, &e.graph));
    if (is_valid) {
        inputs_note_assumptions(&inputs);
        is_valid = choose_variables(&e, &inputs.ports) && choose_outputs(&e) && check_gradients(&e);
    }
    exit_status status = EXIT_REFUSED;
    if (is_valid) {
        show(&e);
        status = e.report->passed ? EXIT_DONE : EXIT_CHECK_FAILED;
    }
    onr_graph_release(e.graph);
    inputs_release(&inputs);
    job_close(&e.work);
    return status;
}

const command gradcheck_command = {
    .name = "gradcheck",
    .operands = "MODEL",
    .fewest_operands = 1,
    .most_operands = 1,
    .flag_groups =
        FLAGS_GRADCHECK | FLAGS_TENSORS | FLAGS_IMAGES | FLAGS_AUDIO | FLAGS_MODEL | FLAGS_COMMON,
    .summary = "Check both autodiff modes against finite differences",
    .details = "It checks every floating-point output against every floating-point input, or the\n"
               "weights if there is none. Inputs that aren't given are made up.",
    .examples = "  onnxrun gradcheck net.onnx\n"
                "  onnxrun gradcheck bert.onnx --dim sequence=8 --wrt '*.bias' --mode full --json",
    .perform = gradcheck,
};
