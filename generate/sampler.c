#include "generate/sampler.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/tensor/types.h"

enum {
    /* Few scores matter, so the rest are passed over this many at a time, in vectors. */
    SCAN_BLOCK = 32,
    /* Top-k lets at least this many candidates gather before it drops the worst. */
    SPARE_CANDIDATES = 256
};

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

/* The first from `next` on that is above `bar` or NaN, or else `count`. */
static size_t find_above(const float *scores, size_t next, size_t count, float bar)
{
    for (; next + SCAN_BLOCK <= count && scores[next] <= bar; next += SCAN_BLOCK) {
        int above = 0;
        for (size_t i = 0; i < SCAN_BLOCK; i++) {
            above += !(scores[next + i] <= bar);
        }
        if (above > 0) {
            break;
        }
    }
    while (next < count && scores[next] <= bar) {
        next++;
    }
    return next;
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

static float lowest_score(const candidate *all, size_t count, const float *scores)
{
    float lowest = INFINITY;
    for (size_t i = 0; i < count; i++) {
        lowest = fminf(lowest, scores[all[i].token]);
    }
    return lowest;
}

/* Lists the `top_k` best and any that tie with the last, and returns their count. */
static size_t gather_best(candidate *all, const float *scores, size_t count, size_t top_k)
{
    size_t kept = 0;
    size_t room = 2 * top_k + SPARE_CANDIDATES;
    float bar = -INFINITY;
    for (size_t i = 0; (i = find_above(scores, i, count, bar)) < count; i++) {
        all[kept++] = (candidate){key_of(scores[i]), 1, (int32_t)i};
        if (kept == room) {
            kept = keep_best(all, kept, (double)top_k);
            bar = nextafterf(lowest_score(all, kept, scores), -INFINITY);
            room = 2 * kept + SPARE_CANDIDATES;
        }
    }
    return kept > top_k ? keep_best(all, kept, (double)top_k) : kept;
}

static size_t keep_nucleus(candidate *all, size_t count, double top_p)
{
    const double total = total_weight(all, count);
    /* All that weigh less than this are together less than what is left out. */
    const double least = fmin((1 - top_p) * total / (double)count, 1);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (all[i].weight >= least) {
            all[kept++] = all[i];
        }
    }
    return keep_best(all, kept, fmax(top_p * total, DBL_MIN));
}

static int64_t draw(candidate *all, const float *scores, size_t count, int64_t best,
                    const sampling *how, uint64_t random)
{
    const bool has_top_k = how->top_k > 0 && how->top_k < (double)count;
    count = gather_best(all, scores, count, has_top_k ? (size_t)how->top_k : count);
    for (size_t i = 0; i < count; i++) {
        const double exponent = ((double)scores[all[i].token] - scores[best]) / how->temperature;
        all[i].weight = exponent > -80 ? expf((float)exponent) : 0;
    }
    count = how->top_p < 1 ? keep_nucleus(all, count, how->top_p) : count;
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
static int64_t find_best(const float *scores, size_t count)
{
    size_t best = 0;
    for (size_t i = 0; i < count; i = find_above(scores, i + 1, count, scores[best])) {
        if (isnan(scores[i])) {
            return -1;
        }
        best = i;
    }
    return (int64_t)best;
}

static onr_status check_best(int64_t token)
{
    return token < 0 ? fail(ONR_ERROR_INPUT, "the model's logits are NaN") : ONR_OK;
}

onr_status sampler_choose(sampler *s, const sampling *how, logit_row logits, const int64_t *earlier,
                          size_t earlier_count, uint64_t random, int64_t *token)
{
    if (logits.is_decided) {
        *token = *(const int64_t *)logits.data;
        return check_best(*token);
    }
    const size_t count = (size_t)logits.count;
    if (!array_reserve(&s->scores, count) ||
        !array_reserve(&s->candidates, how->temperature > 0 ? count : 0)) {
        return fail_memory();
    }
    const float *scores = logits.data;
    if (logits.type != ONR_TYPE_FLOAT32 || how->repetition_penalty != 1) {
        float *own = s->scores.items;
        convert_elements(logits.type, logits.data, 1, ONR_TYPE_FLOAT32, own, 1, logits.count);
        penalise(own, logits, earlier, how->repetition_penalty != 1 ? earlier_count : 0,
                 how->repetition_penalty);
        scores = own;
    }
    *token = find_best(scores, count);
    if (*token >= 0 && how->temperature > 0 && isfinite(scores[*token])) {
        *token = draw(s->candidates.items, scores, count, *token, how, random);
    }
    return check_best(*token);
}

void sampler_free(sampler *s)
{
    array_free(&s->scores);
    array_free(&s->candidates);
}
