/* The gradient of a norm by its input, and each row's moments, from which a reduction makes the
 * gradient by its scale. Declared before this: CENTRES. */

enum {
    BY_INPUT,
    MEAN,
    FACTOR,
    INPUT,
    SCALE,
    COTANGENT
};

inline void visit_row(const row_part &row)
{
    const moments found = moments_of<INPUT, CENTRES>(row);
    row.write_once<MEAN>(found.mean + found.leftover);
    row.write_once<FACTOR>(found.factor);
    const auto scaled = [&](i64 i) { return row.read<COTANGENT>(i) * row.read<SCALE>(i); };
    const auto normal = [&](i64 i) { return found.normalize(row.read<INPUT>(i)); };
    const wide mean = CENTRES ? row.mean(scaled) : 0;
    const wide along = row.mean([&](i64 i) { return scaled(i) * normal(i); });
    row.for_each([&](i64 i) {
        row.write<BY_INPUT>(i, (scaled(i) - mean - normal(i) * along) * found.factor);
    });
}
