/* Flash attention, with a row for each query. Declared before this: the view STATISTICS, or 0, and
 * WIDTH, a multiple of 8 that is at least the values' width. View 0 is the result. */

enum {
    COLUMNS = 64
};

struct query_state {
    i64 index;
    key_range keys;
    online_softmax softmax;
};

/* Turns the scores of one of a thread's rows into weights, and rescales its earlier sums. */
template <int HALF>
inline void update_softmax(const head &h, query_state &query, i64 first_key,
                           row_sums<COLUMNS> &scores, row_sums<WIDTH> &sums)
{
    const auto own = [](int i) { return i / 2 * 4 + HALF * 2 + i % 2; };
    float highest = -infinity();
#pragma unroll
    for (int i = 0; i < COLUMNS / 4; i++) {
        const i64 key = first_key + own_column(own(i));
        const bool is_in_range = query.keys.holds(key);
        const float mask = is_in_range ? h.mask_at(query.index, key) : -infinity();
        query.softmax.sees_a_key |= mask != -infinity();
        scores[own(i)] = is_in_range ? h.score_of(scores[own(i)], mask) : mask;
        highest = fmax(highest, scores[own(i)]);
    }
    const float rescale = query.softmax.raise_to(group_maximum({4, 1}, highest));
#pragma unroll
    for (int i = 0; i < WIDTH / 4; i++) {
        sums[own(i)] *= rescale;
    }
#pragma unroll
    for (int i = 0; i < COLUMNS / 4; i++) {
        scores[own(i)] = exp(scores[own(i)] - query.softmax.shift());
        query.softmax.total += scores[own(i)];
    }
}

inline void finish_softmax(const head &h, query_state &query)
{
    online_softmax &whole = query.softmax;
    whole.total = group_sum({4, 1}, whole.total);
    whole.sees_a_key = group_sum({4, 1}, (int)whole.sees_a_key) > 0;
    if (STATISTICS && query.index < h.given.queries && column_in_piece() == 0) {
        const bool is_zeroed = (ZEROES_NAN_ROWS || ZEROES_HIDDEN_ROWS) && !(whole.total > 0);
        h.write<STATISTICS>(query.index, 0, whole.shift());
        h.write<STATISTICS>(query.index, 1, is_zeroed ? 0 : 1 / whole.total);
    }
}

inline query_state start_query(const head &h, i64 index)
{
    return {index, h.keys_of(index), start_softmax(h, index, column_in_piece() == 0)};
}

inline void attend(const head &h, i64 first_query)
{
    __shared__ shared_tiles tiles;
    const lines rows = {first_query, at_most(first_query + ROWS, h.given.queries)};
    const key_range seen = keys_seen(h, rows);
    query_state queries[] = {start_query(h, first_query + own_row(0)),
                             start_query(h, first_query + own_row(2))};
    row_sums<WIDTH> sums = {};
    for (i64 first_key = seen.start; first_key < seen.end; first_key += COLUMNS) {
        const lines keys = {first_key, seen.end};
        auto scores = dot_rows<QUERIES, KEYS, COLUMNS>(h, tiles, rows, keys, h.given.depth);
        update_softmax<0>(h, queries[0], first_key, scores, sums);
        update_softmax<1>(h, queries[1], first_key, scores, sums);
        add_weighted_rows<VALUES>(h, tiles, scores, keys, h.given.width, sums);
    }
    finish_softmax(h, queries[0]);
    finish_softmax(h, queries[1]);
#pragma unroll
    for (int i = 0; i < WIDTH / 2; i++) {
        const query_state &query = queries[i % 4 / 2];
        if (query.index < rows.end && own_column(i) < h.given.width) {
            h.write<0>(query.index, own_column(i),
                       normalized(h, query.softmax, query.index, own_column(i), sums[i]));
        }
    }
}

inline void run(const arguments &given)
{
    const i64 tiles_per_head = (given.queries + ROWS - 1) / ROWS;
    for (i64 task = blockIdx.x; task < given.heads.count * tiles_per_head; task += gridDim.x) {
        attend(head_at(given, task / tiles_per_head), task % tiles_per_head * ROWS);
    }
}
