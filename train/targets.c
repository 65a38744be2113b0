#include "train/targets.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/types.h"

/* The elements of the drawn samples, a piece of one sample at a time. Doubles hold every ignore
 * index exactly, and keep a huge uint64 from looking negative. */
typedef struct reader {
    const onr_tensor *samples;
    const draw *chosen;
    int64_t position; /* Of this piece, with the drawn samples laid end to end. */
    int64_t sample;
    int64_t count;
    double reals[CHUNK_ELEMENTS];
} reader;

static bool read_piece(reader *r)
{
    int64_t width = r->samples->count / r->samples->shape[0];
    r->position += r->count;
    if (r->position == width * r->chosen->count) {
        return false;
    }
    int64_t offset = r->position % width;
    r->sample = drawn_sample(r->chosen, r->position / width);
    r->count = smaller(CHUNK_ELEMENTS, width - offset);
    offset += r->chosen->takes_next_labels;
    r->reals[r->count - 1] = NAN;
    load_reals(r->samples->type, element_address(r->samples, r->sample * width + offset), 1,
               smaller(r->count, width - offset), r->reals);
    return true;
}

/* Labels are integers, so NaN is free to stand for what follows the last. */
static bool is_ignored(double label, int64_t ignore_index)
{
    return isnan(label) || label == (double)ignore_index;
}

label_survey labels_survey(const onr_tensor *labels, const draw *chosen, int64_t ignore_index)
{
    label_survey found = {.highest = -1};
    for (reader r = {.samples = labels, .chosen = chosen}; read_piece(&r);) {
        for (int64_t i = 0; i < r.count; i++) {
            if (is_ignored(r.reals[i], ignore_index)) {
                found.ignored++;
            } else {
                found.highest = r.reals[i] < 0 ? INFINITY : fmax(found.highest, r.reals[i]);
            }
        }
    }
    return found;
}

onr_status labels_check(const onr_tensor *labels, const draw *chosen, int64_t ignore_index,
                        int64_t classes)
{
    for (reader r = {.samples = labels, .chosen = chosen}; read_piece(&r);) {
        for (int64_t i = 0; i < r.count; i++) {
            double label = r.reals[i];
            if (!is_ignored(label, ignore_index) && (label < 0 || label >= (double)classes)) {
                return fail(ONR_ERROR_INPUT,
                            "sample %" PRId64 " has the label %.0f, which is out of range: the "
                            "model has %" PRId64 " classes, 0 to %" PRId64,
                            r.sample, label, classes, classes - 1);
            }
        }
    }
    return ONR_OK;
}

onr_status probabilities_check(const onr_tensor *probabilities, const draw *chosen)
{
    for (reader r = {.samples = probabilities, .chosen = chosen}; read_piece(&r);) {
        for (int64_t i = 0; i < r.count; i++) {
            double real = r.reals[i];
            if (isnan(real) || real < 0 || real > 1) {
                bool may_be_class =
                    onr_type_is_floating(probabilities->type) && real == floor(real);
                return fail(ONR_ERROR_INPUT,
                            "sample %" PRId64 " has the target %g, which is out of range: this "
                            "loss takes probabilities from 0 to 1%s",
                            r.sample, real,
                            may_be_class ? ", and class numbers must be of an integer type" : "");
            }
        }
    }
    return ONR_OK;
}

static void gather_labels(const onr_tensor *labels, const draw *chosen, int64_t ignore_index,
                          onr_tensor *batch)
{
    for (reader r = {.samples = labels, .chosen = chosen}; read_piece(&r);) {
        for (int64_t i = 0; i < r.count; i++) {
            r.reals[i] = is_ignored(r.reals[i], ignore_index) ? -1 : r.reals[i];
        }
        store_reals(batch->type, element_address(batch, r.position), 1, r.count, r.reals);
    }
}

onr_status targets_gather(const onr_tensor *samples, const draw *chosen, target_kind kind,
                          onr_type real_type, int64_t ignore_index, onr_tensor **batch)
{
    int64_t sizes[MAX_RANK];
    memcpy(sizes, samples->shape, sizeof sizes);
    sizes[0] = chosen->count;
    onr_type type = kind == TARGET_AS_GIVEN ? samples->type : real_type;
    onr_status status = tensor_recycle(type, samples->rank, sizes, batch);
    if (status == ONR_OK && kind == TARGET_LABELS) {
        gather_labels(samples, chosen, ignore_index, *batch);
    } else if (status == ONR_OK) {
        gather_samples(samples, chosen, 1, *batch);
    }
    return status;
}
