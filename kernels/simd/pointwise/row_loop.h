/* The loop that applies a formula to the rows of a pointwise_job, for lanes of any width. */
#ifndef KERNELS_SIMD_POINTWISE_ROW_LOOP_H
#define KERNELS_SIMD_POINTWISE_ROW_LOOP_H

#include "kernels/pointwise/loops.h"
#include "kernels/simd/loops.h"
#include "kernels/simd/pointwise/doubles.h"

/* What this folder's files give to table.c. Its tables are NULL where a type lacks a row. */
extern pointwise_loop *const FOR_ISA(float64_loops)[POINTWISE_COUNT];
pointwise_loop *FOR_ISA(integer_loop)(opcode op, size_t size, bool is_signed);
pointwise_loop *FOR_ISA(quantization_loop)(opcode op, bool is_signed);
element_conversion FOR_ISA(convert);

/* x holds a vector of each operand, with narrower elements zero-extended. */
typedef vector_bits formula(const vector_bits *x, vector_bits a, vector_bits b);

/* All constants. Sizes are in bytes. */
typedef struct row_form {
    uint8_t lane_size;
    uint8_t result_size; /* A narrower result is the low bytes of each lane. */
    uint8_t operand_count;
    uint8_t operand_sizes[MAX_POINTWISE_OPERANDS];
    uint8_t
        chains; /* Vectors in a turn of the main loop. With none, the loop for the tail does all. */
} row_form;

/* The members of the form of a row of the table. A bool has one byte beside lanes of any size. */
#define ROW_FORM(size, operand_count, typing, chains)                \
    size, (typing) == TYPING_COMPARISON ? 1 : (size), operand_count, \
        {(typing) == TYPING_SELECTION ? 1 : (size), size, size}, chains

INLINE vector_bits splat_element(const void *element, int size)
{
    union {
        uint8_t byte;
        uint16_t half;
        uint32_t bits;
        uint64_t word;
    } x;
    switch (size) {
    case 1:
        memcpy(&x, element, 1);
        return (vector_bits)(x.byte | (vector_bytes){0});
    case 2:
        memcpy(&x, element, 2);
        return (vector_bits)(x.half | (vector_halves){0});
    case 4:
        memcpy(&x, element, 4);
        return x.bits | (vector_bits){0};
    default:
        memcpy(&x, element, 8);
        return (vector_bits)(x.word | (vector_words){0});
    }
}

/* A splat is read from a vector with a step of zero, so that one loop serves every mixture. */
typedef struct cursor {
    const char *from[MAX_POINTWISE_OPERANDS];
    int64_t steps[MAX_POINTWISE_OPERANDS];
    char *to;
    vector_bits a;
    vector_bits b;
} cursor;

/* Over `vectors` vectors, or `count` elements if those are fewer. */
INLINE void advance(cursor *at, formula *value_of, row_form form, int vectors, int64_t count)
{
    const int lanes = VECTOR_BYTES / form.lane_size;
    vector_bits results[CHAINS];
    UNROLLED
    for (int chain = 0; chain < vectors; chain++) {
        vector_bits x[MAX_POINTWISE_OPERANDS] = {0};
        UNROLLED
        for (int i = 0; i < form.operand_count; i++) {
            const int size = form.operand_sizes[i];
            x[i] =
                zero_extended(load_elements(at->from[i], size, lanes, count), size, form.lane_size);
            at->from[i] += at->steps[i];
        }
        results[chain] = truncated(value_of(x, at->a, at->b), form.result_size, form.lane_size);
    }
    UNROLLED
    for (int chain = 0; chain < vectors; chain++, at->to += lanes * form.result_size) {
        store_elements(at->to, results[chain], form.result_size, lanes, count);
    }
}

INLINE void advance_along_row(cursor at, formula *value_of, row_form form, int64_t count)
{
    const int lanes = VECTOR_BYTES / form.lane_size;
    for (; form.chains > 0 && count >= form.chains * lanes; count -= form.chains * lanes) {
        advance(&at, value_of, form, form.chains, lanes);
    }
    for (; count > 0; count -= lanes) {
        advance(&at, value_of, form, 1, count);
    }
}

typedef void row_function(const cursor *start, int64_t count);

INLINE void apply_to_rows(const pointwise_job *job, row_form form, row_function *along_row,
                          vector_bits a, vector_bits b)
{
    cursor at = {.a = a, .b = b};
    for (int64_t row = 0; row < job->rows; row++) {
        vector_bits splats[MAX_POINTWISE_OPERANDS];
        UNROLLED
        for (int i = 0; i < MAX_POINTWISE_OPERANDS; i++) {
            if (i >= form.operand_count) {
                break;
            }
            const operand_rows *from = &job->operands[i];
            const int size = form.operand_sizes[i];
            at.from[i] = (const char *)from->data + row * from->row_stride * size;
            at.steps[i] =
                size == form.lane_size ? VECTOR_BYTES : VECTOR_BYTES / form.lane_size * size;
            if (from->is_splat) {
                splats[i] = splat_element(at.from[i], size);
                at.from[i] = (const char *)&splats[i];
                at.steps[i] = 0;
            }
        }
        at.to = (char *)job->output + row * job->output_stride * form.result_size;
        along_row(&at, job->columns);
    }
}

/* The same, compiled once. A call for each row costs little, and halves the size of a loop. Its
 * scalars are floats or doubles, by the size of a lane. */
void FOR_ISA(apply_to_rows)(const pointwise_job *job, const row_form *form,
                            row_function *along_row);

/* Defines a pointwise_loop from a formula and a row_form's members. */
#define DEFINE_LOOP(name, value_of, ...)                                     \
    static void WITH_SUFFIX(name, row)(const cursor *start, int64_t count)   \
    {                                                                        \
        advance_along_row(*start, value_of, (row_form){__VA_ARGS__}, count); \
    }                                                                        \
    static void name(const pointwise_job *job)                               \
    {                                                                        \
        static const row_form form = {__VA_ARGS__};                          \
        FOR_ISA(apply_to_rows)(job, &form, WITH_SUFFIX(name, row));          \
    }

#endif
