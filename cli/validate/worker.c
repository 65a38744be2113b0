#include "cli/validate/worker.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "cli/timing.h"
#include "cli/validate/case_files.h"
#include "cli/validate/manifest.h"

typedef struct worker {
    int socket;
    checker checks;
    double start_ms;
    uint64_t allocations; /* That have been reported. */
} worker;

static void send_message(const worker *w, json_t *message)
{
    char *text = json_dumps(message, JSON_COMPACT);
    json_decref(message);
    if (!text || send(w->socket, text, strlen(text), MSG_NOSIGNAL) < 0) {
        exit(EXIT_REFUSED);
    }
    free(text);
}

/* SIGALRM ends the process, wherever it is. Zero seconds stop the clock. */
static void set_alarm(double seconds)
{
    const double longest = 1e8;
    const int64_t microseconds = (int64_t)ceil(fmin(seconds, longest) * 1e6);
    const struct itimerval delay = {.it_value = {microseconds / 1000000, microseconds % 1000000}};
    (void)setitimer(ITIMER_REAL, &delay, NULL);
}

static void begin(worker *w, const test_case *item, json_t *next)
{
    send_message(w, json_pack("{so so}", "begins",
                              outcome_create(item->name, item->path, VERDICT_PASS), "next", next));
    w->start_ms = now_ms();
    set_alarm(w->checks.asked->validation.timeout);
}

static void finish(worker *w, json_t *outcome, bool has_checksum, const counters *total)
{
    set_alarm(0);
    if (!outcome) {
        send_message(w, json_pack("{so}", "fatal", report_text(failure_message())));
        return;
    }
    json_object_set_new(outcome, "checksum", json_boolean(has_checksum));
    json_object_set_new(outcome, "seconds", json_real(round(now_ms() - w->start_ms) / 1e3));
    json_t *counts = json_array();
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        json_array_append_new(counts, json_integer((json_int_t)total->values[counter]));
    }
    json_array_append_new(counts,
                          json_integer((json_int_t)(onr_allocation_count() - w->allocations)));
    w->allocations = onr_allocation_count();
    send_message(w, json_pack("{so so}", "outcome", outcome, "counts", counts));
}

static void check_and_finish(worker *w, const test_case *item, bool has_checksum)
{
    counters total = {0};
    finish(w, check_case(&w->checks, item, &total), has_checksum, &total);
}

static void fail_for_data(worker *w, const test_case *item)
{
    finish(w, outcome_create(item->name, item->path, unless_unsupported(VERDICT_BAD_DATA)), false,
           &(counters){0});
}

static void check_archive(worker *w, const test_case *archive, size_t first_case, bool has_checksum)
{
    case_list cases = {0};
    if (!case_files_open_archive(archive->path) || !cases_find_in_archive(archive, &cases) ||
        !(cases.count > 0 || refuse("%s holds no ONNX model", archive->path))) {
        fail_for_data(w, archive);
        cases.count = 0;
    }
    for (size_t index = first_case; index < cases.count; index++) {
        const arena_mark mark = scratch_mark();
        if (is_chosen(cases.items[index].name, &w->checks.asked->validation.names)) {
            begin(w, &cases.items[index], json_integer((json_int_t)index + 1));
            check_and_finish(w, &cases.items[index], has_checksum);
        }
        scratch_rewind(mark);
    }
    set_alarm(0);
    case_files_close_archive();
}

static void perform(worker *w, const test_case *item, size_t first_case)
{
    bool has_checksum = false;
    begin(w, item, json_null());
    if (!names_builtin(item->path) &&
        !manifest_check(w->checks.asked->validation.manifest_path, item->path, &has_checksum)) {
        fail_for_data(w, item);
    } else if (item->is_archive) {
        check_archive(w, item, first_case, has_checksum);
    } else {
        check_and_finish(w, item, has_checksum);
    }
    send_message(w, json_pack("{sb}", "done", true));
}

void worker_serve(int socket, const case_list *items, const settings *asked)
{
    /* Whoever started the program may have had it ignored or blocked. */
    sigset_t alarm_signal;
    (void)sigemptyset(&alarm_signal);
    (void)sigaddset(&alarm_signal, SIGALRM);
    (void)sigprocmask(SIG_UNBLOCK, &alarm_signal, NULL);
    (void)signal(SIGALRM, SIG_DFL);

    worker w = {.socket = socket,
                .checks.has_one_case = items->count == 1 && !items->items[0].is_archive};
    const bool is_ready = checker_open(&w.checks, asked);
    if (!is_ready) {
        finish(&w, NULL, false, NULL);
    }
    for (task next; recv(socket, &next, sizeof next, 0) == sizeof next;) {
        const arena_mark mark = scratch_mark();
        if (is_ready) {
            perform(&w, &items->items[next.item], next.first_case);
        }
        scratch_rewind(mark);
    }
    checker_close(&w.checks);
    exit(EXIT_DONE);
}
