/* LoRA adapters as Hugging Face's PEFT keeps them: a folder with adapter_config.json and
 * adapter_model.safetensors, whose tensors are named after the source model's modules. */
#ifndef TRAIN_ADAPT_PEFT_H
#define TRAIN_ADAPT_PEFT_H

#include "train/adapt/adapted_model.h"
#include "train/adapt/lora.h"

#define PEFT_CONFIG "adapter_config.json"
#define PEFT_TENSORS "adapter_model.safetensors"
#define PEFT_PREFIX "base_model.model."

/* Whether it is a folder, ends in a slash, or names PEFT's tensors. To be read, those must have
 * their settings beside them, or else they may be a file of onnxrun's. */
bool names_peft_folder(const char *path, bool is_read);

/* As model_load_adapters() and model_save_adapters(), for such a path. */
onr_status peft_load(const onr_model *base, const char *path, onr_model **model);
onr_status peft_save(const onr_model *model, const onr_tensor *const *tensors, const char *path);

/* ---- For those two ---- */

/* A file of that folder. The text is the editor's. */
const char *peft_file(model_editor *editor, const char *path, const char *name);

/* The index of the model's added weight with this stem and suffix. If there is none it fails the
 * editor, and gives 0. */
size_t peft_find_factor(model_editor *editor, const onr_model *model, const char *stem,
                        const char *suffix);

#endif
