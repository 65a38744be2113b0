/* Layer norm and RMS norm. Declared before this: CENTRES, and `element`, the node's type. */

enum {
    RESULT,
    INPUT,
    SCALE,
    BIAS = VIEWS - 1
};

inline void visit_row(const row_part &row)
{
    const moments found = moments_of<INPUT, CENTRES>(row);
    row.for_each([&](i64 i) {
        const wide normal = rounded<element>(found.normalize(row.read<INPUT>(i)));
        const wide scaled = rounded<element>(normal * row.read<SCALE>(i));
        row.write<RESULT>(i, CENTRES ? scaled + row.read<BIAS>(i) : scaled);
    });
}
