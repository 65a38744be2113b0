/* Gather. Declared before this: element, an integer of the data's element size, and INDICES, the
 * number of index tensors. */

typedef gather_arguments arguments;

inline void run(const arguments &given)
{
    for (i64 index = first_index(); index < given.over.count; index += index_step()) {
        i64 offsets[2 + INDICES];
        i64 chosen;
        locate(given.over, given.views, index, offsets);
        const bool exists = resolve<INDICES>(given.axes, given.views + 2, offsets + 2, &chosen);
        store<element>(given.views[0], offsets[0],
                       exists ? load<element>(given.views[1], offsets[1] + chosen) : 0);
    }
}
