/* Writes sizes that the host worked out. Declared before this: element. */

typedef literal_arguments arguments;

inline void run(const arguments &given)
{
    if (threadIdx.x < given.count) {
        ((element *)given.result)[threadIdx.x] = as<element>::from(given.numbers[threadIdx.x]);
    }
}
