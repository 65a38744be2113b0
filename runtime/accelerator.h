/* What a back end adds when its kernels run asynchronously on a device such as a GPU. Its kernels
 * only enqueue work, and an error that they meet is reported by a later wait. */
#ifndef RUNTIME_ACCELERATOR_H
#define RUNTIME_ACCELERATOR_H

#include "base/tensor/tensor.h"

/* One session's stream of work, in order. The back end defines it. */
typedef struct queue queue;

/* The kernels that the back end wrote for one plan. It defines this too. */
typedef struct device_code device_code;

/* What a queue has done since it was entered. */
typedef struct queue_counters {
    size_t fallbacks; /* Steps bound to a generic kernel because a library had none. */
    size_t copies;
} queue_counters;

typedef struct accelerator accelerator;
struct accelerator {
    const device *device;

    /* Compiles a plan's code, unless it is on disk already, and puts it on the device. */
    onr_status (*load)(const accelerator *self, device_code *code, bool *was_compiled);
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
};

#endif
