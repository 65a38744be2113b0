/* Iota and uniform random numbers, whose elements depend only on their index. Declared before this:
 * element, and RANDOM_BITS, which is 0 for iota. The random numbers are those of
 * kernels/reference/random.h. */

typedef sequence_arguments arguments;

inline u64 absorb(u64 hash, u64 word)
{
    const u64 mixed = (hash ^ word) * 0x9e3779b97f4a7c15ULL + 1;
    return mixed ^ mixed >> 29;
}

inline u64 random_key(const arguments &given)
{
    const u64 length = absorb(0, 3 * sizeof(i64));
    return absorb(absorb(absorb(absorb(length, given.seed[0]), given.seed[1]), given.stream), 0);
}

inline unsigned scramble(unsigned bits)
{
    bits = (bits ^ bits >> 16) * 0x85ebca6bU;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35U;
    return bits ^ bits >> 16;
}

inline float uniform(u64 key, u64 index)
{
    const unsigned inner = scramble((unsigned)(index ^ key));
    const u64 bits = scramble(inner + (unsigned)(key >> 32) + (unsigned)(index >> 32));
    return (float)(bits >> (32 - RANDOM_BITS)) / (float)(1 << RANDOM_BITS);
}

inline void run(const arguments &given)
{
    const u64 key = RANDOM_BITS ? random_key(given) : 0;
    for (i64 index = first_index(); index < given.count; index += index_step()) {
        ((element *)given.result)[index] =
            RANDOM_BITS ? as<element>::from(uniform(key, index)) : as<element>::from(index);
    }
}
