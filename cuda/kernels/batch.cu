/* Runs one program on many sets of arguments, each in its own share of the grid. The program is in
 * the namespace `task`. */

typedef batch_arguments arguments;

inline void run(const arguments &given)
{
    const task::arguments *tasks = (const task::arguments *)given.tasks;
    i64 first = 0;
    for (i64 end = given.count; end - first > 1;) {
        const i64 middle = (first + end) / 2;
        (tasks[middle].first_block <= blockIdx.x ? first : end) = middle;
    }
    task::run(tasks[first]);
}
