/* A span first runs as usual, which lets its steps allocate and upload what they keep. If it comes
 * again unchanged, it is captured. So sizes that change in every run cost nothing more. */
#include "cuda/driver/graphs.h"

#include <stdlib.h>
#include <string.h>

#include "base/stop.h"

struct recording {
    uint64_t version; /* Of the last run that was complete. */
    CUgraphExec graph;
    bool is_refused; /* A capture has failed, and is not tried again. */

    /* The steps that may report a bad index. Their numbers are part of the graph. */
    size_t first_checked;
    ARRAY(value) checked_steps;
};

bool graphs_are_wanted(void)
{
    const char *setting = secure_getenv("ONNXRUN_CUDA_GRAPHS");
    return setting && strcmp(setting, "1") == 0;
}

static void drop_graph(recording *kept)
{
    if (kept->graph) {
        (void)driver.cuGraphExecDestroy(kept->graph);
    }
    kept->graph = NULL;
}

void graphs_forget(queue *work, recording *kept)
{
    if (driver.cuCtxPushCurrent(work->gpu->context) == CUDA_SUCCESS) {
        drop_graph(kept);
        gpu_leave();
    }
    array_free(&kept->checked_steps);
    memory_free(kept);
}

static onr_status use_stream(queue *work, CUstream stream)
{
    work->stream = stream;
    return engines_use_stream(&work->engines, stream);
}

/* Takes the steps that the capture has listed out of the queue, since they have not run. */
static bool take_checked_steps(queue *work, recording *kept)
{
    bool has_memory = true;
    kept->checked_steps.count = 0;
    for (size_t i = kept->first_checked; i < work->checked_steps.count; i++) {
        has_memory &= array_push(&kept->checked_steps, work->checked_steps.items[i]);
    }
    work->checked_steps.count = kept->first_checked;
    return has_memory;
}

/* The capture has a stream of its own. While one that waits for the default stream is capturing,
 * any thread's use of the default stream is an error. A failure to capture is none. */
static onr_status capture(queue *work, recording *kept, step_runner *run, void *argument)
{
    CUstream own = work->stream;
    CUgraph captured = NULL;
    if (!work->capture_stream &&
        driver.cuStreamCreate(&work->capture_stream, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS) {
        work->capture_stream = NULL;
        return ONR_OK;
    }
    kept->first_checked = work->checked_steps.count;
    if (use_stream(work, work->capture_stream) == ONR_OK &&
        driver.cuStreamBeginCapture(work->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) ==
            CUDA_SUCCESS) {
        bool is_whole = run(argument) == ONR_OK;
        is_whole &= driver.cuStreamEndCapture(work->stream, &captured) == CUDA_SUCCESS;
        is_whole &= take_checked_steps(work, kept);
        if (is_whole &&
            driver.cuGraphInstantiateWithFlags(&kept->graph, captured, 0) != CUDA_SUCCESS) {
            kept->graph = NULL;
        }
    }
    if (captured) {
        (void)driver.cuGraphDestroy(captured);
    }
    return use_stream(work, own);
}

static onr_status launch(queue *work, const recording *kept)
{
    for (size_t i = 0; i < kept->checked_steps.count; i++) {
        if (!array_push(&work->checked_steps, kept->checked_steps.items[i])) {
            return fail_memory();
        }
    }
    const onr_status status =
        driver_check(driver.cuGraphLaunch(kept->graph, work->stream), "launch a CUDA graph");
    return status == ONR_OK ? stop_check() : status;
}

onr_status graphs_replay(queue *work, recording **kept, uint64_t version, step_runner *run,
                         void *argument)
{
    if (!*kept && !(*kept = memory_allocate(1, sizeof **kept))) {
        return fail_memory();
    }
    recording *r = *kept;
    onr_status status = queue_clear_fault_record(work);
    if (r->version != version) {
        drop_graph(r);
    } else if (status == ONR_OK && !r->graph && !r->is_refused) {
        status = capture(work, r, run, argument);
        status = status == ONR_OK ? stop_check() : status;
        r->is_refused = status == ONR_OK && !r->graph;
    }
    if (status == ONR_OK) {
        const bool replays = r->graph && r->first_checked == work->checked_steps.count;
        status = replays ? launch(work, r) : run(argument);
    }
    /* Now, so that only a first run allocates. */
    if (status == ONR_OK && !array_reserve(&r->checked_steps, work->checked_steps.count)) {
        status = fail_memory();
    }
    r->version = status == ONR_OK ? version : 0;
    return status;
}
