#include "cli/train/curve.h"

#include <math.h>

enum {
    MOST_HALVINGS = 62
};

static void halve(curve *line)
{
    for (int index = 0; index < line->count; index += 2) {
        const metric_sums first = line->points[index].sums;
        point merged = line->points[index + 1];
        merged.sums.samples += first.samples;
        merged.sums.loss += first.loss;
        merged.sums.accuracy += first.accuracy;
        line->points[index / 2] = merged;
    }
    line->count /= 2;
    line->halvings += line->halvings < MOST_HALVINGS;
}

void curve_add(curve *line, const onr_progress *metrics)
{
    if (line->in_last == 0) {
        if (line->count == MOST_POINTS) {
            halve(line);
        }
        line->points[line->count++] = (point){0};
    }
    point *last = &line->points[line->count - 1];
    last->step = (double)metrics->step;
    metric_sums_add(&last->sums, metrics);
    line->in_last = (line->in_last + 1) % (INT64_C(1) << line->halvings);
}

static json_t *store_float(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

static double restore_float(const json_t *list, size_t index)
{
    const json_t *stored = json_array_get(list, index);
    return json_is_null(stored) ? NAN : json_number_value(stored);
}

json_t *metric_sums_store(const metric_sums *sums)
{
    return json_pack("[ooo]", store_float(sums->samples), store_float(sums->loss),
                     store_float(sums->accuracy));
}

metric_sums metric_sums_restore(const json_t *stored)
{
    return (metric_sums){restore_float(stored, 0), restore_float(stored, 1),
                         restore_float(stored, 2)};
}

json_t *curve_store(const curve *line)
{
    json_t *points = json_array();
    for (const point *next = line->points; next < line->points + line->count; next++) {
        json_t *stored = metric_sums_store(&next->sums);
        json_array_append_new(stored, json_real(next->step));
        json_array_append_new(points, stored);
    }
    return json_pack("{si sI so}", "halvings", line->halvings, "in_last", line->in_last, "points",
                     points);
}

void curve_restore(curve *line, const json_t *stored)
{
    const json_t *points = json_object_get(stored, "points");
    const json_int_t halvings = json_integer_value(json_object_get(stored, "halvings"));
    const json_int_t in_last = json_integer_value(json_object_get(stored, "in_last"));
    const size_t count = json_array_size(points);
    *line = (curve){0};
    if (count == 0 || count > MOST_POINTS || (uint64_t)halvings > MOST_HALVINGS ||
        (uint64_t)in_last >> halvings) {
        return;
    }
    line->count = (int)count;
    line->halvings = (int)halvings;
    line->in_last = in_last;
    for (size_t index = 0; index < count; index++) {
        const json_t *entry = json_array_get(points, index);
        line->points[index] = (point){restore_float(entry, 3), metric_sums_restore(entry)};
    }
}
