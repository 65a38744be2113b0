/* Copies labels, and reports one that is out of range. */

typedef label_arguments arguments;

inline void run(const arguments &given)
{
    for (i64 index = first_index(); index < given.over.count; index += index_step()) {
        i64 offsets[2];
        locate(given.over, given.views, index, offsets);
        const i64 label = load<i64>(given.views[1], offsets[1]);
        if (label < 0 || label >= given.classes) {
            report_fault(given.faults, label, 0, given.classes);
        }
        store<i64>(given.views[0], offsets[0], label);
    }
}
