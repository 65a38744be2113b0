/* What a back end adds when its kernels run asynchronously on a device such as a GPU. Its kernels
 * only enqueue work, and an error that they meet is reported by a later wait. */
#ifndef RUNTIME_ACCELERATOR_H
#define RUNTIME_ACCELERATOR_H

#include "base/tensor/tensor.h"

/* One session's stream of work, in order. The back end defines it. */
typedef struct queue queue;

/* The kernels that the back end wrote for one plan. It defines this too. */
typedef struct device_code device_code;

/* What the back end keeps in order to repeat some steps' work. */
typedef struct recording recording;

typedef onr_status step_runner(void *argument);

/* What a queue has done since it was entered. */
typedef struct queue_counters {
    size_t fallbacks; /* Steps bound to a generic kernel because a library had none. */
    size_t copies;
    size_t compiles;
} queue_counters;

typedef struct accelerator accelerator;
struct accelerator {
    const device *device;

    /* Once a plan is bound, compiles what its steps lack of its code, unless that is on disk
     * already, and puts it on the device. */
    onr_status (*load)(queue *work, device_code *code);
    void (*unload)(const accelerator *self, device_code *code);

    onr_status (*open)(const accelerator *self, queue **opened);
    void (*close)(queue *work);

    /* A thread binds, runs, copies and waits only between these two. Leaving finishes any work
     * that an error has cut short, so that its memory may be freed. */
    onr_status (*enter)(queue *work);
    queue_counters (*leave)(queue *work);

    /* Between tensors of one size, of which one or both are on the device. A source on the host may
     * change as soon as this returns, and a target there is ready after the next wait. */
    onr_status (*copy)(queue *work, const onr_tensor *target, const onr_tensor *source);

    onr_status (*wait)(queue *work);

    /* Calls `run`, which only queues work, or else repeats that work from *kept, which starts as
     * NULL. The work must be the same for as long as `version` is. NULL if nothing is recorded. */
    onr_status (*replay)(queue *work, recording **kept, uint64_t version, step_runner *run,
                         void *argument);
    void (*forget)(queue *work, recording *kept);
};

#endif
