/* Scans: cumulative sums, cumulative products and linear recurrences. A thread group takes a row a
 * tile at a time, and the order in which it combines elements depends only on the shape. Declared
 * before this: element, and the booleans MULTIPLIES and RECURS. */

typedef row_arguments arguments;
typedef as<element>::wide wide;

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

inline aggregate element_at(const arguments &given, const i64 *offsets, i64 index)
{
    return {load<element>(given.views[0], offsets[0] + index * given.steps[0]),
            RECURS ? load<element>(given.views[2], offsets[2] + index * given.steps[2]) : (wide)1};
}

/* A group with no row has a length of 0, and only takes part in its block's barriers. */
inline void accumulate_row(const arguments &given, const i64 *offsets, i64 length)
{
    const int lane = lane_in(given.threads);
    aggregate done = {0, 1};
    for (i64 tile = 0; tile < given.length; tile += given.threads.lanes * PER_LANE) {
        const i64 first = tile + lane * PER_LANE;
        aggregate own[PER_LANE];
#pragma unroll
        for (int i = 0; i < PER_LANE; i++) {
            const aggregate next =
                first + i < length ? element_at(given, offsets, first + i) : done;
            own[i] = i > 0 ? join(own[at_least(i - 1, 0)], next) : next;
        }
        aggregate whole = own[PER_LANE - 1];
        aggregate before = join_lanes(given.threads, &whole);
        if (tile > 0) {
            before = lane > 0 ? join(done, before) : done;
        }
        done = tile > 0 ? join(done, whole) : whole;
#pragma unroll
        for (int i = 0; i < PER_LANE; i++) {
            if (first + i < length) {
                store<element>(given.views[1], offsets[1] + (first + i) * given.steps[1],
                               (first > 0 ? join(before, own[i]) : own[i]).total);
            }
        }
    }
}

inline void run(const arguments &given)
{
    const i64 groups_per_block = groups_in_block(given.threads);
    for (i64 first = blockIdx.x * groups_per_block; first < given.rows.count;
         first += gridDim.x * groups_per_block) {
        const i64 row = first + group_number(given.threads);
        const bool exists = row < given.rows.count;
        i64 offsets[3];
        locate(given.rows, given.views, exists ? row : 0, offsets);
        accumulate_row(given, offsets, exists ? given.length : 0);
    }
}
