#include "base/stop.h"

#include "base/error.h"
#include "base/os/cpu.h"

enum {
    CALLS_PER_LOOK = 1024
};

static const double SECONDS_BETWEEN_INTERRUPT_CHECKS = 0.05;

static _Thread_local stop_state watch;

onr_status stop_set_time_limit(stop_signal *signal, double seconds)
{
    if (!(seconds >= 0)) {
        return fail(ONR_ERROR_ARGUMENT, "a time limit cannot be %g seconds", seconds);
    }
    signal->time_limit = seconds;
    return ONR_OK;
}

void stop_watch(stop_signal *signal)
{
    watch.signal = signal;
    watch.deadline = signal && signal->time_limit > 0 ? cpu_clock() + signal->time_limit : 0;
    watch.seen = STOP_NONE;
    watch.may_give_up = false;
    if (signal && signal->open_series == 0) {
        signal->interrupt_due = 0;
    }
}

void stop_begin_series(stop_signal *signal)
{
    if (signal->open_series++ == 0) {
        signal->interrupt_due = 0;
    }
}

void stop_end_series(stop_signal *signal)
{
    signal->open_series--;
}

stop_state stop_suspend(void)
{
    const stop_state suspended = watch;
    stop_watch(NULL);
    return suspended;
}

void stop_resume(stop_state suspended)
{
    watch = suspended;
}

static bool is_interrupted(stop_signal *signal)
{
    const double now = cpu_coarse_clock();
    if (signal->interrupt_due == 0) {
        signal->interrupt_due = now + SECONDS_BETWEEN_INTERRUPT_CHECKS;
    }
    if (now < signal->interrupt_due) {
        return false;
    }
    const stop_state suspended = stop_suspend();
    const bool ends_work = signal->interrupt.function(signal->interrupt.argument);
    stop_resume(suspended);
    /* Counted from the check's end, so that a slow one cannot take all the time. */
    signal->interrupt_due = cpu_coarse_clock() + SECONDS_BETWEEN_INTERRUPT_CHECKS;
    return ends_work;
}

static stop_reason look(void)
{
    stop_signal *signal = watch.signal;
    if (!signal || watch.seen != STOP_NONE) {
        return watch.seen;
    }
    if (atomic_load_explicit(&signal->is_cancelled, memory_order_relaxed)) {
        watch.seen = STOP_CANCELLED;
    } else if (watch.deadline > 0 && cpu_clock() > watch.deadline) {
        watch.seen = STOP_OUT_OF_TIME;
    } else if (signal->interrupt.function && is_interrupted(signal)) {
        watch.seen = STOP_INTERRUPTED;
    }
    return watch.seen;
}

onr_status stop_check(void)
{
    switch (look()) {
    case STOP_CANCELLED:
        return fail(ONR_ERROR_CANCELLED, "the run was cancelled");
    case STOP_INTERRUPTED:
        return fail(ONR_ERROR_CANCELLED, "the run was interrupted");
    case STOP_OUT_OF_TIME:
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
    return watch.may_give_up && look() != STOP_NONE;
}

bool stop_gives_up_soon(void)
{
    return (watch.seen != STOP_NONE || ++watch.calls % CALLS_PER_LOOK == 0) && stop_gives_up();
}
