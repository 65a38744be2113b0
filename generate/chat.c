#include "generate/chat.h"

#include <string.h>

#include "formats/utf8.h"
#include "generate/trimming.h"

static const chat_format formats[] = {
    {"chatml", NULL, "<|im_start|>", "\n", "<|im_end|>", "\n", .assistant = "assistant"},
    {"llama3", "<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>\n\n", "<|eot_id|>",
     "", "assistant", .trims = true},
    {"gemma", "<bos>", "<start_of_turn>", "\n", "<end_of_turn>", "\n", "model", .trims = true,
     .lacks_system = true},
};

onr_status chat_format_named(const char *name, const chat_format **format)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcmp(name, formats[i].name) == 0) {
            *format = &formats[i];
            return ONR_OK;
        }
    }
    return fail(ONR_ERROR_ARGUMENT,
                "unknown chat format \"%s\"; choose from chatml, llama3 and gemma", name);
}

static bool uses_token(const char *template, const onr_tokenizer *tokenizer, const char *token)
{
    return template ? strstr(template, token) != NULL
                    : tokenizer && onr_tokenizer_id(tokenizer, token, strlen(token)) >= 0;
}

const chat_format *chat_format_detect(const char *template, const onr_tokenizer *tokenizer)
{
    /* These mark formats that share ChatML's other tokens. */
    if (uses_token(template, tokenizer, "<|im_sep|>") ||
        uses_token(template, tokenizer, "<|im_middle|>")) {
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (uses_token(template, tokenizer, formats[i].before_role) &&
            uses_token(template, tokenizer, formats[i].turn_end)) {
            return &formats[i];
        }
    }
    return NULL;
}

/* ---- Writing ---- */

void marked_text_append(marked_text *out, onr_string part, bool is_plain)
{
    for (size_t i = 0; i < part.size; i++) {
        text_append(&out->whole, &part.bytes[i], 1);
        text_append(&out->is_plain, &is_plain, sizeof is_plain);
    }
}

void marked_text_free(marked_text *out)
{
    text_free(&out->whole);
    text_free(&out->is_plain);
}

static onr_string string_of(const char *characters)
{
    return (onr_string){characters, strlen(characters)};
}

static void write_markup(marked_text *out, const char *markup)
{
    marked_text_append(out, string_of(markup), false);
}

static void begin_turn(const chat_format *format, const char *role, marked_text *out)
{
    write_markup(out, format->before_role);
    marked_text_append(out, string_of(strcmp(role, "assistant") == 0 ? format->assistant : role),
                       true);
    write_markup(out, format->after_role);
}

static void write_content(const chat_format *format, onr_string content, marked_text *out)
{
    marked_text_append(out, format->trims ? trimmed(content) : content, true);
}

static void end_turn(const chat_format *format, marked_text *out)
{
    write_markup(out, format->turn_end);
    write_markup(out, format->after_turn);
}

/* The content of a system turn that the template spells out in full, or nothing. */
static onr_string default_system_message(const chat_format *format, const char *template)
{
    for (const char *rest = template; rest && (rest = strstr(rest, format->before_role));) {
        rest += strlen(format->before_role);
        const char *opening = strncmp(rest, "system\n", 7) == 0 ? "system\n" : "system\\n";
        const char *end = strstr(rest, format->turn_end);
        if (end && strncmp(rest, opening, strlen(opening)) == 0) {
            const char *content = rest + strlen(opening);
            if (content + strcspn(content, "{}'\"\\") >= end) {
                return (onr_string){content, (size_t)(end - content)};
            }
        }
    }
    return (onr_string){0};
}

static onr_status check_messages(const onr_message *messages, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (utf8_check(string_of(messages[i].content), ONR_ERROR_INPUT) != ONR_OK) {
            return fail_within(ONR_ERROR_INPUT, "message %zu", i + 1);
        }
    }
    return count > 0 ? ONR_OK : fail(ONR_ERROR_INPUT, "the conversation has no messages");
}

onr_status chat_write(const chat_format *format, const char *template, const char *bos_token,
                      const onr_message *messages, size_t count, marked_text *out)
{
    const onr_status status = check_messages(messages, count);
    if (status != ONR_OK) {
        return status;
    }
    const bool writes_bos = bos_token && template && strstr(template, "bos_token");
    write_markup(out, format->start ? format->start : writes_bos ? bos_token : "");
    const bool has_system = strcmp(messages[0].role, "system") == 0;
    const onr_string usual = default_system_message(format, template);
    if (!has_system && usual.size > 0) {
        begin_turn(format, "system", out);
        write_content(format, usual, out);
        end_turn(format, out);
    }
    const bool moves_system = has_system && format->lacks_system && count > 1;
    for (size_t i = moves_system; i < count; i++) {
        begin_turn(format, messages[i].role, out);
        if (moves_system && i == 1) {
            marked_text_append(out, string_of(messages[0].content), true);
            write_markup(out, "\n\n");
        }
        write_content(format, string_of(messages[i].content), out);
        end_turn(format, out);
    }
    begin_turn(format, "assistant", out);
    return ONR_OK;
}

onr_status chat_write_reply(const chat_format *format, const onr_message *reply, marked_text *out)
{
    write_content(format, string_of(reply->content), out);
    write_markup(out, format->turn_end);
    return utf8_check(string_of(reply->content), ONR_ERROR_INPUT);
}
