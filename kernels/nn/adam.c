/* Adam's update: one pass over a weight, its gradient and its two moments, in place. */
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/loop_nest.h"
#include "kernels/nn/loops.h"
#include "kernels/nn/lowerings.h"

enum {
    /* Threads get whole blocks, so that the elements in a partial vector are always the same. */
    BLOCK_FLOATS = 1024
};

static const void *operand_data(const kernel_call *call, int which)
{
    return call->views[ADAM_RESULTS + which].data;
}

static void update_blocks(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const int64_t start = first * BLOCK_FLOATS;
    adam_job job = {.count = smaller(end * BLOCK_FLOATS, view_count(call->views)) - start};
    for (int i = 0; i < ADAM_RESULTS; i++) {
        job.results[i] = (float *)call->views[i].data + start;
    }
    for (int i = 0; i < ADAM_SCALE; i++) {
        job.tensors[i] = (const float *)operand_data(call, i) + start;
    }
    for (int i = ADAM_SCALE; i < ADAM_APPLIES; i++) {
        job.scalars[i] = *(const float *)operand_data(call, i);
    }
    isa_of(call)->nn->adam(&job);
}

static onr_status run_adam(const kernel_call *call)
{
    const int64_t count = view_count(call->views);
    if (*(const bool *)operand_data(call, ADAM_APPLIES)) {
        run_ranges(call->workers, divide_up(count, BLOCK_FLOATS), 2 * ADAM_SCALE * BLOCK_FLOATS,
                   update_blocks, (void *)call);
        return ONR_OK;
    }
    for (int i = 0; i < ADAM_RESULTS; i++) {
        if (call->views[i].data != operand_data(call, i)) {
            memcpy(call->views[i].data, operand_data(call, i), (size_t)count * sizeof(float));
        }
    }
    return ONR_OK;
}

void lower_adam(const simd *isa, lowering *l, const group *fused)
{
    static const kernel adam_kernel = {"adam", .run = run_adam, .further_results = ADAM_RESULTS - 1,
                                       .is_elementwise = true};
    value x = fused->result;
    const axis_order order = order_row_major();
    placement placements[ADAM_RESULTS + ADAM_OPERANDS];
    for (int i = 0; i < ADAM_OPERANDS; i++) {
        placements[ADAM_RESULTS + i] = lower_operand_in(l, operand(x, i), &order);
    }
    for (int result = 0; result < ADAM_RESULTS; result++) {
        placements[result] = lower_sibling_result(l, x, result, &x->shape, &order);
    }
    lower_step(isa, l, x, &adam_kernel, placements, COUNT_OF(placements));
}
