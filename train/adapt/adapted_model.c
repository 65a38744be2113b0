/* Describing changes to a model, and making the model that has them. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "train/adapt/adapted_model.h"

enum {
    DEFAULT_RANK = 8,
    /* For dynamic sizes other than the batch, in the run that finds the width of the features. */
    TRIAL_SIZE = 64
};

/* ---- The description ---- */

onr_status onr_adaptation_create(onr_adaptation **adaptation)
{
    if (!adaptation) {
        return fail_for_null_argument();
    }
    *adaptation = memory_allocate(1, sizeof **adaptation);
    return *adaptation ? onr_adaptation_set_lora_rank(*adaptation, DEFAULT_RANK, DEFAULT_RANK)
                       : fail_memory();
}

void onr_adaptation_release(onr_adaptation *adaptation)
{
    if (adaptation) {
        array_free(&adaptation->patterns);
        array_free(&adaptation->metadata);
        arena_free(&adaptation->memory);
        memory_free(adaptation);
    }
}

static const char *keep(onr_adaptation *adaptation, const char *string)
{
    return arena_copy_string(&adaptation->memory, string, strlen(string));
}

onr_status onr_adaptation_set_head(onr_adaptation *adaptation, int64_t classes,
                                   const char *features, onr_pooling pooling)
{
    if (!adaptation) {
        return fail_for_null_argument();
    }
    if (classes < 1) {
        return fail(ONR_ERROR_ARGUMENT, "a head needs 1 or more classes, not %" PRId64, classes);
    }
    if ((unsigned)pooling > ONR_POOLING_NONE) {
        return fail(ONR_ERROR_ARGUMENT, "unknown pooling %d", (int)pooling);
    }
    const char *kept = features ? keep(adaptation, features) : NULL;
    if (features && !kept) {
        return fail_memory();
    }
    adaptation->classes = classes;
    adaptation->features = kept;
    adaptation->pooling = pooling;
    return ONR_OK;
}

onr_status onr_adaptation_add_lora(onr_adaptation *adaptation, const char *pattern)
{
    if (!adaptation || !pattern) {
        return fail_for_null_argument();
    }
    const char *kept = keep(adaptation, pattern);
    return kept && array_push(&adaptation->patterns, kept) ? ONR_OK : fail_memory();
}

onr_status onr_adaptation_set_lora_rank(onr_adaptation *adaptation, int64_t rank, double alpha)
{
    if (!adaptation) {
        return fail_for_null_argument();
    }
    if (rank < 1 || !isfinite(alpha) || alpha <= 0) {
        return fail(ONR_ERROR_ARGUMENT,
                    "LoRA's rank and alpha must be more than 0, not %" PRId64 " and %g", rank,
                    alpha);
    }
    adaptation->rank = rank;
    adaptation->alpha = alpha;
    return ONR_OK;
}

onr_status onr_adaptation_set_metadata(onr_adaptation *adaptation, const char *key,
                                       const char *string)
{
    if (!adaptation || !key || !string) {
        return fail_for_null_argument();
    }
    const onr_metadata kept = {keep(adaptation, key), keep(adaptation, string)};
    return kept.key && kept.value && array_push(&adaptation->metadata, kept) ? ONR_OK
                                                                             : fail_memory();
}

static onr_status copy_adaptation(const onr_adaptation *from, onr_adaptation **copy)
{
    onr_status status = onr_adaptation_create(copy);
    status =
        status == ONR_OK ? onr_adaptation_set_lora_rank(*copy, from->rank, from->alpha) : status;
    if (status == ONR_OK && from->classes > 0) {
        status = onr_adaptation_set_head(*copy, from->classes, from->features, from->pooling);
    }
    for (size_t i = 0; status == ONR_OK && i < from->patterns.count; i++) {
        status = onr_adaptation_add_lora(*copy, from->patterns.items[i]);
    }
    for (size_t i = 0; status == ONR_OK && i < from->metadata.count; i++) {
        status = onr_adaptation_set_metadata(*copy, from->metadata.items[i].key,
                                             from->metadata.items[i].value);
    }
    return status;
}

/* ---- Measuring what a head sits on ---- */

static onr_status feed_zeros(onr_context *context, const onr_port *input)
{
    int64_t sizes[MAX_RANK];
    for (int axis = 0; axis < input->rank; axis++) {
        const int64_t assumed = axis == 0 ? 1 : TRIAL_SIZE;
        sizes[axis] = input->sizes[axis] < 0 ? assumed : input->sizes[axis];
    }
    onr_tensor *zeros = NULL;
    onr_status status = onr_tensor_create(input->type, input->rank, sizes, &zeros);
    status = status == ONR_OK ? onr_context_set_input(context, input->name, zeros) : status;
    onr_tensor_release(zeros);
    return status;
}

static onr_status run_on_zeros(const onr_model *trial, head_site *site)
{
    onr_context *context = NULL;
    onr_status status = onr_context_create(trial, &context);
    for (size_t i = 0; status == ONR_OK && i < trial->summary->input_count; i++) {
        const onr_port *input = &trial->summary->inputs[i];
        status = input->has_default ? ONR_OK : feed_zeros(context, input);
    }
    status = status == ONR_OK ? onr_context_select_outputs(context, &site->tensor, 1) : status;
    status = status == ONR_OK ? onr_context_run(context) : status;
    if (status == ONR_OK) {
        const onr_tensor *features = onr_context_output(context, 0);
        site->type = features->type;
        site->rank = features->rank;
        memcpy(site->shape, features->shape, sizeof site->shape);
    }
    onr_context_release(context);
    return status;
}

/* A twin of the base runs, so that the packed weights go when it does. */
static onr_status measure_site(const onr_model *base, head_site *site)
{
    onnx_model *source = NULL;
    onr_model *trial = NULL;
    onr_status status = onnx_model_with_weights(base->source, NULL, &source);
    status = status == ONR_OK ? model_create_like(base, source, &trial) : status;
    status = status == ONR_OK ? run_on_zeros(trial, site) : status;
    onr_model_release(trial);
    return status == ONR_OK
               ? ONR_OK
               : fail_within(status, "cannot find the width of \"%s\" by a run on zeros",
                             site->tensor);
}

/* ---- The model ---- */

void model_origin_free(model_origin *made)
{
    if (made) {
        onr_model_release(made->base);
        onr_adaptation_release(made->changes);
        memory_free(made);
    }
}

/* After a failure of this or the next, *made must still be freed. The site is not measured yet. */
static onr_status model_origin_create(const onr_model *base, const onr_adaptation *changes,
                                      model_origin **made)
{
    *made = NULL;
    if (base->origin) {
        return fail(ONR_ERROR_ARGUMENT,
                    "the model is adapted already; save it and load that, to adapt it again");
    }
    *made = memory_allocate(1, sizeof **made);
    if (!*made) {
        return fail_memory();
    }
    (*made)->base = model_retain(base);
    const onr_status status = copy_adaptation(changes, &(*made)->changes);
    return status == ONR_OK && changes->classes > 0
               ? head_find_site(base->source, (*made)->changes, &(*made)->site)
               : status;
}

static onr_status model_origin_with_separation(const model_origin *from, model_origin **made)
{
    const onr_status status = model_origin_create(from->base, from->changes, made);
    if (status == ONR_OK) {
        const char *own_name = (*made)->site.tensor;
        (*made)->site = from->site;
        (*made)->site.tensor = own_name;
        (*made)->separates = true;
    }
    return status;
}

onr_status model_origin_apply(const model_origin *made, bool leaves_out_mergeable,
                              onnx_model **adapted)
{
    onr_status status = onnx_model_adapt(made->base->source, made->changes, &made->site,
                                         made->base->seed, leaves_out_mergeable, adapted);
    onnx_model *separated = NULL;
    if (status == ONR_OK && made->separates) {
        status = onnx_model_separate_weights(*adapted, &separated);
    }
    if (status != ONR_OK || separated) {
        onnx_model_free(*adapted);
        *adapted = separated;
    }
    return status;
}

onr_status model_separate_weights(const onr_model *model, onr_model **separated)
{
    *separated = NULL;
    onnx_model *source = NULL;
    onr_status status = onnx_model_separate_weights(model->source, &source);
    if (!source) {
        *separated = status == ONR_OK ? model_retain(model) : NULL;
        return status;
    }
    status = model_create_like(model, source, separated);
    if (status == ONR_OK && model->origin) {
        status = model_origin_with_separation(model->origin, &(*separated)->origin);
    }
    if (status != ONR_OK) {
        onr_model_release(*separated);
        *separated = NULL;
    }
    return status;
}

onr_status onr_model_adapt(const onr_model *base, const onr_adaptation *adaptation,
                           onr_model **model)
{
    if (model) {
        *model = NULL;
    }
    if (!base || !adaptation || !model) {
        return fail_for_null_argument();
    }
    model_origin *made = NULL;
    onnx_model *source = NULL;
    onr_status status = model_origin_create(base, adaptation, &made);
    if (status == ONR_OK && adaptation->classes > 0) {
        status = measure_site(base, &made->site);
    }
    status = status == ONR_OK ? model_origin_apply(made, false, &source) : status;
    status = status == ONR_OK ? model_create_like(base, source, model) : status;
    if (status == ONR_OK) {
        (*model)->origin = made;
    } else {
        model_origin_free(made);
    }
    return status;
}
