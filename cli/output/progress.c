#include "cli/output/progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/output/colour.h"
#include "cli/timing.h"

/* Lines are made in fixed buffers, since scratch would grow for as long as training lasts. */
enum {
    PART_SIZE = 48,
    LINE_SIZE = 256,
    BAR_INTERVAL_MS = 200,
    LINE_INTERVAL_MS = 10000,
    USUAL_COLUMNS = 80,
    NARROWEST_BAR = 5,
    WIDEST_BAR = 30
};

static const char erase_line[] = "\r\033[K";

void metric_sums_add(metric_sums *sums, const onr_progress *step)
{
    double weight = (double)step->samples;
    sums->samples += weight;
    sums->loss += weight * step->loss;
    sums->accuracy += weight * step->accuracy;
}

progress_meter progress_start(const char *noun, bool is_silent)
{
    return (progress_meter){.noun = noun, .is_silent = is_silent, .is_bar = is_terminal(stderr)};
}

static void write_pace(const progress_meter *meter, const onr_progress *step, char pace[PART_SIZE])
{
    bool is_first = step->step == meter->first_step;
    double seconds = is_first ? step->seconds : (meter->shown_ms - meter->first_ms) / 1e3;
    seconds = fmax(seconds, 1e-9);
    double rate = (is_first ? (double)step->samples : meter->samples) / seconds;
    double step_seconds =
        seconds / (double)(is_first ? step->step : step->step - meter->first_step);
    int64_t left = (int64_t)fmin(step_seconds * (double)(step->total_steps - step->step), 1e9);
    int length = snprintf(pace, PART_SIZE, "%.*f samples/s  ", rate < 100, fmin(rate, 1e12));
    size_t room = PART_SIZE - (size_t)length;
    if (left >= 3600) {
        snprintf(pace + length, room, "%dh%02dm left", (int)(left / 3600), (int)(left / 60 % 60));
    } else {
        snprintf(pace + length, room, "%d:%02d left", (int)(left / 60), (int)(left % 60));
    }
}

static void write_metrics(const progress_meter *meter, const onr_progress *step,
                          char line[LINE_SIZE])
{
    const metric_sums *recent = &meter->recent;
    char loss[PART_SIZE] = "";
    if (!isnan(recent->loss)) {
        snprintf(loss, sizeof loss, "loss %#.4g  ", recent->loss / recent->samples);
    }
    char accuracy[PART_SIZE] = "";
    if (!isnan(recent->accuracy)) {
        snprintf(accuracy, sizeof accuracy, "accuracy %.1f%%  ",
                 100 * recent->accuracy / recent->samples);
    }
    char pace[PART_SIZE];
    write_pace(meter, step, pace);
    snprintf(line, LINE_SIZE, "%" PRId64 "/%" PRId64 "  %s%s%s", step->step, step->total_steps,
             loss, accuracy, pace);
}

/* A line that wrapped could not be erased, so the bar shrinks and then the text is cut. */
static void draw_bar(const char *metrics, double fraction)
{
    struct winsize window = {0};
    bool has_size = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
    int columns = (has_size ? window.ws_col : USUAL_COLUMNS) - 1;
    int width = columns - (int)strlen(metrics) - (int)strlen("[] ");
    width = width > WIDEST_BAR ? WIDEST_BAR : width;
    if (width < NARROWEST_BAR) {
        fprintf(stderr, "%s%.*s", erase_line, columns, metrics);
        return;
    }
    char bar[WIDEST_BAR];
    memset(bar, ' ', sizeof bar);
    memset(bar, '=', (size_t)(fmin(fraction, 1) * width));
    fprintf(stderr, "%s[%.*s] %s", erase_line, width, bar, metrics);
}

void progress_update(progress_meter *meter, const onr_progress *step)
{
    double now = now_ms();
    bool is_first = meter->first_step == 0;
    if (is_first) {
        meter->first_step = step->step;
        meter->first_ms = now;
    } else {
        meter->samples += (double)step->samples;
    }
    metric_sums_add(&meter->recent, step);
    bool is_due = now - meter->shown_ms >= (meter->is_bar ? BAR_INTERVAL_MS : LINE_INTERVAL_MS);
    if (meter->is_silent || !(is_first || is_due || step->step == step->total_steps)) {
        return;
    }
    meter->shown_ms = now;
    char metrics[LINE_SIZE];
    write_metrics(meter, step, metrics);
    meter->recent = (metric_sums){0};
    if (meter->is_bar) {
        draw_bar(metrics, (double)step->step / (double)step->total_steps);
        meter->is_drawn = true;
    } else {
        fprintf(stderr, "%s %s\n", meter->noun, metrics);
    }
}

void progress_clear(progress_meter *meter)
{
    if (meter->is_drawn) {
        fputs(erase_line, stderr);
        meter->is_drawn = false;
    }
}
