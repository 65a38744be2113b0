/* Scans: cumulative sums, cumulative products and linear recurrences. A thread group takes a row a
 * tile at a time, and the order in which it combines elements depends only on the shape. Declared
 * before this: as for rows.cu, and the booleans MULTIPLIES and RECURS. */

typedef row_arguments arguments;

enum {
    RESULT,
    TERMS,
    FACTORS = VIEWS - 1
};

constexpr int PER_LANE = 4;

/* The aggregate of consecutive elements. In a recurrence it maps h to total + factor * h. */
struct aggregate {
    wide total;
    wide factor;
};

inline wide times(wide a, wide b)
{
    return add_product((wide)-0.0, a, b);
}

inline aggregate join(aggregate earlier, aggregate later)
{
    if (MULTIPLIES) {
        return {times(earlier.total, later.total), 1};
    }
    return {add_product(later.total, earlier.total, RECURS ? later.factor : (wide)1),
            RECURS ? times(earlier.factor, later.factor) : (wide)1};
}

/* Leaves the whole group's aggregate in `mine`, and returns the exclusive prefix of this lane,
 * which is meaningless in the first lane. There is no identity element to use there, since an
 * infinite factor would turn it into NaN. */
inline aggregate join_lanes(thread_group threads, aggregate *mine)
{
    aggregate before = *mine;
    bool has_before = false;
    for (int bit = threads.spacing; bit < threads.spacing * threads.lanes; bit *= 2) {
        const wide total = shuffle_xor(mine->total, bit);
        const aggregate theirs = {total, RECURS ? shuffle_xor(mine->factor, bit) : (wide)1};
        if (threadIdx.x & bit) {
            before = has_before ? join(theirs, before) : theirs;
            has_before = true;
            *mine = join(theirs, *mine);
        } else {
            *mine = join(*mine, theirs);
        }
    }
    return before;
}

template <int VIEW> inline wide element_at(const arguments &given, const i64 *offsets, i64 index)
{
    return load<view_type<VIEW>>(given.views[VIEW], offsets[VIEW] + index * given.steps[VIEW]);
}

/* A group with no row has an `end` of 0, and only takes part in its block's barriers. */
inline aggregate scan_chunk(const arguments &given, const i64 *offsets, i64 start, i64 end,
                            bool has_done, aggregate done)
{
    const int lane = lane_in(given.threads);
    for (i64 tile = 0; tile < given.chunk_length; tile += given.threads.lanes * PER_LANE) {
        const i64 first = start + tile + lane * PER_LANE;
        aggregate own[PER_LANE];
#pragma unroll
        for (int i = 0; i < PER_LANE; i++) {
            aggregate next = done;
            if (first + i < end) {
                next = {element_at<TERMS>(given, offsets, first + i),
                        RECURS ? element_at<FACTORS>(given, offsets, first + i) : (wide)1};
            }
            own[i] = i > 0 ? join(own[at_least(i - 1, 0)], next) : next;
        }
        aggregate whole = own[PER_LANE - 1];
        aggregate before = join_lanes(given.threads, &whole);
        if (has_done) {
            before = lane > 0 ? join(done, before) : done;
        }
#pragma unroll
        for (int i = 0; i < PER_LANE; i++) {
            if (first + i < end && !given.finds_partials) {
                store<view_type<RESULT>>(
                    given.views[RESULT], offsets[RESULT] + (first + i) * given.steps[RESULT],
                    (has_done || lane > 0 ? join(before, own[i]) : own[i]).total);
            }
        }
        done = has_done ? join(done, whole) : whole;
        has_done = true;
    }
    return done;
}

/* Every chunk but the last is whole tiles, so its aggregate holds nothing else. */
inline void scan_rows(const arguments &given, i64 row, i64 chunk)
{
    const bool exists = row < given.rows.count;
    aggregate *partials = (aggregate *)given.partials + (exists ? row : 0) * given.chunk_count;
    const bool continues = chunk > 0 && !given.finds_partials;
    aggregate done = {0, 1};
    for (i64 i = 0; continues && i < chunk; i++) {
        done = i > 0 ? join(done, partials[i]) : partials[0];
    }
    i64 offsets[VIEWS];
    locate(given.rows, given.views, exists ? row : 0, offsets);
    const i64 start = chunk * given.chunk_length;
    const i64 end = exists ? at_most(start + given.chunk_length, given.length) : 0;
    done = scan_chunk(given, offsets, start, end, continues, done);
    if (given.finds_partials && exists && lane_in(given.threads) == 0) {
        partials[chunk] = done;
    }
}

inline void run(const arguments &given)
{
    const i64 groups_per_block = groups_in_block(given.threads);
    const i64 blocks = (given.rows.count + groups_per_block - 1) / groups_per_block;
    for (i64 task = blockIdx.x; task < blocks * given.chunk_count; task += gridDim.x) {
        scan_rows(given, task % blocks * groups_per_block + group_number(given.threads),
                  task / blocks);
    }
}
