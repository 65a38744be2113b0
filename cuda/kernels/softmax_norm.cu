/* Softmax, layer norm and RMS norm, with a thread group for each row. A row is read up to three
 * times, the later ones from the cache. Declared before this: element, and the booleans IS_SOFTMAX,
 * TAKES_LOGARITHM and CENTRES. */

typedef row_arguments arguments;
typedef as<element>::wide wide;

/* One thread's part of a row. A group with no row has empty parts, and still joins the barriers. */
struct row_part {
    const arguments &given;
    i64 starts[4];
    i64 end;

    template <class F> void for_each(F visit) const
    {
        for (i64 i = lane_in(given.threads); i < end; i += given.threads.lanes) {
            visit(i, read(0, i));
        }
    }
    wide read(int view, i64 i) const
    {
        return load<element>(given.views[view], starts[view] + i * given.steps[view]);
    }
    void write(i64 i, wide y) const
    {
        store<element>(given.views[1], starts[1] + i * given.steps[1], y);
    }
};

/* The maximum ignores a NaN, which then propagates through the sum. */
inline void softmax(const row_part &row)
{
    wide highest = -infinity();
    row.for_each([&](i64, wide x) { highest = fmax(highest, x); });
    highest = group_maximum(row.given.threads, highest);
    wide total = 0;
    row.for_each([&](i64, wide x) { total += exp(x - highest); });
    total = group_sum(row.given.threads, total);
    const wide logarithm = log(total);
    row.for_each([&](i64 i, wide x) {
        row.write(i, TAKES_LOGARITHM ? x - highest - logarithm : exp(x - highest) / total);
    });
}

inline wide mean_of(const row_part &row, wide total)
{
    return group_sum(row.given.threads, total) / (wide)row.given.length;
}

/* The second pass also measures the mean's rounding error, so a large mean costs no accuracy. */
inline void normalize(const row_part &row)
{
    wide mean = 0;
    if (CENTRES) {
        row.for_each([&](i64, wide x) { mean += x; });
        mean = mean_of(row, mean);
    }
    wide leftover = 0;
    wide squares = 0;
    row.for_each([&](i64, wide x) {
        leftover += x - mean;
        squares += (x - mean) * (x - mean);
    });
    leftover = CENTRES ? mean_of(row, leftover) : 0;
    const wide variance = at_least<wide>(mean_of(row, squares) - leftover * leftover, 0);
    const wide factor = 1 / sqrt(variance + (wide)row.given.epsilon);
    row.for_each([&](i64 i, wide x) {
        const wide normal = rounded<element>((x - mean - leftover) * factor);
        const wide scaled = rounded<element>(normal * row.read(2, i));
        row.write(i, CENTRES ? scaled + row.read(3, i) : scaled);
    });
}

inline void run(const arguments &given)
{
    const i64 groups_per_block = groups_in_block(given.threads);
    for (i64 first = blockIdx.x * groups_per_block; first < given.rows.count;
         first += gridDim.x * groups_per_block) {
        const i64 index = first + group_number(given.threads);
        const bool exists = index < given.rows.count;
        row_part row = {given, {}, exists ? given.length : 0};
        locate(given.rows, given.views, exists ? index : 0, row.starts);
        if (IS_SOFTMAX) {
            softmax(row);
        } else {
            normalize(row);
        }
    }
}
