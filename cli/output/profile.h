/* Where a profiled plan's time went, by step and by kernel. Times are for one run. */
#ifndef CLI_OUTPUT_PROFILE_H
#define CLI_OUTPUT_PROFILE_H

#include "cli/output/report.h"

typedef struct step_list {
    onr_plan_step *items; /* Scratch, with their strings. */
    size_t count;
} step_list;

/* Adds a zeroed step. */
onr_plan_step *step_list_add(step_list *list);

/* A copy of the step's names, with the work of that many calls and no time. */
onr_plan_step step_for_calls(const onr_plan_step *borrowed, double calls);

typedef struct profile {
    step_list steps;   /* In the order that they run. */
    step_list kernels; /* The slowest first. `calls` is their number of steps. */
    double seconds;
    double serial_share; /* See profile_add_scaling(). NaN without it. */
} profile;

/* Gives the steps of a context or a trainer, and NULL past the last. */
typedef const onr_plan_step *step_reader(void *owner, size_t index);

profile profile_collect(step_reader *step_at, void *owner, size_t runs);

enum {
    SIMULATED_THREADS = 16
};

/* Takes the same steps as they ran with that many simulated threads, and notes how much of each
 * one's time, and of the whole, would not divide among them. */
void profile_add_scaling(profile *times, step_reader *step_at, void *owner);

void profile_print(const profile *times);

/* Adds the keys "profile", "kernels" and "serial_share". */
void profile_report(const profile *times, json_t *report);

#endif
