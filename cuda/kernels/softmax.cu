/* Softmax. Declared before this: TAKES_LOGARITHM. */

enum {
    RESULT,
    INPUT
};

inline void visit_row(const row_part &row)
{
    const softmax_statistics found = softmax_statistics_of<INPUT>(row);
    const wide logarithm = log(found.total);
    row.for_each([&](i64 i) {
        const wide shifted = row.read<INPUT>(i) - found.highest;
        row.write<RESULT>(i, TAKES_LOGARITHM ? shifted - logarithm : exp(shifted) / found.total);
    });
}
