/* Adds the Snake activation, y = x + sin(a x)^2 / a, as an operator with derivatives, and checks
 * them. A model that is loaded with these options can use it too.
 *
 *     cc custom_operator.c -o custom_operator $(pkg-config --cflags --libs onnxrun) -lm
 */
#include <onnxrun.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The operator takes float64 as well as float32, because the gradient check computes in it. */
static double get(const onr_tensor *tensor, int64_t index)
{
    const void *data = onr_tensor_data(tensor);
    return onr_tensor_type(tensor) == ONR_TYPE_FLOAT64 ? ((const double *)data)[index]
                                                       : ((const float *)data)[index];
}

static void set(onr_tensor *tensor, int64_t index, double number)
{
    if (onr_tensor_type(tensor) == ONR_TYPE_FLOAT64) {
        ((double *)onr_tensor_mutable_data(tensor))[index] = number;
    } else {
        ((float *)onr_tensor_mutable_data(tensor))[index] = (float)number;
    }
}

static double frequency(const onr_custom_call *call)
{
    const onr_tensor *alpha = onr_custom_attribute(call, "alpha");
    return alpha ? get(alpha, 0) : 1;
}

/* A model decides what the node is given, so this checks all that the other functions rely on. */
static onr_status snake_shape(void *argument, const onr_custom_call *call)
{
    (void)argument;
    const onr_tensor *x = call->input_count == 1 ? call->inputs[0] : NULL;
    const onr_type type = onr_tensor_type(x);
    if (type != ONR_TYPE_FLOAT32 && type != ONR_TYPE_FLOAT64) {
        return onr_set_error(ONR_ERROR_INPUT, "it takes one input, of float32 or float64");
    }
    const onr_tensor *alpha = onr_custom_attribute(call, "alpha");
    if (alpha && (onr_tensor_type(alpha) != ONR_TYPE_FLOAT32 || onr_tensor_count(alpha) != 1)) {
        return onr_set_error(ONR_ERROR_FORMAT, "alpha must be a float");
    }
    return onr_custom_set_output(call, 0, type, onr_tensor_rank(x), onr_tensor_shape(x));
}

static onr_status snake_compute(void *argument, const onr_custom_call *call)
{
    (void)argument;
    const double a = frequency(call);
    for (int64_t i = 0; i < onr_tensor_count(call->inputs[0]); i++) {
        const double x = get(call->inputs[0], i);
        set(call->outputs[0], i, x + sin(a * x) * sin(a * x) / a);
    }
    return ONR_OK;
}

/* Each output depends on one input, so both modes multiply by dy/dx. */
static void multiply_by_derivative(const onr_custom_call *call, const onr_tensor *from,
                                   onr_tensor *to)
{
    const double a = frequency(call);
    for (int64_t i = 0; i < onr_tensor_count(from); i++) {
        set(to, i, get(from, i) * (1 + sin(2 * a * get(call->inputs[0], i))));
    }
}

static onr_status snake_vjp(void *argument, const onr_custom_call *call)
{
    (void)argument;
    multiply_by_derivative(call, call->output_derivatives[0], call->input_derivatives[0]);
    return ONR_OK;
}

static onr_status snake_jvp(void *argument, const onr_custom_call *call)
{
    (void)argument;
    multiply_by_derivative(call, call->input_derivatives[0], call->output_derivatives[0]);
    return ONR_OK;
}

static void check(onr_status status)
{
    if (status != ONR_OK) {
        fprintf(stderr, "custom_operator: %s\n", onr_last_error());
        exit(1);
    }
}

static onr_options *options_with_snake(void)
{
    onr_custom_operator snake;
    memset(&snake, 0, sizeof snake);
    snake.domain = "com.example";
    snake.name = "Snake";
    snake.shape = snake_shape;
    snake.compute = snake_compute;
    snake.vjp = snake_vjp;
    snake.jvp = snake_jvp;
    onr_options *options = NULL;
    check(onr_options_create(&options));
    check(onr_options_add_operator(options, &snake));
    return options;
}

static void show(const char *label, const onr_lazy *expression)
{
    onr_tensor *result = NULL;
    check(onr_lazy_evaluate(&expression, 1, &result));
    printf("%s:", label);
    for (int64_t i = 0; i < onr_tensor_count(result); i++) {
        printf(" %g", get(result, i));
    }
    printf("\n");
    onr_tensor_release(result);
}

int main(void)
{
    onr_options *options = options_with_snake();
    onr_graph *graph = NULL;
    check(onr_graph_create(options, 21, &graph));
    onr_options_release(options);

    const float point[] = {-1, 0.5F, 2};
    const int64_t shape[] = {3};
    onr_tensor *tensor = NULL;
    check(onr_tensor_borrow(ONR_TYPE_FLOAT32, 1, shape, point, &tensor));
    const onr_lazy *x = onr_lazy_variable(graph, "x", tensor);
    onr_tensor_release(tensor);

    const onr_lazy *y = onr_lazy_apply(graph, "com.example::Snake", &x, 1, "alpha=1.5");
    const onr_lazy *gradient = NULL;
    onr_lazy_gradients(y, NULL, &x, 1, &gradient);
    show("y", y);
    show("gradient", gradient);

    const onr_gradient_report *report = NULL;
    check(onr_lazy_check_gradients(y, &x, 1, ONR_CHECK_FULL, &report));
    bool passed = report->passed;
    printf("gradient check: %s\n", passed ? "passed" : "failed");
    onr_graph_release(graph);
    return passed ? 0 : 1;
}
