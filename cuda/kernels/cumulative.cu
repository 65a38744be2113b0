/* Running sums, running products and recurrences. A team takes a row a tile at a time, and the
 * order in which it joins elements depends on the shape alone. Declared before this: element, and
 * the truths MULTIPLIES and RECURS. */

typedef row_arguments arguments;
typedef as<element>::wide wide;

constexpr int PER_LANE = 4;

/* Consecutive elements. In a recurrence they take h to total + factor * h. */
struct stretch {
    wide total;
    wide factor;
};

inline wide times(wide a, wide b)
{
    return add_product((wide)-0.0, a, b);
}

inline stretch join(stretch earlier, stretch later)
{
    if (MULTIPLIES) {
        return {times(earlier.total, later.total), 1};
    }
    return {add_product(later.total, earlier.total, RECURS ? later.factor : (wide)1),
            RECURS ? times(earlier.factor, later.factor) : (wide)1};
}

/* Leaves the whole team's stretch in `mine`, and returns that of the lanes before this one, which
 * means nothing in the first. No neutral stretch stands in: an infinite factor would make it NaN.
 */
inline stretch join_lanes(team threads, stretch *mine)
{
    stretch before = *mine;
    bool has_before = false;
    for (int bit = threads.spacing; bit < threads.spacing * threads.lanes; bit *= 2) {
        const wide total = exchange(mine->total, bit);
        const stretch theirs = {total, RECURS ? exchange(mine->factor, bit) : (wide)1};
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

inline stretch element_at(const arguments &given, const i64 *offsets, i64 index)
{
    return {load<element>(given.views[0], offsets[0] + index * given.steps[0]),
            RECURS ? load<element>(given.views[2], offsets[2] + index * given.steps[2]) : (wide)1};
}

/* A team with no row has a length of 0, and only keeps step with its block. */
inline void accumulate_row(const arguments &given, const i64 *offsets, i64 length)
{
    const int lane = lane_in(given.threads);
    stretch done = {0, 1};
    for (i64 tile = 0; tile < given.length; tile += given.threads.lanes * PER_LANE) {
        const i64 first = tile + lane * PER_LANE;
        stretch own[PER_LANE];
#pragma unroll
        for (int i = 0; i < PER_LANE; i++) {
            const stretch next = first + i < length ? element_at(given, offsets, first + i) : done;
            own[i] = i > 0 ? join(own[at_least(i - 1, 0)], next) : next;
        }
        stretch whole = own[PER_LANE - 1];
        stretch before = join_lanes(given.threads, &whole);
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
    const i64 teams = teams_in_block(given.threads);
    for (i64 first = blockIdx.x * teams; first < given.rows.count; first += gridDim.x * teams) {
        const i64 row = first + team_number(given.threads);
        const bool exists = row < given.rows.count;
        i64 offsets[3];
        locate(given.rows, given.views, exists ? row : 0, offsets);
        accumulate_row(given, offsets, exists ? given.length : 0);
    }
}
