#include "cuda/driver/queue.h"

#include "base/arithmetic.h"
#include "runtime/faults.h"

/* Four times what can be resident, which evens out the last wave. */
enum {
    BLOCKS_PER_MULTIPROCESSOR = 32
};

onr_status queue_open(const accelerator *self, queue **opened)
{
    *opened = NULL;
    queue *work = memory_allocate(1, sizeof *work);
    if (!work) {
        return fail_memory();
    }
    work->gpu = gpu_of(self->device);
    onr_status status = gpu_enter(work->gpu);
    if (status == ONR_OK) {
        /* A blocking stream waits for the default stream, where callers usually prepare their
         * data. */
        status = driver_check(driver.cuStreamCreate(&work->stream, CU_STREAM_DEFAULT),
                              "create a stream on the GPU");
        gpu_leave();
    }
    if (status != ONR_OK) {
        memory_free(work);
        return status;
    }
    *opened = work;
    return ONR_OK;
}

void queue_close(queue *work)
{
    if (driver.cuCtxPushCurrent(work->gpu->context) == CUDA_SUCCESS) {
        engines_close(&work->engines);
        if (work->cublas) {
            (void)cublas.cublasLtDestroy(work->cublas);
        }
        if (work->capture_stream) {
            (void)driver.cuStreamDestroy(work->capture_stream);
        }
        (void)driver.cuStreamDestroy(work->stream);
        gpu_leave();
    }
    storage_release(work->fault_record);
    storage_release(work->block_counters);
    array_free(&work->checked_steps);
    memory_free(work);
}

onr_status queue_enter(queue *work)
{
    work->counters = (queue_counters){0};
    return gpu_enter(work->gpu);
}

queue_counters queue_leave(queue *work)
{
    (void)driver.cuStreamSynchronize(work->stream);
    work->is_record_clean &= work->checked_steps.count == 0;
    work->checked_steps.count = 0;
    gpu_leave();
    return work->counters;
}

onr_status queue_copy(queue *work, const onr_tensor *target, const onr_tensor *source)
{
    const size_t size = tensor_bytes(source);
    const CUdeviceptr to = gpu_address(target->data);
    const CUdeviceptr from = gpu_address(source->data);
    work->counters.copies++;
    if (!source->device) {
        return driver_check(driver.cuMemcpyHtoDAsync(to, source->data, size, work->stream),
                            "copy to the GPU");
    }
    if (!target->device) {
        return driver_check(driver.cuMemcpyDtoHAsync(target->data, from, size, work->stream),
                            "copy from the GPU");
    }
    return driver_check(driver.cuMemcpyDtoDAsync(to, from, size, work->stream), "copy on the GPU");
}

/* ---- Indices out of range ---- */

onr_status queue_clear_fault_record(queue *work)
{
    if (!work->fault_record || work->is_record_clean) {
        return ONR_OK;
    }
    const onr_status status =
        driver_check(driver.cuMemsetD8Async(gpu_address(work->fault_record->bytes), 0,
                                            sizeof(fault), work->stream),
                     "clear memory on the GPU");
    work->is_record_clean = status == ONR_OK;
    return status;
}

onr_status queue_prepare_fault_reporter(const kernel_call *call, fault_reporter *line)
{
    queue *work = call->queue;
    onr_status status = ONR_OK;
    if (!work->fault_record) {
        status = storage_create_on(&work->gpu->memory, sizeof(fault), &work->fault_record);
    }
    status = status == ONR_OK ? queue_clear_fault_record(work) : status;
    if (status != ONR_OK) {
        return status;
    }
    if (!array_push(&work->checked_steps, call->node)) {
        return fail_memory();
    }
    *line = (fault_reporter){(fault *)work->fault_record->bytes, work->checked_steps.count};
    return ONR_OK;
}

static onr_status report(value failed, const fault *found)
{
    onr_status status = failed->is.op == OP_CHECK_LABELS
                            ? fail_for_label(found->index, found->size)
                            : fail_for_index(failed, found->index, (int)found->axis, found->size);
    return fail_at_origin(status, failed->origin);
}

onr_status queue_wait(queue *work)
{
    fault found = {0};
    CUresult result = CUDA_SUCCESS;
    if (work->checked_steps.count > 0) {
        result = driver.cuMemcpyDtoHAsync(&found, gpu_address(work->fault_record->bytes),
                                          sizeof found, work->stream);
    }
    result = result == CUDA_SUCCESS ? driver.cuStreamSynchronize(work->stream) : result;
    onr_status status = driver_check(result, "finish the GPU's work");
    if (status == ONR_OK && found.step > 0) {
        return report(work->checked_steps.items[found.step - 1], &found);
    }
    work->checked_steps.count = 0;
    return status;
}

/* ---- Launches ---- */

onr_status queue_load(queue *work, device_code *code)
{
    bool was_compiled = false;
    const onr_status status = code_load(work->gpu, code, &was_compiled);
    work->counters.compiles += was_compiled;
    return status;
}

int64_t queue_block_limit(const queue *work)
{
    return (int64_t)work->gpu->multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
}

onr_status queue_launch_blocks(const kernel_call *call, const gpu_function *function,
                               int64_t blocks, const void *arguments)
{
    if (blocks == 0) {
        return ONR_OK;
    }
    return driver_check(driver.cuLaunchKernel(function->handle, (unsigned)blocks, 1, 1, THREADS, 1,
                                              1, 0, call->queue->stream, (void **)&arguments, NULL),
                        "launch a kernel");
}

onr_status queue_launch(const kernel_call *call, const gpu_function *function, int64_t tasks,
                        void *arguments)
{
    return queue_launch_blocks(call, function, smaller(tasks, queue_block_limit(call->queue)),
                               arguments);
}

onr_status queue_launch_elements(const kernel_call *call, const gpu_function *function,
                                 int64_t count, void *arguments)
{
    return queue_launch(call, function, divide_up(count, THREADS), arguments);
}

onr_status queue_prepare_block_counters(queue *work)
{
    const size_t size = sizeof(unsigned) * COUNTERS_PER_STEP * MAX_BATCHED_STEPS;
    if (work->block_counters) {
        return ONR_OK;
    }
    storage *made = NULL;
    onr_status status = storage_create_on(&work->gpu->memory, size, &made);
    status =
        status == ONR_OK ? work->gpu->memory.clear(&work->gpu->memory, made->bytes, size) : status;
    if (status != ONR_OK) {
        storage_release(made);
        return status;
    }
    work->block_counters = made;
    return ONR_OK;
}

onr_status queue_clear(const kernel_call *call, const view *dense)
{
    const size_t size = (size_t)view_count(dense) * onr_type_size(dense->type);
    return driver_check(
        driver.cuMemsetD8Async(gpu_address(dense->data), 0, size, call->queue->stream),
        "clear memory on the GPU");
}
