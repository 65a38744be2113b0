/* Runs a program and reduces its results, or finds the index of their least or greatest. Defined
 * before this: evaluate(), the view REDUCTION, and the booleans SUMS, AVERAGES, MULTIPLIES,
 * WANTS_LEAST, FINDS_INDEX and LAST_WINS. */

typedef result_element element;
typedef as<element>::wide wide;

enum {
    RESIDENT_BLOCKS = VIEWS <= 8 ? 3 : 0
};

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

/* A thread's results: one if its packs lie along a row, or else one for each row of a pack. */
struct partials {
    partial of[PACK];
    int count;
};

inline partials no_partials(const arguments &given)
{
    partials none;
    none.count = given.over.packed < given.over.ends[PART_REDUCED] ? 1 : PACK;
#pragma unroll
    for (int i = 0; i < PACK; i++) {
        none.of[i] = nothing();
    }
    return none;
}

inline void join_group(thread_group threads, partials &mine)
{
#pragma unroll
    for (int i = 0; i < PACK; i++) {
        if (i < mine.count) {
            mine.of[i] = join_group(threads, mine.of[i]);
        }
    }
}

/* Adds this thread's share of one chunk of a row. */
inline void reduce_chunk(const arguments &given, const place &row, i64 chunk, partials &totals)
{
    const reduction_shape &shape = given.reduction;
    const i64 end = at_most((chunk + 1) * shape.chunk_length, given.over.counts[PART_REDUCED]);
    const bool is_along = totals.count == 1;
    for (i64 index = chunk * shape.chunk_length + lane_in(shape.threads); index < end;
         index += shape.threads.lanes) {
        const place at = row.moved(PART_REDUCED, index);
        const pack<element, PACK> elements = evaluate(given, at);
#pragma unroll
        for (int i = 0; i < PACK; i++) {
            if (i < at.count) {
                totals.of[i] = join(totals.of[i], {as<element>::widen(elements.at[i]),
                                                   is_along ? index * PACK + i : index});
            }
        }
    }
#pragma unroll
    for (int i = 1; i < PACK; i++) {
        totals.of[0] = is_along ? join(totals.of[0], totals.of[i]) : totals.of[0];
    }
}

/* Other blocks write these, so they must not come from this multiprocessor's cache. */
inline volatile partial *posted(const arguments &given, i64 row, i64 chunk, int count)
{
    return (partial *)given.reduction.partials +
           (chunk * given.over.counts[PART_KEPT] + row) * count;
}

inline void post(volatile partial *target, const partials &totals)
{
#pragma unroll
    for (int i = 0; i < PACK; i++) {
        if (i < totals.count) {
            target[i].number = totals.of[i].number;
            target[i].index = totals.of[i].index;
        }
    }
}

/* The counter wraps to 0, ready for the next launch. The whole block must call it. */
inline bool is_last_to_finish(const reduction_shape &shape, i64 rows_block)
{
    __shared__ bool is_last;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) {
        const unsigned last = (unsigned)shape.chunk_count - 1;
        is_last = atomicInc(shape.finished + rows_block, last) == last;
    }
    __syncthreads();
    __threadfence();
    return is_last;
}

/* In an order that does not depend on which block was last. */
inline void merge_chunks(const arguments &given, i64 row, partials &totals)
{
    const reduction_shape &shape = given.reduction;
    for (i64 chunk = lane_in(shape.threads); chunk < shape.chunk_count;
         chunk += shape.threads.lanes) {
        const volatile partial *source = posted(given, row, chunk, totals.count);
#pragma unroll
        for (int i = 0; i < PACK; i++) {
            if (i < totals.count) {
                totals.of[i] = join(totals.of[i], {source[i].number, source[i].index});
            }
        }
    }
}

inline void write_totals(const arguments &given, const place &row, const partials &totals)
{
    const bool is_real = (wide)0.5 != 0;
    const i64 count = given.reduction.element_count;
#pragma unroll
    for (int i = 0; i < PACK; i++) {
        const i64 offset = row.offsets[REDUCTION] + i * row.step(REDUCTION);
        const partial total = totals.of[i];
        if (i >= totals.count || i >= row.count) {
            continue;
        }
        if (FINDS_INDEX) {
            store<i64>(given.views[REDUCTION], offset, at_least(total.index, 0LL));
        } else {
            const bool divides = AVERAGES && (is_real || count > 0);
            store<view_type<REDUCTION>>(given.views[REDUCTION], offset,
                                        divides ? total.number / (wide)count : total.number);
        }
    }
}

inline void reduce_rows(const arguments &given, i64 rows_block, i64 chunk)
{
    const reduction_shape &shape = given.reduction;
    const i64 index = rows_block * groups_in_block(shape.threads) + group_number(shape.threads);
    const bool exists = index < given.over.counts[PART_KEPT];
    const bool writes = exists && lane_in(shape.threads) == 0;
    const place row = origin_of(given).moved(PART_KEPT, exists ? index : 0);
    partials totals = no_partials(given);
    if (exists) {
        reduce_chunk(given, row, chunk, totals);
    }
    join_group(shape.threads, totals);
    if (shape.chunk_count > 1) {
        if (writes) {
            post(posted(given, index, chunk, totals.count), totals);
        }
        if (!is_last_to_finish(shape, rows_block)) {
            return;
        }
        totals = no_partials(given);
        if (exists) {
            merge_chunks(given, index, totals);
        }
        join_group(shape.threads, totals);
    }
    if (writes) {
        write_totals(given, row, totals);
    }
}

inline void run(const arguments &given)
{
    const i64 groups_per_block = groups_in_block(given.reduction.threads);
    const i64 blocks = (given.over.counts[PART_KEPT] + groups_per_block - 1) / groups_per_block;
    for (i64 task = first_task(given); task < blocks * given.reduction.chunk_count;
         task += given.block_count) {
        reduce_rows(given, task % blocks, task / blocks);
    }
}
