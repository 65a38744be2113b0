#include "cli/output/ranking.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/elements.h"
#include "cli/output/display.h"

typedef struct candidate {
    int64_t index;
    double score;
    double probability;
} candidate;

/* Walks over the rows, and sorts each into `best`. */
typedef struct ranker {
    const onr_tensor *scores;
    int64_t classes;
    int64_t rows;
    int64_t shown;
    double *row;
    candidate *best;
    bool is_logits; /* The row isn't probabilities, so those of `best` are its softmax. */
} ranker;

int64_t count_classes(const onr_tensor *scores)
{
    for (int axis = onr_tensor_rank(scores) - 1; axis >= 0; axis--) {
        if (onr_tensor_shape(scores)[axis] != 1) {
            return onr_tensor_shape(scores)[axis];
        }
    }
    return 1;
}

static ranker start_ranking(const onr_tensor *scores, int64_t top)
{
    int64_t classes = count_classes(scores);
    return (ranker){
        .scores = scores,
        .classes = classes,
        .rows = onr_tensor_count(scores) / classes,
        .shown = top < classes ? top : classes,
        .row = scratch_allocate(classes, sizeof(double)),
        .best = scratch_allocate(classes, sizeof(candidate)),
    };
}

/* NaN comes last, and ties go to the lower index. */
static int compare_candidates(const void *first, const void *second)
{
    const candidate *a = first;
    const candidate *b = second;
    int by_nan = (isnan(a->score) != 0) - (isnan(b->score) != 0);
    int by_score = by_nan ? by_nan : (a->score < b->score) - (a->score > b->score);
    return by_score ? by_score : (a->index > b->index) - (a->index < b->index);
}

static bool are_probabilities(const double *scores, int64_t count)
{
    double sum = 0;
    for (int64_t index = 0; index < count; index++) {
        if (scores[index] < 0) {
            return false;
        }
        sum += scores[index];
    }
    /* Loose enough for bfloat16. */
    return fabs(sum - 1) < 0.01;
}

static void rank_row(ranker *ranks, int64_t row)
{
    read_doubles(ranks->scores, row * ranks->classes, ranks->classes, ranks->row);
    for (int64_t index = 0; index < ranks->classes; index++) {
        ranks->best[index] = (candidate){index, ranks->row[index], ranks->row[index]};
    }
    qsort(ranks->best, ranks->classes, sizeof *ranks->best, compare_candidates);
    ranks->is_logits = !are_probabilities(ranks->row, ranks->classes);
    double total = 0;
    for (int64_t index = 0; ranks->is_logits && index < ranks->classes; index++) {
        total += exp(ranks->row[index] - ranks->best[0].score);
    }
    for (int64_t place = 0; ranks->is_logits && place < ranks->shown; place++) {
        ranks->best[place].probability =
            exp(ranks->best[place].score - ranks->best[0].score) / total;
    }
}

void print_ranking(const onr_tensor *scores, int64_t top, const text_list *labels)
{
    ranker ranks = start_ranking(scores, top);
    text_table table = {.alignments = "rrlrr"};
    for (int64_t row = 0; row < ranks.rows; row++) {
        rank_row(&ranks, row);
        if (row == 0) {
            table_add_row(&table, ranks.rows > 1 ? "row" : "", "class",
                          labels->count ? "label" : "", "score",
                          ranks.is_logits ? "softmax" : "probability");
        }
        for (const candidate *item = ranks.best; item < ranks.best + ranks.shown; item++) {
            bool shows_row = ranks.rows > 1 && item == ranks.best;
            table_add_row(
                &table, shows_row ? text_format("%" PRId64, row) : "",
                text_format("%" PRId64, item->index),
                labels->count ? labels->items[item->index] : "",
                element_text(scores, row * ranks.classes + item->index, 4),
                isnan(item->probability) ? "-" : text_format("%.1f%%", 100 * item->probability));
        }
    }
    table_print(&table, "  ");
}

json_t *report_ranking(const onr_tensor *scores, int64_t top, const text_list *labels)
{
    ranker ranks = start_ranking(scores, top);
    json_t *rows = json_array();
    for (int64_t row = 0; row < ranks.rows; row++) {
        rank_row(&ranks, row);
        json_t *places = json_array();
        for (const candidate *item = ranks.best; item < ranks.best + ranks.shown; item++) {
            json_t *label = labels->count ? report_text(labels->items[item->index]) : json_null();
            json_array_append_new(places,
                                  json_pack("{sI so so so}", "class", (json_int_t)item->index,
                                            "label", label, "score", report_float(item->score),
                                            "probability", report_float(item->probability)));
        }
        json_array_append_new(rows, places);
    }
    return rows;
}

const char *ranking_text(const onr_tensor *scores, int64_t top, const text_list *labels)
{
    ranker ranks = start_ranking(scores, top);
    rank_row(&ranks, 0);
    text_list places = {0};
    for (const candidate *item = ranks.best; item < ranks.best + ranks.shown; item++) {
        const char *name =
            labels->count ? labels->items[item->index] : text_format("class %" PRId64, item->index);
        text_list_add(&places, text_format("%s (%.1f%%)", name, 100 * item->probability));
    }
    return text_list_join(&places, "; ");
}
