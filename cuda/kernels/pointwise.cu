/* Runs a program with a thread for each pack. Defined before this: evaluate(). A result may lie
 * where an operand does. */

inline void run(const arguments &given)
{
    for (i64 index = first_task(given) * THREADS + threadIdx.x; index < given.over.counts[0];
         index += given.block_count * THREADS) {
        evaluate(given, origin_of(given).moved(0, index));
    }
}
