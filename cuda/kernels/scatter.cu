/* The last launches of a scatter. One thread applies all the updates of one element, in row-major
 * order, so the result is deterministic. Where they fill whole chunks, each of those is combined
 * first, by a thread of its own. Declared before this: element, and the booleans REPLACES,
 * ADDS, MULTIPLIES and WANTS_LEAST. With none of them, it takes the maximum. */

typedef scatter_arguments arguments;

/* The end of the run of entries that have this one's target, by exponential search. */
inline i64 end_of_run(const arguments &given, i64 first)
{
    const auto is_in_run = [&](i64 i) {
        return i < given.entry_count && given.entries[i].target == given.entries[first].target;
    };
    i64 last = first;
    i64 step = 1;
    for (; is_in_run(last + step); step *= 2) {
        last += step;
    }
    for (step /= 2; step > 0; step /= 2) {
        last += is_in_run(last + step) ? step : 0;
    }
    return last + 1;
}

/* An element that is only replaced may have no arithmetic, so the other branches must not be
 * compiled for it. */
template <class W> inline W combined([[maybe_unused]] W old, W update)
{
    if constexpr (REPLACES) {
        return update;
    } else if constexpr (ADDS || MULTIPLIES) {
        return rounded<element>(ADDS ? add_product(old, update, (W)1)
                                     : add_product((W)-0.0, old, update));
    } else {
        return update != update || (WANTS_LEAST ? update < old : update > old) ? update : old;
    }
}

typedef as<element>::wide wide;

/* With the end known, the loads need not wait for each other. */
inline wide with_updates(const arguments &given, wide total, i64 offset, i64 first, i64 end)
{
#pragma unroll 8
    for (i64 i = first; i < end; i++) {
        total = combined(total, load<element>(given.views[1], offset + given.entries[i].source));
    }
    return total;
}

inline wide &partial_of(const arguments &given, i64 chunk, i64 within)
{
    return ((wide *)given.partials)[chunk * given.block.count + within];
}

inline void combine_chunk(const arguments &given, i64 chunk, i64 within, i64 offset)
{
    const sort_entry *entries = given.entries + chunk * SCATTER_CHUNK;
    if (entries[0].target == entries[SCATTER_CHUNK - 1].target) {
        const wide first = load<element>(given.views[1], offset + entries[0].source);
        partial_of(given, chunk, within) = with_updates(
            given, first, offset, chunk * SCATTER_CHUNK + 1, (chunk + 1) * SCATTER_CHUNK);
    }
}

inline void apply_run(const arguments &given, i64 first, i64 within, const i64 *offsets)
{
    const i64 target = given.entries[first].target;
    const i64 end = end_of_run(given, first);
    wide total = load<element>(given.views[0], offsets[0] + target);
    first = REPLACES ? end - 1 : first;
    if (given.partials) {
        const i64 boundary = (first + SCATTER_CHUNK - 1) / SCATTER_CHUNK * SCATTER_CHUNK;
        total = with_updates(given, total, offsets[1], first, at_most(boundary, end));
        for (first = boundary; first + SCATTER_CHUNK <= end; first += SCATTER_CHUNK) {
            total = combined(total, partial_of(given, first / SCATTER_CHUNK, within));
        }
    }
    store<element>(given.views[0], offsets[0] + target,
                   with_updates(given, total, offsets[1], first, end));
}

inline void run(const arguments &given)
{
    const i64 entries = given.entry_count / (given.finds_partials ? SCATTER_CHUNK : 1);
    for (i64 index = first_index(); index < entries * given.block.count; index += index_step()) {
        const i64 first = divide(index, given.block_count);
        const i64 within = index - first * given.block.count;
        const i64 target = given.entries[first].target;
        const bool starts_run = first == 0 || given.entries[first - 1].target != target;
        i64 offsets[2];
        locate(given.block, given.views, within, offsets);
        if (given.finds_partials) {
            combine_chunk(given, first, within, offsets[1]);
        } else if (starts_run && target != as<i64>::highest()) {
            apply_run(given, first, within, offsets);
        }
    }
}
