/* Uniform random floats in [0, 1). */
#include "kernels/reference/random.h"
#include "kernels/simd/data/loops.h"

/* The compiler vectorises this as it stands. */
void FOR_ISA(fill_random)(float *output, uint64_t key, int bits, int64_t first, int64_t count)
{
    const float unit = 1 / (float)(1 << bits);
    for (int64_t i = 0; i < count; i++) {
        output[i] = (float)(int32_t)(random_bits(key, (uint64_t)(first + i)) >> (32 - bits)) * unit;
    }
}
