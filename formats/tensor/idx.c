#include "formats/tensor/idx.h"

#include <string.h>

#include "base/error.h"
#include "formats/byte_order.h"

/* The header is a row of words: two zero bytes with the type and the rank, and then each size. */
enum {
    WORD_SIZE = 4,
    TYPE_OFFSET = 2,
    RANK_OFFSET = 3
};

static const onr_type types_by_code[] = {
    [0x08] = ONR_TYPE_UINT8, [0x09] = ONR_TYPE_INT8,    [0x0B] = ONR_TYPE_INT16,
    [0x0C] = ONR_TYPE_INT32, [0x0D] = ONR_TYPE_FLOAT32, [0x0E] = ONR_TYPE_FLOAT64,
};

bool idx_matches(const storage *bytes)
{
    if (bytes->size < WORD_SIZE || bytes->bytes[0] != 0 || bytes->bytes[1] != 0) {
        return false;
    }
    size_t code = bytes->bytes[TYPE_OFFSET];
    return code < COUNT_OF(types_by_code) && types_by_code[code] != ONR_TYPE_UNDEFINED;
}

static onr_status read_shape(const storage *file, int rank, int64_t shape[MAX_RANK], int64_t *count)
{
    if (rank > MAX_RANK) {
        return fail(ONR_ERROR_UNSUPPORTED, "the IDX array's rank of %d is past the limit of %d",
                    rank, MAX_RANK);
    }
    if (file->size / WORD_SIZE <= (size_t)rank) {
        return fail(ONR_ERROR_FORMAT, "the IDX file is truncated within its header");
    }
    const unsigned char *next = file->bytes + WORD_SIZE;
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = 0;
        for (int byte = 0; byte < WORD_SIZE; byte++) {
            shape[axis] = shape[axis] << 8 | *next++;
        }
    }
    return tensor_count_elements(rank, shape, count) == ONR_OK ? ONR_OK : ONR_ERROR_FORMAT;
}

onr_status idx_read(storage *bytes, onr_tensor **tensor)
{
    *tensor = NULL;
    if (!idx_matches(bytes)) {
        return fail(ONR_ERROR_FORMAT, "not an IDX file");
    }
    onr_type type = types_by_code[bytes->bytes[TYPE_OFFSET]];
    int rank = bytes->bytes[RANK_OFFSET];
    int64_t shape[MAX_RANK];
    int64_t count = 0;
    onr_status status = read_shape(bytes, rank, shape, &count);
    if (status != ONR_OK) {
        return status;
    }
    size_t offset = (size_t)(rank + 1) * WORD_SIZE;
    size_t needed = (size_t)count * onr_type_size(type);
    size_t present = bytes->size - offset;
    if (needed != present) {
        return fail(ONR_ERROR_FORMAT,
                    "the IDX file is %s: its shape needs %zu bytes of data, and it has %zu",
                    needed > present ? "truncated" : "damaged", needed, present);
    }
    if (onr_type_size(type) == 1) {
        return tensor_within(bytes, bytes->bytes + offset, type, rank, shape, tensor);
    }
    status = tensor_allocate(type, rank, shape, tensor);
    if (status == ONR_OK) {
        memcpy((*tensor)->data, bytes->bytes + offset, needed);
        if (!HOST_IS_BIG_ENDIAN) {
            swap_element_bytes(*tensor);
        }
    }
    return status;
}
