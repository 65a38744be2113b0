#include "tests/engine/custom/operators.h"

#include "base/tensor/tensor.h"
#include "base/tensor/types.h"

static void put(onr_tensor *tensor, int64_t index, double number)
{
    char *elements = onr_tensor_mutable_data(tensor);
    store_doubles(tensor->type, elements + (size_t)index * onr_type_size(tensor->type), 1, 1,
                  &number);
}

/* ---- Pair ---- */

static const onr_tensor *second_input(const onr_custom_call *call)
{
    return call->input_count > 1 ? call->inputs[1] : NULL;
}

static double factor_k(const onr_custom_call *call)
{
    const onr_tensor *k = onr_custom_attribute(call, "k");
    return k ? tensor_double(k, 0) : 1;
}

static double factor_at(const onr_custom_call *call, int64_t index)
{
    return factor_k(call) * (second_input(call) ? tensor_double(second_input(call), index) : 1);
}

static onr_status pair_shape(void *argument, const onr_custom_call *call)
{
    operator_state *state = argument;
    const onr_tensor *x = call->inputs[0];
    state->shape_calls++;
    if (state->refuses_double && x->type != ONR_TYPE_FLOAT32) {
        return onr_set_error(ONR_ERROR_INPUT, "only float32 will do");
    }
    const onr_status status = onr_custom_set_output(call, 0, x->type, x->rank, x->shape);
    return status == ONR_OK ? onr_custom_set_output(call, 1, x->type, 0, NULL) : status;
}

static onr_status pair_compute(void *argument, const onr_custom_call *call)
{
    operator_state *state = argument;
    state->compute_calls++;
    double sum = 0;
    for (int64_t i = 0; i < call->inputs[0]->count; i++) {
        const double x = tensor_double(call->inputs[0], i);
        put(call->outputs[0], i, factor_at(call, i) * x * x);
        sum += x;
    }
    put(call->outputs[1], 0, sum);
    return state->failure ? onr_set_error(ONR_ERROR_INPUT, state->failure) : ONR_OK;
}

static onr_status pair_vjp(void *argument, const onr_custom_call *call)
{
    operator_state *state = argument;
    state->vjp_calls++;
    const double of_sum = tensor_double(call->output_derivatives[1], 0);
    for (int64_t i = 0; i < call->inputs[0]->count; i++) {
        const double x = tensor_double(call->inputs[0], i);
        const double g = tensor_double(call->output_derivatives[0], i);
        put(call->input_derivatives[0], i,
            g * (2 + state->vjp_error) * x * factor_at(call, i) + of_sum);
        if (second_input(call)) {
            put(call->input_derivatives[1], i, g * factor_k(call) * x * x);
        }
    }
    return ONR_OK;
}

static onr_status pair_jvp(void *argument, const onr_custom_call *call)
{
    const operator_state *state = argument;
    double sum = 0;
    for (int64_t i = 0; i < call->inputs[0]->count; i++) {
        const double x = tensor_double(call->inputs[0], i);
        const double t = tensor_double(call->input_derivatives[0], i);
        const double of_s = second_input(call) ? tensor_double(call->input_derivatives[1], i) : 0;
        put(call->output_derivatives[0], i,
            t * (2 + state->jvp_error) * x * factor_at(call, i) + of_s * factor_k(call) * x * x);
        sum += t;
    }
    put(call->output_derivatives[1], 0, sum);
    return ONR_OK;
}

/* ---- The others ---- */

static onr_status stretch_shape(void *argument, const onr_custom_call *call)
{
    (void)argument;
    const int64_t count = call->inputs[0]->count;
    return count > 100
               ? onr_set_error(ONR_ERROR_INPUT, "too long")
               : onr_custom_set_output(call, 0, ONR_TYPE_FLOAT32, 1, &(int64_t){2 * count + 1});
}

static onr_status stretch_compute(void *argument, const onr_custom_call *call)
{
    (void)argument;
    for (int64_t i = 0; i < call->outputs[0]->count; i++) {
        put(call->outputs[0], i, 1);
    }
    return ONR_OK;
}

/* Counts them, and copies them if there is an output. */
static onr_status find_positives(void *argument, const onr_custom_call *call)
{
    (void)argument;
    int64_t count = 0;
    for (int64_t i = 0; i < call->inputs[0]->count; i++) {
        const double x = tensor_double(call->inputs[0], i);
        if (x > 0 && call->outputs) {
            put(call->outputs[0], count, x);
        }
        count += x > 0;
    }
    return call->outputs ? ONR_OK : onr_custom_set_output(call, 0, ONR_TYPE_FLOAT32, 1, &count);
}

static onr_status label_shape(void *argument, const onr_custom_call *call)
{
    (void)argument;
    return onr_custom_set_output(call, 0, ONR_TYPE_STRING, call->inputs[0]->rank,
                                 call->inputs[0]->shape);
}

static void print_attribute(text *out, const char *name, const onr_tensor *given)
{
    text_print(out, " %s:%s", name, onr_type_name(given->type));
    text_print_sizes(out, given->rank, given->shape);
    for (int64_t i = 0; i < given->count; i++) {
        if (given->type == ONR_TYPE_STRING) {
            text_print(out, "=%s", ((const onr_string *)given->data)[i].bytes);
        } else {
            text_print(out, "=%g", tensor_double(given, i));
        }
    }
}

static onr_status label_compute(void *argument, const onr_custom_call *call)
{
    (void)argument;
    const onr_string *words = onr_tensor_data(call->inputs[0]);
    onr_status status = ONR_OK;
    for (int64_t i = 0; status == ONR_OK && i < call->inputs[0]->count; i++) {
        text label = {0};
        text_print(&label, "%.*s %s", (int)words[i].size, words[i].bytes, call->node);
        const char *name = NULL;
        for (size_t j = 0; (name = onr_custom_attribute_name(call, j)); j++) {
            print_attribute(&label, name, onr_custom_attribute(call, name));
        }
        status = label.has_failed ? fail_memory()
                                  : onr_tensor_set_string(call->outputs[0], i, label.bytes.items,
                                                          label.bytes.count);
        text_free(&label);
    }
    return status;
}

onr_status add_operators(onr_options *options, operator_state *state)
{
    const onr_custom_operator operators[] = {
        {"test", "Pair", pair_shape, false, pair_compute, state->lacks_vjp ? NULL : pair_vjp,
         state->lacks_jvp ? NULL : pair_jvp, state},
        {"test", "Stretch", stretch_shape, .compute = stretch_compute},
        {"test", "Positives", find_positives, true, .compute = find_positives},
        {"test", "Label", label_shape, .compute = label_compute},
    };
    onr_status status = onr_options_set_threads(options, 1);
    for (size_t i = 0; status == ONR_OK && i < COUNT_OF(operators); i++) {
        status = onr_options_add_operator(options, &operators[i]);
    }
    return status;
}

onr_options *options_with_operators(operator_state *state)
{
    onr_options *options = NULL;
    REQUIRE_OK(onr_options_create(&options));
    REQUIRE_OK(add_operators(options, state));
    return options;
}
