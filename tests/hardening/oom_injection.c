#include "tests/hardening/oom_injection.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/table.h"
#include "tests/fuzz/targets.h"

static struct {
    uint64_t refused; /* The number of the first refused allocation, or 0. */
    uint64_t statuses;
    char fault[1024];
} present;

bool oom_should_retry(onr_status status, const char *code)
{
    const bool was_refused = present.refused > 0 && onr_allocation_count() >= present.refused;
    if (was_refused) {
        present.refused = 0;
        memory_refuse(0, 0);
    }
    if (was_refused && status != ONR_OK) {
        if (status != ONR_ERROR_MEMORY || !strstr(onr_last_error(), "out of memory")) {
            snprintf(present.fault, sizeof present.fault, "%s gave status %d: %.500s", code, status,
                     onr_last_error());
        }
        return true;
    }
    present.statuses = status == ONR_OK ? present.statuses : hash_word(present.statuses, status);
    return false;
}

/* `first` counts from the start of the scenario. Returns false if that had fewer allocations. */
static bool run_once(scenario *run, const char *argument, uint64_t first, bool goes_on_refusing,
                     uint64_t expected)
{
    const size_t bytes = onr_memory_in_use();
    present.refused = onr_allocation_count() + first;
    present.statuses = 0;
    memory_refuse(present.refused, goes_on_refusing ? UINT64_MAX : present.refused);
    const uint64_t result = run(argument);
    const bool was_refused = present.refused == 0 || onr_allocation_count() >= present.refused;
    present.refused = 0;
    memory_refuse(0, 0);
    if (!present.fault[0] && onr_memory_in_use() != bytes) {
        strcpy(present.fault, "memory was not given back");
    }
    if (!present.fault[0] && result + present.statuses != expected) {
        strcpy(present.fault, "the result is another");
    }
    return was_refused;
}

const char *fail_each_allocation(scenario *run, const char *argument)
{
    static char report[sizeof present.fault + 64];
    present.fault[0] = '\0';
    present.statuses = 0;
    uint64_t expected = run(argument);
    if (present.statuses != 0) {
        return onr_last_error();
    }
    for (int goes_on = 0; goes_on < 2; goes_on++) {
        uint64_t first = 1;
        while (run_once(run, argument, first, goes_on, expected) && !present.fault[0]) {
            first++;
        }
        if (present.fault[0] || first == 1) {
            snprintf(report, sizeof report, "with allocation %" PRIu64 "%s refused, %s", first,
                     goes_on ? " and all after it" : "",
                     present.fault[0] ? present.fault : "nothing was allocated");
            return report;
        }
    }
    return NULL;
}

uint64_t scenario_model(const char *argument)
{
    onr_options *options = NULL;
    onr_model *model = NULL;
    onr_context *context = NULL;
    const onr_node *first_node = NULL;
    char *plan = NULL;
    uint64_t hash = 0;
    RETRY_ON_OOM(onr_options_create(&options));
    RETRY_ON_OOM(onr_options_set_threads(options, 1));
    RETRY_ON_OOM(onr_model_load(argument, options, &model));
    RETRY_ON_OOM(onr_model_node(model, 0, &first_node));
    RETRY_ON_OOM(onr_context_create(model, &context));
    for (int64_t size = 2; size <= 3; size++) {
        for (size_t i = 0; i < onr_model_input_count(model); i++) {
            const onr_port *port = onr_model_input(model, i);
            RETRY_ON_OOM(onr_port_has_default(port) ? ONR_OK
                                                    : set_made_up_input(context, port, size));
        }
        RETRY_ON_OOM(onr_context_run(context));
        for (size_t i = 0; i < onr_context_output_count(context); i++) {
            hash = hash_tensor(hash, onr_context_output(context, i));
        }
    }
    RETRY_ON_OOM(onr_context_describe(context, ONR_DESCRIBE_PLAN, &plan));
    onr_text_release(plan);
    onr_context_release(context);
    onr_model_release(model);
    onr_options_release(options);
    return hash;
}
