/* Adding a custom operator, and what its functions call. */
#include "api/arguments.h"
#include "engine/options.h"
#include "graph/ops/host/custom.h"

onr_status onr_options_add_operator(onr_options *options, const onr_custom_operator *definition)
{
    return options && definition ? custom_operators_add(&options->custom, definition)
                                 : fail_for_null_argument();
}

onr_status onr_custom_set_output(const onr_custom_call *call, size_t index, onr_type type, int rank,
                                 const int64_t *sizes)
{
    return call ? custom_set_output(call, index, type, rank, sizes) : fail_for_null_argument();
}

const char *onr_custom_attribute_name(const onr_custom_call *call, size_t index)
{
    return call ? custom_attribute_name(call, index) : NULL;
}

const onr_tensor *onr_custom_attribute(const onr_custom_call *call, const char *name)
{
    return call && name ? custom_attribute(call, name) : NULL;
}
