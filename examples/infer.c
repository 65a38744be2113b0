/* Runs a model that has one input, and prints the start of each output.
 *
 *     cc infer.c -o infer $(pkg-config --cflags --libs onnxrun)
 *     ./infer model.onnx input.npy
 */
#include <onnxrun.h>

#include <inttypes.h>
#include <stdio.h>

static onr_status print_output(const char *name, const onr_tensor *output)
{
    /* Converting lets one loop print every element type. */
    onr_tensor *doubles = NULL;
    onr_status status = onr_tensor_convert(output, ONR_TYPE_FLOAT64, &doubles);
    if (status != ONR_OK) {
        return status;
    }
    const double *values = (const double *)onr_tensor_data(doubles);
    int64_t count = onr_tensor_count(doubles);
    printf("%s (%" PRId64 " values):", name, count);
    for (int64_t index = 0; index < count && index < 10; index++) {
        printf(" %g", values[index]);
    }
    putchar('\n');
    onr_tensor_release(doubles);
    return ONR_OK;
}

static onr_status run(onr_context *context, const char *input_name, const char *input_path)
{
    onr_tensor *input = NULL;
    onr_status status = onr_tensor_load(input_path, &input);
    if (status == ONR_OK) {
        status = onr_context_set_input(context, input_name, input);
    }
    /* The context holds a reference of its own. */
    onr_tensor_release(input);

    if (status == ONR_OK) {
        status = onr_context_run(context);
    }
    for (size_t index = 0; status == ONR_OK && index < onr_context_output_count(context); index++) {
        status = print_output(onr_context_output_name(context, index),
                              onr_context_output(context, index));
    }
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: infer MODEL.onnx INPUT.npy\n", stderr);
        return 2;
    }

    /* Threads may share the model, each with a context of its own. */
    onr_model *model = NULL;
    onr_context *context = NULL;
    onr_status status = onr_model_load(argv[1], NULL, &model);
    if (status == ONR_OK) {
        status = onr_context_create(model, &context);
    }
    if (status == ONR_OK) {
        status = run(context, onr_port_name(onr_model_input(model, 0)), argv[2]);
    }
    if (status != ONR_OK) {
        fprintf(stderr, "infer: %s\n", onr_last_error());
    }

    onr_context_release(context);
    onr_model_release(model);
    return status == ONR_OK ? 0 : 1;
}
