/* Replays a span of steps as a CUDA graph, which is one launch for the host. See `replay` in
 * runtime/accelerator.h. */
#ifndef CUDA_DRIVER_GRAPHS_H
#define CUDA_DRIVER_GRAPHS_H

#include "cuda/driver/queue.h"

/* Whether the user has turned them on. */
bool graphs_are_wanted(void);

onr_status graphs_replay(queue *work, recording **kept, uint64_t version, step_runner *run,
                         void *argument);
void graphs_forget(queue *work, recording *kept);

#endif
