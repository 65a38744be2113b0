#include "graph/failure.h"

#include "base/memory.h"

onr_status fail_at_origin(onr_status status, const origin *place)
{
    if (place) {
        error_prefix("node \"%s\" (%s)", place->name, place->operator_name);
    }
    return status;
}

void failure_record(failure *first, onr_status status, const origin *place, const char *message)
{
    if (first->status == ONR_OK) {
        error_set("%s", message);
        first->status = fail_at_origin(status, place);
        first->message = memory_copy_string(onr_last_error());
    }
}

void failure_clear(failure *first)
{
    memory_free(first->message);
    *first = (failure){0};
}

onr_status failure_report(const failure *first)
{
    if (first->status == ONR_OK) {
        return ONR_OK;
    }
    return first->message ? fail(first->status, "%s", first->message) : fail_memory();
}
