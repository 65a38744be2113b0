/* Reports on the plans that a run went through. */
#ifndef RUNTIME_DESCRIBE_H
#define RUNTIME_DESCRIBE_H

#include "runtime/execute/binding.h"

/* The strings belong to the model and the kernels. */
onr_plan_step describe_step(const binding *b, size_t index);

void describe_path(text *out, binding *const *path, size_t count, onr_description what);

#endif
