/* Continues a prompt with a language model, and prints the text as it comes. The tokenizer and the
 * settings are the files beside the model.
 *
 *     cc generate.c -o generate $(pkg-config --cflags --libs onnxrun)
 *     ./generate gpt2/model.onnx "The ferry left the harbour" 40
 */
#include <onnxrun.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(onr_status status)
{
    if (status != ONR_OK) {
        fprintf(stderr, "generate: %s\n", onr_last_error());
        exit(1);
    }
}

int main(int count, char **arguments)
{
    if (count != 4) {
        fprintf(stderr, "usage: generate MODEL.onnx PROMPT MAX_TOKENS\n");
        return 2;
    }
    onr_model *model = NULL;
    onr_tokenizer *tokenizer = NULL;
    onr_generator *generator = NULL;
    check(onr_model_load(arguments[1], NULL, &model));
    check(onr_model_load_tokenizer(model, &tokenizer));
    check(onr_generator_create(model, tokenizer, &generator));
    check(onr_generator_set(generator, ONR_GENERATION_MAX_TOKENS, strtod(arguments[3], NULL)));
    check(onr_generator_add_text(generator, arguments[2], strlen(arguments[2])));
    while (!onr_generator_is_finished(generator)) {
        check(onr_generator_step(generator));
        fputs(onr_generator_sequence(generator, 0)->piece.bytes, stdout);
        fflush(stdout);
    }
    putchar('\n');

    onr_generator_release(generator);
    onr_tokenizer_release(tokenizer);
    onr_model_release(model);
    return 0;
}
