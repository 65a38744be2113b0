/* Products whose weight is stored in blocks of a few bits. */
#ifndef KERNELS_BLOCKS_BLOCKS_H
#define KERNELS_BLOCKS_BLOCKS_H

#include "kernels/tuned.h"

group_lowering lower_block_matmul;
bool accepts_block_matmul(value x);

#endif
