/* Finite differences along a probe's present direction, with how far each can be trusted. */
#ifndef DIAGNOSE_FINITE_DIFFERENCES_H
#define DIAGNOSE_FINITE_DIFFERENCES_H

#include "diagnose/gradient_probe.h"

/* Of one element of y. */
typedef struct reading {
    double output;
    double tangent;
    double slope;
    double tolerance;
} reading;

/* It owns its readings. A zeroed one is ready. */
typedef struct measurement {
    ARRAY(reading) readings;
    int64_t kinks;
} measurement;

/* One central difference. Its tolerances are so tight that agreement is proof, but a disagreement
 * may be its own fault. */
onr_status measure_quickly(probe *p, measurement *m);

/* Improves on that with a ladder of steps, and takes the tolerances from how they differ. A slope
 * is NaN if no step gave a finite one. */
onr_status measure_carefully(probe *p, measurement *m);

/* Sets the first node whose rule for this mode disagrees with its own differences, or NULL. With
 * `seeks_nan`, the first whose rule gives no finite number. */
onr_status measure_first_fault(probe *p, bool is_reverse, bool seeks_nan, const origin **fault);

#endif
