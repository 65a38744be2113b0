/* The gradient of a softmax, from its output. Declared before this: TAKES_LOGARITHM. */

enum {
    RESULT,
    OUTPUT,
    COTANGENT
};

inline void visit_row(const row_part &row)
{
    const auto g = [&](i64 i) { return row.read<COTANGENT>(i); };
    if (TAKES_LOGARITHM) {
        const wide total = row.sum(g);
        row.for_each([&](i64 i) { row.write<RESULT>(i, g(i) - exp(row.read<OUTPUT>(i)) * total); });
        return;
    }
    /* A wholly masked row is NaN, which a Where then replaces. It must not spoil the gradient. */
    const auto y = [&](i64 i) {
        const wide output = row.read<OUTPUT>(i);
        return output != output && g(i) == 0 ? 0 : output;
    };
    const wide total = row.sum([&](i64 i) { return g(i) * y(i); });
    row.for_each([&](i64 i) { row.write<RESULT>(i, y(i) * (g(i) - total)); });
}
