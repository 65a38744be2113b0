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
    cublasLtHandle_t cublas;
    engine_set engines;
    storage *fault_record;

    ARRAY(value) checked_steps; /* Steps since the last wait that may report a bad index. */
    bool is_record_clean;
};

onr_status queue_open(const accelerator *self, queue **opened);
void queue_close(queue *work);
onr_status queue_enter(queue *work);
queue_counters queue_leave(queue *work);
onr_status queue_copy(queue *work, const onr_tensor *target, const onr_tensor *source);
onr_status queue_wait(queue *work);

/* Kernels have grid-stride loops, so the grid may have fewer blocks than tasks. */
onr_status queue_launch(const kernel_call *call, const gpu_function *function, int64_t tasks,
                        void *arguments);

/* The same for a kernel with a thread for each of `count` elements. */
onr_status queue_launch_elements(const kernel_call *call, const gpu_function *function,
                                 int64_t count, void *arguments);

/* Fills a dense view with zeros. */
onr_status queue_clear(const kernel_call *call, const view *dense);

/* Gives the step that is about to be launched a way to report an index out of range. */
onr_status queue_prepare_fault_reporter(const kernel_call *call, fault_reporter *line);

#endif
