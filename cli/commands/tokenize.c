/* onnxrun tokenize: prints the tokens of each text. */
#include <inttypes.h>

#include "cli/commands/commands.h"
#include "cli/folders.h"
#include "cli/input/texts.h"

static bool load_operand(const settings *asked, onr_options *options, onr_tokenizer **tokenizer)
{
    const char *path = asked->operands.items[0];
    if (!has_extension(path, ".onnx")) {
        return succeeded(onr_tokenizer_load(
            is_folder(path) ? path_join(path, "tokenizer.json") : path, tokenizer));
    }
    job work = {0};
    const bool is_loaded = job_open(&work, asked, options) &&
                           succeeded(onr_model_load_tokenizer(work.model, tokenizer));
    job_close(&work);
    return is_loaded;
}

static void report_encoding(json_t *report, const onr_tokenizer *tokenizer,
                            const onr_encoding *encoded)
{
    json_t *tokens = json_array();
    for (size_t index = 0; index < encoded->length; index++) {
        const onr_string *token = onr_tokenizer_token(tokenizer, encoded->ids[index]);
        json_array_append_new(tokens, token ? report_string(*token) : json_null());
    }
    json_array_append_new(json_object_get(report, "tokens"), tokens);
    json_array_append_new(json_object_get(report, "ids"),
                          report_sizes(encoded->length, encoded->ids));
    json_array_append_new(json_object_get(report, "type_ids"),
                          report_sizes(encoded->length, encoded->type_ids));
}

static void print_ids(const onr_encoding *encoded)
{
    for (size_t index = 0; index < encoded->length; index++) {
        printf("%s%" PRId64, index > 0 ? " " : "", encoded->ids[index]);
    }
    putchar('\n');
}

static bool show_texts(const text_set *read, const onr_tokenizer *tokenizer, onr_encoder *encoder,
                       const settings *asked)
{
    json_t *report = json_pack("{s[] s[] s[]}", "ids", "tokens", "type_ids");
    for (size_t index = 0; index < read->count; index++) {
        const onr_string *pair = read->pairs ? &read->pairs[index] : NULL;
        if (!succeeded(onr_encoder_encode(encoder, &read->texts[index], pair, 1))) {
            json_decref(report);
            return refuse_within(text_format("text %zu", index + 1));
        }
        if (asked->wants_json) {
            report_encoding(report, tokenizer, onr_encoder_result(encoder, 0));
        } else {
            print_ids(onr_encoder_result(encoder, 0));
        }
    }
    finish_output(asked, report, &(counters){0});
    return true;
}

static exit_status tokenize(const settings *asked, onr_options *options)
{
    onr_tokenizer *tokenizer = NULL;
    onr_encoder *encoder = NULL;
    text_set read;
    const bool is_done =
        texts_read(asked, &read) && load_operand(asked, options, &tokenizer) &&
        succeeded(onr_encoder_create(tokenizer, &encoder)) &&
        succeeded(onr_encoder_set_add_special(encoder, !asked->text.omits_special)) &&
        succeeded(onr_encoder_set_truncation(encoder, (size_t)asked->text.max_length)) &&
        succeeded(onr_encoder_set_padding(encoder, ONR_PADDING_NONE, 0, -1)) &&
        show_texts(&read, tokenizer, encoder, asked);
    onr_encoder_release(encoder);
    onr_tokenizer_release(tokenizer);
    return is_done ? EXIT_DONE : EXIT_REFUSED;
}

const command tokenize_command = {
    .name = "tokenize",
    .operands = "TOKENIZER",
    .fewest_operands = 1,
    .most_operands = 1,
    .operand_advice = "text goes after --text",
    .flag_groups = FLAGS_TOKENIZE | FLAGS_TEXT | FLAGS_COMMON,
    .summary = "Print the token ids of each text",
    .details = "TOKENIZER is a tokenizer.json, its folder, or a .onnx file that has one. Any\n"
               "padding and truncation that the file sets are left out.",
    .examples = "  onnxrun tokenize gpt2/tokenizer.json --text \"Hello, world\"\n"
                "  onnxrun tokenize bert/ --text-file lines.txt --json",
    .perform = tokenize,
};
