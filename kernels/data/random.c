/* Uniform random numbers: those of the reference kernel, on all threads. */
#include "kernels/reference/random.h"
#include "base/arithmetic.h"
#include "kernels/data/lowerings.h"
#include "kernels/loop_nest.h"
#include "kernels/pointwise/loops.h"
#include "kernels/workspace.h"

enum {
    BLOCK_ELEMENTS = 1024
};

static void fill_random(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const simd *isa = isa_of(call);
    const onr_type type = call->views->type;
    const uint64_t key = random_key(call);
    float block[BLOCK_ELEMENTS];
    for (; first < end; first += BLOCK_ELEMENTS) {
        const int64_t count = smaller(end - first, BLOCK_ELEMENTS);
        void *target = address_of(call->views->data, type, first);
        float *floats = type == ONR_TYPE_FLOAT32 ? target : block;
        isa->data->random(floats, key, type_random_bits(type), first, count);
        if (floats == block) {
            isa->elements->convert(ONR_TYPE_FLOAT32, block, 1, type, target, 1, count);
        }
    }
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
