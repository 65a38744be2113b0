/* A loop for each integer row of graph/ops/pointwise.def, in lanes of one type. It is included once
 * for each type, with ELEMENT defined as int8, uint8 and so on, WIDTH as the width, and IS_SIGNED.
 */

#define TYPED(name) WITH_SUFFIX(name, ELEMENT)
#define lanes TYPED(lanes)
#define unsigned_lanes TYPED(unsigned_lanes)

typedef VECTOR_OF(WITH_SUFFIX(ELEMENT, t)) lanes;
typedef VECTOR_OF(WITH_SUFFIX(UNSIGNED_OF(WIDTH), t)) unsigned_lanes;

#define U(p) ((unsigned_lanes)(p))
#define PICK(test, p, q) (U((test) & (p)) | U(~(test) & (q)))

/* A divisor of zero is replaced by one. */
INLINE unsigned_lanes TYPED(quotient)(lanes x, lanes y)
{
    const vector_bits divisor = (vector_bits)(U(y) - U(y == 0));
    return U(divide_lanes(WIDTH, IS_SIGNED, (vector_bits)x, divisor)) & U(y != 0);
}

/* By repeated squaring. A negative power truncates to zero, unless the base is 1 or -1. */
INLINE unsigned_lanes TYPED(power)(lanes x, lanes y)
{
    const unsigned_lanes is_negative = IS_SIGNED ? U(y >> (WIDTH - 1)) : U(y) & 0;
    unsigned_lanes exponent = U(y) & (~is_negative | 1);
    unsigned_lanes base = U(x);
    unsigned_lanes result = PICK((exponent & 1) == 0, 1, base);
    for (exponent >>= 1; any_lane((vector_mask)(exponent != 0)); exponent >>= 1) {
        base *= base;
        result = PICK((exponent & 1) == 0, result, result * base);
    }
    return result & (~is_negative | U(x == 1) | U(~x == 0));
}

/* Few processors shift narrow lanes by amounts of their own, so those go by one bit of the amount
 * at a time. */
INLINE unsigned_lanes TYPED(shifted)(lanes x, lanes y, bool is_left)
{
    const lanes beyond = is_left ? x & 0 : x >> (WIDTH - 1) >> 1;
    if (WIDTH >= 32) {
        x = is_left ? (lanes)(U(x) << U(y & (WIDTH - 1))) : x >> (y & (WIDTH - 1));
    }
    UNROLLED
    for (int step = 0; step < (WIDTH == 8 ? 3 : WIDTH == 16 ? 4 : 0); step++) {
        const lanes moved = is_left ? (lanes)(U(x) << (1 << step)) : x >> (1 << step);
        x = (lanes)PICK((y >> step & 1) == 0, x, moved);
    }
    return PICK((y & ~(WITH_SUFFIX(ELEMENT, t))(WIDTH - 1)) == 0, x, beyond);
}

#define NONE x
#define QUOTIENT TYPED(quotient)
#define REMAINDER(p, q) ((U(p) - TYPED(quotient)(p, q) * U(q)) & U((q) != 0))
#define POWER TYPED(power)
#define SHIFTED_LEFT(p, q) TYPED(shifted)(p, q, true)
#define SHIFTED_RIGHT(p, q) TYPED(shifted)(p, q, false)

/* A comparison gives all ones, of which a bool keeps the last. */
#define ROW(id, name, operand_count, typing, scalars, for_reals, for_integers)              \
    INLINE vector_bits TYPED(value_of_##id)(const vector_bits *operands, vector_bits a,     \
                                            vector_bits b)                                  \
    {                                                                                       \
        const lanes x = (lanes)operands[0], y = (lanes)operands[1], z = (lanes)operands[2]; \
        const unsigned_lanes result = U((for_integers) | (lanes){0});                       \
        (void)x, (void)y, (void)z, (void)a, (void)b;                                        \
        return (vector_bits)(GIVES_BOOLS(TYPING_##typing) ? result & 1 : result);           \
    }                                                                                       \
    DEFINE_LOOP(TYPED(loop_##id), TYPED(value_of_##id),                                     \
                ROW_FORM(WIDTH / 8, operand_count, TYPING_##typing, CHAINS_FOR(OP_##id)))
#include "graph/ops/pointwise.def"
#undef ROW

static pointwise_loop *const TYPED(loops)[POINTWISE_COUNT] = {
#define ROW(id, name, operand_count, typing, ...) \
    [OP_##id] = HAS_LOOP(OP_##id, TYPING_##typing) ? TYPED(loop_##id) : NULL,
#include "graph/ops/pointwise.def" /* NOLINT(readability-duplicate-include) */
#undef ROW
};

#undef lanes
#undef unsigned_lanes
#undef ELEMENT
#undef WIDTH
#undef IS_SIGNED
