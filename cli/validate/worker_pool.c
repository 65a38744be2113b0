#include "cli/validate/worker_pool.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/timing.h"
#include "cli/validate/worker.h"

/* One worker. Its socket has the same index in the pool's `sockets`. */
typedef struct worker_state {
    pid_t process; /* 0 if there is none. */
    bool is_busy;
    size_t item;
    json_t *begun; /* The latest "begins" message, until its outcome comes. */
    double begun_ms;
} worker_state;

typedef struct worker_pool {
    const case_list *items;
    const settings *asked;
    worker_state *workers;
    struct pollfd *sockets;
    size_t size;
    size_t assigned; /* Items that have been handed out. */
    size_t reported; /* Those whose outcomes have all been passed on. */
    json_t *pending; /* For each item, its outcomes that wait for the items before it. */
    counters *total;
} worker_pool;

/* ---- Workers ---- */

static bool start_worker(worker_pool *pool, size_t index)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        return refuse("cannot make a socket for a worker: %s", strerror(errno));
    }
    (void)fflush(NULL);
    const pid_t process = fork();
    pool->sockets[index] = (struct pollfd){.fd = ends[0], .events = POLLIN};
    if (process == 0) {
        (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (size_t other = 0; other < pool->size; other++) {
            (void)close(pool->sockets[other].fd);
        }
        worker_serve(ends[1], pool->items, pool->asked);
    }
    const int cause = errno;
    (void)close(ends[1]);
    pool->workers[index].process = process > 0 ? process : 0;
    return process > 0 || refuse("cannot start a worker: %s", strerror(cause));
}

/* Returns how it ended, as from waitpid(). */
static int stop_worker(worker_pool *pool, size_t index)
{
    int wait_status = 0;
    (void)close(pool->sockets[index].fd);
    pool->sockets[index].fd = -1;
    if (pool->workers[index].process > 0) {
        (void)waitpid(pool->workers[index].process, &wait_status, 0);
    }
    pool->workers[index].process = 0;
    return wait_status;
}

static bool assign(worker_pool *pool, size_t index, task next)
{
    worker_state *worker = &pool->workers[index];
    if (!worker->process && !start_worker(pool, index)) {
        return false;
    }
    worker->is_busy = true;
    worker->item = next.item;
    /* A worker that has died is noticed when its socket is read. */
    (void)send(pool->sockets[index].fd, &next, sizeof next, MSG_NOSIGNAL);
    return true;
}

/* ---- Their messages ---- */

/* NULL once the worker has gone. */
static json_t *receive(int socket)
{
    const ssize_t size = recv(socket, NULL, 0, MSG_PEEK | MSG_TRUNC);
    char *text = size > 0 ? malloc((size_t)size) : NULL;
    json_t *message = text && recv(socket, text, (size_t)size, 0) == size
                          ? json_loadb(text, (size_t)size, 0, NULL)
                          : NULL;
    free(text);
    return message;
}

static void set_begun(worker_state *worker, json_t *message)
{
    json_decref(worker->begun);
    worker->begun = json_incref(message);
    worker->begun_ms = now_ms();
}

static void add_counts(counters *total, const json_t *counts)
{
    for (size_t counter = 0; counter < COUNTER_COUNT; counter++) {
        total->values[counter] += (uint64_t)json_integer_value(json_array_get(counts, counter));
    }
    total->allocations += (uint64_t)json_integer_value(json_array_get(counts, COUNTER_COUNT));
}

static bool handle_message(worker_pool *pool, worker_state *worker, json_t *message)
{
    json_t *outcome = json_object_get(message, "outcome");
    const char *fatal = json_string_value(json_object_get(message, "fatal"));
    set_begun(worker, json_object_get(message, "begins") ? message : NULL);
    if (outcome) {
        json_array_append(json_array_get(pool->pending, worker->item), outcome);
        add_counts(pool->total, json_object_get(message, "counts"));
    }
    worker->is_busy &= !json_object_get(message, "done");
    return !fatal || refuse("%s", fatal);
}

static const char *describe_exit(int wait_status, double timeout)
{
    if (!WIFSIGNALED(wait_status)) {
        return text_format("the check ended early, with exit status %d", WEXITSTATUS(wait_status));
    }
    if (WTERMSIG(wait_status) == SIGALRM) {
        return text_format("timed out after %g s", timeout);
    }
    return text_format("crashed: %s%s", strsignal(WTERMSIG(wait_status)),
                       WTERMSIG(wait_status) == SIGKILL ? ", perhaps for want of memory" : "");
}

static bool handle_exit(worker_pool *pool, size_t index)
{
    worker_state *worker = &pool->workers[index];
    const char *cause = describe_exit(stop_worker(pool, index), pool->asked->validation.timeout);
    if (!worker->is_busy) {
        return true;
    }
    const test_case *item = &pool->items->items[worker->item];
    json_t *outcome = worker->begun ? json_incref(json_object_get(worker->begun, "begins"))
                                    : outcome_create(item->name, item->path, VERDICT_PASS);
    json_object_update_new(outcome, json_pack("{ss ss sf}", "status", "error", "message", cause,
                                              "seconds", round(now_ms() - worker->begun_ms) / 1e3));
    json_array_append_new(json_array_get(pool->pending, worker->item), outcome);
    const size_t next = (size_t)json_integer_value(json_object_get(worker->begun, "next"));
    set_begun(worker, NULL);
    worker->is_busy = false;
    return next == 0 || assign(pool, index, (task){worker->item, next});
}

static bool poll_workers(worker_pool *pool)
{
    if (poll(pool->sockets, pool->size, -1) < 0) {
        return errno == EINTR || refuse("cannot wait for the workers: %s", strerror(errno));
    }
    bool is_valid = true;
    for (size_t index = 0; is_valid && index < pool->size; index++) {
        if (pool->sockets[index].revents) {
            json_t *message = receive(pool->sockets[index].fd);
            is_valid = message ? handle_message(pool, &pool->workers[index], message)
                               : handle_exit(pool, index);
            json_decref(message);
        }
    }
    return is_valid;
}

/* ---- The whole ---- */

static bool is_running(const worker_pool *pool, size_t item)
{
    bool is_so = false;
    for (size_t index = 0; index < pool->size; index++) {
        is_so |= pool->workers[index].is_busy && pool->workers[index].item == item;
    }
    return is_so;
}

static void report_finished(worker_pool *pool, outcome_listener *listen, json_t *outcomes)
{
    for (; pool->reported < pool->assigned; pool->reported++) {
        json_t *waiting = json_array_get(pool->pending, pool->reported);
        for (size_t index = 0; index < json_array_size(waiting); index++) {
            listen(json_array_get(waiting, index), pool->asked);
        }
        json_array_extend(outcomes, waiting);
        json_array_clear(waiting);
        if (is_running(pool, pool->reported)) {
            return;
        }
    }
}

static bool assign_idle_workers(worker_pool *pool)
{
    bool is_valid = true;
    for (size_t index = 0; is_valid && index < pool->size && pool->assigned < pool->items->count;
         index++) {
        if (!pool->workers[index].is_busy) {
            json_array_append_new(pool->pending, json_array());
            set_begun(&pool->workers[index], NULL);
            is_valid = assign(pool, index, (task){pool->assigned++, 0});
        }
    }
    return is_valid;
}

bool worker_pool_check(const case_list *items, const settings *asked, outcome_listener *listen,
                       json_t *outcomes, counters *total)
{
    const size_t jobs = (size_t)asked->validation.jobs;
    worker_pool pool = {items, asked, .size = jobs < items->count ? jobs : items->count,
                        .pending = json_array(), .total = total};
    pool.workers = scratch_allocate(pool.size, sizeof *pool.workers);
    pool.sockets = scratch_allocate(pool.size, sizeof *pool.sockets);
    for (size_t index = 0; index < pool.size; index++) {
        pool.sockets[index].fd = -1;
    }
    /* While SIGCHLD is ignored, waitpid() gives no exit status. */
    (void)signal(SIGCHLD, SIG_DFL);
    bool is_valid = true;
    while (is_valid && pool.reported < items->count) {
        is_valid = assign_idle_workers(&pool) && poll_workers(&pool);
        report_finished(&pool, listen, outcomes);
    }
    for (size_t index = 0; index < pool.size; index++) {
        if (!is_valid && pool.workers[index].process > 0) {
            (void)kill(pool.workers[index].process, SIGKILL);
        }
        const int wait_status = stop_worker(&pool, index);
        is_valid = is_valid && (wait_status == 0 || refuse("a worker, while exiting: %s",
                                                           describe_exit(wait_status, 0)));
        set_begun(&pool.workers[index], NULL);
    }
    json_decref(pool.pending);
    return is_valid;
}
