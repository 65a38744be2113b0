/* The last launch of a scatter. One thread applies all the updates of one element, in row-major
 * order, so the result is deterministic. Declared before this: element, and the booleans REPLACES,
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

/* With the end known, the loads need not wait for each other. A padding token's run is long. */
inline void apply_run(const arguments &given, i64 first, const i64 *offsets)
{
    const i64 target = given.entries[first].target;
    as<element>::wide total = load<element>(given.views[0], offsets[0] + target);
    const i64 end = end_of_run(given, first);
#pragma unroll 8
    for (i64 i = REPLACES ? end - 1 : first; i < end; i++) {
        const auto update = load<element>(given.views[1], offsets[1] + given.entries[i].source);
        total = combined(total, update);
    }
    store<element>(given.views[0], offsets[0] + target, total);
}

inline void run(const arguments &given)
{
    const i64 count = given.entry_count * given.block.count;
    for (i64 index = first_index(); index < count; index += index_step()) {
        const i64 first = divide(index, given.block_count);
        const i64 target = given.entries[first].target;
        const bool starts_run = first == 0 || given.entries[first - 1].target != target;
        if (starts_run && target != as<i64>::highest()) {
            i64 offsets[2];
            locate(given.block, given.views, index - first * given.block.count, offsets);
            apply_run(given, first, offsets);
        }
    }
}
