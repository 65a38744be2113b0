/* Cumulative sums and products, and linear recurrences. Each result follows from the one before it,
 * so it is only side by side that they vectorise. The compiler does that as the loops stand. */
#include "kernels/simd/data/loops.h"

#define SCAN(name, type, total_type, next)                                                     \
    INLINE void name##_row(type *restrict results, const type *restrict terms,                 \
                           const type *restrict factors, total_type *restrict totals,          \
                           int64_t count)                                                      \
    {                                                                                          \
        (void)factors;                                                                         \
        for (int64_t i = 0; i < count; i++) {                                                  \
            const total_type total = totals[i];                                                \
            totals[i] = (next);                                                                \
            results[i] = (type)totals[i];                                                      \
        }                                                                                      \
    }                                                                                          \
    static void name(const scan_job *wanted)                                                   \
    {                                                                                          \
        const scan_job job = *wanted;                                                          \
        for (int64_t row = 1; row < job.length; row++) {                                       \
            name##_row((type *)job.data[0] + row * job.along[0],                               \
                       (const type *)job.data[1] + row * job.along[1],                         \
                       (const type *)job.data[2] + row * job.along[2], job.totals, job.count); \
        }                                                                                      \
    }

SCAN(sum_float32, float, double, total + terms[i])
SCAN(sum_float64, double, double, total + terms[i])
SCAN(sum_uint32, uint32_t, uint32_t, total + terms[i])
SCAN(sum_uint64, uint64_t, uint64_t, total + terms[i])
SCAN(product_float32, float, double, (total * terms[i]))
SCAN(product_float64, double, double, (total * terms[i]))
SCAN(product_uint32, uint32_t, uint32_t, (total * terms[i]))
SCAN(product_uint64, uint64_t, uint64_t, (total * terms[i]))
SCAN(recurrence_float32, float, double, terms[i] + total * factors[i])
SCAN(recurrence_float64, double, double, terms[i] + total * factors[i])

scan_loop *const FOR_ISA(scans)[SCAN_TYPE_COUNT][SCAN_KIND_COUNT] = {
    {sum_float32, product_float32, recurrence_float32},
    {sum_float64, product_float64, recurrence_float64},
    {sum_uint32, product_uint32},
    {sum_uint64, product_uint64},
};
