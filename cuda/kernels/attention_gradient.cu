/* Flash attention's backward pass, which computes the weights again from their statistics. Some
 * blocks have a row for each query, and sum its gradient. The others have one for each key, and sum
 * those of the key and its value. So no sum needs an atomic add.
 *
 * Declared before this: the views OUTPUT, STATISTICS and COTANGENT; and DEPTH and WIDTH, multiples
 * of 8 that are at least the keys' and the values' widths. */

enum {
    BY_QUERIES,
    BY_KEYS,
    BY_VALUES,
    COLUMNS = DEPTH + WIDTH > 128 ? 32 : 64 /* Wide sums leave fewer registers for the scores. */
};

struct query_facts {
    key_range keys;
    float highest;
    float factor;
    float mean; /* Of the weights' gradients, by the weights. */
};

struct shared_memory {
    shared_tiles tiles;
    query_facts queries[ROWS];
};

/* The whole block must call it. The barrier after the next tile is staged completes it. */
template <int COUNT> inline void learn_queries(const head &h, i64 first, query_facts *facts)
{
    constexpr int LANES = THREADS / COUNT;
    const i64 query = first + threadIdx.x / LANES;
    const bool exists = query < h.given.queries;
    float mean = 0;
    for (i64 i = threadIdx.x % LANES; exists && i < h.given.width; i += LANES) {
        mean = fma(h.read<COTANGENT>(query, i), h.read<OUTPUT>(query, i), mean);
    }
    mean = group_sum({LANES, 1}, mean);
    __syncthreads();
    if (threadIdx.x % LANES == 0) {
        facts[threadIdx.x / LANES] = {h.keys_of(query), exists ? h.read<STATISTICS>(query, 0) : 0,
                                      exists ? h.read<STATISTICS>(query, 1) : 0, mean};
    }
}

/* Turns a dot product into its weight, and the weight's gradient into the dot product's. */
inline void differentiate(const head &h, const query_facts &facts, i64 query, i64 key, float &dot,
                          float &gradient)
{
    if (facts.keys.holds(key) && facts.factor != 0) {
        dot = exp(h.score_of(dot, h.mask_at(query, key)) - facts.highest) * facts.factor;
        gradient = dot * (gradient - facts.mean);
    } else {
        dot = gradient = 0;
    }
}

template <int VIEW, int COUNT>
inline void write_rows(const head &h, lines rows, i64 width, row_sums<COUNT> &sums, float scale)
{
#pragma unroll
    for (int i = 0; i < COUNT / 2; i++) {
        if (rows.first + own_row(i) < rows.end && own_column(i) < width) {
            h.write<VIEW>(rows.first + own_row(i), own_column(i), sums[i] * scale);
        }
    }
}

inline head member_of(head h, i64 member)
{
#pragma unroll
    for (int i = 0; i < VIEWS; i++) {
        h.starts[i] += member * h.given.group_steps[i];
    }
    return h;
}

inline void sum_by_queries(const head &h, shared_memory &shared, i64 first_query)
{
    const arguments &given = h.given;
    const lines rows = {first_query, at_most(first_query + ROWS, given.queries)};
    const key_range seen = keys_seen(h, rows);
    learn_queries<ROWS>(h, first_query, shared.queries);
    row_sums<DEPTH> sums = {};
    for (i64 first_key = seen.start; first_key < seen.end; first_key += COLUMNS) {
        const lines keys = {first_key, seen.end};
        auto dots = dot_rows<QUERIES, KEYS, COLUMNS>(h, shared.tiles, rows, keys, given.depth);
        auto gradients =
            dot_rows<COTANGENT, VALUES, COLUMNS>(h, shared.tiles, rows, keys, given.width);
#pragma unroll
        for (int i = 0; i < COLUMNS / 2; i++) {
            differentiate(h, shared.queries[own_row(i)], first_query + own_row(i),
                          first_key + own_column(i), dots[i], gradients[i]);
        }
        add_weighted_rows<KEYS>(h, shared.tiles, gradients, keys, given.depth, sums);
    }
    write_rows<BY_QUERIES>(h, rows, given.depth, sums, given.scale);
}

inline void add_queries(const head &h, shared_memory &shared, lines rows, lines queries,
                        row_sums<DEPTH> &by_keys, row_sums<WIDTH> &by_values)
{
    const arguments &given = h.given;
    learn_queries<COLUMNS>(h, queries.first, shared.queries);
    auto dots = dot_rows<KEYS, QUERIES, COLUMNS>(h, shared.tiles, rows, queries, given.depth);
    auto gradients =
        dot_rows<VALUES, COTANGENT, COLUMNS>(h, shared.tiles, rows, queries, given.width);
#pragma unroll
    for (int i = 0; i < COLUMNS / 2; i++) {
        differentiate(h, shared.queries[own_column(i)], queries.first + own_column(i),
                      rows.first + own_row(i), dots[i], gradients[i]);
    }
    add_weighted_rows<COTANGENT>(h, shared.tiles, dots, queries, given.width, by_values);
    add_weighted_rows<QUERIES>(h, shared.tiles, gradients, queries, given.depth, by_keys);
}

inline void sum_by_keys(const head &group, shared_memory &shared, i64 first_key)
{
    const arguments &given = group.given;
    const lines rows = {first_key, at_most(first_key + ROWS, given.keys)};
    row_sums<DEPTH> by_keys = {};
    row_sums<WIDTH> by_values = {};
    for (i64 member = 0; member < given.group_size; member++) {
        const head h = member_of(group, member);
        for (i64 first = 0; first < given.queries; first += COLUMNS) {
            const lines queries = {first, at_most(first + COLUMNS, given.queries)};
            const key_range seen = keys_seen(h, queries);
            if (seen.start < rows.end && seen.end > rows.first) {
                add_queries(h, shared, rows, queries, by_keys, by_values);
            }
        }
    }
    write_rows<BY_KEYS>(group, rows, given.depth, by_keys, given.scale);
    write_rows<BY_VALUES>(group, rows, given.width, by_values, 1);
}

inline void run(const arguments &given)
{
    __shared__ shared_memory shared;
    const i64 key_tiles = (given.keys + ROWS - 1) / ROWS;
    const i64 query_tiles = (given.queries + ROWS - 1) / ROWS;
    const i64 per_group = key_tiles + query_tiles * given.group_size;
    for (i64 task = blockIdx.x; task < given.heads.count * per_group; task += gridDim.x) {
        const head group = head_at(given, task / per_group);
        const i64 index = task % per_group - key_tiles;
        if (index < 0) {
            sum_by_keys(group, shared, (index + key_tiles) * ROWS);
        } else {
            sum_by_queries(member_of(group, index / query_tiles), shared,
                           index % query_tiles * ROWS);
        }
    }
}
