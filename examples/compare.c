/* Runs a model that has one input at bf16 and at f32, and says where the two first differ.
 *
 *     cc compare.c -o compare $(pkg-config --cflags --libs onnxrun)
 *     ./compare model.onnx input.npy 0.001
 */
#include <onnxrun.h>
#include <stdio.h>
#include <stdlib.h>

static void check(onr_status status)
{
    if (status != ONR_OK) {
        fprintf(stderr, "compare: %s\n", onr_last_error());
        exit(2);
    }
}

/* The plain kernels have bf16 on every CPU. */
static onr_context *run_at(const char *precision, const char *path, const onr_tensor *input)
{
    onr_options *options = NULL;
    onr_model *model = NULL;
    onr_context *context = NULL;
    check(onr_options_create(&options));
    check(onr_options_set_isa(options, "plain"));
    check(onr_options_set_precision(options, precision));
    check(onr_model_load(path, options, &model));
    check(onr_context_create(model, &context));
    check(onr_context_set_input(context, onr_port_name(onr_model_input(model, 0)), input));
    check(onr_context_run(context));
    onr_model_release(model);
    onr_options_release(options);
    return context;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: compare MODEL.onnx INPUT.npy RTOL\n", stderr);
        return 2;
    }
    onr_tensor *input = NULL;
    check(onr_tensor_load(argv[2], &input));
    onr_context *context = run_at("bf16", argv[1], input);
    onr_context *reference = run_at("f32", argv[1], input);
    onr_tolerance tolerance = {strtod(argv[3], NULL), 1e-7, false, false};
    tolerance.is_scaled = true;

    onr_comparison *first_output = NULL;
    check(onr_tensor_compare(onr_context_output(context, 0), onr_context_output(reference, 0),
                             &tolerance, &first_output));
    printf("error: %.2g\n", first_output->error);
    onr_comparison_release(first_output);

    onr_divergence *found = NULL;
    check(onr_context_find_divergence(context, reference, NULL, &tolerance, &found));
    if (found) {
        printf("%s (%s): %s\n", found->node->name, found->node->operator_name, found->mismatch);
    }
    const int status = found ? 1 : 0;
    onr_divergence_release(found);
    onr_context_release(reference);
    onr_context_release(context);
    onr_tensor_release(input);
    return status;
}
