/* onnxrun ops: lists the operators that this build supports. */
#include <inttypes.h>
#include <string.h>

#include "cli/commands/commands.h"
#include "cli/output/display.h"
#include "cli/output/overview.h"

static bool matches(const onr_operator *row, const text_list *words)
{
    for (size_t index = 0; index < words->count; index++) {
        if (strcasestr(operator_text(row->domain, row->name), words->items[index])) {
            return true;
        }
    }
    return words->count == 0;
}

static json_t *report_operator(const onr_operator *row)
{
    json_t *devices = json_array();
    for (char *rest = text_format("%s", row->devices); rest;) {
        json_array_append_new(devices, report_text(strsep(&rest, ",")));
    }
    return json_pack("{ss ss sI sI ss so sb}", "name", row->name, "domain", row->domain,
                     "first_opset", (json_int_t)row->first_opset, "last_opset",
                     (json_int_t)row->last_opset, "types", row->types, "devices", devices,
                     "differentiable", row->is_differentiable);
}

static exit_status list_operators(const settings *asked, onr_options *options)
{
    (void)options;
    json_t *list = json_array();
    text_table table = {.alignments = "lllll"};
    table_add_row(&table, "operator", "opsets", "types", "differentiable", "devices");
    const onr_operator *row = NULL;
    for (size_t index = 0; (row = onr_supported_operator(index)); index++) {
        if (matches(row, &asked->operands)) {
            json_array_append_new(list, report_operator(row));
            table_add_row(&table, operator_text(row->domain, row->name),
                          text_format("%" PRId64 "-%" PRId64, row->first_opset, row->last_opset),
                          row->types, row->is_differentiable ? "yes" : "no", row->devices);
        }
    }
    bool has_any = json_array_size(list) > 0;
    if (!has_any) {
        note("no supported operator matches %s", text_list_join(&asked->operands, " or "));
    } else if (!asked->wants_json) {
        table_print(&table, "");
    }
    finish_output(asked, json_pack("{so}", "operators", list), &(counters){0});
    return has_any ? EXIT_DONE : EXIT_CHECK_FAILED;
}

const command ops_command = {
    .name = "ops",
    .operands = "[WORD...]",
    .most_operands = SIZE_MAX,
    .flag_groups = FLAGS_COMMON,
    .summary = "List the supported operators",
    .details =
        "With words, lists those whose names contain one, and exits with 1 if there are none.",
    .examples = "  onnxrun ops\n  onnxrun ops conv pool",
    .perform = list_operators,
};
