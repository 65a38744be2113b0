/* MT19937, with the constants of Matsumoto and Nishimura's paper and their seeding of 2002. */
#include "graph/ops/host/mersenne_twister.h"

#include <string.h>

#include "base/arithmetic.h"
#include "graph/ops/host/call.h"

enum {
    STATE_WORDS = 624,
    MIDDLE_WORD = 397
};

static void start(uint32_t *words, uint32_t seed)
{
    for (uint32_t i = 0; i < STATE_WORDS; i++) {
        words[i] = seed;
        seed = 1812433253U * (seed ^ seed >> 30) + i + 1;
    }
}

/* `words` has the latest words of the sequence, and room for as many again. */
static void advance(uint32_t *words)
{
    for (int i = 0; i < STATE_WORDS; i++) {
        const uint32_t joined = (words[i] & 0x80000000U) | (words[i + 1] & 0x7fffffffU);
        words[i + STATE_WORDS] =
            words[i + MIDDLE_WORD] ^ joined >> 1 ^ ((0 - (joined & 1)) & 0x9908b0dfU);
    }
    memcpy(words, words + STATE_WORDS, STATE_WORDS * sizeof *words);
}

static uint32_t tempered(uint32_t word)
{
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c5680U;
    word ^= word << 15 & 0xefc60000U;
    return word ^ word >> 18;
}

/* Each number has 27 bits of one word and 26 of the next. The loops have constant counts, so that
 * the compiler vectorizes them. */
static onr_status draw(const host_call *call)
{
    enum {
        BATCH = STATE_WORDS / 2
    };
    uint32_t words[2 * STATE_WORDS];
    double numbers[BATCH];
    start(words, (uint32_t)call->integers[0]);
    for (int64_t done = 0; done < call->result->count; done += BATCH) {
        advance(words);
        for (int i = 0; i < BATCH; i++) {
            numbers[i] = (int32_t)(tempered(words[2 * i]) >> 5) * 0x1p-27 +
                         (int32_t)(tempered(words[2 * i + 1]) >> 6) * 0x1p-53;
        }
        memcpy((double *)call->result->data + done, numbers,
               (size_t)smaller(BATCH, call->result->count - done) * sizeof(double));
    }
    return ONR_OK;
}

static const host_function drawer = {"mersenne_twister", .run = draw};

value ir_twister_uniform(graph *g, uint32_t seed, const shape *s)
{
    return ir_host_call(g, &(host_request){&drawer, ONR_TYPE_FLOAT64, s, HOST_INTEGERS(seed)});
}
