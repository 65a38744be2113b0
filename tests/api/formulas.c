#include "tests/api/formulas.h"

#include "base/tensor/tensor.h"

onr_graph *formula_graph(void)
{
    onr_options *options = NULL;
    onr_graph *owner = NULL;
    REQUIRE_OK(onr_options_create(&options));
    REQUIRE_OK(onr_options_set_threads(options, 1));
    REQUIRE_OK(onr_graph_create(options, 21, &owner));
    onr_options_release(options);
    return owner;
}

const onr_lazy *formula_variable(onr_graph *owner, const char *name, onr_type type,
                                 const char *sizes, const double *elements)
{
    const onr_lazy *variable = onr_lazy_variable(owner, name, NULL);
    formula_assign(variable, type, sizes, elements);
    return variable;
}

void formula_assign(const onr_lazy *variable, onr_type type, const char *sizes,
                    const double *elements)
{
    onr_tensor *tensor = tensor_of(type, sizes, elements);
    REQUIRE_OK(onr_lazy_assign(variable, tensor));
    onr_tensor_release(tensor);
}

const onr_lazy *formula_gradient(const onr_lazy *y, const onr_lazy *cotangent, const onr_lazy *x)
{
    const onr_lazy *gradient = NULL;
    onr_lazy_gradients(y, cotangent, &x, 1, &gradient);
    return gradient;
}

onr_status formula_run(const onr_lazy *x)
{
    onr_tensor *result = NULL;
    onr_status status = onr_lazy_evaluate(&x, 1, &result);
    onr_tensor_release(result);
    return status;
}

void formula_check(test_place place, const onr_lazy *x, const double *expected, size_t count)
{
    onr_tensor *result = NULL;
    if (test_check_ok(place, "evaluation", onr_lazy_evaluate(&x, 1, &result)) &&
        test_check_equal(place, "the count of elements", result->count, (int64_t)count)) {
        for (int64_t i = 0; i < result->count; i++) {
            test_check_near(place, "an element", tensor_double(result, i), expected[i], 1e-5);
        }
    }
    onr_tensor_release(result);
}
