#include "diagnose/gradient_check.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "diagnose/finite_differences.h"

enum {
    /* A larger Jacobian is checked a block of columns at a time. */
    MOST_STORED_ENTRIES = 1 << 24,
    PROJECTION = -1
};

typedef struct check {
    probe probe;
    measurement measured;
    onr_gradient_report *report;
    bool is_full;

    const checked_variable *variable; /* The one that moves. */
    double usual_size;                /* Of its elements, but at most 1. */
    int64_t first;                    /* The direction is zero outside these elements. */
    int64_t end;

    /* From reverse mode. In a fast check, the gradient for the cotangent. In a full one, the
     * Jacobian's columns from `first_column` on, one after another. */
    double *reverse;
    int64_t first_column;
    int64_t end_column;

    double largest_computed; /* In any comparison. */
} check;

typedef struct comparison {
    bool is_reverse;
    int64_t output;
    double computed;
    double measured;
    double tolerance;
} comparison;

/* ---- Directions ---- */

/* Of either sign, and never small, so that every element is tested. */
static double random_weight(const check *c, uint64_t stream, int64_t index)
{
    uint64_t bits = hash_word(hash_word(c->probe.y->owner->seed, stream), (uint64_t)index);
    bits = hash_word(hash_word(bits, stream), bits >> 32);
    double size = 0.5 + (double)(bits >> 11) * 0x1p-54;
    return bits & 0x400 ? size : -size;
}

static void choose_variable(check *c, const checked_variable *x)
{
    const onr_tensor *tensor = x->variable->tensor;
    double squares = 0;
    for (int64_t i = 0; i < tensor->count; i++) {
        double size = fmin(fabs(tensor_double(tensor, i)), 1);
        squares += size * size;
    }
    c->variable = x;
    c->usual_size = squares > 0 ? sqrt(squares / (double)tensor->count) : 1;
}

/* A large element takes a larger step, so that the step is not rounded away. */
static void set_direction(check *c, int64_t first, int64_t end)
{
    double *direction = c->probe.direction->data;
    memset(direction + c->first, 0, (size_t)(c->end - c->first) * sizeof(double));
    c->first = first;
    c->end = end;
    for (int64_t i = first; i < end; i++) {
        double size = fabs(tensor_double(c->variable->variable->tensor, i - c->variable->first));
        direction[i] =
            random_weight(c, 0, i) * fmax(c->usual_size, isfinite(size) ? 1e-3 * size : 0);
    }
}

/* ---- Comparing ---- */

static int64_t output_count(const check *c)
{
    return (int64_t)c->measured.estimates.count;
}

/* An infinite element, such as a masked score, has no derivative. */
static bool is_compared(const check *c, int64_t output)
{
    return isfinite(c->measured.estimates.items[output].output);
}

static comparison compare_projection(const check *c)
{
    const double *direction = c->probe.direction->data;
    const double *cotangent = c->probe.cotangent->data;
    comparison found = {.is_reverse = true, .output = PROJECTION};
    for (int64_t i = c->first; i < c->end; i++) {
        found.computed += c->reverse[i] * direction[i];
    }
    for (int64_t j = 0; j < output_count(c); j++) {
        const estimate *r = &c->measured.estimates.items[j];
        if (is_compared(c, j)) {
            found.measured += cotangent[j] * r->derivative;
            found.tolerance += r->tolerance * r->tolerance;
        }
    }
    found.tolerance = sqrt(found.tolerance);
    return found;
}

static comparison compare(const check *c, bool is_reverse, int64_t output)
{
    if (output == PROJECTION) {
        return compare_projection(c);
    }
    const estimate *r = &c->measured.estimates.items[output];
    comparison found = {is_reverse, output, r->tangent, r->derivative, r->tolerance};
    if (is_reverse) {
        const double *direction = c->probe.direction->data;
        found.computed = c->reverse[(c->first - c->first_column) * output_count(c) + output] *
                         direction[c->first];
    }
    return found;
}

/* As a fraction of the tolerance. */
static double error_of(comparison x)
{
    double error = fabs(x.computed - x.measured) / x.tolerance;
    return isnan(error) ? INFINITY : error;
}

typedef struct summary {
    comparison worst; /* Of forward mode if that failed, and otherwise of both. */
    double error;
    int64_t count;
    int64_t resolved;
    double largest_computed;
} summary;

static void add_comparison(summary *v, comparison x)
{
    double error = error_of(x);
    if (error > v->error) {
        v->worst = x;
        v->error = error;
    }
    v->count++;
    v->resolved += x.tolerance < 1e-3 * fabs(x.measured);
    v->largest_computed = fmax(v->largest_computed, fabs(x.computed));
}

static summary compare_all(const check *c)
{
    summary v = {0};
    const derivative_modes modes = c->probe.modes;
    const int last = c->is_full && modes.reverse;
    for (int is_reverse = !modes.forward; is_reverse <= last && v.error <= 1; is_reverse++) {
        for (int64_t j = 0; j < output_count(c); j++) {
            if (is_compared(c, j)) {
                add_comparison(&v, compare(c, is_reverse, j));
            }
        }
    }
    if (!c->is_full && modes.reverse && v.error <= 1) {
        add_comparison(&v, compare_projection(c));
    }
    return v;
}

static onr_status require_derivatives(const check *c)
{
    for (int64_t j = 0; j < output_count(c); j++) {
        if (is_compared(c, j) && !isfinite(c->measured.estimates.items[j].derivative)) {
            return fail(ONR_ERROR_INPUT,
                        "element %" PRId64 " of the result is not finite a small step away in "
                        "\"%s\", so there is no derivative to check at these values",
                        j, c->variable->variable->name);
        }
    }
    return ONR_OK;
}

/* ---- Explaining a failure ---- */

static onr_status measure_again(check *c, bool extrapolates, comparison *x)
{
    onr_status status = measure_central_difference(&c->probe, &c->measured);
    if (status == ONR_OK && extrapolates) {
        status = measure_extrapolated(&c->probe, &c->measured);
    }
    if (status == ONR_OK) {
        *x = compare(c, x->is_reverse, x->output);
    }
    return status;
}

/* The error is linear in the direction, so one half of the elements holds at least half of it. */
static onr_status narrow_to_element(check *c, comparison *failed)
{
    double whole = failed->computed - failed->measured;
    comparison part = *failed;
    onr_status status = measure_again(c, false, &part);
    bool needs_extrapolation = fabs(part.measured - failed->measured) > 1e-3 * fabs(whole);
    int64_t first = c->first;
    int64_t end = c->end;
    while (status == ONR_OK && end - first > 1) {
        int64_t middle = first + (end - first) / 2;
        set_direction(c, first, middle);
        status = measure_again(c, needs_extrapolation, &part);
        double lower = part.computed - part.measured;
        if (!isfinite(lower) || fabs(lower) >= fabs(whole - lower)) {
            end = middle;
            whole = lower;
        } else {
            first = middle;
            whole -= lower;
        }
    }
    set_direction(c, first, end);
    return status == ONR_OK ? measure_again(c, true, failed) : status;
}

static onr_status explain(check *c, comparison failed)
{
    onr_status status = c->end - c->first > 1 ? narrow_to_element(c, &failed) : ONR_OK;
    double distance = ((const double *)c->probe.direction->data)[c->first];
    onr_gradient_report *report = c->report;
    report->passed = false;
    report->is_reverse_mode = failed.is_reverse;
    report->variable = c->variable->variable->name;
    report->element = c->first - c->variable->first;
    report->output_element = failed.output;
    /* Adding zero turns a negative zero into a plain one. */
    report->computed = failed.computed / distance + 0.0;
    report->measured = failed.measured / distance + 0.0;

    /* One element's effect on a node may be too faint to show the fault. Then all move. */
    const origin *fault = NULL;
    for (int attempt = 0; attempt < 2 && status == ONR_OK && !fault; attempt++) {
        status =
            measure_first_fault(&c->probe, failed.is_reverse, !isfinite(failed.computed), &fault);
        set_direction(c, c->variable->first, c->variable->end);
    }
    report->node = fault ? fault->name : "";
    report->operator_name = fault ? fault->operator_name : "";
    return status;
}

/* ---- The two kinds of check ---- */

static onr_status check_direction(check *c, int64_t first, int64_t end)
{
    set_direction(c, first, end);
    onr_status status = measure_central_difference(&c->probe, &c->measured);
    summary v = status == ONR_OK ? compare_all(c) : (summary){0};
    if (v.error > 1) {
        status = measure_extrapolated(&c->probe, &c->measured);
        status = status == ONR_OK ? require_derivatives(c) : status;
        v = compare_all(c);
    }
    if (status != ONR_OK) {
        return status;
    }
    c->report->comparisons += v.count;
    c->report->resolved += v.resolved;
    c->report->kinks += c->measured.kinks;
    c->report->worst_error = fmax(c->report->worst_error, v.error);
    c->largest_computed = fmax(c->largest_computed, v.largest_computed);
    return v.error > 1 ? explain(c, v.worst) : ONR_OK;
}

static onr_status compute_vjp(check *c)
{
    double *cotangent = c->probe.cotangent->data;
    for (int64_t j = 0; j < output_count(c); j++) {
        cotangent[j] = is_compared(c, j) ? random_weight(c, 1, j) : 0;
    }
    const double *gradients = NULL;
    onr_status status = probe_gradients(&c->probe, &gradients);
    if (status == ONR_OK) {
        memcpy(c->reverse, gradients, tensor_bytes(c->probe.direction));
    }
    return status;
}

static int64_t stored_columns(const check *c)
{
    return smaller(larger(MOST_STORED_ENTRIES / output_count(c), 1), c->probe.direction->count);
}

static onr_status fill_columns(check *c, int64_t first)
{
    double *cotangent = c->probe.cotangent->data;
    c->first_column = first;
    c->end_column = smaller(first + stored_columns(c), c->probe.direction->count);
    onr_status status = ONR_OK;
    for (int64_t j = 0; status == ONR_OK && j < output_count(c); j++) {
        const double *row = NULL;
        cotangent[j] = 1;
        status = probe_gradients(&c->probe, &row);
        cotangent[j] = 0;
        for (int64_t i = first; status == ONR_OK && i < c->end_column; i++) {
            c->reverse[(i - first) * output_count(c) + j] = row[i];
        }
    }
    return status;
}

/* Each variable has a direction of its own, so that one of little effect is not hidden by the
 * others. */
static onr_status check_variable(check *c, const checked_variable *x)
{
    choose_variable(c, x);
    if (!c->is_full) {
        return check_direction(c, x->first, x->end);
    }
    onr_status status = ONR_OK;
    for (int64_t i = x->first; status == ONR_OK && c->report->passed && i < x->end; i++) {
        status = i < c->end_column || !c->probe.modes.reverse ? ONR_OK : fill_columns(c, i);
        status = status == ONR_OK ? check_direction(c, i, i + 1) : status;
    }
    return status;
}

/* ---- Making sure that there is something to compare ---- */

static onr_status require_outputs(const check *c)
{
    bool has_finite = false;
    for (int64_t j = 0; j < output_count(c); j++) {
        if (isnan(c->measured.estimates.items[j].output)) {
            return fail(ONR_ERROR_INPUT,
                        "element %" PRId64 " of the result is NaN, so there is no derivative to "
                        "check at these values",
                        j);
        }
        has_finite |= is_compared(c, j);
    }
    return has_finite ? ONR_OK : fail(ONR_ERROR_INPUT, "the result has no finite element to check");
}

static bool is_idle(const checked_variable *x)
{
    return x->is_idle || x->first == x->end;
}

static onr_status list_idle(const check *c)
{
    const probe *p = &c->probe;
    onr_graph *owner = p->y->owner;
    owner->idle_variables.count = 0;
    for (size_t i = 0; i < p->checked_count; i++) {
        if (is_idle(&p->checked[i]) &&
            !array_push(&owner->idle_variables, p->checked[i].variable->name)) {
            return fail_memory();
        }
    }
    c->report->idle = owner->idle_variables.items;
    c->report->idle_count = owner->idle_variables.count;
    if (c->report->idle_count < p->checked_count) {
        return ONR_OK;
    }
    if (p->direction->count == 0) {
        return fail(ONR_ERROR_INPUT, "\"%s\" is empty, so there is no derivative to check",
                    p->checked[0].variable->name);
    }
    return fail(ONR_ERROR_INPUT,
                "no floating-point path leads to the result from \"%s\"%s, so there is no "
                "derivative to check",
                p->checked[0].variable->name, p->checked_count > 1 ? " or the others" : "");
}

static onr_status check_all(check *c)
{
    const probe *p = &c->probe;
    onr_status status = measure_central_difference(&c->probe, &c->measured);
    status = status == ONR_OK ? list_idle(c) : status;
    status = status == ONR_OK ? require_outputs(c) : status;
    if (status != ONR_OK) {
        return status;
    }
    int64_t entries = c->is_full ? stored_columns(c) * output_count(c) : p->direction->count;
    c->reverse = memory_allocate((size_t)entries, sizeof(double));
    if (!c->reverse) {
        return fail_memory();
    }
    c->report->checked_forward = p->modes.forward;
    c->report->checked_reverse = p->modes.reverse;
    status = c->is_full || !p->modes.reverse ? ONR_OK : compute_vjp(c);
    for (size_t i = 0; status == ONR_OK && c->report->passed && i < p->checked_count; i++) {
        status = is_idle(&p->checked[i]) ? ONR_OK : check_variable(c, &p->checked[i]);
    }
    bool is_too_coarse = c->report->resolved == 0 && c->largest_computed > 1e-9;
    if (status == ONR_OK && c->report->passed && is_too_coarse) {
        return fail(ONR_ERROR_INPUT, "at these values finite differences are too coarse to check "
                                     "any derivative");
    }
    return status;
}

onr_status gradient_check(const onr_lazy *y, const onr_lazy *const *variables, size_t count,
                          onr_check_mode mode)
{
    check c = {.is_full = mode == ONR_CHECK_FULL};
    onr_status status = probe_open(&c.probe, y, variables, count);
    if (status == ONR_OK) {
        c.report = &y->owner->report;
        *c.report =
            (onr_gradient_report){.passed = true, .variable = "", .node = "", .operator_name = ""};
        stop_begin_series(&c.probe.session->stop);
        status = check_all(&c);
        stop_end_series(&c.probe.session->stop);
        c.report->compiles = cache_counter(c.probe.cache, ONR_COUNTER_COMPILES);
    }
    probe_close(&c.probe);
    array_free(&c.measured.estimates);
    memory_free(c.reverse);
    return status;
}
