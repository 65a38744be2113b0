#include "train/targets.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/types.h"

/* Of the drawn samples, laid end to end. */
static int64_t drawn_elements(const onr_tensor *samples, const draw *chosen)
{
    return samples->count / chosen->total * chosen->count;
}

static int64_t sample_of(const onr_tensor *samples, const draw *chosen, int64_t element)
{
    return drawn_sample(chosen, element / (samples->count / chosen->total));
}

/* Doubles hold every ignore index exactly, and keep a huge uint64 from looking negative. */
static double drawn_real(const onr_tensor *samples, const draw *chosen, int64_t element)
{
    int64_t width = samples->count / chosen->total;
    return tensor_real(samples, sample_of(samples, chosen, element) * width + element % width);
}

label_survey labels_survey(const onr_tensor *labels, const draw *chosen, int64_t ignore_index)
{
    label_survey found = {.highest = -1};
    for (int64_t i = 0, count = drawn_elements(labels, chosen); i < count; i++) {
        double label = drawn_real(labels, chosen, i);
        if (label == (double)ignore_index) {
            found.ignored++;
        } else {
            found.highest = label < 0 ? INFINITY : fmax(found.highest, label);
        }
    }
    return found;
}

onr_status labels_check(const onr_tensor *labels, const draw *chosen, int64_t ignore_index,
                        int64_t classes)
{
    for (int64_t i = 0, count = drawn_elements(labels, chosen); i < count; i++) {
        double label = drawn_real(labels, chosen, i);
        if (label != (double)ignore_index && (label < 0 || label >= (double)classes)) {
            return fail(ONR_ERROR_INPUT,
                        "sample %" PRId64 " has the label %.0f, which is out of range: the model "
                        "has %" PRId64 " classes, 0 to %" PRId64,
                        sample_of(labels, chosen, i), label, classes, classes - 1);
        }
    }
    return ONR_OK;
}

onr_status probabilities_check(const onr_tensor *probabilities, const draw *chosen)
{
    for (int64_t i = 0, count = drawn_elements(probabilities, chosen); i < count; i++) {
        double real = drawn_real(probabilities, chosen, i);
        if (isnan(real) || real < 0 || real > 1) {
            return fail(ONR_ERROR_INPUT,
                        "sample %" PRId64 " has the target %g, which is out of range: this loss "
                        "takes probabilities from 0 to 1%s",
                        sample_of(probabilities, chosen, i), real,
                        onr_type_is_floating(probabilities->type) && real == floor(real)
                            ? ", and class numbers must be of an integer type"
                            : "");
        }
    }
    return ONR_OK;
}

static void gather_labels(const onr_tensor *labels, const draw *chosen, int64_t ignore_index,
                          onr_tensor *batch)
{
    for (int64_t i = 0; i < batch->count; i++) {
        double label = drawn_real(labels, chosen, i);
        label = label == (double)ignore_index ? -1 : label;
        char *target = (char *)batch->data + (size_t)i * onr_type_size(batch->type);
        store_reals(batch->type, target, 1, 1, &label);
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
