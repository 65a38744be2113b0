/* Keys, and finding the least of them: the loops of ArgMin, ArgMax, TopK and NonZero. */
#include "base/arithmetic.h"
#include "kernels/simd/data/lanes.h"
#include "kernels/simd/data/loops.h"

typedef LANES_OF(int32_t) narrow_keys;
typedef LANES_OF(int64_t) wide_keys;

/* Below, `size` is that of a key, and a constant. */
INLINE lanes repeated(int64_t size, int64_t key)
{
    return size == 4 ? REPEATED(int32_t, key) : REPEATED(int64_t, key);
}

INLINE lanes is_less(int64_t size, lanes x, lanes y)
{
    return size == 4 ? (lanes)((narrow_keys)x < (narrow_keys)y)
                     : (lanes)((wide_keys)x < (wide_keys)y);
}

INLINE lanes is_equal(int64_t size, lanes x, lanes y)
{
    return size == 4 ? (lanes)(x == y) : (lanes)((wide_keys)x == (wide_keys)y);
}

/* A bit for each lane of a comparison's result. Here the size may be 1 too. */
INLINE uint64_t lane_bits(int64_t size, lanes test)
{
#if defined(ISA_AVX512)
    if (size == 1) {
        return _mm512_movepi8_mask((__m512i)test);
    }
    return size == 4 ? _mm512_movepi32_mask((__m512i)test) : _mm512_movepi64_mask((__m512i)test);
#elif defined(ISA_AVX2)
    if (size == 1) {
        return (uint32_t)_mm256_movemask_epi8((__m256i)test);
    }
    return (uint32_t)(size == 4 ? _mm256_movemask_ps((__m256)test)
                                : _mm256_movemask_pd((__m256d)test));
#else
    /* The mask keeps another bit of each lane, and the product adds up all the bytes. */
    const uint64_t weights = size == 1 ? 0x8040201008040201U : size == 4 ? 0x200000001U : 1;
    const LANES_OF(uint64_t) halves = (LANES_OF(uint64_t))test & weights;
    const uint64_t low = (halves[0] * 0x0101010101010101U) >> 56;
    const uint64_t high = (halves[1] * 0x0101010101010101U) >> 56;
    return low | high << (8 / size);
#endif
}

/* ---- Making keys ---- */

/* The bits of a float's magnitude are in its order. Negating them makes -0 equal to 0. */
INLINE lanes keys_of_floats(int64_t size, lanes x, lanes flips, lanes nan_key)
{
    const lanes sign = size == 4 ? REPEATED(float, -0.0) : REPEATED(double, -0.0);
    const lanes infinity = size == 4 ? REPEATED(float, INFINITY) : REPEATED(double, INFINITY);
    const lanes magnitude = x & ~sign;
    const lanes is_negative = is_less(size, x, (lanes){0});
    const lanes is_number = ~is_less(size, infinity, magnitude);
    const lanes inverted = magnitude ^ is_negative;
    const lanes key =
        size == 4 ? inverted - is_negative : (lanes)((wide_keys)inverted - (wide_keys)is_negative);
    return ((key ^ flips) & is_number) | (nan_key & ~is_number);
}

INLINE void make_keys_of(int64_t size, char *keys, const char *elements, int64_t count,
                         key_order order)
{
    const int64_t lowest = size == 4 ? INT32_MIN : INT64_MIN;
    const lanes flips = repeated(size, (order.is_unsigned ? lowest : 0) ^ -(int64_t)order.descends);
    const lanes nan_key = repeated(size, order.is_nan_first ? lowest : ~lowest);
    for (int64_t at = 0; at < count * size; at += VECTOR_BYTES) {
        int64_t bytes = count * size - at;
        HIDE(bytes);
        const lanes x = load_bytes(size, elements + at, bytes, flips);
        const lanes key = order.is_floating ? keys_of_floats(size, x, flips, nan_key) : x ^ flips;
        store_bytes(size, keys + at, key, bytes);
    }
}

/* ---- Finding the least ---- */

INLINE int64_t find_key(int64_t size, const char *line, int64_t length, int64_t key, bool last_wins)
{
    const int64_t width = VECTOR_BYTES / size;
    const lanes wanted = repeated(size, key);
    for (int64_t at = last_wins ? (length - 1) & -width : 0;; at += last_wins ? -width : width) {
        const lanes keys = load_bytes(size, line + at * size, (length - at) * size, ~wanted);
        const uint64_t found = lane_bits(size, is_equal(size, keys, wanted));
        if (found) {
            return at + (last_wins ? 63 - __builtin_clzll(found) : __builtin_ctzll(found));
        }
    }
}

INLINE void find_in_lines_of(int64_t size, const winner_job *wanted)
{
    const winner_job job = *wanted;
    for (int64_t i = 0; i < job.rows; i++) {
        const char *line = (const char *)job.keys + i * job.columns * size;
        job.winners[i] = job.first + find_key(size, line, job.columns, key_at(size, job.least, i),
                                              job.last_wins);
    }
}

/* The compiler vectorises this as it stands. */
#define UPDATE_COLUMNS(name, type)                                                               \
    INLINE void name(type *restrict least, int64_t *restrict winners, const type *restrict keys, \
                     int64_t count, int64_t position, type wins_ties)                            \
    {                                                                                            \
        for (int64_t i = 0; i < count; i++) {                                                    \
            const type wins = (keys[i] < least[i]) | ((keys[i] == least[i]) & wins_ties);        \
            winners[i] ^= (winners[i] ^ position) & -(int64_t)wins;                              \
            least[i] = keys[i] < least[i] ? keys[i] : least[i];                                  \
        }                                                                                        \
    }

UPDATE_COLUMNS(update_narrow, int32_t)
UPDATE_COLUMNS(update_wide, int64_t)

INLINE void find_in_columns_of(int64_t size, const winner_job *job)
{
    for (int64_t row = 0; row < job->rows; row++) {
        const void *keys = (const char *)job->keys + row * job->columns * size;
        if (size == 4) {
            update_narrow(job->least, job->winners, keys, job->columns, job->first + row,
                          job->last_wins);
        } else {
            update_wide(job->least, job->winners, keys, job->columns, job->first + row,
                        job->last_wins);
        }
    }
}

/* ---- Listing ---- */

INLINE int64_t list_keys_of(int64_t size, entry *entries, const char *keys, int64_t count,
                            int64_t bound, int64_t enough)
{
    const int64_t width = VECTOR_BYTES / size;
    const lanes limit = repeated(size, bound);
    int64_t listed = 0;
    for (int64_t at = 0; at < count; at += width) {
        const lanes some = load_bytes(size, keys + at * size, (count - at) * size, limit);
        uint64_t found = lane_bits(size, ~is_less(size, limit, some));
        if (__builtin_expect(found == 0, 1)) {
            continue;
        }
        found = listed < enough ? found : lane_bits(size, is_less(size, some, limit));
        found &= count - at < width ? ((uint64_t)1 << (count - at)) - 1 : UINT64_MAX;
        for (; found; found &= found - 1) {
            const int64_t position = at + __builtin_ctzll(found);
            entries[listed++] = (entry){key_at(size, keys, position), position};
        }
    }
    return listed;
}

int64_t FOR_ISA(list_bools)(int64_t *positions, int64_t room, const char *bools, int64_t count,
                            bool wanted)
{
    const uint64_t flips = wanted ? UINT64_MAX >> (64 - VECTOR_BYTES) : 0;
    int64_t listed = 0;
    int64_t at = 0;
    for (; at + VECTOR_BYTES <= count && listed < room; at += VECTOR_BYTES) {
        const lanes is_false = (lanes)((LANES_OF(int8_t))load_lanes(bools + at) == 0);
        for (uint64_t found = lane_bits(1, is_false) ^ flips; found && listed < room;
             found &= found - 1) {
            positions[listed++] = at + __builtin_ctzll(found);
        }
    }
    for (; at < count && listed < room; at++) {
        if ((bools[at] != 0) == wanted) {
            positions[listed++] = at;
        }
    }
    return listed;
}

/* Each entry counts those that precede it. That is quadratic, but has no branch to mispredict. */
void FOR_ISA(sort_few)(entry *sorted, const entry *entries, int64_t count)
{
    static const int64_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    const int64_t width = VECTOR_BYTES / (int64_t)sizeof(int64_t);
    for (int64_t first = 0; first < count; first += width) {
        wide_keys own = {0};
        UNROLLED
        for (int lane = 0; lane < width; lane++) {
            own[lane] = entries[first + lane < count ? first + lane : first].key;
        }
        const wide_keys places = (wide_keys)load_lanes((const char *)numbers) + first;
        wide_keys ranks = {0};
        ROLLED
        for (int64_t i = 0; i < count; i++) {
            ranks -= (entries[i].key < own) | ((entries[i].key == own) & (i < places));
        }
        const int64_t filled = smaller(width, count - first);
        ROLLED
        for (int64_t lane = 0; lane < filled; lane++) {
            sorted[ranks[lane]] = entries[first + lane];
        }
    }
}

#define KEY_LOOPS(size)                                                                            \
    static void make_keys_##size(void *keys, const void *elements, int64_t count, key_order order) \
    {                                                                                              \
        make_keys_of(size, keys, elements, count, order);                                          \
    }                                                                                              \
    static void find_in_lines_##size(const winner_job *job)                                        \
    {                                                                                              \
        find_in_lines_of(size, job);                                                               \
    }                                                                                              \
    static void find_in_columns_##size(const winner_job *job)                                      \
    {                                                                                              \
        find_in_columns_of(size, job);                                                             \
    }                                                                                              \
    static int64_t list_keys_##size(entry *entries, const void *keys, int64_t count,               \
                                    int64_t bound, int64_t enough)                                 \
    {                                                                                              \
        return list_keys_of(size, entries, keys, count, bound, enough);                            \
    }

KEY_LOOPS(4)
KEY_LOOPS(8)

const key_loops FOR_ISA(keys)[2] = {
    {make_keys_4, find_in_lines_4, find_in_columns_4, list_keys_4},
    {make_keys_8, find_in_lines_8, find_in_columns_8, list_keys_8},
};
