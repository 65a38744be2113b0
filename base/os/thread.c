#include "base/os/thread.h"

#include <sched.h>
#include <signal.h>

/* Only a child changes it, while that has a single thread. */
static unsigned forks;

static void note_fork(void)
{
    forks++;
}

static void watch_for_forks(void)
{
    (void)pthread_atfork(NULL, NULL, note_fork);
}

void thread_track_lineage(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, watch_for_forks);
}

bool thread_start(pthread_t *started, void *(*routine)(void *), void *argument)
{
    thread_track_lineage();
    /* The application's signals belong to the application's threads. */
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    const bool has_started = pthread_create(started, NULL, routine, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return has_started;
}

void thread_yield(void)
{
    (void)sched_yield();
}

unsigned thread_lineage(void)
{
    return forks;
}
