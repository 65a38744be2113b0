#include "kernels/backend.h"

#include <stdlib.h>
#include <string.h>

#include "base/os/cpu.h"
#include "kernels/data/copy.h"
#include "kernels/families.h"
#include "kernels/gemm/rounded/rounded.h"
#include "kernels/lowerings.h"
#include "kernels/reference/reference.h"

static void emit_copy(const backend *self, lowering *l, value x, const placement *pair)
{
    lower_emit(l, &copy_kernel, x, &self, sizeof(const backend *), pair, 2);
}

#define BACKEND(isa, lower, source_test)                                                         \
    (&(const backend){#isa, &simd_##isa, tuned_has_kernel, tuned_can_fuse, tuned_takes_epilogue, \
                      lower, .emit_copy = emit_copy, .takes_source = (source_test),              \
                      .expand = tuned_expand, .host_loops = &host_loops_##isa})
#define TUNED_BACKENDS(isa)                                \
    {                                                      \
        BACKEND(isa, tuned_lower, tuned_takes_source),     \
            BACKEND(isa, bf16_lower, family_takes_source), \
            BACKEND(isa, i16_lower, tuned_takes_source)    \
    }

/* In order of preference. */
static const struct choice {
    const char *name;
    bool (*is_supported)(void);              /* NULL if it runs anywhere. */
    const backend *backends[CPU_PRECISIONS]; /* NULL if this build lacks them. */
} choices[] = {
#ifdef HAVE_ISA_AVX512
    {"avx512", cpu_has_avx512, TUNED_BACKENDS(avx512)},
#else
    {.name = "avx512"},
#endif
#ifdef HAVE_ISA_AVX2
    {"avx2", cpu_has_avx2, TUNED_BACKENDS(avx2)},
#else
    {.name = "avx2"},
#endif
#ifdef HAVE_ISA_NEON
    {"neon", cpu_has_neon, TUNED_BACKENDS(neon)},
#else
    {.name = "neon"},
#endif
    {"plain", NULL, TUNED_BACKENDS(plain)},
    {"reference", NULL, {&reference_backend}},
};

static bool is_available(const struct choice *c)
{
    return c->backends[PRECISION_F32] && (!c->is_supported || c->is_supported());
}

static onr_status refuse(const char *isa, bool is_known)
{
    text names = {0};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        if (!is_known || is_available(&choices[i])) {
            text_print(&names, ", %s", choices[i].name);
        }
    }
    error_set(is_known ? "the instruction set \"%s\" is not available here; choose from auto%s"
                       : "unknown instruction set \"%s\"; choose from auto%s",
              isa, text_string(&names));
    text_free(&names);
    return is_known ? ONR_ERROR_DEVICE : ONR_ERROR_ARGUMENT;
}

static onr_status choose(const char *isa, const backend **chosen)
{
    const bool wants_best = strcmp(isa, "auto") == 0;
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        const bool is_named = strcmp(isa, choices[i].name) == 0;
        if ((wants_best || is_named) && is_available(&choices[i])) {
            *chosen = choices[i].backends[PRECISION_F32];
            return ONR_OK;
        }
        if (is_named) {
            return refuse(isa, true);
        }
    }
    return refuse(isa, false);
}

onr_status cpu_backend(const char *isa, const backend **chosen)
{
    const char *preferred = getenv("ONNXRUN_ISA");
    *chosen = NULL;
    if (strcmp(isa, "auto") != 0 || !preferred || !*preferred) {
        return choose(isa, chosen);
    }
    onr_status status = choose(preferred, chosen);
    return status == ONR_OK ? ONR_OK : fail_within(status, "ONNXRUN_ISA");
}

onr_status cpu_backend_at(const char *precision, const backend **chosen)
{
    static const char *const names[CPU_PRECISIONS] = {"f32", "bf16", "i16"};
    for (size_t which = 0; which < CPU_PRECISIONS; which++) {
        for (size_t i = 0; strcmp(precision, names[which]) == 0 && i < COUNT_OF(choices); i++) {
            if (choices[i].backends[PRECISION_F32] == *chosen) {
                const bool has_format =
                    operand_format_for((*chosen)->kernels, (cpu_precision)which);
                *chosen = has_format ? choices[i].backends[which] : *chosen;
                return ONR_OK;
            }
        }
    }
    return fail(ONR_ERROR_DEVICE,
                "the precision \"%s\" needs the device cuda; the cpu has f32, bf16 and i16",
                precision);
}
