/* cuBLASLt's descriptors. How they fit together is checked when they are used. */
#include "tests/cuda/standins/cublaslt.h"

void read_record(void *record, size_t size, const void *opaque, uint32_t tag)
{
    REQUIRE(opaque && memcmp(opaque, &tag, sizeof tag) == 0,
            "a descriptor or the algorithm is NULL, uninitialised or of the wrong kind");
    memcpy(record, opaque, size);
}

static cublasStatus_t write_record(void *opaque, size_t capacity, const void *record, size_t size)
{
    REQUIRE(opaque && capacity >= size, "there is no room for the descriptor");
    memset(opaque, 0, capacity);
    memcpy(opaque, record, size);
    return CUBLAS_STATUS_SUCCESS;
}

static void read_attribute(void *field, size_t expected, const void *given, size_t size)
{
    require_host_pointer("the attribute", given);
    REQUIRE(size == expected, "the attribute has %zu bytes, not %zu", expected, size);
    memcpy(field, given, size);
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t matmulDesc, size_t size,
                                               cublasComputeType_t computeType,
                                               cudaDataType_t scaleType)
{
    LOCKED;
    operation_record record = {OPERATION_TAG,
                               computeType,
                               scaleType,
                               {CUBLAS_OP_N, CUBLAS_OP_N},
                               .epilogue = CUBLASLT_EPILOGUE_DEFAULT};
    return write_record(matmulDesc, size, &record, sizeof record);
}

static bool is_modelled(uint32_t epilogue)
{
    return epilogue == CUBLASLT_EPILOGUE_DEFAULT || epilogue == CUBLASLT_EPILOGUE_BIAS ||
           epilogue == CUBLASLT_EPILOGUE_RELU || epilogue == CUBLASLT_EPILOGUE_RELU_BIAS ||
           epilogue == CUBLASLT_EPILOGUE_GELU || epilogue == CUBLASLT_EPILOGUE_GELU_BIAS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes)
{
    LOCKED;
    operation_record record;
    read_record(&record, sizeof record, matmulDesc, OPERATION_TAG);
    if (attr == CUBLASLT_MATMUL_DESC_BIAS_POINTER) {
        read_attribute(&record.bias, sizeof record.bias, buf, sizeInBytes);
    } else if (attr == CUBLASLT_MATMUL_DESC_EPILOGUE) {
        read_attribute(&record.epilogue, sizeof record.epilogue, buf, sizeInBytes);
        REQUIRE(is_modelled(record.epilogue), "epilogue %u is not modelled", record.epilogue);
    } else {
        REQUIRE(attr == CUBLASLT_MATMUL_DESC_TRANSA || attr == CUBLASLT_MATMUL_DESC_TRANSB,
                "attribute %d is not modelled", attr);
        int32_t *field = &record.transposes[attr == CUBLASLT_MATMUL_DESC_TRANSB];
        read_attribute(field, sizeof *field, buf, sizeInBytes);
        REQUIRE(*field == CUBLAS_OP_N || *field == CUBLAS_OP_T, "%d is not a transposition",
                *field);
    }
    return write_record(matmulDesc, sizeof *matmulDesc, &record, sizeof record);
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t matLayout, size_t size,
                                                 cudaDataType type, uint64_t rows, uint64_t cols,
                                                 int64_t ld)
{
    LOCKED;
    layout_record record = {LAYOUT_TAG, type, (int64_t)rows, (int64_t)cols, ld, 0, 1};
    return write_record(matLayout, size, &record, sizeof record);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr,
                                                const void *buf, size_t sizeInBytes)
{
    LOCKED;
    layout_record record;
    read_record(&record, sizeof record, matLayout, LAYOUT_TAG);
    if (attr == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) {
        int32_t batch = 0;
        read_attribute(&batch, sizeof batch, buf, sizeInBytes);
        record.batch = batch;
    } else {
        REQUIRE(attr == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, "attribute %d is not modelled",
                attr);
        read_attribute(&record.batch_stride, sizeof record.batch_stride, buf, sizeInBytes);
    }
    return write_record(matLayout, sizeof *matLayout, &record, sizeof record);
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t pref, size_t size)
{
    LOCKED;
    preference_record record = {
        PREFERENCE_TAG, CUBLASLT_REDUCTION_SCHEME_MASK, 0, {256, 256, 256, 256}};
    return write_record(pref, size, &record, sizeof record);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes)
{
    LOCKED;
    preference_record record;
    read_record(&record, sizeof record, pref, PREFERENCE_TAG);
    if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
        read_attribute(&record.workspace, sizeof record.workspace, buf, sizeInBytes);
    } else if (attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) {
        read_attribute(&record.reduction_schemes, sizeof(uint32_t), buf, sizeInBytes);
        REQUIRE(record.reduction_schemes <= CUBLASLT_REDUCTION_SCHEME_MASK, "unknown schemes");
    } else {
        size_t operand = (size_t)attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
        REQUIRE(operand < COUNT(record.alignments), "attribute %d is not modelled", attr);
        uint32_t *field = &record.alignments[operand];
        read_attribute(field, sizeof *field, buf, sizeInBytes);
        REQUIRE(__builtin_popcount(*field) == 1, "an alignment of %u bytes", *field);
    }
    return write_record(pref, sizeof *pref, &record, sizeof record);
}
