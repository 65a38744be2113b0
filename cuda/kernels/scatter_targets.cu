/* The first launch of a scatter: a sort entry with the target offset of each tuple of indices.
 * Declared before this: INDICES, the number of index tensors. */

typedef scatter_target_arguments arguments;

inline void run(const arguments &given)
{
    for (i64 index = first_index(); index < given.padded_count; index += index_step()) {
        /* Padding and bad indices get the highest target, which sorts last. */
        sort_entry found = {as<i64>::highest(), index, 0};
        if (index < given.over.count) {
            i64 offsets[2 + INDICES];
            i64 chosen;
            locate(given.over, given.views, index, offsets);
            if (resolve<INDICES>(given.axes, given.views + 2, offsets + 2, &chosen)) {
                found = {chosen, index, offsets[1]};
            }
        }
        given.entries[index] = found;
    }
}
