#include "diagnose/finite_differences.h"

#include <float.h>
#include <math.h>

enum {
    STEP_SIZE_COUNT = 8
};

/* Near the cube root of epsilon, where truncation and rounding balance. */
static const double quick_step = 1e-5;

/* Between step sizes. No power of two, so that they round independently. */
static const double step_ratio = 3.7;

static double step_size_at(int index)
{
    return 1e-3 / pow(step_ratio, index);
}

/* ---- Derivatives ---- */

/* Root mean squares over the elements that moved. An element is usually a sum of terms of the
 * typical size, and carries their rounding even if it is small itself. */
typedef struct magnitudes {
    double output;
    double derivative;
} magnitudes;

static magnitudes find_magnitudes(const measurement *m)
{
    magnitudes squares = {0};
    double count = 0;
    for (const estimate *r = m->estimates.items; r < m->estimates.items + m->estimates.count; r++) {
        if (r->derivative != 0 && isfinite(r->derivative) && isfinite(r->output)) {
            squares.output += r->output * r->output;
            squares.derivative += r->derivative * r->derivative;
            count++;
        }
    }
    return (magnitudes){sqrt(squares.output / fmax(count, 1)),
                        sqrt(squares.derivative / fmax(count, 1))};
}

static double rounding(const estimate *r, magnitudes usual, double step_size)
{
    return 32 * DBL_EPSILON * (fabs(r->output) + usual.output) / step_size;
}

/* What autodiff's own rounding may add, to a derivative of zero too. */
static double least_tolerance(double derivative, magnitudes usual)
{
    return 1e-9 * (fabs(derivative) + usual.derivative) + 1e-14;
}

onr_status measure_central_difference(probe *p, measurement *m)
{
    difference found;
    onr_status status = probe_difference(p, quick_step, &found);
    if (status != ONR_OK) {
        return status;
    }
    if (!array_reserve(&m->estimates, (size_t)found.count + 1)) {
        return fail_memory();
    }
    m->estimates.count = (size_t)found.count;
    m->kinks = found.kinks;
    for (int64_t i = 0; i < found.count; i++) {
        m->estimates.items[i] =
            (estimate){found.outputs[i], found.tangents[i], found.spans[i] / (2 * quick_step), 0};
    }
    magnitudes usual = find_magnitudes(m);
    for (estimate *r = m->estimates.items; r < m->estimates.items + found.count; r++) {
        double least = least_tolerance(r->derivative, usual);
        r->tolerance = least + fmin(rounding(r, usual, quick_step), 100 * least);
    }
    return ONR_OK;
}

/* Richardson's extrapolation between neighbouring step sizes leaves an error of the fourth order.
 * It takes the estimate that differs least from its neighbours, with no regard to autodiff's
 * result. */
static void extrapolate(estimate *r, const double *derivatives, const double *steps,
                        magnitudes usual)
{
    double refined[STEP_SIZE_COUNT];
    double gaps[STEP_SIZE_COUNT];
    double noise = 0; /* In y itself, as the smallest steps show it. */
    for (int k = 1; k < STEP_SIZE_COUNT; k++) {
        refined[k] =
            derivatives[k] + (derivatives[k] - derivatives[k - 1]) / (step_ratio * step_ratio - 1);
        gaps[k] = k > 1 ? fabs(refined[k] - refined[k - 1]) : 0;
        noise = k >= STEP_SIZE_COUNT - 3 ? fmax(noise, gaps[k] * steps[k]) : 0;
    }
    r->derivative = NAN;
    r->tolerance = INFINITY;
    for (int k = 2; k < STEP_SIZE_COUNT - 1; k++) {
        double tolerance = 8 * (gaps[k] + gaps[k + 1] + noise / steps[k]) +
                           rounding(r, usual, steps[k]) + least_tolerance(refined[k], usual);
        if (tolerance < r->tolerance) {
            r->derivative = refined[k];
            r->tolerance = tolerance;
        }
    }
}

onr_status measure_extrapolated(probe *p, measurement *m)
{
    size_t count = m->estimates.count;
    double steps[STEP_SIZE_COUNT];
    double *derivatives = memory_allocate(count, STEP_SIZE_COUNT * sizeof(double));
    if (!derivatives) {
        return fail_memory();
    }
    onr_status status = ONR_OK;
    for (int k = 0; status == ONR_OK && k < STEP_SIZE_COUNT; k++) {
        difference found;
        steps[k] = step_size_at(k);
        status = probe_difference(p, steps[k], &found);
        for (size_t i = 0; status == ONR_OK && i < count; i++) {
            derivatives[i * STEP_SIZE_COUNT + (size_t)k] = found.spans[i] / (2 * steps[k]);
        }
    }
    magnitudes usual = find_magnitudes(m);
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        extrapolate(&m->estimates.items[i], derivatives + i * STEP_SIZE_COUNT, steps, usual);
    }
    memory_free(derivatives);
    return status;
}

/* ---- Faults ---- */

typedef struct rule_history {
    double previous; /* Its error at the previous step size, over the step; 0 if rounding explains
                        it. */
    int streak;
    bool is_at_fault;
    bool gives_nan;
} rule_history;

/* The error of a wrong rule is in proportion to the step. That of truncation falls faster, and that
 * of rounding not at all. */
static void observe(rule_history *s, double error, double rounding_limit, double step_size)
{
    double rate = fabs(error) > rounding_limit ? error / step_size : 0;
    s->streak = fabs(rate - s->previous) < 0.02 * fabs(rate) ? s->streak + 1 : 0;
    s->previous = rate;
    s->is_at_fault |= s->streak >= 2;
    s->gives_nan = !isfinite(error);
}

onr_status measure_first_fault(probe *p, bool is_reverse, bool seeks_nan, const origin **fault)
{
    ARRAY(rule_history) histories = {0};
    onr_status status = ONR_OK;
    for (int k = 0; status == ONR_OK && k < STEP_SIZE_COUNT; k++) {
        const rule_errors *errors = NULL;
        status = probe_rules(p, step_size_at(k), &errors);
        if (status == ONR_OK && !array_reserve(&histories, p->tested_nodes.count)) {
            status = fail_memory();
        }
        for (size_t i = 0; status == ONR_OK && i < p->tested_nodes.count; i++) {
            observe(&histories.items[i], errors[i].by_mode[is_reverse], errors[i].rounding,
                    step_size_at(k));
        }
    }
    *fault = NULL;
    for (size_t i = 0; status == ONR_OK && !*fault && i < p->tested_nodes.count; i++) {
        const rule_history *s = &histories.items[i];
        *fault = (seeks_nan ? s->gives_nan : s->is_at_fault) ? p->tested_nodes.items[i] : NULL;
    }
    array_free(&histories);
    return status;
}
