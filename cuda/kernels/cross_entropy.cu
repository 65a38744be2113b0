/* Softmax, cross-entropy and its gradient, as in graph/composites/training.h. */

enum {
    GRADIENT,
    LOSSES,
    LOGITS,
    LABELS,
    PEAKS,
    FLOORS
};

inline void visit_row(const row_part &row)
{
    const softmax_statistics found = softmax_statistics_of<LOGITS>(row);
    const wide logarithm = log(found.total);
    const wide label = row.read<LABELS>(0);
    const wide peak = row.read<PEAKS>(0);
    const bool counts = label >= 0;
    const wide mass = peak + row.sum([&](i64 i) { return row.read<FLOORS>(i); });
    const wide loss = row.sum([&](i64 i) {
        const wide wanted = ((wide)i == label ? peak : 0) + row.read<FLOORS>(i);
        const wide score = row.read<LOGITS>(i) - found.highest - logarithm;
        row.write<GRADIENT>(i, counts ? exp(score) * mass - wanted : 0);
        /* A class that is masked out has a score of minus infinity, and must add nothing. */
        return wanted == 0 ? 0 : -wanted * score;
    });
    row.write_once<LOSSES>(counts ? loss : 0);
}
