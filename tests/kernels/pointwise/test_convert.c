/* The vectorized conversions against convert_elements(), for every pair of types. */
#include <math.h>
#include <string.h>

#include "kernels/backend.h"
#include "kernels/pointwise/loops.h"
#include "kernels/simd.h"
#include "tests/harness.h"

enum {
    /* Every 16-bit code, and then a partial vector. */
    SAMPLE_COUNT = 65536 + 3,
    /* Enough for every code of a byte, and for each kind of sample at each size. */
    FEW_SAMPLES = 4099
};

static uint64_t next_bits(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return *seed ^ *seed >> 29;
}

/* A few leading bits, nudged by at most one in the last place: the ties of every narrower type, and
 * their neighbours. */
static uint64_t near_tie(uint64_t bits, int dropped)
{
    return (bits >> dropped << dropped) + bits % 3 - 1;
}

static uint64_t sample_real(onr_type type, int64_t i, uint64_t bits)
{
    static const double special[] = {0,      -0.0,   INFINITY, -INFINITY, NAN,      -NAN,
                                     0x1p31, 0x1p63, -0x1p63,  0x1p64,    0x1p127,  65520,
                                     464,    61440,  248,      0x1p-127,  0x1p-134, 0x1.8p-127};
    const int exponent = i % 4 ? (int)(i / 4 % 96) - 28 : (int)(i / 4 % 300) - 160;
    const double real =
        i < (int64_t)COUNT_OF(special) ? special[i] : ldexp((double)(int64_t)bits, exponent - 63);
    uint64_t element = 0;
    store_doubles(type, &element, 1, 1, &real);
    if (i < (int64_t)COUNT_OF(special) || i % 5 == 0) {
        return element;
    }
    const int dropped = (type == ONR_TYPE_FLOAT64 ? 52 : 23) - (int)(bits >> 8 & 0xff) % 24;
    return near_tie(element, dropped);
}

static uint64_t sample(onr_type type, int64_t i, uint64_t bits)
{
    if (onr_type_size(type) <= 2) {
        return (uint64_t)i * 40503;
    }
    if (onr_type_is_floating(type)) {
        return sample_real(type, i, bits);
    }
    const int width = (int)(i / 2 % type_bits(type)) + 1;
    const int kept = (int)(bits >> 8 & 0xff) % 26 + 1;
    const uint64_t size = near_tie(bits >> (64 - width), width > kept ? width - kept : 0);
    return i % 2 ? 0 - size : size;
}

static bool are_same(onr_type type, const char *actual, const char *expected)
{
    double reals[2] = {0};
    if (memcmp(actual, expected, onr_type_size(type)) == 0) {
        return true;
    }
    load_doubles(type, actual, 1, 1, &reals[0]);
    load_doubles(type, expected, 1, 1, &reals[1]);
    return onr_type_is_floating(type) && isnan(reals[0]) && isnan(reals[1]);
}

static void check_pair(onr_type from, const char *source, int64_t source_stride, onr_type to,
                       int64_t target_stride, int64_t count)
{
    static const char *const names[] = {"avx512", "avx2", "neon", "plain"};
    static char expected[(SAMPLE_COUNT + 1) * sizeof(uint64_t) + 1];
    static char actual[sizeof expected];
    const size_t size = onr_type_size(to);
    /* The element after the last must stay as it is. */
    const int64_t span = count * target_stride + 1;
    memset(expected, 0x55, (size_t)span * size + 1);
    convert_elements(from, source, source_stride, to, expected + 1, target_stride, count);
    for (size_t name = 0; name < COUNT_OF(names); name++) {
        const backend *with = NULL;
        if (cpu_backend(names[name], &with) != ONR_OK) {
            continue;
        }
        const simd *isa = with->kernels;
        memset(actual, 0x55, (size_t)span * size + 1);
        isa->elements->convert(from, source, source_stride, to, actual + 1, target_stride, count);
        int64_t i = 0;
        while (i < span && are_same(to, actual + 1 + i * size, expected + 1 + i * size)) {
            i++;
        }
        CHECK_THAT(i == span, "%s to %s on %s: element %lld differs", onr_type_name(from),
                   onr_type_name(to), names[name], (long long)i);
    }
}

TEST(tuned_convert, every_pair_of_types_agrees_with_the_reference)
{
    static char unaligned[SAMPLE_COUNT * sizeof(uint64_t) + 1];
    char *source = unaligned + 1;
    for (onr_type from = ONR_TYPE_FLOAT32; from <= ONR_TYPE_FLOAT6E3M2; from++) {
        const size_t size = onr_type_size(from);
        uint64_t seed = from;
        for (int64_t i = 0; type_is_convertible(from) && i < SAMPLE_COUNT; i++) {
            const uint64_t element = sample(from, i, next_bits(&seed));
            memcpy(source + i * size, &element, size);
        }
        for (onr_type to = ONR_TYPE_FLOAT32; to <= ONR_TYPE_FLOAT6E3M2; to++) {
            if (from != to && type_is_convertible(from) && type_is_convertible(to)) {
                const bool is_thorough =
                    size > 1 && (from == ONR_TYPE_FLOAT32 || from == ONR_TYPE_FLOAT64 ||
                                 to == ONR_TYPE_FLOAT32);
                check_pair(from, source, 1, to, 1, is_thorough ? SAMPLE_COUNT : FEW_SAMPLES);
                check_pair(from, source + 2000 * size, -3, to, 2, 601);
                check_pair(from, source + 7 * size, 0, to, 1, 5);
            }
        }
    }
}
