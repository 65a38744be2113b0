/* The middle of a scatter or an argsort: a bitonic sort of the entries by target and then by
 * number. Stages whose distance is at most SORT_PAIRS stay inside a block, so one launch can do
 * many. */

typedef sort_arguments arguments;

inline void order_pair(sort_entry *entries, i64 pair, i64 size, i64 distance)
{
    const i64 low = 2 * pair - (pair & (distance - 1));
    const sort_entry a = entries[low];
    const sort_entry b = entries[low + distance];
    const bool descends = a.target != b.target ? a.target > b.target : a.number > b.number;
    if (descends == ((low & size) == 0)) {
        entries[low] = b;
        entries[low + distance] = a;
    }
}

inline void sort_span(const arguments &given, i64 first, i64 end)
{
    for (i64 size = given.first_size; size <= given.last_size; size *= 2) {
        for (i64 distance = at_most(size / 2, given.first_distance);
             distance >= given.last_distance; distance /= 2) {
            for (i64 pair = first + threadIdx.x; pair < end; pair += THREADS) {
                order_pair(given.entries, pair, size, distance);
            }
            __syncthreads();
        }
    }
}

inline void run(const arguments &given)
{
    const i64 pairs = given.padded_count / 2;
    for (i64 first = (i64)blockIdx.x * SORT_PAIRS; first < pairs;
         first += (i64)gridDim.x * SORT_PAIRS) {
        sort_span(given, first, at_most(first + SORT_PAIRS, pairs));
    }
}
