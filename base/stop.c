#include "base/stop.h"

#include "base/error.h"
#include "base/os/cpu.h"

enum {
    CALLS_PER_LOOK = 1024
};

typedef enum stop_reason {
    GOES_ON,
    CANCELLED,
    OUT_OF_TIME
} stop_reason;

static _Thread_local struct {
    const stop_signal *signal;
    double deadline;
    stop_reason seen;
    bool may_give_up;
    unsigned calls;
} watch;

onr_status stop_set_time_limit(stop_signal *signal, double seconds)
{
    if (!(seconds >= 0)) {
        return fail(ONR_ERROR_ARGUMENT, "a time limit cannot be %g seconds", seconds);
    }
    signal->time_limit = seconds;
    return ONR_OK;
}

void stop_watch(const stop_signal *signal)
{
    watch.signal = signal;
    watch.deadline = signal && signal->time_limit > 0 ? cpu_clock() + signal->time_limit : 0;
    watch.seen = GOES_ON;
    watch.may_give_up = false;
}

static stop_reason look(void)
{
    if (!watch.signal || watch.seen != GOES_ON) {
        return watch.seen;
    }
    if (atomic_load_explicit(&watch.signal->is_cancelled, memory_order_relaxed)) {
        watch.seen = CANCELLED;
    } else if (watch.deadline > 0 && cpu_clock() > watch.deadline) {
        watch.seen = OUT_OF_TIME;
    }
    return watch.seen;
}

onr_status stop_check(void)
{
    switch (look()) {
    case CANCELLED:
        return fail(ONR_ERROR_CANCELLED, "the run was cancelled");
    case OUT_OF_TIME:
        return fail(ONR_ERROR_CANCELLED, "the run passed its time limit of %g s",
                    watch.signal->time_limit);
    default:
        return ONR_OK;
    }
}

void stop_allow_giving_up(bool is_allowed)
{
    watch.may_give_up = is_allowed;
}

bool stop_gives_up(void)
{
    return watch.may_give_up && look() != GOES_ON;
}

bool stop_gives_up_soon(void)
{
    return (watch.seen != GOES_ON || ++watch.calls % CALLS_PER_LOOK == 0) && stop_gives_up();
}
