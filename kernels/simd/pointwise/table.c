/* One instruction set's table of loops over elements of any type, and the shortest of them. */
#include "kernels/simd/pointwise/row_loop.h"

void FOR_ISA(apply_to_rows)(const pointwise_job *job, const row_form *form, row_function *along_row)
{
    const double *scalars = job->scalars;
    const bool has_doubles = form->lane_size == sizeof(double);
    apply_to_rows(job, *form, along_row,
                  has_doubles ? (vector_bits)splat_double(scalars[0])
                              : (vector_bits)splat((float)scalars[0]),
                  has_doubles ? (vector_bits)splat_double(scalars[1])
                              : (vector_bits)splat((float)scalars[1]));
}

/* A zero and a NaN stay as they are. */
INLINE vector_bits signs_of_halves(vector_bits bits, uint16_t one, uint16_t infinity)
{
    const vector_halves x = (vector_halves)bits;
    const vector_halves size = x & 0x7fff;
    const vector_halves changes = (vector_halves)(size - 1 < infinity);
    return (vector_bits)(x ^ ((size ^ one) & changes));
}

#define DEFINE_SIGN_LOOP(name, one, infinity)                                              \
    INLINE vector_bits value_of_##name(const vector_bits *x, vector_bits a, vector_bits b) \
    {                                                                                      \
        (void)a, (void)b;                                                                  \
        return signs_of_halves(x[0], one, infinity);                                       \
    }                                                                                      \
    DEFINE_LOOP(name, value_of_##name, ROW_FORM(sizeof(uint16_t), 1, TYPING_NUMERIC, 2))

DEFINE_SIGN_LOOP(sign_float16, 0x3c00, 0x7c00)
DEFINE_SIGN_LOOP(sign_bfloat16, 0x3f80, 0x7f80)

static pointwise_loop *loop_for(opcode op, onr_type type)
{
    if (!is_pointwise(op)) {
        return FOR_ISA(quantization_loop)(op, type == ONR_TYPE_INT8);
    }
    if (op == OP_WHERE || type == ONR_TYPE_BOOL || type_is_integer(type)) {
        const bool is_signed = type_is_integer(type) && !type_is_unsigned(type);
        return FOR_ISA(integer_loop)(op, onr_type_size(type), is_signed);
    }
    if (type == ONR_TYPE_FLOAT64) {
        return FOR_ISA(float64_loops)[op];
    }
    if (op == OP_SIGN && (type == ONR_TYPE_FLOAT16 || type == ONR_TYPE_BFLOAT16)) {
        return type == ONR_TYPE_FLOAT16 ? sign_float16 : sign_bfloat16;
    }
    return type == ONR_TYPE_FLOAT32 ? FOR_ISA(pointwise_loops)[op] : NULL;
}

INLINE vector_bits scaled_and_shifted(const vector_bits *x, vector_bits a, vector_bits b)
{
    vector product = (vector)x[0] * (vector)a;
    /* This keeps the compiler from contracting the two into one rounding. */
#if defined(__x86_64__)
    __asm__("" : "+x"(product));
#elif defined(__aarch64__)
    __asm__("" : "+w"(product));
#else
    __asm__("" : "+m"(product));
#endif
    return (vector_bits)(product + (vector)b);
}

INLINE vector_bits rounded_product_plus(const vector_bits *x, vector_bits a, vector_bits b)
{
    (void)a, (void)b;
    return scaled_and_shifted(x, x[1], x[2]);
}

DEFINE_LOOP(scale_and_shift, scaled_and_shifted,
            ROW_FORM(sizeof(float), 1, TYPING_FLOATING, CHAINS))
DEFINE_LOOP(multiply_then_add, rounded_product_plus,
            ROW_FORM(sizeof(float), 3, TYPING_FLOATING, CHAINS))

static void count_from(onr_type type, void *target, int64_t first, int64_t count)
{
    if (type == ONR_TYPE_INT64) {
        for (int64_t i = 0; i < count; i++) {
            ((int64_t *)target)[i] = first + i;
        }
        return;
    }
    uint32_t next = (uint32_t)first;
    for (int64_t i = 0; i < count; i++) {
        ((uint32_t *)target)[i] = next++;
    }
}

INLINE void repeat_of_size(int size, char *target, const char *source, int64_t source_stride,
                           int64_t count, int64_t repeats)
{
    const int64_t length = repeats * size;
    for (int64_t i = 0; i < count; i++, target += length) {
        const vector_bits x = splat_element(source + i * source_stride * size, size);
        int64_t done = 0;
        do {
            store_elements(target + done, x, 1, VECTOR_BYTES, VECTOR_BYTES);
            done += VECTOR_BYTES;
        } while (done < length);
    }
}

static void repeat(int size, void *target, const void *source, int64_t source_stride, int64_t count,
                   int64_t repeats)
{
    switch (size) {
    case 1:
        repeat_of_size(1, target, source, source_stride, count, repeats);
        break;
    case 2:
        repeat_of_size(2, target, source, source_stride, count, repeats);
        break;
    case 4:
        repeat_of_size(4, target, source, source_stride, count, repeats);
        break;
    default:
        repeat_of_size(8, target, source, source_stride, count, repeats);
    }
}

const element_loops FOR_ISA(element_loops) = {FOR_ISA(convert), loop_for,   multiply_then_add,
                                              scale_and_shift,  count_from, repeat};
