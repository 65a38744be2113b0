/* The generator behind OP_RANDOM. It is a keyed hash of an element's index, so it has no state and
 * gives the same numbers however the work is divided. It uses 32-bit steps, which vectorise. */
#ifndef KERNELS_REFERENCE_RANDOM_H
#define KERNELS_REFERENCE_RANDOM_H

#include "runtime/kernel.h"

/* From the seed, the run number and the stream. */
static inline uint64_t random_key(const kernel_call *call)
{
    const int64_t *seed = call->views[1].data;
    const int64_t parts[] = {seed[0], seed[1], call->node->is.integers[1]};
    return hash_bytes(0, parts, sizeof parts);
}

static inline uint32_t random_mix(uint32_t bits)
{
    bits = (bits ^ (bits >> 16)) * 0x85ebca6bU;
    bits = (bits ^ (bits >> 13)) * 0xc2b2ae35U;
    return bits ^ (bits >> 16);
}

static inline uint32_t random_bits(uint64_t key, uint64_t index)
{
    uint32_t inner = random_mix((uint32_t)index ^ (uint32_t)key);
    return random_mix(inner + (uint32_t)(key >> 32) + (uint32_t)(index >> 32));
}

#endif
