/* Uniform random numbers: those of the reference kernel, on all threads. */
#include "kernels/reference/random.h"
#include "kernels/data/loops.h"
#include "kernels/data/lowerings.h"
#include "kernels/loop_nest.h"

static void fill_random(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    isa_of(call)->data->random((float *)call->views->data + first, random_key(call), first,
                               end - first);
}

static onr_status run_random(const kernel_call *call)
{
    run_ranges(call->workers, view_count(call->views), 4, fill_random, (void *)call);
    return ONR_OK;
}

static const kernel random_kernel = {"random", 0, NULL, .run = run_random};

void lower_random(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const axis_order order = order_row_major();
    const placement seed = lower_operand_in(l, operand(x, 0), &order);
    const placement placements[] = {lower_result(l, x, &order), seed};
    lower_step(isa, l, x, &random_kernel, placements, 2);
}
