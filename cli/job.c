#include "cli/job.h"

#include <inttypes.h>
#include <string.h>

#include "cli/builtin.h"
#include "cli/messages.h"

bool job_load(job *work, const char *path, const onr_options *options)
{
    static const char builtin_name[] = "builtin:fashion-mnist";
    work->path = path;
    if (strcmp(path, builtin_name) == 0) {
        return succeeded(onr_model_load_memory(builtin_fashion_mnist, builtin_fashion_mnist_size,
                                               options, &work->model));
    }
    if (strncmp(path, builtin_name, strlen("builtin:")) == 0) {
        return refuse("there is no model %s; the built-in one is %s", path, builtin_name);
    }
    return succeeded(onr_model_load(path, options, &work->model));
}

bool job_succeeded(const job *work, onr_status status)
{
    return succeeded(status) || refuse_within(work->path);
}

bool job_start(job *work, const text_list *outputs)
{
    return job_succeeded(work, onr_context_create(work->model, &work->context)) &&
           (outputs->count == 0 ||
            job_succeeded(
                work, onr_context_select_outputs(work->context, outputs->items, outputs->count)));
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
    json_object_set_new(stats, "allocations", json_integer(onr_allocation_count()));
    return stats;
}

static void print_counters(const counters *total)
{
    fflush(stdout);
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        fprintf(stderr, "%s %" PRIu64 ", ", counter_names[counter], total->values[counter]);
    }
    fprintf(stderr, "allocations %" PRIu64 "\n", onr_allocation_count());
}

void finish_output(const settings *asked, json_t *report, const counters *total)
{
    if (asked->wants_json) {
        if (asked->wants_stats) {
            json_object_set_new(report, "stats", report_counters(total));
        }
        report_print(report);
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
