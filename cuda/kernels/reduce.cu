/* Reductions, argmin and argmax. Declared before this: element, result_element, and the booleans
 * SUMS, AVERAGES, MULTIPLIES, WANTS_LEAST, FINDS_INDEX and LAST_WINS. */

typedef reduce_arguments arguments;
typedef as<element>::wide wide;

struct partial {
    wide number;
    i64 index; /* -1 until an element has been seen. */
};

inline partial nothing()
{
    if (SUMS || MULTIPLIES) {
        return {MULTIPLIES, -1};
    }
    return {WANTS_LEAST ? as<element>::highest() : as<element>::lowest(), -1};
}

/* A NaN beats any number. */
inline bool beats(wide challenger, wide best)
{
    const bool is_better = WANTS_LEAST ? challenger < best : challenger > best;
    return best == best && (is_better || challenger != challenger);
}

inline partial join(partial a, partial b)
{
    if (SUMS || MULTIPLIES) {
        const wide one = 1;
        return {SUMS ? add_product(a.number, b.number, one)
                     : add_product((wide)-0.0, a.number, b.number),
                -1};
    }
    if (FINDS_INDEX && !beats(a.number, b.number) && !beats(b.number, a.number)) {
        const bool has_both = a.index >= 0 && b.index >= 0;
        return (b.index > a.index) == (LAST_WINS || !has_both) ? b : a;
    }
    return beats(b.number, a.number) ? b : a;
}

inline partial join_group(thread_group threads, partial mine)
{
    for (int bit = threads.spacing; bit < threads.spacing * threads.lanes; bit *= 2) {
        const wide number = shuffle_xor(mine.number, bit);
        mine = join(mine, {number, FINDS_INDEX ? shuffle_xor(mine.index, bit) : -1});
    }
    return mine;
}

/* This thread's share of one chunk of the row that starts at this offset. */
inline partial reduce_chunk(const arguments &given, i64 start, i64 chunk)
{
    const i64 end = at_most((chunk + 1) * given.chunk_length, given.reduced.count);
    partial total = nothing();
    for (i64 index = chunk * given.chunk_length + lane_in(given.threads); index < end;
         index += given.threads.lanes) {
        i64 offset[1];
        locate(given.reduced, &given.along, index, offset);
        total = join(total, {load<element>(given.views[0], start + offset[0]), index});
    }
    return total;
}

inline partial merge_chunks(const arguments &given, i64 row)
{
    partial total = nothing();
    for (i64 chunk = lane_in(given.threads); chunk < given.chunk_count;
         chunk += given.threads.lanes) {
        total = join(total, ((const partial *)given.partials)[chunk * given.kept.count + row]);
    }
    return total;
}

inline void finish(const arguments &given, i64 offset, partial total)
{
    const bool is_real = (wide)0.5 != 0;
    if (FINDS_INDEX) {
        store<result_element>(given.views[1], offset, at_least(total.index, 0LL));
    } else if (AVERAGES && (is_real || given.reduced.count > 0)) {
        store<result_element>(given.views[1], offset, total.number / (wide)given.reduced.count);
    } else {
        store<result_element>(given.views[1], offset, total.number);
    }
}

inline void run(const arguments &given)
{
    const i64 groups_per_block = groups_in_block(given.threads);
    const i64 blocks = (given.kept.count + groups_per_block - 1) / groups_per_block;
    const i64 chunks = given.is_merging ? 1 : given.chunk_count;
    for (i64 task = blockIdx.x; task < blocks * chunks; task += gridDim.x) {
        const i64 chunk = task / blocks;
        const i64 row = (task - chunk * blocks) * groups_per_block + group_number(given.threads);
        const bool exists = row < given.kept.count;
        i64 offsets[2];
        locate(given.kept, given.views, exists ? row : 0, offsets);
        partial total = nothing();
        if (exists) {
            total = given.is_merging ? merge_chunks(given, row)
                                     : reduce_chunk(given, offsets[0], chunk);
        }
        total = join_group(given.threads, total);
        if (!exists || lane_in(given.threads) != 0) {
            continue;
        }
        if (chunks > 1) {
            ((partial *)given.partials)[chunk * given.kept.count + row] = total;
        } else {
            finish(given, offsets[1], total);
        }
    }
}
