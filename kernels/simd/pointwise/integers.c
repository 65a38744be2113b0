/* The rows of graph/ops/pointwise.def for each integer type, in lanes of its own width. */
#include "kernels/simd/pointwise/division.h"
#include "kernels/simd/pointwise/row_loop.h"

#define PASTE(a, b) a##b
#define UNSIGNED_OF(bits) PASTE(uint, bits)

#define GIVES_BOOLS(typing) ((typing) == TYPING_COMPARISON || (typing) == TYPING_LOGICAL)
#define CHAINS_FOR(op) ((op) == OP_DIVIDE || (op) == OP_REMAINDER || (op) == OP_POWER ? 0 : 1)

/* These rows give the same bits with a sign as without, so only unsigned types have their loops. */
#define IGNORES_SIGN(op, typing)                                                          \
    ((op) == OP_NEGATE || (op) == OP_ADD || (op) == OP_SUBTRACT || (op) == OP_MULTIPLY || \
     (op) == OP_EQUAL || (op) == OP_IS_NAN || (op) == OP_IS_EITHER || (op) == OP_WHERE || \
     ((typing) == TYPING_INTEGER && (op) != OP_SHIFT_RIGHT))
#define HAS_LOOP(op, typing)                                                                \
    ((typing) == TYPING_LOGICAL ? WIDTH == 8 && !IS_SIGNED                                  \
                                : (typing) != TYPING_FLOATING && (typing) != TYPING_BITS && \
                                      !(IS_SIGNED && IGNORES_SIGN(op, typing)))

/* NOLINTBEGIN(readability-duplicate-include) */
#define ELEMENT int8
#define WIDTH 8
#define IS_SIGNED true
#include "kernels/simd/pointwise/integer_rows.h"

#define ELEMENT uint8
#define WIDTH 8
#define IS_SIGNED false
#include "kernels/simd/pointwise/integer_rows.h"

#define ELEMENT int16
#define WIDTH 16
#define IS_SIGNED true
#include "kernels/simd/pointwise/integer_rows.h"

#define ELEMENT uint16
#define WIDTH 16
#define IS_SIGNED false
#include "kernels/simd/pointwise/integer_rows.h"

#define ELEMENT int32
#define WIDTH 32
#define IS_SIGNED true
#include "kernels/simd/pointwise/integer_rows.h"

#define ELEMENT uint32
#define WIDTH 32
#define IS_SIGNED false
#include "kernels/simd/pointwise/integer_rows.h"

#define ELEMENT int64
#define WIDTH 64
#define IS_SIGNED true
#include "kernels/simd/pointwise/integer_rows.h"

#define ELEMENT uint64
#define WIDTH 64
#define IS_SIGNED false
#include "kernels/simd/pointwise/integer_rows.h"
/* NOLINTEND(readability-duplicate-include) */

/* For strings and complex128, which are wider than any lane. */
static void select_16_bytes(const pointwise_job *job)
{
    enum {
        SIZE = 16
    };
    const operand_rows *tests = job->operands;
    for (int64_t row = 0; row < job->rows; row++) {
        const uint8_t *test = (const uint8_t *)tests->data + row * tests->row_stride;
        char *to = (char *)job->output + row * job->output_stride * SIZE;
        for (int64_t i = 0; i < job->columns; i++) {
            const operand_rows *from = &job->operands[test[tests->is_splat ? 0 : i] ? 1 : 2];
            const int64_t place = row * from->row_stride + (from->is_splat ? 0 : i);
            memmove(to + i * SIZE, (const char *)from->data + place * SIZE, SIZE);
        }
    }
}

pointwise_loop *FOR_ISA(integer_loop)(opcode op, size_t size, bool is_signed)
{
    static pointwise_loop *const *const tables[][2] = {[1] = {loops_uint8, loops_int8},
                                                       [2] = {loops_uint16, loops_int16},
                                                       [4] = {loops_uint32, loops_int32},
                                                       [8] = {loops_uint64, loops_int64}};
    if (size > sizeof(uint64_t)) {
        return op == OP_WHERE ? select_16_bytes : NULL;
    }
    return tables[size][is_signed][op] ? tables[size][is_signed][op] : tables[size][false][op];
}
