#include "diagnose/finite_differences.h"

#include <float.h>
#include <math.h>

enum {
    RUNGS = 8
};

/* Near the cube root of epsilon, where truncation and rounding balance. */
static const double quick_step = 1e-5;

/* No power of two, so that the rungs round independently. */
static const double rung_ratio = 3.7;

static double rung_step(int rung)
{
    return 1e-3 / pow(rung_ratio, rung);
}

/* ---- Slopes ---- */

/* Root mean squares over the elements that moved. An element is usually a sum of terms of the
 * typical size, and carries their rounding even if it is small itself. */
typedef struct typical {
    double output;
    double slope;
} typical;

static typical find_typical(const measurement *m)
{
    typical squares = {0};
    double count = 0;
    for (const reading *r = m->readings.items; r < m->readings.items + m->readings.count; r++) {
        if (r->slope != 0 && isfinite(r->slope) && isfinite(r->output)) {
            squares.output += r->output * r->output;
            squares.slope += r->slope * r->slope;
            count++;
        }
    }
    return (typical){sqrt(squares.output / fmax(count, 1)), sqrt(squares.slope / fmax(count, 1))};
}

static double rounding(const reading *r, typical usual, double step_size)
{
    return 32 * DBL_EPSILON * (fabs(r->output) + usual.output) / step_size;
}

/* What the rules' own rounding may add, to a derivative of zero too. */
static double least_tolerance(double slope, typical usual)
{
    return 1e-9 * (fabs(slope) + usual.slope) + 1e-14;
}

onr_status measure_quickly(probe *p, measurement *m)
{
    difference found;
    onr_status status = probe_difference(p, quick_step, &found);
    if (status != ONR_OK) {
        return status;
    }
    if (!array_reserve(&m->readings, (size_t)found.count + 1)) {
        return fail_memory();
    }
    m->readings.count = (size_t)found.count;
    m->kinks = found.kinks;
    for (int64_t i = 0; i < found.count; i++) {
        m->readings.items[i] =
            (reading){found.outputs[i], found.tangents[i], found.spans[i] / (2 * quick_step), 0};
    }
    typical usual = find_typical(m);
    for (reading *r = m->readings.items; r < m->readings.items + found.count; r++) {
        double least = least_tolerance(r->slope, usual);
        r->tolerance = least + fmin(rounding(r, usual, quick_step), 100 * least);
    }
    return ONR_OK;
}

/* Richardson's extrapolation between neighbouring rungs leaves an error of the fourth order. The
 * rung that differs least from its neighbours wins, whatever the rules say. */
static void choose_rung(reading *r, const double *slopes, const double *steps, typical usual)
{
    double refined[RUNGS];
    double gaps[RUNGS];
    double noise = 0; /* In y itself, as the smallest steps show it. */
    for (int k = 1; k < RUNGS; k++) {
        refined[k] = slopes[k] + (slopes[k] - slopes[k - 1]) / (rung_ratio * rung_ratio - 1);
        gaps[k] = k > 1 ? fabs(refined[k] - refined[k - 1]) : 0;
        noise = k >= RUNGS - 3 ? fmax(noise, gaps[k] * steps[k]) : 0;
    }
    r->slope = NAN;
    r->tolerance = INFINITY;
    for (int k = 2; k < RUNGS - 1; k++) {
        double tolerance = 8 * (gaps[k] + gaps[k + 1] + noise / steps[k]) +
                           rounding(r, usual, steps[k]) + least_tolerance(refined[k], usual);
        if (tolerance < r->tolerance) {
            r->slope = refined[k];
            r->tolerance = tolerance;
        }
    }
}

onr_status measure_carefully(probe *p, measurement *m)
{
    size_t count = m->readings.count;
    double steps[RUNGS];
    double *slopes = memory_allocate(count, RUNGS * sizeof(double));
    if (!slopes) {
        return fail_memory();
    }
    onr_status status = ONR_OK;
    for (int k = 0; status == ONR_OK && k < RUNGS; k++) {
        difference found;
        steps[k] = rung_step(k);
        status = probe_difference(p, steps[k], &found);
        for (size_t i = 0; status == ONR_OK && i < count; i++) {
            slopes[i * RUNGS + (size_t)k] = found.spans[i] / (2 * steps[k]);
        }
    }
    typical usual = find_typical(m);
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        choose_rung(&m->readings.items[i], slopes + i * RUNGS, steps, usual);
    }
    memory_free(slopes);
    return status;
}

/* ---- Faults ---- */

typedef struct suspect {
    double previous; /* Its error on the rung before, over the step; 0 if rounding explains it. */
    int streak;
    bool is_at_fault;
    bool gives_nan;
} suspect;

/* The error of a wrong rule is in proportion to the step. That of truncation falls faster, and that
 * of rounding not at all. */
static void observe(suspect *s, double error, double rounding_limit, double step_size)
{
    double rate = fabs(error) > rounding_limit ? error / step_size : 0;
    s->streak = fabs(rate - s->previous) < 0.02 * fabs(rate) ? s->streak + 1 : 0;
    s->previous = rate;
    s->is_at_fault |= s->streak >= 2;
    s->gives_nan = !isfinite(error);
}

onr_status measure_first_fault(probe *p, bool is_reverse, bool seeks_nan, const origin **fault)
{
    ARRAY(suspect) suspects = {0};
    onr_status status = ONR_OK;
    for (int k = 0; status == ONR_OK && k < RUNGS; k++) {
        const rule_errors *errors = NULL;
        status = probe_rules(p, rung_step(k), &errors);
        if (status == ONR_OK && !array_reserve(&suspects, p->tested_nodes.count)) {
            status = fail_memory();
        }
        for (size_t i = 0; status == ONR_OK && i < p->tested_nodes.count; i++) {
            observe(&suspects.items[i], errors[i].by_mode[is_reverse], errors[i].rounding,
                    rung_step(k));
        }
    }
    *fault = NULL;
    for (size_t i = 0; status == ONR_OK && !*fault && i < p->tested_nodes.count; i++) {
        const suspect *s = &suspects.items[i];
        *fault = (seeks_nan ? s->gives_nan : s->is_at_fault) ? p->tested_nodes.items[i] : NULL;
    }
    array_free(&suspects);
    return status;
}
