/* The last launch of an argsort or top-k: writes the indices of each row's first entries. */

typedef order_arguments arguments;

inline void run(const arguments &given)
{
    const i64 count = given.rows.count * given.kept.size;
    const i64 padded = given.padded_length.size;
    for (i64 index = first_index(); index < count; index += index_step()) {
        const i64 row = divide(index, given.kept);
        const i64 along = index - row * given.kept.size;
        /* A bitonic sort leaves every second run backward. */
        const sort_entry chosen =
            given.entries[row * padded + (row & 1 ? padded - 1 - along : along)];
        i64 offsets[2];
        locate(given.rows, given.views, row, offsets);
        store<i64>(given.views[1], offsets[1] + along * given.steps[1], chosen.number);
    }
}
