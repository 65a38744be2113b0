/* The mma instruction. The layouts are those of the PTX manual's "Matrix Fragments for mma.m16n8k8"
 * and "for mma.m16n8k16", where a lane is 4 * groupID + threadID_in_group. */
#include "tests/cuda/standins/standins.h"

static double from_bits(uint32_t bits)
{
    float number = 0;
    memcpy(&number, &bits, sizeof number);
    return number;
}

/* The low half of a register comes first. */
static double half_of(const unsigned *registers, unsigned index, bool is_bf16)
{
    const unsigned bits = registers[index / 2] >> index % 2 * 16 & 0xFFFF;
    return is_bf16 ? from_bits(bits << 16) : widen_half((unsigned short)bits);
}

static double term_of_halves(const fragments *warp, unsigned row, unsigned column, unsigned k,
                             bool is_bf16)
{
    const unsigned thread = k % 8 / 2;
    return half_of(warp[row % 8 * 4 + thread].a, k / 8 * 4 + row / 8 * 2 + k % 2, is_bf16) *
           half_of(warp[column * 4 + thread].b, k / 8 * 2 + k % 2, is_bf16);
}

static double term_of_tf32(const fragments *warp, unsigned row, unsigned column, unsigned k)
{
    const uint32_t kept = 0xFFFFE000U;
    return from_bits(warp[row % 8 * 4 + k % 4].a[k / 4 * 2 + row / 8] & kept) *
           from_bits(warp[column * 4 + k % 4].b[k / 4] & kept);
}

void multiply_fragments(const char *form, const fragments *warp, unsigned lane, float *sums)
{
    const bool is_tf32 = strcmp(form, "m16n8k8.tf32") == 0;
    const bool is_bf16 = !is_tf32 && strcmp(form, "m16n8k16.bf16") == 0;
    REQUIRE(is_tf32 || is_bf16 || strcmp(form, "m16n8k16.f16") == 0, "mma.%s is not modelled",
            form);
    REQUIRE(lane > 0 || device_capability() >= 80, "mma.%s needs compute capability 8.0", form);
    for (unsigned i = 0; i < 4; i++) {
        const unsigned row = lane / 4 + i / 2 * 8;
        const unsigned column = lane % 4 * 2 + i % 2;
        double sum = sums[i];
        for (unsigned k = 0; k < (is_tf32 ? 8 : 16); k++) {
            sum += is_tf32 ? term_of_tf32(warp, row, column, k)
                           : term_of_halves(warp, row, column, k, is_bf16);
        }
        sums[i] = (float)sum;
    }
}
