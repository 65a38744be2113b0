/* For files whose numbers may be in the other byte order than this machine's. */
#ifndef FORMATS_BYTE_ORDER_H
#define FORMATS_BYTE_ORDER_H

#include "base/tensor/tensor.h"
#include "base/tensor/types.h"

#define HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

static inline uint64_t read_little_endian(const void *source, int size)
{
    uint64_t number = 0;
    while (size-- > 0) {
        number = number << 8 | ((const unsigned char *)source)[size];
    }
    return number;
}

static inline uint64_t read_in_order(const void *source, int size, bool is_big_endian)
{
    const uint64_t number = read_little_endian(source, size);
    return is_big_endian ? __builtin_bswap64(number) >> (64 - 8 * size) : number;
}

static inline void write_little_endian(void *target, int size, uint64_t number)
{
    for (int byte = 0; byte < size; byte++) {
        ((unsigned char *)target)[byte] = (unsigned char)(number >> 8 * byte);
    }
}

static inline void swap_element_bytes(onr_tensor *tensor)
{
    /* Each part of a complex number is swapped by itself. */
    size_t size = type_alignment(tensor->type);
    unsigned char *element = tensor->data;
    for (size_t done = 0; done < tensor_bytes(tensor); done += size, element += size) {
        for (size_t low = 0; low < size / 2; low++) {
            unsigned char kept = element[low];
            element[low] = element[size - 1 - low];
            element[size - 1 - low] = kept;
        }
    }
}

#endif
