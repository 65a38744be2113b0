/* Block-quantized matmul with int8 activations, on VNNI or NEON's dot product. The caller must
 * check that the processor has it. */
#include "kernels/simd/block_quantized/codes.h"
#include "kernels/simd/dot_product.h"

#ifdef ISA_PLAIN

const block_method FOR_ISA(block_int8_dot) = {0};

#else

enum {
    ELEMENT_BYTES = 1,
#ifdef ISA_NEON
    MAX_CODE_BITS = 4 /* sdot takes the codes as signed. */
#else
    MAX_CODE_BITS = 8
#endif
};

INLINE vector add_word(vector sums, vector_bits words, const char *elements, int bits)
{
    UNROLLED
    for (int plane = 0; plane < 8 / bits; plane++) {
        sums = add_dots(sums, plane_codes(words, bits, plane), plane_elements(elements, plane));
    }
    return sums;
}

#define block_sums integer_block_sums
#include "kernels/simd/block_quantized/microkernel.h"

const block_method FOR_ISA(block_int8_dot) = {MAX_CODE_BITS, ELEMENT_BYTES, FOR_ISA(quantize_row),
                                              multiply_blocks};

#endif

END_OF_DOTS
