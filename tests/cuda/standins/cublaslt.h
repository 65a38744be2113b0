/* What cuBLASLt's stand-in keeps in the opaque structures that its callers own. */
#ifndef TESTS_CUDA_STANDINS_CUBLASLT_H
#define TESTS_CUDA_STANDINS_CUBLASLT_H

#include "tests/cuda/standins/standins.h"

#pragma GCC visibility push(default)
#include <cublasLt.h>
#pragma GCC visibility pop

/* The records have no padding, so that they can be hashed. Each starts with its tag. */
enum {
    OPERATION_TAG = 0x5A170001,
    LAYOUT_TAG,
    PREFERENCE_TAG,
    ALGORITHM_TAG
};

typedef struct {
    uint32_t tag;
    int32_t compute_type;
    int32_t scale_type;
    int32_t transposes[2];
    uint32_t epilogue;
    uintptr_t bias;
} operation_record;

typedef struct {
    uint32_t tag;
    int32_t type;
    int64_t rows;
    int64_t columns;
    int64_t leading;
    int64_t batch_stride;
    int64_t batch;
} layout_record;

typedef struct {
    uint32_t tag;
    uint32_t reduction_schemes;
    uint64_t workspace;
    /* Of A, B, C and D. */
    uint32_t alignments[4];
} preference_record;

/* Copies a record out of an opaque structure, which must have been initialised as one. */
void read_record(void *record, size_t size, const void *opaque, uint32_t tag);

#endif
