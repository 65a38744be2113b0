/* Uniform random floats in [0, 1). */
#include "kernels/reference/random.h"
#include "kernels/data/loops.h"
#include "kernels/simd/loops.h"

/* The compiler vectorises this as it stands. */
static void fill_random(float *output, uint64_t key, int64_t first, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        output[i] = (float)(int32_t)(random_bits(key, (uint64_t)(first + i)) >> 8) * 0x1p-24F;
    }
}

const data_loops FOR_ISA(data_loops) = {fill_random};
