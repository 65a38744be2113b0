/* Binds and launches generated programs. */
#include "cuda/ops/program.h"

#include "base/arithmetic.h"

enum {
    MIN_PER_LANE = 8, /* Packs that make a chunk worth merging. */
    PARTIAL_SIZE = 16
};

static axis_set reduced_axes(const view *whole, const view *reduction)
{
    axis_set axes = 0;
    for (int axis = 0; axis < whole->rank; axis++) {
        axes |= reduction->shape[axis] != whole->shape[axis] ? axis_bit(axis) : 0;
    }
    return axes;
}

/* Returns the number of blocks that it can use. */
static int64_t arrange_reduction(const program *p, program_header *header, size_t *scratch_size)
{
    reduction_shape *layout = &header->reduction;
    const int64_t rows = header->over.counts[PART_KEPT];
    const int64_t length = larger(header->over.counts[PART_REDUCED], 1);
    const bool is_along = header->over.packed < header->over.ends[PART_REDUCED];
    layout->threads = loops_thread_group(rows, is_along ? 2 : 1, length, is_along ? 1 : 2);
    const int64_t blocks = loops_blocks_for(rows, layout->threads);
    const int64_t chunks =
        blocks > COUNTERS_PER_STEP
            ? 1
            : loops_chunk_count(blocks, length, (int64_t)layout->threads.lanes * MIN_PER_LANE);
    layout->chunk_length = divide_up(length, chunks);
    layout->chunk_count = divide_up(length, layout->chunk_length);
    if (layout->chunk_count > 1) {
        *scratch_size =
            (size_t)(rows * layout->chunk_count * (is_along ? 1 : p->pack) * PARTIAL_SIZE);
    }
    return blocks * layout->chunk_count;
}

onr_status program_bind_views(const kernel_call *call, const program *p, const view *views,
                              const int64_t *offsets, int packed_axis, program_arguments *bound,
                              size_t *scratch_size)
{
    program_header *header = &bound->header;
    const view *lead = &views[p->lead];
    const axis_set all = axes_between(0, lead->rank);
    const axis_set inner = p->reduction < 0 ? all : reduced_axes(lead, &views[p->reduction]);
    const nest_views wanted = {lead,    views,      offsets, p->view_count, {inner, all & ~inner},
                               p->pack, packed_axis};
    loops_nest(&wanted, &header->over, bound->views);
    *scratch_size = 0;
    int64_t blocks = divide_up(header->over.counts[0], THREADS);
    if (p->reduction >= 0) {
        blocks = arrange_reduction(p, header, scratch_size);
        header->reduction.element_count =
            view_count(lead) / larger(view_count(&views[p->reduction]), 1);
    }
    header->block_count = smaller(blocks, queue_block_limit(call->queue));
    return *scratch_size > 0 ? queue_prepare_block_counters(call->queue) : ONR_OK;
}

void program_set_scratch(const queue *work, void *scratch, int place, program_header *header)
{
    if (header->reduction.chunk_count > 1) {
        header->reduction.partials = scratch;
        header->reduction.finished =
            (unsigned *)work->block_counters->bytes + (ptrdiff_t)place * COUNTERS_PER_STEP;
    }
}

onr_status program_launch(const kernel_call *call, const program *p, const view *views, int count,
                          program_arguments *bound)
{
    loops_set_pointers(views, count, bound->views);
    program_set_scratch(call->queue, call->scratch, 0, &bound->header);
    return queue_launch_blocks(call, p->function, bound->header.block_count, bound);
}

/* ---- As a whole step ---- */

static onr_status bind_step(const kernel_call *call, size_t *scratch_size)
{
    const program *p = call->parameters;
    code_want(p->function);
    return program_bind_views(call, p, call->views, call->offsets, -1, call->state, scratch_size);
}

static onr_status run_step(const kernel_call *call)
{
    return program_launch(call, call->parameters, call->views, call->view_count, call->state);
}

#define PROGRAM_STEP sizeof(program_arguments), .run = run_step, .try_to_bind = bind_step

const kernel cuda_pointwise_kernel = {"pointwise", PROGRAM_STEP};
const kernel cuda_copy_kernel = {"copy", PROGRAM_STEP};
const kernel cuda_reduction_kernel = {"reduce", PROGRAM_STEP};
const kernel cuda_adam_kernel = {"adam", PROGRAM_STEP, .is_elementwise = true};

void program_emit(lowering *l, const kernel *k, value x, const program *p,
                  const placement *placements, bool may_run_early)
{
    lower_emit(l, k, x, p, sizeof *p, placements, p->view_count);
    lower_set_result_count(l, p->result_count);
    lower_allow_batching(l, may_run_early);
}
