/* Makes up a model's inputs. Their names give a first guess at the sizes, and the graph corrects
 * it: the model is traced, the guard on which that fails is solved, and it is traced again. */
#ifndef DIAGNOSE_INPUTS_SEARCH_H
#define DIAGNOSE_INPUTS_SEARCH_H

#include "onnxrun.h"

/* As onr_model_make_inputs(), but it does not check for NULL. */
onr_status make_inputs(const onr_model *model, const char *const *names, const int64_t *sizes,
                       size_t count, uint64_t seed, onr_tensor **inputs);

#endif
