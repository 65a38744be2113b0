/* Attention of few queries, as in decoding, with a block for each. Its groups of 8 threads take
 * the keys in turn, and are merged at the end. Declared before this: WIDTH, as for attention.cu. */

enum {
    LANES = 8,
    GROUPS = THREADS / LANES
};

constexpr thread_group ALONG_A_KEY = {LANES, 1};
constexpr thread_group ACROSS_THE_KEYS = {GROUPS, LANES};

/* A group with no key only takes part in its warp's shuffles. */
inline void add_key(const head &h, i64 query, i64 key, bool exists, online_softmax &softmax,
                    float (&sums)[WIDTH / LANES])
{
    const int lane = threadIdx.x % LANES;
    float dot = 0;
#pragma unroll 4
    for (i64 k = lane; exists && k < h.given.depth; k += LANES) {
        dot = fma(h.read<QUERIES>(query, k), h.read<KEYS>(key, k), dot);
    }
    dot = group_sum(ALONG_A_KEY, dot);
    if (!exists) {
        return;
    }
    const float mask = h.mask_at(query, key);
    const float score = h.score_of(dot, mask);
    const float rescale = softmax.raise_to(score);
    const float weight = exp(score - softmax.shift());
    softmax.sees_a_key |= mask != -infinity();
    softmax.total += weight;
#pragma unroll
    for (int i = 0; i < WIDTH / LANES; i++) {
        const i64 column = i * LANES + lane;
        const float element = column < h.given.width ? h.read<VALUES>(key, column) : 0;
        sums[i] = fma(weight, element, sums[i] * rescale);
    }
}

inline void attend(const head &h, i64 query)
{
    const int group = threadIdx.x / LANES;
    const key_range keys = h.keys_of(query);
    online_softmax softmax = start_softmax(h, query, group == 0);
    float sums[WIDTH / LANES] = {};
    for (i64 first = keys.start; first < keys.end; first += GROUPS) {
        add_key(h, query, first + group, first + group < keys.end, softmax, sums);
    }
    const float rescale = softmax.raise_to(group_maximum(ACROSS_THE_KEYS, softmax.highest));
    softmax.total = group_sum(ACROSS_THE_KEYS, softmax.total);
    softmax.sees_a_key = group_sum(ACROSS_THE_KEYS, (int)softmax.sees_a_key) > 0;
#pragma unroll
    for (int i = 0; i < WIDTH / LANES; i++) {
        const i64 column = i * LANES + threadIdx.x % LANES;
        const float sum = group_sum(ACROSS_THE_KEYS, sums[i] * rescale);
        if (group == 0 && column < h.given.width) {
            h.write<0>(query, column, normalized(h, softmax, query, column, sum));
        }
    }
}

inline void run(const arguments &given)
{
    for (i64 task = blockIdx.x; task < given.heads.count * given.queries; task += gridDim.x) {
        attend(head_at(given, task / given.queries), task % given.queries);
    }
}
