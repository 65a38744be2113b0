/* New heads and LoRA adapters: the adaptation handle, and adapted models. */
#include "api/arguments.h"
#include "train/adapt/adapted_model.h"
#include "train/adapt/adapter_file.h"
#include "train/adapt/merge.h"
#include "train/adapt/standardization.h"

onr_status onr_adaptation_create(onr_adaptation **adaptation)
{
    return adaptation ? adaptation_create(adaptation) : fail_for_null_argument();
}

void onr_adaptation_release(onr_adaptation *adaptation)
{
    adaptation_free(adaptation);
}

onr_status onr_adaptation_set_head(onr_adaptation *adaptation, int64_t classes,
                                   const char *features, onr_pooling pooling)
{
    return adaptation ? adaptation_set_head(adaptation, classes, features, pooling)
                      : fail_for_null_argument();
}

onr_status onr_adaptation_add_lora(onr_adaptation *adaptation, const char *pattern)
{
    return adaptation && pattern ? adaptation_add_lora(adaptation, pattern)
                                 : fail_for_null_argument();
}

onr_status onr_adaptation_set_lora_rank(onr_adaptation *adaptation, int64_t rank, double alpha)
{
    return adaptation ? adaptation_set_lora_rank(adaptation, rank, alpha)
                      : fail_for_null_argument();
}

onr_status onr_adaptation_standardize(onr_adaptation *adaptation, const onr_dataset *samples,
                                      const char *input)
{
    return adaptation && samples && input ? adaptation_standardize(adaptation, samples, input)
                                          : fail_for_null_argument();
}

onr_status onr_adaptation_train_quantized(onr_adaptation *adaptation)
{
    if (!adaptation) {
        return fail_for_null_argument();
    }
    adaptation->trains_quantized = true;
    return ONR_OK;
}

onr_status onr_adaptation_set_metadata(onr_adaptation *adaptation, const char *key,
                                       const char *string)
{
    return adaptation && key && string ? adaptation_set_metadata(adaptation, key, string)
                                       : fail_for_null_argument();
}

onr_status onr_model_adapt(const onr_model *base, const onr_adaptation *adaptation,
                           onr_model **model)
{
    if (model) {
        *model = NULL;
    }
    return base && adaptation && model ? model_apply_adaptation(base, adaptation, model)
                                       : fail_for_null_argument();
}

onr_status onr_model_load_adapters(const onr_model *base, const char *path, onr_model **model)
{
    if (model) {
        *model = NULL;
    }
    return base && path && model ? model_load_adapters(base, path, model)
                                 : fail_for_null_argument();
}

onr_status onr_model_save(const onr_model *model, const char *path)
{
    return model && path ? model_save_merged(model, NULL, (onr_metadata){0}, path)
                         : fail_for_null_argument();
}
