/* A warp's mma instruction, which needs compute capability 8.0: sums [16, 8] += a [16, k] b [k, 8],
 * where k is 8 words. The first argument only names the type. */

/* A float whose last 13 bits tensor cores ignore. */
struct tfloat {
    float number;
};

template <> struct as<tfloat> : as_real<float> {
    static float widen(tfloat x)
    {
        return x.number;
    }
    static tfloat from(float x)
    {
        return {__uint_as_float(x != x ? 0x7fc00000U : (__float_as_uint(x) + 0x1000U) & ~0x1fffU)};
    }
};

#if defined(__CUDACC_RTC__) && __CUDA_ARCH__ >= 800
#define MULTIPLY_PIECE(T, SHAPE, TYPE)                                                    \
    inline void multiply_piece(T, float(&sums)[4], const unsigned *a, const unsigned *b)  \
    {                                                                                     \
        asm volatile("mma.sync.aligned." SHAPE ".row.col.f32." TYPE "." TYPE ".f32 "      \
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"    \
                     : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])         \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])); \
    }
#elif defined(__CUDACC_RTC__)
#define MULTIPLY_PIECE(T, SHAPE, TYPE)
#else
#define MULTIPLY_PIECE(T, SHAPE, TYPE)                                                   \
    inline void multiply_piece(T, float(&sums)[4], const unsigned *a, const unsigned *b) \
    {                                                                                    \
        __mma_sync(SHAPE "." TYPE, sums, a, b);                                          \
    }
#endif
MULTIPLY_PIECE(half, "m16n8k16", "f16")
MULTIPLY_PIECE(bfloat, "m16n8k16", "bf16")
MULTIPLY_PIECE(tfloat, "m16n8k8", "tf32")
