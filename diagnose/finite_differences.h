/* Finite differences along a probe's present direction, with how far each can be trusted. */
#ifndef DIAGNOSE_FINITE_DIFFERENCES_H
#define DIAGNOSE_FINITE_DIFFERENCES_H

#include "diagnose/gradient_probe.h"

/* Of one element of y. */
typedef struct estimate {
    double output;
    double tangent;    /* From forward mode. */
    double derivative; /* From finite differences. */
    double tolerance;
} estimate;

/* It owns its readings. A zeroed one is ready. */
typedef struct measurement {
    ARRAY(estimate) estimates;
    int64_t kinks;
} measurement;

/* One central difference. Its tolerances are so tight that agreement is proof, but a disagreement
 * may be its own fault. */
onr_status measure_central_difference(probe *p, measurement *m);

/* Improves on that with several step sizes and Richardson extrapolation, and takes the tolerances
 * from how they differ. A derivative is NaN if no step gave a finite one. */
onr_status measure_extrapolated(probe *p, measurement *m);

/* Sets the first node whose JVP or VJP rule disagrees with its own differences, or NULL. With
 * `seeks_nan`, the first whose rule gives no finite number. */
onr_status measure_first_fault(probe *p, bool is_reverse, bool seeks_nan, const origin **fault);

#endif
