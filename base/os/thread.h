/* The library's own threads, which take no signals and do not outlive a fork. */
#ifndef BASE_OS_THREAD_H
#define BASE_OS_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* False if the system refuses. */
bool thread_start(pthread_t *started, void *(*routine)(void *), void *argument);

/* Lets another thread have this core. */
void thread_yield(void);

/* Changes in the child of a fork. A thread that was started under another number is not in this
 * process, so it must not be waited for, and what it was changing must not be touched. */
unsigned thread_lineage(void);

/* Forks are counted from the first call of this, or of thread_start(). */
void thread_track_lineage(void);

#endif
