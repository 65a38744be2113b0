/* Differentiates f(x) = sum(x * sin(x)) in both modes, and checks the results.
 *
 *     cc autodiff.c -o autodiff $(pkg-config --cflags --libs onnxrun)
 */
#include <onnxrun.h>

#include <stdio.h>
#include <stdlib.h>

static void check(onr_status status)
{
    if (status != ONR_OK) {
        fprintf(stderr, "autodiff: %s\n", onr_last_error());
        exit(1);
    }
}

static const onr_lazy *vector(onr_graph *graph, const char *name, const float elements[3])
{
    const int64_t shape[] = {3};
    onr_tensor *tensor = NULL;
    check(onr_tensor_borrow(ONR_TYPE_FLOAT32, 1, shape, elements, &tensor));
    const onr_lazy *variable = onr_lazy_variable(graph, name, tensor);
    onr_tensor_release(tensor);
    return variable;
}

/* Nothing is computed until here, and an error in building shows here too. */
static void show(const char *label, const onr_lazy *expression)
{
    onr_tensor *result = NULL;
    check(onr_lazy_evaluate(&expression, 1, &result));
    const float *elements = (const float *)onr_tensor_data(result);
    printf("%s:", label);
    for (int64_t i = 0; i < onr_tensor_count(result); i++) {
        printf(" %g", elements[i]);
    }
    printf("\n");
    onr_tensor_release(result);
}

int main(void)
{
    const float point[] = {0.5F, 1, 2};
    const float direction[] = {1, -1, 2};
    onr_graph *graph = NULL;
    check(onr_graph_create(NULL, 21, &graph));
    const onr_lazy *x = vector(graph, "x", point);
    const onr_lazy *v = vector(graph, "v", direction);

    const onr_lazy *factors[] = {x, onr_lazy_apply(graph, "Sin", &x, 1, NULL)};
    const onr_lazy *terms = onr_lazy_apply(graph, "Mul", factors, 2, NULL);
    const onr_lazy *f = onr_lazy_apply(graph, "ReduceSum", &terms, 1, "keepdims=0");
    const onr_lazy *gradient = NULL;
    onr_lazy_gradients(f, NULL, &x, 1, &gradient);

    show("f", f);
    show("gradient", gradient);
    show("derivative along v", onr_lazy_jvp(f, &x, &v, 1));
    show("Hessian times v", onr_lazy_jvp(gradient, &x, &v, 1));

    const onr_gradient_report *report = NULL;
    check(onr_lazy_check_gradients(f, &x, 1, ONR_CHECK_FULL, &report));
    bool passed = report->passed;
    printf("gradient check: %s\n", passed ? "passed" : "failed");
    onr_graph_release(graph);
    return passed ? 0 : 1;
}
