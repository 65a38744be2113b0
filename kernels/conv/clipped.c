/* A convolution whose windows are largely padding, as with the wide dilations of a segmenter's
 * pyramid, or on a tiny image. The padding is neither stored nor multiplied: each tap is a GEMM
 * over the pixels that it reaches, whose sums are then added to theirs. */
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/conv/geometry.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/loops.h"
#include "kernels/gemm/panels.h"

enum {
    /* With fewer in a group, adding a tap's sums costs too much beside computing them. */
    LEAST_CHANNELS = 64,
    MOST_TAPS = 64,
    /* If the image's size is not fixed, a pad this wide suggests the rest. */
    WIDE_PAD = 6
};

static const double least_padding = 0.25; /* Its share of the taps. */

typedef struct clipped {
    gemm blocks; /* Its offsets count from where the first window would start. */
    window_geometry over;
    int64_t origin; /* That place, in the input. */
    size_t sums_at; /* In the scratch memory, where each thread has a part's sums for one tap. */
    size_t sums_bytes;
} clipped;

static size_t bind_clipped(const kernel_call *call)
{
    clipped *c = call->state;
    gemm *g = &c->blocks;
    const view *input = &call->views[1];
    c->over = geometry_of(call);
    g->run_length = input->shape[input->rank - 1] / c->over.groups;
    lattice_append(&g->groups, c->over.groups, g->run_length);
    lattice_append(&g->rows, input->shape[0], input->strides[0]);
    for (const geometry_axis *along = c->over.axes; along < c->over.axes + WINDOW_AXES; along++) {
        lattice_append(&g->rows, along->output_size, along->stride * along->input_stride);
        lattice_append(&g->runs, along->taps, along->dilation * along->input_stride);
        c->origin -= along->pad * along->input_stride;
    }
    c->sums_at = memory_align(gemm_bind(call));
    c->sums_bytes = memory_align((size_t)gemm_largest_part(g) * sizeof(float));
    return c->sums_at + c->sums_bytes * (size_t)pool_size(call->workers);
}

/* Bit i says whether the pixel's tap i is inside the input. */
static uint64_t taps_inside(const window_geometry *over, int64_t pixel)
{
    uint64_t inside = 1;
    int64_t inner_taps = 1;
    for (int axis = WINDOW_AXES - 1; axis >= 0; axis--) {
        const geometry_axis *along = &over->axes[axis];
        const tap_range taps = geometry_taps(along, pixel % along->output_size);
        const uint64_t inner = inside;
        inside = 0;
        for (int64_t tap = taps.first; tap < taps.first + taps.count; tap++) {
            inside |= inner << tap * inner_taps;
        }
        inner_taps *= along->taps;
        pixel /= along->output_size;
    }
    return inside;
}

typedef struct clipped_task {
    const clipped *whole;
    uint64_t taps[MAX_JOB_ROWS];
    float *sums;
} clipped_task;

/* Multiplies one of the job's runs, and adds that to the output. */
static void add_run(const microkernel_job *job, int64_t run)
{
    const clipped_task *task = job->post_ops;
    const gemm *g = &task->whole->blocks;
    int64_t rows[MAX_JOB_ROWS];
    int64_t places[MAX_JOB_ROWS];
    microkernel_job one = {.a = job->a,
                           .rows = rows,
                           .runs = job->runs + run,
                           .run_count = 1,
                           .run_length = job->run_length,
                           .a_step = 1,
                           .b = job->b,
                           .b_depth = job->b_depth,
                           .b_row = job->b_row + run * job->run_length,
                           .columns = job->columns,
                           .output = task->sums,
                           .output_stride = job->columns,
                           .prefetch = job->b};
    const uint64_t tap = UINT64_C(1) << one.b_row / g->run_length;
    for (int64_t row = 0; row < job->row_count; row++) {
        rows[one.row_count] = job->rows[row] + task->whole->origin;
        places[one.row_count] = row * job->output_stride;
        one.row_count += (task->taps[row] & tap) != 0;
    }
    if (one.row_count > 0) {
        g->isa->microkernel(&one);
    }
    for (int64_t row = 0; row < one.row_count; row++) {
        const finish addition = {.residual = task->sums + row * job->columns};
        g->isa->gemm->finish_rows(&addition, job->output + places[row], job->columns, 1,
                                  job->columns);
    }
}

/* The driver's microkernel. Its `post_ops` are a clipped_task. */
static void multiply_taps(const microkernel_job *job)
{
    const simd *isa = ((const clipped_task *)job->post_ops)->whole->blocks.isa;
    for (int64_t row = 0; !job->accumulates && row < job->row_count; row++) {
        memset(job->output + row * job->output_stride, 0, (size_t)job->columns * sizeof(float));
    }
    for (int64_t run = 0; run < job->run_count; run++) {
        add_run(job, run);
    }
    if (job->is_last) {
        isa->gemm->finish_rows(&job->finish, job->output, job->output_stride, job->row_count,
                               job->columns);
    }
}

static void run_task(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const clipped *c = call->state;
    const gemm_task t = gemm_task_at(&c->blocks, call->views[1].data, call->views[2].data, index);
    char *sums = (char *)call->scratch + c->sums_at + c->sums_bytes * (size_t)worker;
    clipped_task task = {c, .sums = (float *)sums};
    for (int64_t row = 0; row < t.part.rows; row++) {
        task.taps[row] = taps_inside(&c->over, t.part.row + row);
    }
    microkernel_job job = gemm_result_job(call, t.part);
    job.post_ops = &task;
    gemm_multiply(&c->blocks, &t, multiply_taps, job);
    epilogue_run(call, &c->blocks.result, t.part, worker);
}

static onr_status run_clipped(const kernel_call *call)
{
    gemm_run_tasks(call->state, call->workers, run_task, call);
    return ONR_OK;
}

static const kernel clipped_kernel = {"clipped_convolution", sizeof(clipped), bind_clipped,
                                      .run = run_clipped};

/* The share of the taps along an axis that fall inside the input, roughly. */
static double share_inside(value x, const window *over, int axis)
{
    dim outputs = x->shape.sizes[2 + axis];
    dim pads = dim_add(over->pads_before[axis], over->pads_after[axis]);
    if (!dim_is_constant(outputs) || !dim_is_constant(pads)) {
        return pads->lowest >= 2 * WIDE_PAD && over->rank > 1 ? 0 : 1;
    }
    const double reach = (double)(outputs->number * over->strides[axis]);
    double outside = 0;
    for (int64_t tap = 0; tap < over->kernel[axis]; tap++) {
        const int64_t lost = pads->number / 2 - tap * over->dilations[axis];
        outside += lost > 0 ? 2 * ((double)lost < reach ? (double)lost / reach : 1) : 0;
    }
    return 1 - outside / (double)over->kernel[axis];
}

bool suits_clipped_convolution(value x)
{
    const window over = window_of(x);
    const shape *weight = weight_shape(x);
    if (x->is.op != OP_CONVOLUTION || weight->sizes[1]->lowest < LEAST_CHANNELS ||
        shape_product(x->graph, weight, 2, weight->rank)->highest > MOST_TAPS) {
        return false;
    }
    double inside = 1;
    for (int axis = 0; axis < over.rank; axis++) {
        inside *= share_inside(x, &over, axis);
    }
    return inside <= 1 - least_padding;
}

void lower_clipped_convolution(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    anchor_step step = {&clipped_kernel, .order = order_channels_last(x->shape.rank),
                        .leaves_gaps = true};
    step.operands[0] = lower_channels_inside(l, operand(x, 0));
    step.operands[1] = lower_panels(l, x, gemm_panels(isa), DEPTH_TAPS_OUTSIDE);
    lower_with_epilogue(isa, l, fused, &step);
}
