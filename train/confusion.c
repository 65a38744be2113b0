#include "train/confusion.h"

#include <math.h>
#include <string.h>

#include "base/tensor/types.h"

enum {
    MOST_MATRIX_CLASSES = 1024
};

/* The rows of the counts, which have a column for each class. */
enum {
    ROW_HITS,
    ROW_MENTIONS, /* As a label, and as a prediction. */
    ROW_MATRIX    /* The first of its rows. */
};

static int64_t matrix_side(const confusion *tally)
{
    return tally->classes <= MOST_MATRIX_CLASSES ? tally->classes : 0;
}

static double *row_of(const confusion *tally, int64_t row)
{
    return (double *)tally->counts->data + row * tally->classes;
}

static onr_status begin(confusion *tally, int64_t classes)
{
    const int64_t sizes[] = {ROW_MATRIX + matrix_side(&(confusion){.classes = classes}), classes};
    const onr_status status = tensor_recycle(ONR_TYPE_FLOAT64, 2, sizes, &tally->counts);
    if (status == ONR_OK) {
        memset(tally->counts->data, 0, tensor_bytes(tally->counts));
        tally->classes = classes;
    }
    return status;
}

onr_status confusion_add(confusion *tally, int64_t classes, const onr_tensor *outcomes)
{
    const onr_status status = tally->classes == 0 ? begin(tally, classes) : ONR_OK;
    const int64_t count = outcomes ? outcomes->count / 2 : 0;
    for (int64_t i = 0; status == ONR_OK && i < count; i++) {
        const int64_t label = (int64_t)tensor_double(outcomes, i);
        const int64_t predicted = (int64_t)tensor_double(outcomes, count + i);
        if (label >= 0) {
            row_of(tally, ROW_HITS)[label] += label == predicted;
            row_of(tally, ROW_MENTIONS)[label]++;
            row_of(tally, ROW_MENTIONS)[predicted]++;
        }
        if (label >= 0 && matrix_side(tally) > 0) {
            row_of(tally, ROW_MATRIX + label)[predicted]++;
        }
    }
    return status;
}

double confusion_f1(const confusion *tally, bool is_binary)
{
    double sum = 0;
    int64_t present = 0;
    for (int64_t i = is_binary; i < tally->classes; i++) {
        const double mentions = row_of(tally, ROW_MENTIONS)[i];
        sum += mentions > 0 ? 2 * row_of(tally, ROW_HITS)[i] / mentions : 0;
        present += mentions > 0;
    }
    return present > 0 ? sum / (double)present : NAN;
}

onr_status confusion_export(const confusion *tally, onr_tensor **matrix)
{
    const int64_t side = matrix_side(tally);
    const onr_status status = tensor_allocate(ONR_TYPE_INT64, 2, (int64_t[]){side, side}, matrix);
    if (status == ONR_OK && side > 0) {
        store_doubles(ONR_TYPE_INT64, (*matrix)->data, 1, side * side, row_of(tally, ROW_MATRIX));
    }
    return status;
}
