#include "cli/job.h"

#include <inttypes.h>
#include <string.h>

#include "cli/builtin.h"
#include "cli/file_guard.h"
#include "cli/messages.h"
#include "cli/validate/case_files.h"

bool make_options(const settings *asked, onr_options **options)
{
    return succeeded(onr_options_create(options)) &&
           succeeded(onr_options_set_threads(*options, (int)asked->threads)) &&
           succeeded(onr_options_set_seed(*options, (uint64_t)asked->seed)) &&
           succeeded(onr_options_set_optimize(*options, !asked->skips_optimizing)) &&
           (!asked->device || succeeded(onr_options_set_device(*options, asked->device))) &&
           (!asked->precision ||
            succeeded(onr_options_set_precision(*options, asked->precision))) &&
           (!asked->isa || succeeded(onr_options_set_isa(*options, asked->isa)));
}

bool names_builtin(const char *path)
{
    return strncmp(path, "builtin:", strlen("builtin:")) == 0;
}

bool job_guard_data(const job *work)
{
    for (size_t index = 0; index < work->data_files.count; index++) {
        if (!guard_input(work->data_files.items[index], "the model's external data")) {
            return false;
        }
    }
    return true;
}

bool job_load(job *work, const char *path, onr_options *options)
{
    static const char builtin_name[] = "builtin:fashion-mnist";
    work->path = work->file = path;
    if (strcmp(path, builtin_name) == 0) {
        return succeeded(onr_model_load_memory(builtin_fashion_mnist, builtin_fashion_mnist_size,
                                               options, &work->model));
    }
    if (names_builtin(path)) {
        return refuse("there is no model %s; the built-in one is %s", path, builtin_name);
    }
    if (!case_files_load_model(&work->file, options, &work->model)) {
        return false;
    }
    for (const char *file; (file = onr_model_data_file(work->model, work->data_files.count));) {
        text_list_add(&work->data_files, text_format("%s", file));
    }
    return job_guard_data(work);
}

bool job_open(job *work, const settings *asked, onr_options *options)
{
    if (!job_load(work, asked->operands.items[0], options)) {
        return false;
    }
    if (!asked->adapters_path) {
        return true;
    }
    onr_model *base = work->model;
    const bool is_loaded =
        succeeded(onr_model_load_adapters(base, asked->adapters_path, &work->model));
    onr_model_release(base);
    return is_loaded;
}

const char *model_metadata(const onr_model *model, const char *key)
{
    const onr_metadata *entry = NULL;
    for (size_t index = 0; (entry = onr_model_metadata(model, index)); index++) {
        if (strcmp(entry->key, key) == 0) {
            return entry->value;
        }
    }
    return NULL;
}

const onr_node *model_node(const onr_model *model, size_t index)
{
    const onr_node *found = NULL;
    if (onr_model_node(model, index, &found) != ONR_OK) {
        exit_for_memory();
    }
    return found;
}

static const char *suggest_tensor(const onr_model *model, const char *typed)
{
    text_list names = {0};
    const onr_node *node = NULL;
    for (size_t index = 0; (node = model_node(model, index)); index++) {
        if (strcmp(node->name, typed) == 0 && node->output_count > 0) {
            return text_format("; that is a node, whose output is \"%s\"", node->outputs[0]);
        }
        for (size_t output = 0; output < node->output_count; output++) {
            text_list_add(&names, node->outputs[output]);
        }
    }
    for (size_t index = 0; index < onr_model_input_count(model); index++) {
        text_list_add(&names, onr_port_name(onr_model_input(model, index)));
    }
    return suggest(typed, &names);
}

bool job_succeeded(const job *work, onr_status status)
{
    return succeeded(status) || refuse_within(work->path);
}

bool job_check_tensors(const job *work, const text_list *names)
{
    for (size_t index = 0; index < names->count; index++) {
        const char *name = names->items[index];
        if (!onr_model_has_tensor(work->model, name)) {
            return refuse("%s: the model has no tensor \"%s\"%s", work->path, name,
                          suggest_tensor(work->model, name));
        }
    }
    return true;
}

bool job_start(job *work, const text_list *outputs)
{
    return job_succeeded(work, onr_context_create(work->model, &work->context)) &&
           job_check_tensors(work, outputs) &&
           job_succeeded(work,
                         onr_context_select_outputs(work->context, outputs->items, outputs->count));
}

void job_close(job *work)
{
    onr_context_release(work->context);
    onr_model_release(work->model);
    *work = (job){0};
}

static const char *const counter_names[COUNTER_COUNT] = {
    [ONR_COUNTER_TRACES] = "traces",       [ONR_COUNTER_COMPILES] = "compiles",
    [ONR_COUNTER_BINDS] = "binds",         [ONR_COUNTER_CACHE_HITS] = "cache_hits",
    [ONR_COUNTER_FALLBACKS] = "fallbacks", [ONR_COUNTER_RUNS] = "runs",
    [ONR_COUNTER_COPIES] = "copies",       [ONR_COUNTER_KERNEL_COMPILES] = "kernel_compiles",
};

void counters_add(counters *total, const onr_model *model)
{
    for (int counter = 0; model && counter < COUNTER_COUNT; counter++) {
        total->values[counter] += onr_model_counter(model, (onr_counter)counter);
    }
}

static json_t *report_counters(const counters *total)
{
    json_t *stats = json_object();
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        json_object_set_new(stats, counter_names[counter], json_integer(total->values[counter]));
    }
    json_object_set_new(stats, "allocations",
                        json_integer(onr_allocation_count() + total->allocations));
    return stats;
}

static void print_counters(const counters *total)
{
    fflush(stdout);
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        fprintf(stderr, "%s %" PRIu64 ", ", counter_names[counter], total->values[counter]);
    }
    fprintf(stderr, "allocations %" PRIu64 "\n", onr_allocation_count() + total->allocations);
}

void finish_output(const settings *asked, json_t *report, const counters *total)
{
    if (asked->wants_json) {
        if (asked->wants_stats) {
            json_object_set_new(report, "stats", report_counters(total));
        }
        report_write(report, stdout);
        return;
    }
    json_decref(report);
    if (asked->wants_stats) {
        print_counters(total);
    }
}

void job_finish_output(const job *work, const settings *asked, json_t *report)
{
    counters total = {0};
    counters_add(&total, work->model);
    finish_output(asked, report, &total);
}
