#include "kernels/blocks/blocks.h"

bool accepts_block_matmul(value x)
{
    (void)x;
    return false;
}

void lower_block_matmul(const simd *isa, lowering *l, const group *fused)
{
    lower_matmul(isa, l, fused);
}
