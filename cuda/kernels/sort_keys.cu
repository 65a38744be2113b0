/* The first launch of an argsort: a sort entry for each element, whose target is an integer key
 * that sorts as the element should. Declared before this: element, and the boolean DESCENDS. */

typedef order_arguments arguments;

template <class W> inline i64 key_of(W number)
{
    const i64 highest = as<i64>::highest();
    if ((W)0.5 == 0) {
        return as<W>::lowest() == 0 ? (i64)number ^ ~highest : (i64)number;
    }
    if (number != number) {
        return highest;
    }
    /* Negating the magnitude's bits also makes the two zeros equal. */
    const i64 bits = __double_as_longlong((double)number);
    return bits < 0 ? -(bits & highest) : bits;
}

inline void run(const arguments &given)
{
    const i64 count = given.rows.count * given.padded_length.size;
    for (i64 index = first_index(); index < count; index += index_step()) {
        const i64 row = divide(index, given.padded_length);
        const i64 along = index - row * given.padded_length.size;
        /* Padding has higher indices, so it sorts after an element with the same key. */
        sort_entry found = {as<i64>::highest(), along, 0};
        if (along < given.length) {
            i64 offset[1];
            locate(given.rows, given.views, row, offset);
            const i64 key =
                key_of(load<element>(given.views[0], offset[0] + along * given.steps[0]));
            found.target = DESCENDS ? ~key : key;
        }
        given.entries[index] = found;
    }
}
