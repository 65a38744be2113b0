#include "kernels/gemm/rounded/formats.h"

#include "base/arithmetic.h"
#include "base/os/cpu.h"

#ifdef HAVE_ISA_AVX512
static bool has_bf16_amx(void)
{
    return cpu_has_avx512_bf16() && cpu_may_use_amx();
}
#endif

/* In order of preference. */
static const struct choice {
    const simd *isa;
    cpu_precision precision;
    const operand_format *format;
    bool (*is_supported)(void); /* NULL if the instruction set is all that it needs. */
} choices[] = {
#ifdef HAVE_ISA_AVX512
    {&simd_avx512, PRECISION_BF16, &bf16_amx, has_bf16_amx},
    {&simd_avx512, PRECISION_BF16, &bf16_avx512, cpu_has_avx512_bf16},
    {&simd_avx512, PRECISION_I16, &i16_avx512, cpu_has_avx512_vnni},
#endif
#ifdef HAVE_ISA_AVX2
    {&simd_avx2, PRECISION_I16, &i16_avx2, NULL},
#endif
    {&simd_plain, PRECISION_BF16, &bf16_plain, NULL},
    {&simd_plain, PRECISION_I16, &i16_plain, NULL},
};

const operand_format *operand_format_for(const simd *isa, cpu_precision precision)
{
    for (const struct choice *c = choices; c < choices + COUNT_OF(choices); c++) {
        if (c->isa == isa && c->precision == precision && (!c->is_supported || c->is_supported())) {
            return c->format;
        }
    }
    return NULL;
}
