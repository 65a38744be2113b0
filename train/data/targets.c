#include "train/data/targets.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/tensor/types.h"

static bool marks_padding(const char *name, bool has_decoder_inputs)
{
    const char *const names[] = {"attention_mask", "input_mask", "attn_mask"};
    bool is_mask = strcmp(name, "mask") == 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        is_mask |= strstr(name, names[i]) != NULL;
    }
    return is_mask &&
           (has_decoder_inputs ? strstr(name, "decoder") != NULL : strstr(name, "encoder") == NULL);
}

const onr_tensor *dataset_attention_mask(const onr_dataset *data)
{
    /* The plain "attention_mask" of an encoder with a decoder is about other tokens. */
    bool has_decoder_inputs = false;
    for (size_t i = 0; i < data->inputs.count; i++) {
        has_decoder_inputs |= strstr(data->inputs.items[i].name, "decoder") != NULL;
    }
    for (size_t i = 0; i < data->inputs.count; i++) {
        const onr_tensor *mask = data->inputs.items[i].samples;
        if (marks_padding(data->inputs.items[i].name, has_decoder_inputs) &&
            type_is_convertible(mask->type) && mask->count == data->target->count) {
            return mask;
        }
    }
    return NULL;
}

/* The elements of the chosen samples, a piece of one sample at a time. Doubles hold every ignore
 * index exactly, and keep a huge uint64 from looking negative. Labels are integers, so NaN is free
 * to stand for one that is ignored. */
typedef struct reader {
    const target_source *source;
    const sample_range *chosen;
    int64_t position; /* Of this piece, with the chosen samples laid end to end. */
    int64_t sample;
    int64_t count;
    double values[CHUNK_ELEMENTS];
} reader;

static void mark_ignored(reader *r, int64_t first, int64_t count)
{
    const onr_tensor *mask = r->source->attention_mask;
    double kept[CHUNK_ELEMENTS];
    if (mask) {
        load_doubles(mask->type, element_address(mask, first), 1, count, kept);
    }
    for (int64_t i = 0; i < count; i++) {
        if (r->values[i] == (double)r->source->ignore_index || (mask && kept[i] == 0)) {
            r->values[i] = NAN;
        }
    }
}

static bool read_piece(reader *r)
{
    const onr_tensor *samples = r->source->samples;
    const int64_t width = samples->count / samples->shape[0];
    r->position += r->count;
    if (r->position == width * r->chosen->count) {
        return false;
    }
    int64_t offset = r->position % width;
    r->sample = sample_at(r->chosen, r->position / width);
    r->count = smaller(CHUNK_ELEMENTS, width - offset);
    offset += r->source->takes_next_label;
    r->values[r->count - 1] = NAN;
    const int64_t first = r->sample * width + offset;
    const int64_t present = smaller(r->count, width - offset);
    load_doubles(samples->type, element_address(samples, first), 1, present, r->values);
    if (r->source->kind == TARGET_LABELS) {
        mark_ignored(r, first, present);
    }
    return true;
}

/* One that is out of range is reported elsewhere. */
static double weigh_label(const onr_tensor *weights, double label)
{
    return weights && label >= 0 && label < (double)weights->count
               ? tensor_double(weights, (int64_t)label)
               : 1;
}

label_summary labels_summarise(const target_source *labels, const sample_range *chosen)
{
    label_summary found = {.highest = -1};
    for (reader r = {.source = labels, .chosen = chosen}; read_piece(&r);) {
        for (int64_t i = 0; i < r.count; i++) {
            if (isnan(r.values[i])) {
                found.ignored++;
            } else {
                found.highest = r.values[i] < 0 ? INFINITY : fmax(found.highest, r.values[i]);
                found.weight += weigh_label(labels->class_weights, r.values[i]);
            }
        }
    }
    return found;
}

double targets_weigh(const target_source *targets, const sample_range *chosen)
{
    if (targets->kind == TARGET_NONE || targets->kind == TARGET_AS_GIVEN) {
        return (double)chosen->count;
    }
    const int64_t width = targets->samples->count / targets->samples->shape[0];
    return targets->kind == TARGET_LABELS ? labels_summarise(targets, chosen).weight
                                          : (double)(chosen->count * width);
}

void batch_targets_replace(batch_targets *targets, const onr_tensor *samples)
{
    const sample_range all = targets->whole;
    targets->source.samples = samples;
    targets->whole = (sample_range){.total = all.count, .count = all.count};
    targets->own = (sample_range){
        .total = all.count, .first = targets->own.first - all.first, .count = targets->own.count};
}

onr_status labels_check(const target_source *labels, const sample_range *chosen, int64_t classes)
{
    for (reader r = {.source = labels, .chosen = chosen}; read_piece(&r);) {
        for (int64_t i = 0; i < r.count; i++) {
            double label = r.values[i];
            if (label < 0 || label >= (double)classes) {
                return fail(ONR_ERROR_INPUT,
                            "sample %" PRId64 " has the label %.0f, which is out of range: the "
                            "model has %" PRId64 " classes, 0 to %" PRId64,
                            r.sample, label, classes, classes - 1);
            }
        }
    }
    return ONR_OK;
}

onr_status probabilities_check(const target_source *probabilities, const sample_range *chosen)
{
    for (reader r = {.source = probabilities, .chosen = chosen}; read_piece(&r);) {
        for (int64_t i = 0; i < r.count; i++) {
            double number = r.values[i];
            if (isnan(number) || number < 0 || number > 1) {
                bool may_be_class =
                    onr_type_is_floating(probabilities->samples->type) && number == floor(number);
                return fail(ONR_ERROR_INPUT,
                            "sample %" PRId64 " has the target %g, which is out of range: this "
                            "loss takes probabilities from 0 to 1%s",
                            r.sample, number,
                            may_be_class ? ", and class numbers must be of an integer type" : "");
            }
        }
    }
    return ONR_OK;
}

static void gather_labels(const target_source *labels, const sample_range *chosen,
                          onr_tensor *batch)
{
    for (reader r = {.source = labels, .chosen = chosen}; read_piece(&r);) {
        for (int64_t i = 0; i < r.count; i++) {
            r.values[i] = isnan(r.values[i]) ? -1 : r.values[i];
        }
        store_doubles(batch->type, element_address(batch, r.position), 1, r.count, r.values);
    }
}

onr_status targets_gather(const target_source *targets, const sample_range *chosen,
                          onr_type float_type, onr_tensor **batch)
{
    const onr_tensor *samples = targets->samples;
    int64_t sizes[MAX_RANK];
    memcpy(sizes, samples->shape, sizeof sizes);
    sizes[0] = chosen->count;
    onr_type type = targets->kind == TARGET_AS_GIVEN ? samples->type : float_type;
    onr_status status = tensor_recycle(type, samples->rank, sizes, batch);
    if (status == ONR_OK && targets->kind == TARGET_LABELS) {
        gather_labels(targets, chosen, *batch);
    } else if (status == ONR_OK) {
        gather_samples(samples, chosen, 1, *batch);
    }
    return status;
}

onr_status labels_locate(const onr_tensor *labels, onr_tensor **positions)
{
    /* Room for all of them, so that a steady step allocates nothing. */
    onr_status status = tensor_recycle(ONR_TYPE_INT64, 1, &labels->count, positions);
    int64_t count = 0;
    for (int64_t i = 0; status == ONR_OK && i < labels->count; i++) {
        ((int64_t *)(*positions)->data)[count] = i;
        count += tensor_double(labels, i) >= 0;
    }
    if (status == ONR_OK) {
        (*positions)->count = (*positions)->shape[0] = count;
    }
    return status;
}
