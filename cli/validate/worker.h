/* The process that checks cases, so that a crash or a timeout costs only one of them.
 *
 * It is sent tasks, and answers with messages, each a JSON object in a packet of its own:
 *
 *     {"begins": OUTCOME, "next": N}    It starts a case. If it dies, OUTCOME is failed, and
 *                                       the task goes on from case N, unless that is null.
 *     {"outcome": OUTCOME, "counts": [...]}
 *     {"done": true}                    It wants another task.
 *     {"fatal": MESSAGE}                No case can run, as with a missing device. */
#ifndef CLI_VALIDATE_WORKER_H
#define CLI_VALIDATE_WORKER_H

#include "cli/validate/check.h"

typedef struct task {
    size_t item;       /* A case, or an archive. */
    size_t first_case; /* Within an archive. */
} task;

/* Ends the process when the socket is closed. */
_Noreturn void worker_serve(int socket, const case_list *items, const settings *asked);

#endif
