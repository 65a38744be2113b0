/* The first part of a scatter: lists where each choice of indices goes. Declared before this:
 * INDICES, their count. */

typedef pick_arguments arguments;

inline void run(const arguments &given)
{
    for (i64 index = first_index(); index < given.padded_count; index += index_step()) {
        /* Padding and faults go nowhere, which sorts last. */
        pick found = {as<i64>::highest(), index, 0};
        if (index < given.over.count) {
            i64 offsets[2 + INDICES];
            i64 chosen;
            locate(given.over, given.views, index, offsets);
            if (resolve<INDICES>(given.axes, given.views + 2, offsets + 2, &chosen)) {
                found = {chosen, index, offsets[1]};
            }
        }
        given.picks[index] = found;
    }
}
