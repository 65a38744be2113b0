#include "cli/output/continuation.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "cli/messages.h"
#include "cli/output/display.h"
#include "cli/unicode.h"

/* A terminal would obey the controls that a model writes, so all but its layout are spelled out. */
static void print_text(onr_string text)
{
    if (!isatty(STDOUT_FILENO)) {
        fwrite(text.bytes, 1, text.size, stdout);
        return;
    }
    const arena_mark mark = scratch_mark();
    for (char *rest = text_format("%s", string_text(text)); rest;) {
        fputs(printable_lines(strsep(&rest, "\t")), stdout);
        fputs(rest ? "\t" : "", stdout);
    }
    scratch_rewind(mark);
}

static void print_rest(continuation_printer *printer, const onr_sequence *sequence)
{
    if (!printer->prints_ids) {
        print_text((onr_string){sequence->text.bytes + printer->printed,
                                sequence->text.size - printer->printed});
        printer->printed = sequence->text.size;
        return;
    }
    for (; printer->printed < sequence->token_count; printer->printed++) {
        printf("%s%" PRId64, printer->printed > 0 ? " " : "", sequence->tokens[printer->printed]);
    }
}

void continuation_print_news(continuation_printer *printer)
{
    const onr_sequence *sequence = NULL;
    while ((sequence = onr_generator_sequence(printer->generator, printer->index))) {
        print_rest(printer, sequence);
        if (sequence->finish_reason == ONR_FINISH_NONE) {
            break;
        }
        putchar('\n');
        printer->index++;
        printer->printed = 0;
    }
    (void)fflush(stdout);
}

void continuation_break_off(const continuation_printer *printer)
{
    fputs(printer->printed > 0 ? "\n" : "", stdout);
    (void)fflush(stdout);
}

void continuation_note_limit(const onr_generator *generator)
{
    const onr_sequence *sequence = NULL;
    for (size_t index = 0; (sequence = onr_generator_sequence(generator, index)); index++) {
        if (sequence->finish_reason == ONR_FINISH_CONTEXT_LENGTH) {
            note("stopped at the context limit of %zu tokens",
                 sequence->prompt_count + sequence->token_count);
            return;
        }
    }
}

static double rate(int64_t tokens, double seconds)
{
    return seconds > 0 ? (double)tokens / seconds : 0;
}

void continuation_note_rates(const onr_generator *generator)
{
    const onr_generator_facts *facts = onr_generator_get_facts(generator);
    note("%s at %.1f a second, then %s at %.1f", count_text(facts->prefill_tokens, "prompt token"),
         rate(facts->prefill_tokens, facts->prefill_seconds),
         count_text(facts->decode_tokens, "decoded token"),
         rate(facts->decode_tokens, facts->decode_seconds));
}

static json_t *report_sequence(const onr_sequence *sequence)
{
    static const char *const reasons[] = {[ONR_FINISH_NONE] = "none",
                                          [ONR_FINISH_END_TOKEN] = "end_token",
                                          [ONR_FINISH_MAX_TOKENS] = "max_tokens",
                                          [ONR_FINISH_CONTEXT_LENGTH] = "context_length"};
    return json_pack("{so so sI so ss}", "text", report_string(sequence->text), "tokens",
                     report_sizes(sequence->token_count, sequence->tokens), "prompt_tokens",
                     (json_int_t)sequence->prompt_count, "prompt_ids",
                     report_sizes(sequence->prompt_count, sequence->prompt), "finish_reason",
                     reasons[sequence->finish_reason]);
}

static json_t *report_sequences(const onr_generator *generator)
{
    json_t *all = json_array();
    const onr_sequence *sequence = NULL;
    while ((sequence = onr_generator_sequence(generator, json_array_size(all)))) {
        json_array_append_new(all, report_sequence(sequence));
    }
    return json_pack("{so}", "sequences", all);
}

json_t *continuation_report(const onr_generator *generator, bool is_chat)
{
    const onr_generator_facts *facts = onr_generator_get_facts(generator);
    json_t *report = onr_generator_sequence(generator, 1)
                         ? report_sequences(generator)
                         : report_sequence(onr_generator_sequence(generator, 0));
    json_object_set_new(report, "prefill_tokens", json_integer(facts->prefill_tokens));
    json_object_set_new(report, "prompt_tokens_per_s",
                        report_float(rate(facts->prefill_tokens, facts->prefill_seconds)));
    json_object_set_new(report, "tokens_per_s",
                        report_float(rate(facts->decode_tokens, facts->decode_seconds)));
    if (is_chat) {
        json_object_set_new(report, "chat_format", report_text(facts->chat_format));
    }
    return report;
}
