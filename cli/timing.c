#include "cli/timing.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli/scratch.h"

double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* getrusage() won't do: its peak survives exec, and so may be the parent's. */
double read_peak_mb(void)
{
    static const char key[] = "VmHWM:";
    double peak = NAN;
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    while (status && fgets(line, sizeof line, status)) {
        if (strncmp(line, key, strlen(key)) == 0) {
            peak = strtod(line + strlen(key), NULL) / 1024;
        }
    }
    if (status) {
        fclose(status);
    }
    return peak;
}

static int ascending(const void *first, const void *second)
{
    double a = *(const double *)first;
    double b = *(const double *)second;
    return (a > b) - (a < b);
}

void samples_add(samples *taken, double milliseconds)
{
    taken->milliseconds = scratch_extend(taken->milliseconds, taken->count, sizeof(double));
    taken->milliseconds[taken->count++] = milliseconds;
}

void samples_sort(samples *taken)
{
    qsort(taken->milliseconds, taken->count, sizeof(double), ascending);
}

double quantile(const samples *sorted, double fraction)
{
    double position = fraction * (double)(sorted->count - 1);
    double below = sorted->milliseconds[(size_t)floor(position)];
    double above = sorted->milliseconds[(size_t)ceil(position)];
    return below + (above - below) * (position - floor(position));
}
