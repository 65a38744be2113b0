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

/* A place for a worker. Its socket is the one of the same index among the crew's. */
typedef struct post {
    pid_t process; /* 0 if there is none. */
    bool is_busy;
    size_t item;
    json_t *begun; /* The latest "begins" message, until its outcome comes. */
    double begun_ms;
} post;

typedef struct worker_pool {
    const case_list *items;
    const settings *asked;
    post *posts;
    struct pollfd *sockets;
    size_t size;
    size_t given; /* Items that have been handed out. */
    size_t told;  /* Those whose outcomes have all been passed on. */
    json_t *held; /* For each item, its outcomes that wait for the items before it. */
    counters *total;
} worker_pool;

/* ---- Workers ---- */

static bool hire(worker_pool *c, size_t index)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        return refuse("cannot make a socket for a worker: %s", strerror(errno));
    }
    (void)fflush(NULL);
    const pid_t process = fork();
    c->sockets[index] = (struct pollfd){.fd = ends[0], .events = POLLIN};
    if (process == 0) {
        (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (size_t other = 0; other < c->size; other++) {
            (void)close(c->sockets[other].fd);
        }
        worker_serve(ends[1], c->items, c->asked);
    }
    const int cause = errno;
    (void)close(ends[1]);
    c->posts[index].process = process > 0 ? process : 0;
    return process > 0 || refuse("cannot start a worker: %s", strerror(cause));
}

/* Returns how it ended, as from waitpid(). */
static int dismiss(worker_pool *c, size_t index)
{
    int ending = 0;
    (void)close(c->sockets[index].fd);
    c->sockets[index].fd = -1;
    if (c->posts[index].process > 0) {
        (void)waitpid(c->posts[index].process, &ending, 0);
    }
    c->posts[index].process = 0;
    return ending;
}

static bool assign(worker_pool *c, size_t index, task next)
{
    post *p = &c->posts[index];
    if (!p->process && !hire(c, index)) {
        return false;
    }
    p->is_busy = true;
    p->item = next.item;
    /* A worker that has died is noticed when its socket is read. */
    (void)send(c->sockets[index].fd, &next, sizeof next, MSG_NOSIGNAL);
    return true;
}

/* ---- What they say ---- */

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

static void set_begun(post *p, json_t *message)
{
    json_decref(p->begun);
    p->begun = json_incref(message);
    p->begun_ms = now_ms();
}

static void add_counts(counters *total, const json_t *counts)
{
    for (size_t counter = 0; counter < COUNTER_COUNT; counter++) {
        total->values[counter] += (uint64_t)json_integer_value(json_array_get(counts, counter));
    }
    total->allocations += (uint64_t)json_integer_value(json_array_get(counts, COUNTER_COUNT));
}

static bool heed(worker_pool *c, post *p, json_t *message)
{
    json_t *outcome = json_object_get(message, "outcome");
    const char *fatal = json_string_value(json_object_get(message, "fatal"));
    set_begun(p, json_object_get(message, "begins") ? message : NULL);
    if (outcome) {
        json_array_append(json_array_get(c->held, p->item), outcome);
        add_counts(c->total, json_object_get(message, "counts"));
    }
    p->is_busy &= !json_object_get(message, "done");
    return !fatal || refuse("%s", fatal);
}

static const char *describe_death(int ending, double timeout)
{
    if (!WIFSIGNALED(ending)) {
        return text_format("the check ended early, with exit status %d", WEXITSTATUS(ending));
    }
    if (WTERMSIG(ending) == SIGALRM) {
        return text_format("timed out after %g s", timeout);
    }
    return text_format("crashed: %s%s", strsignal(WTERMSIG(ending)),
                       WTERMSIG(ending) == SIGKILL ? ", perhaps for want of memory" : "");
}

static bool bury(worker_pool *c, size_t index)
{
    post *p = &c->posts[index];
    const char *cause = describe_death(dismiss(c, index), c->asked->validation.timeout);
    if (!p->is_busy) {
        return true;
    }
    const test_case *item = &c->items->items[p->item];
    json_t *outcome = p->begun ? json_incref(json_object_get(p->begun, "begins"))
                               : outcome_create(item->name, item->path, VERDICT_PASS);
    json_object_update_new(outcome, json_pack("{ss ss sf}", "status", "error", "message", cause,
                                              "seconds", round(now_ms() - p->begun_ms) / 1e3));
    json_array_append_new(json_array_get(c->held, p->item), outcome);
    const size_t next = (size_t)json_integer_value(json_object_get(p->begun, "next"));
    set_begun(p, NULL);
    p->is_busy = false;
    return next == 0 || assign(c, index, (task){p->item, next});
}

static bool attend(worker_pool *c)
{
    if (poll(c->sockets, c->size, -1) < 0) {
        return errno == EINTR || refuse("cannot wait for the workers: %s", strerror(errno));
    }
    bool is_valid = true;
    for (size_t index = 0; is_valid && index < c->size; index++) {
        if (c->sockets[index].revents) {
            json_t *message = receive(c->sockets[index].fd);
            is_valid = message ? heed(c, &c->posts[index], message) : bury(c, index);
            json_decref(message);
        }
    }
    return is_valid;
}

/* ---- The whole ---- */

static bool is_in_hand(const worker_pool *c, size_t item)
{
    bool is_so = false;
    for (size_t index = 0; index < c->size; index++) {
        is_so |= c->posts[index].is_busy && c->posts[index].item == item;
    }
    return is_so;
}

static void pass_on(worker_pool *c, outcome_listener *listen, json_t *outcomes)
{
    for (; c->told < c->given; c->told++) {
        json_t *waiting = json_array_get(c->held, c->told);
        for (size_t index = 0; index < json_array_size(waiting); index++) {
            listen(json_array_get(waiting, index), c->asked);
        }
        json_array_extend(outcomes, waiting);
        json_array_clear(waiting);
        if (is_in_hand(c, c->told)) {
            return;
        }
    }
}

static bool hand_out(worker_pool *c)
{
    bool is_valid = true;
    for (size_t index = 0; is_valid && index < c->size && c->given < c->items->count; index++) {
        if (!c->posts[index].is_busy) {
            json_array_append_new(c->held, json_array());
            set_begun(&c->posts[index], NULL);
            is_valid = assign(c, index, (task){c->given++, 0});
        }
    }
    return is_valid;
}

bool worker_pool_check(const case_list *items, const settings *asked, outcome_listener *listen,
                       json_t *outcomes, counters *total)
{
    const size_t jobs = (size_t)asked->validation.jobs;
    worker_pool c = {items, asked, .size = jobs < items->count ? jobs : items->count,
                     .held = json_array(), .total = total};
    c.posts = scratch_allocate(c.size, sizeof *c.posts);
    c.sockets = scratch_allocate(c.size, sizeof *c.sockets);
    for (size_t index = 0; index < c.size; index++) {
        c.sockets[index].fd = -1;
    }
    /* If that is ignored, how a worker ended is lost. */
    (void)signal(SIGCHLD, SIG_DFL);
    bool is_valid = true;
    while (is_valid && c.told < items->count) {
        is_valid = hand_out(&c) && attend(&c);
        pass_on(&c, listen, outcomes);
    }
    for (size_t index = 0; index < c.size; index++) {
        if (!is_valid && c.posts[index].process > 0) {
            (void)kill(c.posts[index].process, SIGKILL);
        }
        const int ending = dismiss(&c, index);
        is_valid = is_valid && (ending == 0 ||
                                refuse("a worker, on its way out: %s", describe_death(ending, 0)));
        set_begun(&c.posts[index], NULL);
    }
    json_decref(c.held);
    return is_valid;
}
