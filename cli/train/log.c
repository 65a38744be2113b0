#include "cli/train/log.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/folders.h"
#include "cli/messages.h"

static const char *const metric_names[] = {"loss",    "accuracy",      "learning_rate",
                                           "seconds", "held_out_loss", "held_out_accuracy"};

bool log_check_name(const char *path)
{
    static const char *const extensions[] = {".csv", ".jsonl", ".ndjson", ".json"};
    return has_any_extension(path, extensions, COUNT_OF(extensions)) ||
           refuse("--log %s must end in .csv, or in .jsonl for JSON lines", path);
}

static bool check_written(const step_log *log)
{
    return (log->stream && fflush(log->stream) == 0 && !ferror(log->stream)) ||
           refuse("cannot write %s: %s", log->path, strerror(errno));
}

/* The first number of a line is its step. The header has none. */
static off_t measure_kept_lines(const char *path, int64_t steps_done)
{
    FILE *old = steps_done > 0 ? fopen(path, "re") : NULL;
    if (!old) {
        return 0;
    }
    off_t kept = 0;
    char *line = NULL;
    size_t room = 0;
    ssize_t length = 0;
    while ((length = getline(&line, &room, old)) > 0 && line[length - 1] == '\n' &&
           strtoll(line + strcspn(line, "0123456789"), NULL, 10) <= steps_done) {
        kept += length;
    }
    free(line);
    fclose(old);
    return kept;
}

bool log_open(step_log *log, const char *path, int64_t steps_done)
{
    const off_t kept = measure_kept_lines(path, steps_done);
    *log = (step_log){path, .is_csv = has_extension(path, ".csv")};
    if (kept == 0 || truncate(path, kept) == 0) {
        log->stream = fopen(path, kept ? "ae" : "we");
    }
    if (log->stream && log->is_csv && kept == 0) {
        const text_list names = {(const char **)metric_names, COUNT_OF(metric_names)};
        fprintf(log->stream, "step,epoch,%s\n", text_list_join(&names, ","));
    }
    return check_written(log);
}

bool log_write(const step_log *log, const onr_progress *step, const onr_progress *validation)
{
    if (!log->stream) {
        return true;
    }
    const double metrics[COUNT_OF(metric_names)] = {
        step->loss,
        step->accuracy,
        step->learning_rate,
        step->seconds,
        validation ? validation->loss : NAN,
        validation ? validation->accuracy : NAN,
    };
    fprintf(log->stream,
            log->is_csv ? "%" PRId64 ",%" PRId64 : "{\"step\": %" PRId64 ", \"epoch\": %" PRId64,
            step->step, step->epoch + 1);
    for (size_t index = 0; index < COUNT_OF(metrics); index++) {
        if (!isfinite(metrics[index])) {
            fputs(log->is_csv ? "," : "", log->stream);
        } else if (log->is_csv) {
            fprintf(log->stream, ",%.9g", metrics[index]);
        } else {
            fprintf(log->stream, ", \"%s\": %.9g", metric_names[index], metrics[index]);
        }
    }
    fputs(log->is_csv ? "\n" : "}\n", log->stream);
    return check_written(log);
}

void log_close(step_log *log)
{
    if (log->stream) {
        fclose(log->stream);
    }
    *log = (step_log){0};
}
