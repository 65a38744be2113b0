/* The choice of instruction set. */
#include <stdlib.h>

#include "base/os/cpu.h"
#include "kernels/backend.h"
#include "tests/harness.h"

/* Chooses with $ONNXRUN_ISA set to `preferred`, and then restores it. */
static onr_status choose_preferring(const char *preferred, const char *isa, const backend **chosen)
{
    const char *before = getenv("ONNXRUN_ISA");
    char *saved = before ? memory_copy_string(before) : NULL;
    setenv("ONNXRUN_ISA", preferred, 1);
    onr_status status = cpu_backend(isa, chosen);
    if (saved) {
        setenv("ONNXRUN_ISA", saved, 1);
    } else {
        unsetenv("ONNXRUN_ISA");
    }
    memory_free(saved);
    return status;
}

TEST(cpu_backend, auto_is_the_best_that_the_processor_has)
{
    const char *best = cpu_has_avx512() ? "avx512"
                       : cpu_has_avx2() ? "avx2"
                       : cpu_has_neon() ? "neon"
                                        : "plain";
    const backend *chosen = NULL;
    REQUIRE_OK(choose_preferring("", "auto", &chosen));
    CHECK_STRING(chosen->name, best);
}

TEST(cpu_backend, the_environment_steers_auto_alone)
{
    const backend *chosen = NULL;
    REQUIRE_OK(choose_preferring("reference", "auto", &chosen));
    CHECK_STRING(chosen->name, "reference");
    REQUIRE_OK(choose_preferring("reference", "plain", &chosen));
    CHECK_STRING(chosen->name, "plain");
    CHECK_FAILS(choose_preferring("mmx", "auto", &chosen), "ONNXRUN_ISA");
}

TEST(cpu_backend, a_refusal_names_the_choices)
{
    const backend *chosen = NULL;
    CHECK_EQUAL(cpu_backend("mmx", &chosen), ONR_ERROR_ARGUMENT);
    CHECK_CONTAINS(onr_last_error(), "avx512, avx2, neon, plain, reference");
    CHECK_EQUAL(cpu_backend(cpu_has_neon() ? "avx2" : "neon", &chosen), ONR_ERROR_DEVICE);
    CHECK_CONTAINS(onr_last_error(), "plain, reference");
}
