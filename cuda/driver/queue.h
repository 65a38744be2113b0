/* A session's stream, with the libraries' handles for it. See runtime/accelerator.h. */
#ifndef CUDA_DRIVER_QUEUE_H
#define CUDA_DRIVER_QUEUE_H

#include "cuda/jit/code.h"
#include "cuda/kernels/arguments.h"
#include "cuda/ops/cudnn_plans.h"

struct queue {
    const gpu *card;
    CUstream stream;
    queue_tally tally;

    /* Each of these is made when it is first needed. */
    cublasLtHandle_t cublas;
    engine_set engines;
    storage *fault_record;

    ARRAY(value) suspects; /* The steps since the last wait that may have found a bad index. */
    bool is_record_clean;
};

onr_status queue_open(const accelerator *self, queue **opened);
void queue_close(queue *work);
onr_status queue_enter(queue *work);
queue_tally queue_leave(queue *work);
onr_status queue_copy(queue *work, const onr_tensor *target, const onr_tensor *source);
onr_status queue_wait(queue *work);

/* Kernels loop over their tasks, so they may get fewer blocks than that. */
onr_status queue_launch(const kernel_call *call, const gpu_function *function, int64_t tasks,
                        void *arguments);

/* The same for a kernel with a thread for each of `count` elements. */
onr_status queue_launch_elements(const kernel_call *call, const gpu_function *function,
                                 int64_t count, void *arguments);

/* Fills a dense view with zeros. */
onr_status queue_clear(const kernel_call *call, const view *dense);

/* Gives the step that is about to be launched a way to report a fault. */
onr_status queue_open_fault_line(const kernel_call *call, fault_line *line);

#endif
