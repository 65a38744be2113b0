/* A session's CUDA stream, with its cuBLASLt and cuDNN handles. See runtime/accelerator.h. */
#ifndef CUDA_DRIVER_QUEUE_H
#define CUDA_DRIVER_QUEUE_H

#include "cuda/jit/code.h"
#include "cuda/kernels/arguments.h"
#include "cuda/ops/cudnn_plans.h"

struct queue {
    const gpu_device *gpu;
    CUstream stream;
    queue_counters counters;

    /* Each of these is made when it is first needed. */
    CUstream capture_stream;
    cublasLtHandle_t cublas;
    engine_set engines;
    storage *fault_record;
    storage *block_counters;

    ARRAY(value) checked_steps; /* Steps since the last wait that may report a bad index. */
    bool is_record_clean;
};

onr_status queue_open(const accelerator *self, queue **opened);
void queue_close(queue *work);
onr_status queue_enter(queue *work);
queue_counters queue_leave(queue *work);
onr_status queue_copy(queue *work, const onr_tensor *target, const onr_tensor *source);
onr_status queue_wait(queue *work);

onr_status queue_load(queue *work, device_code *code);

/* The most blocks that are worth launching. */
int64_t queue_block_limit(const queue *work);

onr_status queue_launch_blocks(const kernel_call *call, const gpu_function *function,
                               int64_t blocks, const void *arguments);

/* Kernels have grid-stride loops, so the grid may have fewer blocks than tasks. */
onr_status queue_launch(const kernel_call *call, const gpu_function *function, int64_t tasks,
                        void *arguments);

/* The same for a kernel with a thread for each of `count` elements. */
onr_status queue_launch_elements(const kernel_call *call, const gpu_function *function,
                                 int64_t count, void *arguments);

/* Makes `block_counters`: this many for each step of a batch, all zeros between launches. */
enum {
    COUNTERS_PER_STEP = 256
};

onr_status queue_prepare_block_counters(queue *work);

/* Fills a dense view with zeros. */
onr_status queue_clear(const kernel_call *call, const view *dense);

/* Queues the clearing of a fault that an earlier run has left, if there may be one. */
onr_status queue_clear_fault_record(queue *work);

/* Gives the step that is about to be launched a way to report an index out of range. */
onr_status queue_prepare_fault_reporter(const kernel_call *call, fault_reporter *line);

#endif
