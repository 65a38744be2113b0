/* The tiny real exports of tests/models/exports, through the public API. */
#ifndef TESTS_API_EXPORTS_H
#define TESTS_API_EXPORTS_H

#include "onnxrun.h"
#include "tests/harness.h"

/* From the root of the sources, where the tests are run. Static storage. */
const char *export_path(const char *name, const char *file);

onr_model *load_export(const char *name, int threads);
onr_context *open_context(const onr_model *model);

/* Sets the inputs from the export's first data set. */
void set_stored_inputs(onr_context *context, const onr_model *model, const char *name);

/* Sets the token ids and the mask of a text model. */
onr_status set_tokens(onr_context *context, int64_t batch, int64_t length);

bool have_same_bits(const onr_tensor *a, const onr_tensor *b);

#endif
