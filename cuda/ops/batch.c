/* One launch for many steps of one program. Their arguments would not fit a launch's own, so they
 * lie in a table on the device, which is sent again only when it changes. */
#include <string.h>

#include "base/arithmetic.h"
#include "cuda/ops/program.h"

enum {
    ROUNDS_PER_BLOCK = 4 /* To repay a block's search for its task. */
};

typedef struct batch {
    program task;
    const gpu_function *function;
    const char *name;
    int count;
} batch;

typedef struct task_table {
    char *tasks;
    char *sent;
    size_t *scratch_offsets;
    storage *on_device;
    int64_t block_count;
} task_table;

static size_t task_size(const batch *b)
{
    return sizeof(program_header) + (size_t)b->task.view_count * sizeof(strided);
}

/* The step's view that is this one of a task. */
static int view_index(const batch *b, int task, int index)
{
    const int results = b->task.result_count;
    return index < results
               ? task * results + index
               : b->count * results + task * (b->task.view_count - results) + index - results;
}

static void release_table(const kernel_call *call)
{
    task_table *list = call->persistent_state;
    memory_free(list->tasks);
    memory_free(list->sent);
    memory_free(list->scratch_offsets);
    storage_release(list->on_device);
    *list = (task_table){0};
}

static onr_status allocate_table(const kernel_call *call)
{
    const batch *b = call->parameters;
    task_table *list = call->persistent_state;
    if (list->on_device) {
        return ONR_OK;
    }
    release_table(call);
    list->tasks = memory_allocate((size_t)b->count, task_size(b));
    list->sent = memory_allocate((size_t)b->count, task_size(b));
    list->scratch_offsets = memory_allocate((size_t)b->count, sizeof(size_t));
    return list->tasks && list->sent && list->scratch_offsets
               ? storage_create_on(&call->queue->gpu->memory, (size_t)b->count * task_size(b),
                                   &list->on_device)
               : fail_memory();
}

static onr_status bind_task(const kernel_call *call, int task, size_t *scratch_size)
{
    const batch *b = call->parameters;
    task_table *list = call->persistent_state;
    view views[MAX_PROGRAM_VIEWS];
    int64_t offsets[MAX_PROGRAM_VIEWS];
    for (int i = 0; i < b->task.view_count; i++) {
        views[i] = call->views[view_index(b, task, i)];
        offsets[i] = call->offsets[view_index(b, task, i)];
    }
    program_arguments bound = {0};
    size_t own_size = 0;
    const onr_status status =
        program_bind_views(call, &b->task, views, offsets, -1, &bound, &own_size);
    program_header *header = &bound.header;
    if (b->task.reduction < 0) {
        header->block_count =
            divide_up(header->over.counts[0], (int64_t)THREADS * ROUNDS_PER_BLOCK);
        header->block_count = smaller(header->block_count, queue_block_limit(call->queue));
    }
    header->first_block = list->block_count;
    list->block_count += header->block_count;
    list->scratch_offsets[task] = *scratch_size;
    *scratch_size += own_size;
    memcpy(list->tasks + (size_t)task * task_size(b), &bound, task_size(b));
    return status;
}

static onr_status bind_batch(const kernel_call *call, size_t *scratch_size)
{
    const batch *b = call->parameters;
    onr_status status = allocate_table(call);
    ((task_table *)call->persistent_state)->block_count = 0;
    for (int task = 0; status == ONR_OK && task < b->count; task++) {
        status = bind_task(call, task, scratch_size);
    }
    code_want(b->function);
    call->cost->method = b->name;
    return status;
}

static onr_status run_batch(const kernel_call *call)
{
    const batch *b = call->parameters;
    const task_table *list = call->persistent_state;
    const size_t size = (size_t)b->count * task_size(b);
    for (int task = 0; task < b->count; task++) {
        program_header *header = (program_header *)(list->tasks + (size_t)task * task_size(b));
        strided *views = (strided *)(header + 1);
        for (int i = 0; i < b->task.view_count; i++) {
            views[i].data = call->views[view_index(b, task, i)].data;
        }
        program_set_scratch(call->queue, (char *)call->scratch + list->scratch_offsets[task], task,
                            header);
    }
    if (memcmp(list->tasks, list->sent, size) != 0) {
        const onr_status status =
            driver_check(driver.cuMemcpyHtoDAsync(gpu_address(list->on_device->bytes), list->tasks,
                                                  size, call->queue->stream),
                         "copy to the GPU");
        if (status != ONR_OK) {
            return status;
        }
        memcpy(list->sent, list->tasks, size);
    }
    const batch_arguments arguments = {list->on_device->bytes, b->count};
    return queue_launch_blocks(call, b->function, list->block_count, &arguments);
}

void cuda_emit_batch(lowering *l, const kernel *k, value x, const void *parameters, int step_count,
                     const placement *placements)
{
    static const kernel batch_kernel = {"batch", .run = run_batch, .try_to_bind = bind_batch,
                                        .persistent_state_size = sizeof(task_table),
                                        .release = release_table};
    const program *task = parameters;
    text source = {0};
    text_print(&source, "/* Each task. */ namespace task {\n%s}\n",
               text_string(&task->function->body));
    const batch whole = {*task, code_offer(l, x, "batch", &source, source_of_batch), k->name,
                         step_count};
    lower_emit(l, &batch_kernel, x, &whole, sizeof whole, placements,
               step_count * task->view_count);
}
