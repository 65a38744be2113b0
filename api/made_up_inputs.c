/* Making up a model's inputs. */
#include "api/arguments.h"
#include "diagnose/inputs/search.h"

onr_status onr_model_make_inputs(const onr_model *model, const char *const *names,
                                 const int64_t *sizes, size_t count, uint64_t seed,
                                 onr_tensor **inputs)
{
    bool has_null = !model || (!inputs && onr_model_input_count(model) > 0) ||
                    (count > 0 && (!names || !sizes));
    for (size_t i = 0; !has_null && i < count; i++) {
        has_null = !names[i];
    }
    return has_null ? fail_for_null_argument()
                    : make_inputs(model, names, sizes, count, seed, inputs);
}
