/* Greedy decoding with a KV cache. It takes the prompt's tokens as numbers, and prints those that
 * follow. The model is one step of a decoder under the names that Optimum gives: it takes
 * input_ids, past_key_values.* and perhaps attention_mask and position_ids, and gives logits and
 * present.*.
 *
 *     cc generate.c -o generate $(pkg-config --cflags --libs onnxrun)
 *     ./generate build/zoo/gpt2/model.onnx 20 464 26450 1364
 */
#include <onnxrun.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char past[] = "past_key_values.";

static void check(onr_status status)
{
    if (status != ONR_OK) {
        fprintf(stderr, "generate: %s\n", onr_last_error());
        exit(1);
    }
}

/* The cache starts as [1, heads, 0, width]. From then on the context grows it in place. */
static void carry_cache(onr_context *context, const onr_port *input)
{
    const int64_t shape[] = {1, onr_port_size(input, 1), 0, onr_port_size(input, 3)};
    onr_tensor *empty = NULL;
    check(onr_tensor_create(onr_port_type(input), 4, shape, &empty));
    check(onr_context_set_input(context, onr_port_name(input), empty));
    onr_tensor_release(empty);

    char output[256];
    snprintf(output, sizeof output, "present.%s", onr_port_name(input) + strlen(past));
    check(onr_context_carry(context, output, onr_port_name(input)));
}

/* The numbers are borrowed, so they must last until the run. */
static void set_row(const onr_model *model, onr_context *context, const char *name,
                    const int64_t *numbers, int64_t count)
{
    if (onr_model_has_tensor(model, name)) {
        const int64_t shape[] = {1, count};
        onr_tensor *row = NULL;
        check(onr_tensor_borrow(ONR_TYPE_INT64, 2, shape, numbers, &row));
        check(onr_context_set_input(context, name, row));
        onr_tensor_release(row);
    }
}

/* The logits are float32 [1, positions, vocabulary]. */
static int64_t likeliest_next(const onr_tensor *logits)
{
    const int64_t vocabulary = onr_tensor_shape(logits)[2];
    const float *last =
        (const float *)onr_tensor_data(logits) + onr_tensor_count(logits) - vocabulary;
    int64_t best = 0;
    for (int64_t token = 1; token < vocabulary; token++) {
        best = last[token] > last[best] ? token : best;
    }
    return best;
}

/* `tokens` starts with the prompt, and has room for `total`. The first run is the prefill, and each
 * later one decodes a token. */
static void generate(const onr_model *model, onr_context *context, int64_t *tokens, int64_t length,
                     int64_t total)
{
    int64_t *mask = (int64_t *)calloc((size_t)total, sizeof *mask);
    int64_t *positions = (int64_t *)calloc((size_t)total, sizeof *positions);
    if (!mask || !positions) {
        exit(1);
    }
    for (int64_t i = 0; i < total; i++) {
        mask[i] = 1;
        positions[i] = i;
    }
    for (int64_t cached = 0; length < total; cached = length++) {
        set_row(model, context, "input_ids", tokens + cached, length - cached);
        set_row(model, context, "position_ids", positions + cached, length - cached);
        set_row(model, context, "attention_mask", mask, length);
        check(onr_context_run(context));
        tokens[length] = likeliest_next(onr_context_output(context, 0));
        printf("%" PRId64 "%c", tokens[length], length + 1 < total ? ' ' : '\n');
        fflush(stdout);
    }
    free(positions);
    free(mask);
}

int main(int count, char **arguments)
{
    const int64_t wanted = count > 3 ? strtoll(arguments[2], NULL, 10) : 0;
    const int64_t length = count - 3;
    int64_t *tokens = wanted > 0 && wanted < INT32_MAX
                          ? (int64_t *)calloc((size_t)(length + wanted), sizeof *tokens)
                          : NULL;
    if (!tokens) {
        fprintf(stderr, "usage: generate MODEL.onnx COUNT TOKEN...\n");
        return 2;
    }
    for (int64_t i = 0; i < length; i++) {
        tokens[i] = strtoll(arguments[3 + i], NULL, 10);
    }

    onr_model *model = NULL;
    onr_context *context = NULL;
    const char *logits = "logits";
    check(onr_model_load(arguments[1], NULL, &model));
    check(onr_context_create(model, &context));
    check(onr_context_select_outputs(context, &logits, 1));
    for (size_t i = 0; i < onr_model_input_count(model); i++) {
        const onr_port *input = onr_model_input(model, i);
        if (strncmp(onr_port_name(input), past, strlen(past)) == 0) {
            carry_cache(context, input);
        }
    }
    generate(model, context, tokens, length, length + wanted);

    onr_context_release(context);
    onr_model_release(model);
    free(tokens);
    return 0;
}
