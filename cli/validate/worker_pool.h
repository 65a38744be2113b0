/* Shares the cases among worker processes, and replaces a worker that dies. */
#ifndef CLI_VALIDATE_WORKER_POOL_H
#define CLI_VALIDATE_WORKER_POOL_H

#include "cli/validate/check.h"

typedef void outcome_listener(const json_t *outcome, const settings *asked);

/* Appends each case's outcome to the list, in order, and tells the listener as it does. It fails
 * only if no case can be checked. */
bool worker_pool_check(const case_list *items, const settings *asked, outcome_listener *listen,
                       json_t *outcomes, counters *total);

#endif
