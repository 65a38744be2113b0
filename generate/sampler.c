#include "generate/sampler.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/tensor/types.h"

typedef struct candidate {
    uint32_t key; /* In the order of the scores. */
    float weight;
    int32_t token;
} candidate;

static uint32_t key_of(float score)
{
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    return bits >> 31 ? ~bits : bits | 1U << 31;
}

/* Keeps the fewest of the best whose weights reach `wanted`, and any that tie with the last, and
 * returns their count. A radix select finds the least key, a byte at a time. */
static size_t keep_best(candidate *all, size_t count, double wanted)
{
    uint32_t least = 0;
    for (int shift = 24; shift >= 0; shift -= 8) {
        double sums[256] = {0};
        for (size_t i = 0; i < count; i++) {
            const uint32_t digit = (all[i].key ^ least) >> shift;
            if (digit < COUNT_OF(sums)) {
                sums[digit] += all[i].weight;
            }
        }
        uint32_t digit = 255;
        for (; digit > 0 && sums[digit] < wanted; digit--) {
            wanted -= sums[digit];
        }
        least |= digit << shift;
    }
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (all[i].key >= least) {
            all[kept++] = all[i];
        }
    }
    return kept;
}

static double total_weight(const candidate *all, size_t count)
{
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        total += all[i].weight;
    }
    return total;
}

static int64_t draw(candidate *all, const float *scores, size_t count, int64_t best,
                    const sampling *how, uint64_t random)
{
    for (size_t i = 0; i < count; i++) {
        all[i] = (candidate){key_of(scores[i]), 1, (int32_t)i};
    }
    if (how->top_k > 0 && how->top_k < (double)count) {
        count = keep_best(all, count, how->top_k);
    }
    for (size_t i = 0; i < count; i++) {
        const double exponent = ((double)scores[all[i].token] - scores[best]) / how->temperature;
        all[i].weight = exponent > -80 ? expf((float)exponent) : 0;
    }
    if (how->top_p < 1) {
        count = keep_best(all, count, fmax(how->top_p * total_weight(all, count), DBL_MIN));
    }
    double rest = ldexp((double)(random >> 11), -53) * total_weight(all, count);
    for (size_t i = 0; i < count; i++) {
        rest -= all[i].weight;
        if (rest < 0) {
            return all[i].token;
        }
    }
    return best;
}

/* Each score is made from the logit itself, so a token is penalised once however often it came. */
static void penalise(float *scores, logit_row logits, const int64_t *earlier, size_t count,
                     double penalty)
{
    for (size_t i = 0; i < count; i++) {
        if (earlier[i] < logits.count) {
            const size_t offset = (size_t)earlier[i] * onr_type_size(logits.type);
            double logit = 0;
            load_doubles(logits.type, (const char *)logits.data + offset, 1, 1, &logit);
            logit = logit < 0 ? logit * penalty : logit / penalty;
            store_doubles(ONR_TYPE_FLOAT32, &scores[earlier[i]], 1, 1, &logit);
        }
    }
}

/* The first of the highest, or -1 if any is NaN. */
static int64_t find_best(const float *scores, int64_t count)
{
    int64_t best = 0;
    float highest = scores[0];
    for (int64_t i = 0; i < count; i++) {
        if (!(scores[i] <= highest)) {
            if (isnan(scores[i])) {
                return -1;
            }
            best = i;
            highest = scores[i];
        }
    }
    return best;
}

onr_status sampler_choose(sampler *s, const sampling *how, logit_row logits, const int64_t *earlier,
                          size_t earlier_count, uint64_t random, int64_t *token)
{
    const size_t count = (size_t)logits.count;
    if (!array_reserve(&s->scores, count) ||
        !array_reserve(&s->candidates, how->temperature > 0 ? count : 0)) {
        return fail_memory();
    }
    float *scores = s->scores.items;
    convert_elements(logits.type, logits.data, 1, ONR_TYPE_FLOAT32, scores, 1, logits.count);
    if (how->repetition_penalty != 1) {
        penalise(scores, logits, earlier, earlier_count, how->repetition_penalty);
    }
    *token = find_best(scores, logits.count);
    if (*token < 0) {
        return fail(ONR_ERROR_INPUT, "the model's logits are NaN");
    }
    if (how->temperature > 0 && isfinite(scores[*token])) {
        *token = draw(s->candidates.items, scores, count, *token, how, random);
    }
    return ONR_OK;
}

void sampler_free(sampler *s)
{
    array_free(&s->scores);
    array_free(&s->candidates);
}
