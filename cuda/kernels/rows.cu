/* The start of each kernel with a thread group for each row. A row is read up to four times, the
 * later ones from the cache. Declared before this: VIEWS, the element type of each as view_type<N>,
 * and `wide`, which the arithmetic is in. What follows defines visit_row(). */

typedef row_arguments arguments;

/* One thread's part of a row. A group with no row has empty parts, and still joins the barriers. */
struct row_part {
    const arguments &given;
    i64 starts[VIEWS];
    i64 end;

    template <class F> void for_each(F visit) const
    {
#pragma unroll 4
        for (i64 i = lane_in(given.threads); i < end; i += given.threads.lanes) {
            visit(i);
        }
    }
    template <class F> wide sum(F term) const
    {
        wide total = 0;
        for_each([&](i64 i) { total += term(i); });
        return group_sum(given.threads, total);
    }
    template <class F> wide mean(F term) const
    {
        return sum(term) / (wide)given.length;
    }
    template <int VIEW> wide read(i64 i) const
    {
        return load<view_type<VIEW>>(given.views[VIEW], starts[VIEW] + i * given.steps[VIEW]);
    }
    template <int VIEW> void write(i64 i, wide y) const
    {
        store<view_type<VIEW>>(given.views[VIEW], starts[VIEW] + i * given.steps[VIEW], y);
    }
    /* For a view with one element in each row. */
    template <int VIEW> void write_once(wide y) const
    {
        if (end > 0 && lane_in(given.threads) == 0) {
            write<VIEW>(0, y);
        }
    }
};

struct softmax_statistics {
    wide highest;
    wide total;
};

/* The maximum ignores a NaN, which then propagates through the sum. */
template <int VIEW> inline softmax_statistics softmax_statistics_of(const row_part &row)
{
    wide highest = -infinity();
    row.for_each([&](i64 i) { highest = fmax(highest, row.read<VIEW>(i)); });
    highest = group_maximum(row.given.threads, highest);
    return {highest, row.sum([&](i64 i) { return exp(row.read<VIEW>(i) - highest); })};
}

struct moments {
    wide mean;
    wide leftover; /* The mean's rounding error, so that a large mean costs no accuracy. */
    wide factor;

    wide normalize(wide x) const
    {
        return (x - mean - leftover) * factor;
    }
};

template <int VIEW, bool CENTRES> inline moments moments_of(const row_part &row)
{
    const wide mean = CENTRES ? row.mean([&](i64 i) { return row.read<VIEW>(i); }) : 0;
    wide leftover = 0;
    const wide squares = row.mean([&](i64 i) {
        const wide centred = row.read<VIEW>(i) - mean;
        leftover += centred;
        return centred * centred;
    });
    leftover = CENTRES ? group_sum(row.given.threads, leftover) / (wide)row.given.length : 0;
    const wide variance = at_least<wide>(squares - leftover * leftover, 0);
    return {mean, leftover, 1 / sqrt(variance + (wide)row.given.epsilon)};
}

inline void visit_row(const row_part &row);

inline void run(const arguments &given)
{
    const i64 groups_per_block = groups_in_block(given.threads);
    for (i64 first = blockIdx.x * groups_per_block; first < given.rows.count;
         first += gridDim.x * groups_per_block) {
        const i64 index = first + group_number(given.threads);
        const bool exists = index < given.rows.count;
        row_part row = {given, {}, exists ? given.length : 0};
        locate(given.rows, given.views, exists ? index : 0, row.starts);
        visit_row(row);
    }
}
