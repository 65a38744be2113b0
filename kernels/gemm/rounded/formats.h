/* The 16-bit formats to which a precision other than f32 rounds the operands of a GEMM. The results
 * are float32, as are the tensors between steps.
 *
 * A 32-bit word holds two consecutive elements along K, as kernels/gemm/microkernel.h describes. An
 * odd K is padded with a zero. */
#ifndef KERNELS_GEMM_ROUNDED_FORMATS_H
#define KERNELS_GEMM_ROUNDED_FORMATS_H

#include "kernels/simd.h"

typedef enum cpu_precision {
    PRECISION_F32,
    PRECISION_BF16,
    /* Integers, with a scale for each row of A and each column of B. Its Euclidean norm is brought
     * to about the square root of INT32_MAX, so no sum of products can overflow. */
    PRECISION_I16,
    CPU_PRECISIONS
} cpu_precision;

static inline int64_t words_for(int64_t depth)
{
    return (depth + 1) / 2;
}

/* What an integer of 1 stands for in each row and column of a job: its `post_ops`, in a format that
 * has scales. That is 0 for a line of zeros, and NaN for one that is not finite. */
typedef struct operand_scales {
    const float *rows;
    const float *columns;
} operand_scales;

/* Of a panel's rows so far. It starts as zeros. */
typedef struct column_survey {
    float peaks[MAX_PANEL_COLUMNS];
    float squares[MAX_PANEL_COLUMNS];
    float scales[MAX_PANEL_COLUMNS];
    int64_t depth;
} column_survey;

/* A panel's rows are `width` elements, which are whole vectors. */
typedef struct operand_format {
    microkernel_function *microkernel;

    /* Converts the job's rows of A into its output, which may be where they are, and sets any
     * scales that they have. */
    row_converter *convert_rows;

    /* Adds some rows to the survey. NULL if the format has no scales. */
    void (*survey_panel)(column_survey *survey, const float *floats, int64_t rows, int64_t width);

    /* Interleaves each pair of rows into one row of words. `words` may overlap `floats` if it
     * starts there or earlier. */
    void (*convert_panel)(float *words, const float *floats, int64_t rows, int64_t width,
                          const float *scales);
} operand_format;

/* Plain C emulates each format, so that any machine can show what it does to a model. */
extern const operand_format bf16_plain, bf16_avx512;
extern const operand_format i16_plain, i16_avx2, i16_avx512;

/* The AVX-512 loops with an AMX microkernel, whose A must be one run of evenly spaced rows. */
extern const operand_format bf16_amx;
microkernel_function bf16_amx_gemm;

/* NULL for float32, and for a precision that would only be slower on this processor. */
const operand_format *operand_format_for(const simd *isa, cpu_precision precision);

#endif
