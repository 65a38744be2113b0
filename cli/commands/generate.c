/* onnxrun generate: continues prompts with a language model, or holds a conversation. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/flags/flags.h"
#include "cli/input/texts.h"
#include "cli/output/continuation.h"

typedef struct generation {
    const settings *asked;
    job work;
    onr_tokenizer *tokenizer; /* Or NULL. */
    onr_generator *generator;
    onr_message *messages; /* The conversation so far. Scratch. */
    size_t message_count;
} generation;

/* ---- Setting up ---- */

static bool has_text_prompts(const generation_settings *flags)
{
    return flags->prompts.count > 0 || flags->prompt_paths.count > 0;
}

static bool check_flags(const generation_settings *flags)
{
    if (flags->is_chat) {
        return (!flags->system || text_check(flags->system, "--system")) &&
               (flags->prompt_ids.count == 0 || refuse("--chat takes text, and not --prompt-ids"));
    }
    if (flags->system || flags->chat_format) {
        return refuse("%s is for a chat; add --chat", flags->system ? "--system" : "--chat-format");
    }
    return has_text_prompts(flags) || flags->prompt_ids.count > 0 ||
           refuse("there is no prompt; add --prompt TEXT, --prompt-file FILE or --chat");
}

static bool apply_settings(const generation *g)
{
    const generation_settings *flags = &g->asked->generation;
    for (int index = 0; index < GENERATION_NUMBER_COUNT; index++) {
        const given_number *given = &flags->numbers[index];
        if (given->flag && !succeeded(onr_generator_set(g->generator, (onr_generation_setting)index,
                                                        given->number))) {
            return refuse_within(given->flag);
        }
    }
    if (!succeeded(onr_generator_set_chat_format(g->generator, flags->chat_format))) {
        return false;
    }
    const onr_generator_facts *facts = onr_generator_get_facts(g->generator);
    if (!facts->has_cache) {
        note("the model takes no KV cache, so each token computes the whole text again");
    }
    if (flags->is_chat && facts->chat_format) {
        note("using the chat format %s", facts->chat_format);
    }
    return !flags->is_chat || facts->chat_format ||
           refuse("%s: %s; choose one of them with --chat-format, write the turns out in --prompt, "
                  "or use the Python package, which renders any template",
                  g->work.path,
                  facts->chat_template ? "its chat template is not ChatML, Llama 3 or Gemma"
                                       : "it has no chat template, nor the tokens of ChatML, "
                                         "Llama 3 or Gemma");
}

static bool open_generator(generation *g)
{
    const generation_settings *flags = &g->asked->generation;
    const bool takes_text = flags->is_chat || has_text_prompts(flags);
    /* A model that cannot generate is the worse fault, so a missing tokenizer is told second. */
    return tokenizer_load(&g->work, g->asked, false, &g->tokenizer) &&
           job_succeeded(&g->work,
                         onr_generator_create(g->work.model, g->tokenizer, &g->generator)) &&
           (g->tokenizer || tokenizer_load(&g->work, g->asked, takes_text, &g->tokenizer)) &&
           apply_settings(g);
}

/* ---- Prompts ---- */

static void add_message(generation *g, const char *role, const char *content)
{
    g->messages = scratch_extend(g->messages, g->message_count, sizeof *g->messages);
    g->messages[g->message_count++] = (onr_message){role, content};
}

static void start_conversation(generation *g)
{
    g->messages = NULL;
    g->message_count = 0;
    if (g->asked->generation.system) {
        add_message(g, "system", g->asked->generation.system);
    }
}

static bool add_turn(generation *g, const char *text)
{
    add_message(g, "user", text);
    return succeeded(onr_generator_add_chat(g->generator, g->messages, g->message_count));
}

static bool add_prompt(generation *g, const char *text)
{
    if (!g->asked->generation.is_chat) {
        return succeeded(onr_generator_add_text(g->generator, text, strlen(text)));
    }
    start_conversation(g);
    return add_turn(g, text);
}

static bool add_ids(const generation *g, const char *list)
{
    int64_t *ids = scratch_allocate(strlen(list), sizeof *ids);
    size_t count = 0;
    for (char *rest = text_format("%s", list); rest;) {
        const char *word = strsep(&rest, ", ");
        if (word[0] && !parse_count(word, &ids[count++])) {
            return refuse("--prompt-ids expects numbers such as 464,3290, not \"%s\"", word);
        }
    }
    return succeeded(onr_generator_add_tokens(g->generator, ids, count));
}

static bool add_prompts(generation *g)
{
    const generation_settings *flags = &g->asked->generation;
    bool is_valid = true;
    for (size_t index = 0; is_valid && index < flags->prompts.count; index++) {
        const char *text = flags->prompts.items[index];
        is_valid = text_check(text, "--prompt") && add_prompt(g, text);
    }
    for (size_t index = 0; is_valid && index < flags->prompt_paths.count; index++) {
        char *text = NULL;
        is_valid = text_read_file(flags->prompt_paths.items[index], &text) && add_prompt(g, text);
    }
    for (size_t index = 0; is_valid && index < flags->prompt_ids.count; index++) {
        is_valid = add_ids(g, flags->prompt_ids.items[index]);
    }
    return is_valid;
}

/* ---- Generating ---- */

/* It stops early if nothing reads the output any more, which main() then reports. */
static bool finish_sequences(const generation *g)
{
    continuation_printer printer = {g->generator, .prints_ids = !g->tokenizer};
    while (!onr_generator_is_finished(g->generator) && !ferror(stdout)) {
        if (!job_succeeded(&g->work, onr_generator_step(g->generator))) {
            continuation_break_off(&printer);
            return false;
        }
        if (!g->asked->wants_json) {
            continuation_print_news(&printer);
        }
    }
    continuation_note_limit(g->generator);
    return true;
}

static bool answer_prompts(generation *g)
{
    if (!add_prompts(g) || !finish_sequences(g)) {
        return false;
    }
    if (!g->asked->wants_json) {
        continuation_note_rates(g->generator);
    }
    job_finish_output(&g->work, g->asked,
                      continuation_report(g->generator, g->asked->generation.is_chat));
    return true;
}

/* The next line that is not blank, or NULL at the end. */
static const char *read_turn(void)
{
    char *line = NULL;
    size_t capacity = 0;
    const char *turn = NULL;
    while (!turn) {
        fputs(isatty(STDIN_FILENO) ? "> " : "", stderr);
        ssize_t length = getline(&line, &capacity, stdin);
        if (length < 0) {
            break;
        }
        while (length > 0 && (line[length - 1] == '\n' || line[length - 1] == '\r')) {
            line[--length] = '\0';
        }
        turn = line[strspn(line, " \t")] ? text_format("%s", line) : NULL;
    }
    free(line);
    return turn;
}

static bool converse(generation *g)
{
    json_t *turns = json_array();
    bool is_valid = true;
    start_conversation(g);
    for (const char *turn = NULL; is_valid && !ferror(stdout) && (turn = read_turn());) {
        onr_generator_clear(g->generator);
        is_valid = text_check(turn, "standard input") && add_turn(g, turn) && finish_sequences(g);
        if (is_valid) {
            const onr_sequence *reply = onr_generator_sequence(g->generator, 0);
            add_message(g, "assistant", text_format("%s", reply->text.bytes));
            json_array_append_new(turns, continuation_report(g->generator, true));
        }
    }
    if (!is_valid || ferror(stdin)) {
        json_decref(turns);
        return is_valid && refuse("cannot read standard input: %s", strerror(errno));
    }
    job_finish_output(&g->work, g->asked, json_pack("{so}", "turns", turns));
    return true;
}

static exit_status generate(const settings *asked, onr_options *options)
{
    const generation_settings *flags = &asked->generation;
    generation g = {.asked = asked};
    const bool is_done =
        check_flags(flags) && job_open(&g.work, asked, options) && open_generator(&g) &&
        (flags->is_chat && !has_text_prompts(flags) ? converse(&g) : answer_prompts(&g));
    onr_generator_release(g.generator);
    onr_tokenizer_release(g.tokenizer);
    job_close(&g.work);
    return is_done ? EXIT_DONE : EXIT_REFUSED;
}

const command generate_command = {
    .name = "generate",
    .operands = "MODEL",
    .fewest_operands = 1,
    .most_operands = 1,
    .operand_advice = "a prompt goes after --prompt",
    .flag_groups = FLAGS_GENERATE | FLAGS_SAMPLING | FLAGS_MODEL | FLAGS_COMMON,
    .summary = "Continue a prompt with a language model, or chat with it",
    .details =
        "MODEL is a decoder-only export, with or without a KV cache. Its tokenizer.json and\n"
        "its settings are found beside it, or in the folder above.",
    .examples = "  onnxrun generate gpt2/model.onnx --prompt \"The ferry left\" --max-tokens 40\n"
                "  onnxrun generate smollm/model.onnx --chat --system \"Be brief.\" --top-p 0.9",
    .perform = generate,
};
