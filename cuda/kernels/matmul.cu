/* A matmul that cuBLASLt does not do, with a thread for each element. Declared before this:
 * element. */

typedef matmul_arguments arguments;

inline void run(const arguments &given)
{
    for (i64 index = first_index(); index < given.over.count; index += index_step()) {
        i64 offsets[3];
        locate(given.over, given.views, index, offsets);
        as<element>::wide total = 0;
        for (i64 k = 0; k < given.depth; k++) {
            total =
                add_product(total, load<element>(given.views[1], offsets[1] + k * given.steps[0]),
                            load<element>(given.views[2], offsets[2] + k * given.steps[1]));
        }
        store<element>(given.views[0], offsets[0], total);
    }
}
