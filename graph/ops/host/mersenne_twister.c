/* MT19937, with the constants of Matsumoto and Nishimura's paper and their seeding of 2002. */
#include "graph/ops/host/mersenne_twister.h"

#include "graph/ops/host/call.h"

enum {
    STATE_WORDS = 624,
    MIDDLE_WORD = 397
};

/* The latest words of the sequence, in a ring. */
typedef struct twister {
    uint32_t words[STATE_WORDS];
    int oldest;
} twister;

static void start(twister *generator, uint32_t seed)
{
    generator->oldest = 0;
    for (uint32_t i = 0; i < STATE_WORDS; i++) {
        generator->words[i] = seed;
        seed = 1812433253U * (seed ^ seed >> 30) + i + 1;
    }
}

static uint32_t next_word(twister *generator)
{
    uint32_t *words = generator->words;
    const int oldest = generator->oldest;
    generator->oldest = (oldest + 1) % STATE_WORDS;
    const uint32_t joined =
        (words[oldest] & 0x80000000U) | (words[generator->oldest] & 0x7fffffffU);
    words[oldest] =
        words[(oldest + MIDDLE_WORD) % STATE_WORDS] ^ joined >> 1 ^ (joined & 1 ? 0x9908b0dfU : 0);
    uint32_t tempered = words[oldest];
    tempered ^= tempered >> 11;
    tempered ^= tempered << 7 & 0x9d2c5680U;
    tempered ^= tempered << 15 & 0xefc60000U;
    return tempered ^ tempered >> 18;
}

/* Each number has 27 bits of one word and 26 of the next. */
static onr_status draw(const host_call *call)
{
    twister generator;
    start(&generator, (uint32_t)call->integers[0]);
    double *numbers = call->result->data;
    for (int64_t i = 0; i < call->result->count; i++) {
        const double high = next_word(&generator) >> 5;
        const double low = next_word(&generator) >> 6;
        numbers[i] = high * 0x1p-27 + low * 0x1p-53;
    }
    return ONR_OK;
}

static const host_function drawer = {"mersenne_twister", .run = draw};

value ir_twister_uniform(graph *g, uint32_t seed, const shape *s)
{
    return ir_host_call(g, &(host_request){&drawer, ONR_TYPE_FLOAT64, s, HOST_INTEGERS(seed)});
}
