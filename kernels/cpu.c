#include "kernels/cpu.h"

#include <stdlib.h>
#include <string.h>

#include "base/cpu.h"
#include "kernels/copy.h"
#include "kernels/reference/reference.h"
#include "kernels/tuned.h"

typedef struct family {
    group_lowering *lower;
    bool (*accepts)(value x); /* NULL if it has no odd cases. */
    bool takes_epilogue;
    bool takes_any_type; /* Otherwise float32 alone. */
} family;

static const family families[OPCODE_COUNT] = {
    [OP_PAD] = {lower_pad, .takes_any_type = true},
    [OP_CONCAT] = {lower_concat, .takes_any_type = true},
    [OP_GATHER] = {lower_gather, .takes_any_type = true},
    [OP_REDUCE_SUM] = {.lower = lower_reduction},
    [OP_REDUCE_MEAN] = {.lower = lower_reduction},
    [OP_REDUCE_MINIMUM] = {.lower = lower_reduction},
    [OP_REDUCE_MAXIMUM] = {.lower = lower_reduction},
    [OP_MATMUL] = {lower_matmul, .takes_epilogue = true},
    [OP_CONVOLUTION] = {lower_convolution, accepts_convolution, .takes_epilogue = true},
    [OP_CONVOLUTION_INPUT_GRADIENT] = {lower_input_gradient, accepts_convolution,
                                       .takes_epilogue = true},
    [OP_CONVOLUTION_WEIGHT_GRADIENT] = {lower_weight_gradient, .accepts = accepts_convolution},
    [OP_MAX_POOL_GRADIENT] = {lower_pool, .accepts = accepts_pool},
    [OP_SCATTER_ADD] = {lower_scatter_add, .accepts = accepts_scatter_add},
    [OP_RANDOM] = {.lower = lower_random},
    [OP_MAX_POOL] = {lower_pool, .accepts = accepts_pool},
    [OP_SUM_POOL] = {lower_pool, .accepts = accepts_pool},
    [OP_SOFTMAX] = {.lower = lower_softmax},
    [OP_LOG_SOFTMAX] = {.lower = lower_softmax},
    [OP_LAYER_NORM] = {.lower = lower_norm},
    [OP_RMS_NORM] = {.lower = lower_norm},
    [OP_ATTENTION] = {.lower = lower_attention},
    [OP_RECURRENT] = {.lower = lower_recurrent},
};

static bool has_kernel(const backend *self, value x)
{
    (void)self;
    const family *f = &families[x->is.op];
    return f->lower && (f->takes_any_type || x->type == ONR_TYPE_FLOAT32) &&
           (!f->accepts || f->accepts(x));
}

static bool fits_a_register(value x)
{
    return x->type == ONR_TYPE_FLOAT32 || x->type == ONR_TYPE_BOOL;
}

static bool can_fuse(const backend *self, value x)
{
    (void)self;
    bool fits = (is_pointwise(x->is.op) || x->is.op == OP_CAST) && fits_a_register(x);
    for (int i = 0; i < x->is.operand_count; i++) {
        fits &= fits_a_register(operand(x, i));
    }
    return fits;
}

static bool takes_epilogue(const backend *self, value x)
{
    return families[x->is.op].takes_epilogue && has_kernel(self, x);
}

/* The reference kernels are the right ones for a few sizes and indices, and for a Fourier
 * transform, which is exact enough only in double. */
static bool suits_reference(value x)
{
    const opcode op = x->is.op;
    if (op == OP_SIZES || op == OP_IOTA || op == OP_FOURIER) {
        return true;
    }
    return (is_pointwise(op) || op == OP_CAST) &&
           (x->type == ONR_TYPE_INT64 || operand(x, 0)->type == ONR_TYPE_INT64);
}

static void lower(const backend *self, lowering *l, const group *fused)
{
    if (!fused->anchor) {
        lower_pointwise(self->kernels, l, fused);
    } else if (has_kernel(self, fused->anchor)) {
        families[fused->anchor->is.op].lower(self->kernels, l, fused);
    } else {
        if (!suits_reference(fused->anchor)) {
            lower_note_fallback(l);
        }
        reference_lower(l, fused->anchor);
    }
}

static void emit_copy(const backend *self, lowering *l, value x, const placement *pair)
{
    lower_emit(l, &copy_kernel, x, &self, sizeof(const backend *), pair, 2);
}

#define TUNED_BACKEND(isa)                                                            \
    (&(const backend){#isa, &simd_##isa, has_kernel, can_fuse, takes_epilogue, lower, \
                      .emit_copy = emit_copy})

/* The best comes first. */
static const struct choice {
    const char *name;
    bool (*is_supported)(void); /* NULL if it runs anywhere. */
    const backend *backend;     /* NULL if this build lacks it. */
} choices[] = {
#ifdef HAVE_ISA_AVX512
    {"avx512", cpu_has_avx512, TUNED_BACKEND(avx512)},
#else
    {.name = "avx512"},
#endif
#ifdef HAVE_ISA_AVX2
    {"avx2", cpu_has_avx2, TUNED_BACKEND(avx2)},
#else
    {.name = "avx2"},
#endif
#ifdef HAVE_ISA_NEON
    {"neon", cpu_has_neon, TUNED_BACKEND(neon)},
#else
    {.name = "neon"},
#endif
    {"plain", NULL, TUNED_BACKEND(plain)},
    {"reference", NULL, &reference_backend},
};

static bool is_available(const struct choice *c)
{
    return c->backend && (!c->is_supported || c->is_supported());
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
            *chosen = choices[i].backend;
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
