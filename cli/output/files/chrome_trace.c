#include "cli/output/files/chrome_trace.h"

#include "cli/output/files/text_file.h"

enum {
    MOST_RUNS = 20
};

typedef struct chrome_trace_event {
    double start_ms;
    onr_plan_step step; /* A whole run has no kernel. */
} chrome_trace_event;

static void add_event(chrome_trace *trace, double start_ms, onr_plan_step step)
{
    trace->events = scratch_extend(trace->events, trace->event_count, sizeof(chrome_trace_event));
    trace->events[trace->event_count++] = (chrome_trace_event){start_ms, step};
}

/* What a step has done since the run before. */
static onr_plan_step take_difference(chrome_trace *trace, size_t index, const onr_plan_step *total)
{
    onr_plan_step *before =
        index < trace->totals.count ? &trace->totals.items[index] : step_list_add(&trace->totals);
    onr_plan_step step = step_for_calls(total, (double)(total->calls - before->calls));
    step.calls = total->calls - before->calls;
    step.seconds = total->seconds - before->seconds;
    *before = (onr_plan_step){.seconds = total->seconds, .calls = total->calls};
    return step;
}

void chrome_trace_add_run(chrome_trace *trace, step_reader *step_at, void *owner, double start_ms,
                          double end_ms)
{
    if (trace->runs == MOST_RUNS) {
        return;
    }
    const char *name = text_format("run %zu", ++trace->runs);
    add_event(trace, start_ms, (onr_plan_step){.node = name, .seconds = (end_ms - start_ms) / 1e3});
    const onr_plan_step *total = NULL;
    for (size_t index = 0; (total = step_at(owner, index)); index++) {
        const onr_plan_step step = take_difference(trace, index, total);
        if (step.calls > 0 && step.seconds > 0) {
            add_event(trace, start_ms, step);
            start_ms += step.seconds * 1e3;
        }
    }
}

/* The format counts in microseconds. */
static json_t *report_event(const chrome_trace_event *event, double origin_ms)
{
    const onr_plan_step *step = &event->step;
    json_t *entry =
        json_pack("{so ss si si sf sf}", "name",
                  report_text(step->kernel ? step->kernel : step->node), "ph", "X", "pid", 1, "tid",
                  1, "ts", (event->start_ms - origin_ms) * 1e3, "dur", step->seconds * 1e6);
    if (step->kernel) {
        json_object_set_new(entry, "args",
                            json_pack("{so so sf sf}", "node", report_text(step->node), "operator",
                                      report_text(step->operator_name), "gflop_per_s",
                                      step->flops / step->seconds / 1e9, "gb_per_s",
                                      step->bytes / step->seconds / 1e9));
    }
    return entry;
}

bool chrome_trace_save(const chrome_trace *trace, const char *path)
{
    json_t *events = json_array();
    for (size_t index = 0; index < trace->event_count; index++) {
        json_array_append_new(events, report_event(&trace->events[index], trace->events->start_ms));
    }
    json_t *document = json_pack("{so}", "traceEvents", events);
    text_file file;
    report_write(document, text_file_begin(&file));
    return text_file_save(&file, path);
}
