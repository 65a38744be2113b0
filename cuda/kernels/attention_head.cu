/* One head of attention: its operands, and the rules for its scores. Declared before this: as for
 * attention_tiles.cu, and HAS_SOFTCAP, ZEROES_NAN_ROWS and ZEROES_HIDDEN_ROWS. */

typedef attention_arguments arguments;

struct key_range {
    i64 start;
    i64 end;

    bool holds(i64 key) const
    {
        return key >= start && key < end;
    }
};

struct head {
    const arguments &given;
    i64 starts[VIEWS];

    template <int VIEW> typename as<view_type<VIEW>>::wide read(i64 row, i64 column) const
    {
        return load<view_type<VIEW>>(given.views[VIEW], offset_in(VIEW, row, column));
    }
    template <int VIEW> void write(i64 row, i64 column, float number) const
    {
        store<view_type<VIEW>>(given.views[VIEW], offset_in(VIEW, row, column), number);
    }
    i64 offset_in(int view, i64 row, i64 column) const
    {
        return starts[view] + row * given.row_steps[view] + column * given.column_steps[view];
    }
    /* It is empty past the last query. */
    key_range keys_of(i64 query) const
    {
        if (query >= given.queries) {
            return {0, 0};
        }
        const i64 start = STARTS ? (i64)read<STARTS>(query, 0) : 0;
        const i64 end = ENDS ? (i64)read<ENDS>(query, 0) : given.keys;
        return {at_least(start, 0LL), at_most(end, given.keys)};
    }
    float mask_at(i64 query, i64 key) const
    {
        return MASK ? (float)read<MASK>(query, key) : 0;
    }
    float score_of(float dot, float mask) const
    {
        const float score = dot * given.scale;
        return (HAS_SOFTCAP ? tanh(score / given.softcap) * given.softcap : score) + mask;
    }
};

inline head head_at(const arguments &given, i64 index)
{
    head found = {given};
    locate(given.heads, given.views, index, found.starts);
    return found;
}

/* One query's online softmax, over the keys that a thread has seen. */
struct online_softmax {
    float highest;
    float total;
    bool sees_a_key;

    /* A row that is wholly masked so far may yet have a key that is not. */
    float shift() const
    {
        return highest == -infinity() ? 0 : highest;
    }
    /* Returns the factor for the sums over earlier keys. */
    float raise_to(float score)
    {
        const float earlier = highest;
        highest = fmax(highest, score);
        const float rescale = exp(earlier - shift());
        total *= rescale;
        return rescale;
    }
};

/* Of the threads that share a query, one has its sink. */
inline online_softmax start_softmax(const head &h, i64 query, bool has_sink)
{
    const bool reads_sink = SINKS && query < h.given.queries;
    const float highest = reads_sink ? (float)h.read<SINKS>(query, 0) : -infinity();
    return {highest, has_sink && highest != -infinity() ? 1.0F : 0.0F, false};
}

/* What weights of zero give: zero, but NaN if a value is not finite. */
inline __noinline__ float sum_with_no_weight(const view_type<VALUES> *column, i64 step,
                                             key_range keys)
{
    float sum = 0;
    for (i64 key = keys.start; key < keys.end; key++) {
        sum += 0 * as<view_type<VALUES>>::widen(column[key * step]);
    }
    return sum;
}

/* An element of the result, from its sum and the whole query's softmax. */
inline float normalized(const head &h, const online_softmax &whole, i64 query, i64 column,
                        float sum)
{
    if (h.given.keys == 0 || (ZEROES_HIDDEN_ROWS && !whole.sees_a_key)) {
        return 0;
    }
    if (ZEROES_NAN_ROWS && !(whole.total >= 0)) {
        const view_type<VALUES> *values = (const view_type<VALUES> *)h.given.views[VALUES].data;
        return sum_with_no_weight(values + h.offset_in(VALUES, 0, column),
                                  h.given.row_steps[VALUES], h.keys_of(query));
    }
    /* A wholly masked row had weights of zero, so its sums are the result already. */
    return ZEROES_NAN_ROWS && whole.total == 0 ? sum : sum / whole.total;
}
