/* The clock, lists of times, and the process's peak memory. */
#ifndef CLI_TIMING_H
#define CLI_TIMING_H

#include <stddef.h>

typedef struct samples {
    double *milliseconds; /* Scratch. */
    size_t count;
} samples;

/* Since some fixed moment. */
double now_ms(void);

void samples_add(samples *taken, double milliseconds);
void samples_sort(samples *taken);

/* Interpolates between the two nearest samples. There must be at least one. */
double quantile(const samples *sorted, double fraction);

/* Resident memory in MiB, or NaN if the system doesn't say. */
double read_peak_mb(void);

#endif
