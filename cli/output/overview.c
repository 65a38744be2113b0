#include "cli/output/overview.h"

#include <inttypes.h>
#include <string.h>

#include "cli/input/ports.h"
#include "cli/output/display.h"
#include "cli/unicode.h"

const char *operator_text(const char *domain, const char *name)
{
    return domain[0] ? text_format("%s.%s", domain, name) : name;
}

static const char *domain_text(const char *domain)
{
    return domain[0] ? domain : "ai.onnx";
}

/* ---- Text ---- */

static void print_section(const char *title, const text_table *table)
{
    if (table->cells.count) {
        printf("\n%s:\n", title);
        table_print(table, "  ");
    }
}

static void print_facts(const job *work, const char *cost)
{
    const onr_model_facts *facts = onr_model_get_facts(work->model);
    text_list opsets = {0};
    const onr_opset *opset = NULL;
    for (size_t index = 0; (opset = onr_model_opset(work->model, index)); index++) {
        text_list_add(&opsets,
                      text_format("%s %" PRId64, domain_text(opset->domain), opset->version));
    }
    text_table table = {.alignments = "ll"};
    table_add_row(&table, "model", work->path);
    if (facts->producer[0]) {
        table_add_row(&table, "producer",
                      text_format("%s%s%s", facts->producer, facts->producer_version[0] ? " " : "",
                                  facts->producer_version));
    }
    table_add_row(&table, "IR version", text_format("%" PRId64, facts->ir_version));
    table_add_row(&table, "opsets", text_list_join(&opsets, ", "));
    table_add_row(&table, "nodes", text_format("%" PRId64, facts->node_count));
    table_add_row(&table, "parameters",
                  text_format("%" PRId64 " (%s)", facts->parameter_count,
                              quantity_text((double)facts->parameter_bytes, "B")));
    table_add_row(&table, "FLOPs", cost);
    table_print(&table, "");
}

static void print_ports(const char *title, port_list ports)
{
    /* Old exporters list every weight as an input with a default. */
    const size_t most_defaults = 8;
    text_table table = {.alignments = "lll"};
    size_t defaults = 0;
    for (size_t index = 0; index < ports.count; index++) {
        const onr_port *port = ports.slots[index].port;
        bool has_default = onr_port_has_default(port);
        if (!has_default || ++defaults <= most_defaults) {
            table_add_row(&table, onr_port_name(port), port_text(port),
                          has_default ? "has a default" : "");
        }
    }
    print_section(title, &table);
    if (defaults > most_defaults) {
        printf("  and %zu more with defaults\n", defaults - most_defaults);
    }
}

static void print_operators(const onr_model *model, bool are_supported)
{
    text_table table = {.alignments = "rl"};
    const onr_operator_use *use = NULL;
    for (size_t index = 0; (use = onr_model_operator(model, index)); index++) {
        if (use->is_supported == are_supported) {
            table_add_row(&table, text_format("%" PRId64, use->count),
                          operator_text(use->domain, use->name));
        }
    }
    print_section(are_supported ? "Operators" : "Unsupported operators", &table);
}

static void print_metadata(const onr_model *model)
{
    const size_t longest = 60;
    text_table table = {.alignments = "ll"};
    const onr_metadata *entry = NULL;
    for (size_t index = 0; (entry = onr_model_metadata(model, index)); index++) {
        const char *value = entry->value;
        size_t length = strcspn(value, "\r\n");
        length = length < longest ? length : longest;
        while (length > 0 && is_utf8(value) && !is_utf8(value + length)) {
            length--;
        }
        table_add_row(&table, entry->key,
                      text_format("%.*s%s", (int)length, value, value[length] ? " ..." : ""));
    }
    print_section("Metadata", &table);
}

void print_overview(const job *work, const char *cost)
{
    print_facts(work, cost);
    print_ports("Inputs", model_inputs(work->model));
    print_ports("Outputs", model_outputs(work->model));
    print_metadata(work->model);
    print_operators(work->model, true);
    print_operators(work->model, false);
}

/* ---- JSON ---- */

static json_t *report_shape(const onr_port *port)
{
    json_t *shape = onr_port_rank(port) < 0 ? json_null() : json_array();
    for (int axis = 0; axis < onr_port_rank(port); axis++) {
        int64_t size = onr_port_size(port, axis);
        if (size >= 0) {
            json_array_append_new(shape, json_integer(size));
        } else {
            const char *name = onr_port_size_name(port, axis);
            json_array_append_new(shape, name[0] ? report_text(name) : json_null());
        }
    }
    return shape;
}

static json_t *report_ports(port_list ports)
{
    json_t *list = json_array();
    for (size_t index = 0; index < ports.count; index++) {
        const onr_port *port = ports.slots[index].port;
        json_array_append_new(
            list, json_pack("{so ss so sb}", "name", report_text(onr_port_name(port)), "type",
                            onr_type_name(onr_port_type(port)), "shape", report_shape(port),
                            "has_default", onr_port_has_default(port)));
    }
    return list;
}

static void report_lists(const onr_model *model, json_t *report)
{
    json_t *opsets = json_object();
    const onr_opset *opset = NULL;
    for (size_t index = 0; (opset = onr_model_opset(model, index)); index++) {
        json_object_set_new(opsets, as_utf8(domain_text(opset->domain)),
                            json_integer(opset->version));
    }
    json_t *metadata = json_object();
    const onr_metadata *entry = NULL;
    for (size_t index = 0; (entry = onr_model_metadata(model, index)); index++) {
        json_object_set_new(metadata, as_utf8(entry->key), report_text(entry->value));
    }
    json_t *operators = json_object();
    json_t *unsupported = json_array();
    const onr_operator_use *use = NULL;
    for (size_t index = 0; (use = onr_model_operator(model, index)); index++) {
        const char *name = as_utf8(operator_text(use->domain, use->name));
        json_object_set_new(operators, name, json_integer(use->count));
        if (!use->is_supported) {
            json_array_append_new(unsupported, json_string(name));
        }
    }
    json_object_update_new(report,
                           json_pack("{so so so so}", "opsets", opsets, "metadata", metadata,
                                     "operators", operators, "unsupported", unsupported));
}

json_t *report_overview(const job *work)
{
    const onr_model_facts *facts = onr_model_get_facts(work->model);
    json_t *report = json_pack(
        "{so so so sI sI sI sI so so}", "producer", report_text(facts->producer),
        "producer_version", report_text(facts->producer_version), "graph",
        report_text(facts->graph_name), "ir_version", (json_int_t)facts->ir_version, "nodes",
        (json_int_t)facts->node_count, "parameters", (json_int_t)facts->parameter_count,
        "parameter_bytes", (json_int_t)facts->parameter_bytes, "inputs",
        report_ports(model_inputs(work->model)), "outputs",
        report_ports(model_outputs(work->model)));
    report_lists(work->model, report);
    return report;
}
