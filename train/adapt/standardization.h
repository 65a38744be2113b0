/* Standardizing a table's columns inside the model, with a Scaler. Its numbers are attributes, so
 * nothing takes them for weights. */
#ifndef TRAIN_ADAPT_STANDARDIZATION_H
#define TRAIN_ADAPT_STANDARDIZATION_H

#include "onnx/write/editor.h"
#include "train/adapt/adaptation.h"

/* As onr_adaptation_standardize(). */
onr_status adaptation_standardize(onr_adaptation *adaptation, const onr_dataset *data,
                                  const char *name);

/* It must come after all else that reads the input has been added. */
void standardization_add(model_editor *editor, const standardized_input *wanted);

#endif
