#include "cli/output/profile.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/output/display.h"

onr_plan_step *step_list_add(step_list *list)
{
    list->items = scratch_extend(list->items, list->count, sizeof(onr_plan_step));
    list->items[list->count] = (onr_plan_step){0};
    return &list->items[list->count++];
}

onr_plan_step step_for_calls(const onr_plan_step *borrowed, double calls)
{
    return (onr_plan_step){
        .node = text_format("%s", borrowed->node),
        .operator_name = text_format("%s", borrowed->operator_name),
        .kernel = text_format("%s", borrowed->kernel),
        .flops = borrowed->flops * calls,
        .bytes = borrowed->bytes * calls,
    };
}

static onr_plan_step *find_kernel(step_list *kernels, const char *name)
{
    for (size_t index = 0; index < kernels->count; index++) {
        if (strcmp(kernels->items[index].kernel, name) == 0) {
            return &kernels->items[index];
        }
    }
    onr_plan_step *added = step_list_add(kernels);
    added->kernel = name;
    return added;
}

static int slowest_first(const void *first, const void *second)
{
    const onr_plan_step *a = first;
    const onr_plan_step *b = second;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

profile profile_collect(step_reader *step_at, void *owner, size_t runs)
{
    profile times = {.serial_share = NAN};
    const onr_plan_step *borrowed = NULL;
    for (size_t index = 0; (borrowed = step_at(owner, index)); index++) {
        /* A step in a loop is called many times a run. */
        onr_plan_step step = step_for_calls(borrowed, (double)borrowed->calls / (double)runs);
        step.seconds = borrowed->seconds / (double)runs;
        *step_list_add(&times.steps) = step;
        onr_plan_step *kernel = find_kernel(&times.kernels, step.kernel);
        kernel->flops += step.flops;
        kernel->bytes += step.bytes;
        kernel->seconds += step.seconds;
        kernel->calls++;
        times.seconds += step.seconds;
    }
    if (times.kernels.count) {
        qsort(times.kernels.items, times.kernels.count, sizeof(onr_plan_step), slowest_first);
    }
    return times;
}

void profile_add_scaling(profile *times, step_reader *step_at, void *owner)
{
    double seconds = 0;
    double divided_seconds = 0;
    const onr_plan_step *simulated = NULL;
    for (size_t index = 0; index < times->steps.count && (simulated = step_at(owner, index));
         index++) {
        onr_plan_step *step = &times->steps.items[index];
        if (simulated->seconds > 0) {
            step->divided_seconds = step->seconds * simulated->divided_seconds / simulated->seconds;
        }
        find_kernel(&times->kernels, step->kernel)->divided_seconds += step->divided_seconds;
        seconds += simulated->seconds;
        divided_seconds += simulated->divided_seconds;
    }
    times->serial_share = seconds > 0 ? 1 - divided_seconds / seconds : NAN;
}

typedef struct rates {
    double milliseconds;
    double share;
    double gigaflops; /* A second, as is the next. */
    double gigabytes;
    double serial; /* The share of its own time, or NaN. */
} rates;

static rates find_rates(const onr_plan_step *step, const profile *times)
{
    if (step->seconds <= 0) {
        return (rates){.serial = NAN};
    }
    return (rates){step->seconds * 1e3, step->seconds / times->seconds,
                   step->flops / step->seconds / 1e9, step->bytes / step->seconds / 1e9,
                   isnan(times->serial_share) ? NAN : 1 - step->divided_seconds / step->seconds};
}

static const char *rate_text(double rate)
{
    return rate > 0 ? text_format("%.1f", rate) : "-";
}

static void print_list(const profile *times, const step_list *list, bool is_by_kernel)
{
    text_table table = {.alignments = is_by_kernel ? "rrrrrlrl" : "rrrrrlll"};
    table_add_row(&table, "ms", "share", "GFLOP/s", "GB/s", "serial", "kernel",
                  is_by_kernel ? "steps" : "operator", is_by_kernel ? "" : "node");
    for (size_t index = 0; index < list->count; index++) {
        const onr_plan_step *step = &list->items[index];
        rates found = find_rates(step, times);
        table_add_row(&table, text_format("%.3f", found.milliseconds),
                      text_format("%.1f%%", 100 * found.share), rate_text(found.gigaflops),
                      rate_text(found.gigabytes),
                      isnan(found.serial) ? "-" : text_format("%.0f%%", 100 * found.serial),
                      step->kernel,
                      is_by_kernel ? text_format("%" PRId64, step->calls) : step->operator_name,
                      is_by_kernel ? "" : step->node);
    }
    printf("\nBy %s:\n", is_by_kernel ? "kernel" : "step");
    table_print(&table, "  ");
}

void profile_print(const profile *times)
{
    print_list(times, &times->steps, false);
    print_list(times, &times->kernels, true);
    if (!isnan(times->serial_share)) {
        printf("\n%.1f%% of the work would not divide among %d threads.\n",
               100 * times->serial_share, SIMULATED_THREADS);
    }
}

static json_t *report_list(const profile *times, const step_list *list, bool is_by_kernel)
{
    json_t *entries = json_array();
    for (size_t index = 0; index < list->count; index++) {
        const onr_plan_step *step = &list->items[index];
        rates found = find_rates(step, times);
        json_t *entry =
            json_pack("{so sf sf sf sf so}", "kernel", report_text(step->kernel), "ms",
                      found.milliseconds, "share", found.share, "gflop_per_s", found.gigaflops,
                      "gb_per_s", found.gigabytes, "serial", report_float(found.serial));
        if (is_by_kernel) {
            json_object_set_new(entry, "steps", json_integer(step->calls));
        } else {
            json_object_set_new(entry, "node", report_text(step->node));
            json_object_set_new(entry, "operator", report_text(step->operator_name));
        }
        json_array_append_new(entries, entry);
    }
    return entries;
}

void profile_report(const profile *times, json_t *report)
{
    json_object_set_new(report, "profile", report_list(times, &times->steps, false));
    json_object_set_new(report, "kernels", report_list(times, &times->kernels, true));
    json_object_set_new(report, "serial_share", report_float(times->serial_share));
}
