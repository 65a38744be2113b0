#include "kernels/gemm/int8/loops.h"

#include <stdlib.h>
#include <string.h>

#include "base/os/cpu.h"

typedef struct choice {
    const simd *isa;
    const int8_loops *loops;
    bool (*has_dot_products)(void);
} choice;

static const choice choices[] = {
#ifdef HAVE_ISA_AVX512
    {&simd_avx512, &int8_loops_avx512, cpu_has_avx512_vnni},
#endif
#ifdef HAVE_ISA_AVX2
    {&simd_avx2, &int8_loops_avx2, cpu_has_avx_vnni},
#endif
#ifdef HAVE_ISA_NEON
    {&simd_neon, &int8_loops_neon, cpu_has_neon_dot},
#endif
    {&simd_plain, &int8_loops_plain, NULL},
};

static const choice *choice_for(const simd *isa)
{
    const choice *found = choices;
    while (found->has_dot_products && found->isa->microkernel != isa->microkernel) {
        found++;
    }
    return found;
}

const int8_loops *int8_loops_for(const simd *isa)
{
    return choice_for(isa)->loops;
}

const int8_gemm_loops *int8_gemm_loops_for(const simd *isa)
{
    const choice *found = choice_for(isa);
    const char *setting = getenv("ONNXRUN_DOT_PRODUCTS");
    const bool is_allowed = !setting || strcmp(setting, "0") != 0;
    const bool uses_dot_products =
        is_allowed && found->has_dot_products && found->has_dot_products();
    return uses_dot_products ? found->loops->with_dot : found->loops->without_dot;
}
