/* Quantize, dequantize and the flip of a sign bit, as loops of a pointwise program. The last
 * operand, of 8 bits, gives the type. An int8 is handled as the uint8 with its sign bit flipped. */
#include "kernels/simd/int8/convert.h"
#include "kernels/simd/pointwise/row_loop.h"

INLINE vector_bits quantized(const vector_bits *x, uint32_t flip)
{
    /* Floats of this magnitude are integers, so adding it rounds, and the result is in the low
     * byte. */
    const vector shifter = splat(0x1.8p23F);
    const vector shifted = ((vector)x[0] / (vector)x[1] + shifter) + as_floats(x[2] ^ flip);
    return (vector_bits)clamp_between(shifted, shifter, shifter + UINT8_MAX) ^ flip;
}

INLINE vector_bits dequantized(const vector_bits *x, uint32_t flip)
{
    return (vector_bits)(as_floats((x[0] ^ flip) - (x[2] ^ flip)) * (vector)x[1]);
}

#define DEFINE_BYTE_LOOP(name, value, ...)                                                 \
    INLINE vector_bits value_of_##name(const vector_bits *x, vector_bits a, vector_bits b) \
    {                                                                                      \
        (void)a, (void)b;                                                                  \
        return value;                                                                      \
    }                                                                                      \
    DEFINE_LOOP(name, value_of_##name, __VA_ARGS__, .chains = 2)

#define QUANTIZE_FORM \
    .lane_size = 4, .result_size = 1, .operand_count = 3, .operand_sizes = {4, 4, 1}
#define DEQUANTIZE_FORM \
    .lane_size = 4, .result_size = 4, .operand_count = 3, .operand_sizes = {1, 4, 1}

DEFINE_BYTE_LOOP(quantize_uint8, quantized(x, 0), QUANTIZE_FORM)
DEFINE_BYTE_LOOP(quantize_int8, quantized(x, SIGN_FLIP), QUANTIZE_FORM)
DEFINE_BYTE_LOOP(dequantize_uint8, dequantized(x, 0), DEQUANTIZE_FORM)
DEFINE_BYTE_LOOP(dequantize_int8, dequantized(x, SIGN_FLIP), DEQUANTIZE_FORM)
DEFINE_BYTE_LOOP(flip_signs, x[0] ^ 0x80808080U, .lane_size = 1, .result_size = 1,
                 .operand_count = 1, .operand_sizes = {1})

pointwise_loop *FOR_ISA(quantization_loop)(opcode op, bool is_signed)
{
    if (op == OP_QUANTIZE) {
        return is_signed ? quantize_int8 : quantize_uint8;
    }
    if (op == OP_DEQUANTIZE) {
        return is_signed ? dequantize_int8 : dequantize_uint8;
    }
    return op == OP_FLIP_SIGN ? flip_signs : NULL;
}
