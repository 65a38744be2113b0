#include "formats/tokenizer/decoder_steps.h"

#include <ctype.h>
#include <stdlib.h>

#include "formats/tokenizer/pre_tokenizer.h"

enum {
    REPLACEMENT_CHARACTER = 0xfffd
};

typedef struct decoder_step decoder_step;

/* A step of a stream. */
typedef struct position {
    token_stream *stream;
    size_t index;
    const decoder_step *step;
    decoder_stage *stage;
} position;

struct decoder_step {
    void (*push)(position at, onr_string token);
    void (*flush)(position at); /* NULL if it holds nothing back. */
    bool fuses;
    bool takes_fragments; /* It can work on a fused token a part at a time. */
    bool is_after_fusion;

    text_pattern pattern;
    onr_string marker; /* The prefix, suffix, space, padding or content that it looks for. */
    onr_string content;
    bool cleans_up;
    bool drops_first_spaces;
    size_t strip_start;
    size_t strip_stop;
};

/* ---- Passing tokens on ---- */

static position position_of(token_stream *stream, size_t index)
{
    return (position){stream, index, stream->steps->steps[index], &stream->stages[index]};
}

/* False if the stream has failed, as it has if the buffer could not grow. */
static bool is_intact(token_stream *stream, const text *buffer)
{
    if (buffer->has_failed && stream->status == ONR_OK) {
        stream->status = fail_memory();
    }
    return stream->status == ONR_OK;
}

static bool append_to(token_stream *stream, text *buffer, onr_string string)
{
    append_string(buffer, string);
    return is_intact(stream, buffer);
}

static void push_to(token_stream *stream, size_t index, onr_string token)
{
    if (index == stream->steps->step_count) {
        (void)append_to(stream, &stream->out, token);
        return;
    }
    const position at = position_of(stream, index);
    if (at.step->is_after_fusion && !at.step->takes_fragments) {
        (void)append_to(stream, &at.stage->whole, token);
    } else if (stream->status == ONR_OK) {
        at.step->push(at, token);
        at.stage->token_count += !at.step->is_after_fusion;
    }
}

static void pass_on(position at, onr_string token)
{
    push_to(at.stream, at.index + 1, token);
}

/* The stage's buffer, emptied. */
static text *fresh_buffer(position at)
{
    text_clear(&at.stage->buffers[0]);
    return &at.stage->buffers[0];
}

static void pass_buffer_on(position at)
{
    if (is_intact(at.stream, &at.stage->buffers[0])) {
        pass_on(at, text_contents(&at.stage->buffers[0]));
    }
}

static void replace_in_buffer(position at, onr_string literal, onr_string replacement)
{
    text *buffers = at.stage->buffers;
    if (is_intact(at.stream, &buffers[0])) {
        const text source = buffers[0];
        buffers[0] = buffers[1];
        buffers[1] = source;
        replace_literal(text_contents(&source), literal, replacement, fresh_buffer(at));
    }
}

static void hold_only(position at, onr_string token)
{
    text_clear(&at.stage->held);
    (void)append_to(at.stream, &at.stage->held, token);
}

/* ---- Bytes ---- */

/* How many bytes at the start could begin a character, which is at least one. */
static size_t plausible_size(onr_string bytes)
{
    const uint8_t lead = (uint8_t)bytes.bytes[0];
    const size_t wanted = lead < 0xc2 || lead > 0xf4 ? 1 : 2U + (lead >= 0xe0) + (lead >= 0xf0);
    uint8_t lowest = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    uint8_t highest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    size_t size = 1;
    for (; size < wanted && size < bytes.size; size++, lowest = 0x80, highest = 0xbf) {
        if ((uint8_t)bytes.bytes[size] < lowest || (uint8_t)bytes.bytes[size] > highest) {
            break;
        }
    }
    return size;
}

/* Passes on the held bytes, with U+FFFD for each broken character. One that reaches their end is
 * kept, if more may come. */
static void pass_characters_on(position at, bool may_continue)
{
    text *held = &at.stage->held;
    text *out = fresh_buffer(at);
    onr_string rest = text_contents(held);
    for (int32_t code = 0; rest.size > 0; append_character(out, code)) {
        if (!utf8_take(&rest, &code)) {
            const size_t size = plausible_size(rest);
            if (size == rest.size && may_continue) {
                break;
            }
            code = REPLACEMENT_CHARACTER;
            rest = substring(rest, size, rest.size);
        }
    }
    if (rest.size > 0) {
        memmove(held->bytes.items, rest.bytes, rest.size + 1);
    }
    held->bytes.count = rest.size;
    pass_buffer_on(at);
}

/* A token with a character outside the alphabet, as an added one may have, stands for itself. */
static void push_byte_level(position at, onr_string token)
{
    text *held = &at.stage->held;
    const size_t before = held->bytes.count;
    if (!append_to(at.stream, held, token)) {
        return;
    }
    size_t size = before;
    int byte = 0;
    for (size_t i = 0;
         i < token.size && (byte = byte_level_value(next_character(token, &i))) >= 0;) {
        held->bytes.items[size++] = (char)byte;
    }
    held->bytes.count = byte >= 0 ? size : before;
    text_append(held, token.bytes, byte >= 0 ? 0 : token.size);
    pass_characters_on(at, true);
}

static void flush_byte_level(position at)
{
    pass_characters_on(at, false);
}

/* If any of a run is not UTF-8, each of its bytes becomes U+FFFD. So all of it is held. */
static void flush_byte_run(position at)
{
    const onr_string run = text_contents(&at.stage->held);
    if (!utf8_is_valid(run)) {
        append_character(fresh_buffer(at), REPLACEMENT_CHARACTER);
        for (size_t i = 0; i < run.size; i++) {
            pass_buffer_on(at);
        }
    } else if (run.size > 0) {
        pass_on(at, run);
    }
    at.stage->held.bytes.count = 0;
}

static void push_byte_fallback(position at, onr_string token)
{
    if (token.size == strlen("<0xFF>") && string_starts_with(token, string_from("<0x")) &&
        isxdigit((uint8_t)token.bytes[3]) && isxdigit((uint8_t)token.bytes[4]) &&
        token.bytes[5] == '>') {
        const char byte = (char)strtol(token.bytes + 3, NULL, 16);
        (void)append_to(at.stream, &at.stage->held, (onr_string){&byte, 1});
    } else {
        flush_byte_run(at);
        pass_on(at, token);
    }
}

/* ---- Words ---- */

/* Takes out the spaces that English does not have before punctuation and contractions. */
static void clean_up(position at)
{
    static const char *const changes[][2] = {
        {" .", "."},   {" ?", "?"},     {" !", "!"},     {" ,", ","},
        {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},   {" do not", " don't"},
        {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        const onr_string token = text_contents(&at.stage->buffers[0]);
        if (memmem(token.bytes, token.size, changes[i][0], strlen(changes[i][0]))) {
            replace_in_buffer(at, string_from(changes[i][0]), string_from(changes[i][1]));
        }
    }
}

static void push_spaced(position at, onr_string token)
{
    pass_on(at, string_from(at.stage->token_count > 0 ? " " : ""));
    pass_on(at, token);
}

static void push_wordpiece(position at, onr_string token)
{
    text *out = fresh_buffer(at);
    if (at.stage->token_count > 0 && string_starts_with(token, at.step->marker)) {
        token = substring(token, at.step->marker.size, token.size);
    } else if (at.stage->token_count > 0) {
        append_character(out, ' ');
    }
    append_string(out, token);
    if (at.step->cleans_up) {
        clean_up(at);
    }
    pass_buffer_on(at);
}

static void push_metaspace(position at, onr_string token)
{
    const bool drops = at.stage->token_count == 0 && at.step->drops_first_spaces;
    replace_literal(token, at.step->marker, string_from(drops ? "" : " "), fresh_buffer(at));
    pass_buffer_on(at);
}

static void pass_held_word_on(position at, const char *ending)
{
    if (at.stage->token_count > 0) {
        replace_literal(text_contents(&at.stage->held), at.step->marker, string_from(ending),
                        fresh_buffer(at));
        pass_buffer_on(at);
    }
}

/* The suffix is a space, but not in the last token. So each waits for the next. */
static void push_suffixed(position at, onr_string token)
{
    pass_held_word_on(at, " ");
    hold_only(at, token);
}

static void flush_suffixed(position at)
{
    pass_held_word_on(at, "");
}

static void push_ctc(position at, onr_string token)
{
    if (at.stage->token_count > 0 && strings_match(token, text_contents(&at.stage->held))) {
        return;
    }
    hold_only(at, token);
    replace_literal(token, at.step->marker, string_from(""), fresh_buffer(at));
    if (at.step->cleans_up) {
        clean_up(at);
        replace_in_buffer(at, at.step->content, string_from(" "));
    }
    if (is_intact(at.stream, &at.stage->buffers[0]) && at.stage->buffers[0].bytes.count > 0) {
        pass_buffer_on(at);
    }
}

static void push_replace(position at, onr_string token)
{
    pattern_search search = {&at.step->pattern, &at.stream->matcher, .subject = token};
    at.stream->status = pattern_search_replace(&search, at.step->content, fresh_buffer(at));
    pass_buffer_on(at);
}

static void push_strip(position at, onr_string token)
{
    const onr_string marker = at.step->marker;
    size_t stripped = at.step->is_after_fusion ? at.stage->stripped : 0;
    for (; stripped < at.step->strip_start && string_starts_with(token, marker); stripped++) {
        token = substring(token, marker.size, token.size);
    }
    at.stage->stripped = token.size > 0 ? SIZE_MAX : stripped;
    for (size_t i = 0;
         i < at.step->strip_stop && token.size >= marker.size &&
         strings_match(substring(token, token.size - marker.size, token.size), marker);
         i++) {
        token.size -= marker.size;
    }
    pass_on(at, token);
}

/* ---- The stream ---- */

void token_stream_push(token_stream *stream, onr_string token)
{
    push_to(stream, 0, token);
}

void token_stream_flush(token_stream *stream)
{
    for (size_t i = 0; stream->status == ONR_OK && i < stream->steps->step_count; i++) {
        const position at = position_of(stream, i);
        if (at.stage->whole.bytes.count > 0) {
            at.step->push(at, text_contents(&at.stage->whole));
            at.stage->token_count++;
        }
        if (at.step->flush && stream->status == ONR_OK) {
            at.step->flush(at);
        }
    }
}

static void forget(text *buffer)
{
    buffer->bytes.count = 0;
    buffer->has_failed = false;
}

void token_stream_reset(token_stream *stream)
{
    stream->status = ONR_OK;
    for (size_t i = 0; i < stream->steps->step_count; i++) {
        decoder_stage *stage = &stream->stages[i];
        stage->token_count = 0;
        stage->stripped = 0;
        forget(&stage->whole);
        forget(&stage->held);
    }
}

void token_stream_free(token_stream *stream)
{
    for (size_t i = 0; i < stream->steps->step_count; i++) {
        decoder_stage *stage = &stream->stages[i];
        text_free(&stage->whole);
        text_free(&stage->held);
        text_free(&stage->buffers[0]);
        text_free(&stage->buffers[1]);
    }
    text_free(&stream->out);
    pattern_matcher_free(&stream->matcher);
}

/* ---- Reading ---- */

static void add_step(field_reader *reader, decoder_steps *steps, decoder_step *step)
{
    step->is_after_fusion = steps->has_fused;
    steps->has_fused |= step->fuses;
    if (field_has_room_for_step(reader, steps->step_count)) {
        steps->steps[steps->step_count++] = field_copy(reader, step, sizeof *step);
    }
}

static void read_byte_level(field_reader *reader, const json_t *component, void *steps)
{
    (void)component;
    add_step(reader, steps, &(decoder_step){push_byte_level, flush_byte_level, .fuses = true});
}

static void read_byte_fallback(field_reader *reader, const json_t *component, void *steps)
{
    (void)component;
    add_step(reader, steps, &(decoder_step){push_byte_fallback, .flush = flush_byte_run});
}

static void read_fuse(field_reader *reader, const json_t *component, void *steps)
{
    (void)component;
    add_step(reader, steps, &(decoder_step){pass_on, .fuses = true, .takes_fragments = true});
}

static void read_wordpiece(field_reader *reader, const json_t *component, void *steps)
{
    decoder_step step = {push_wordpiece, .marker = field_string(reader, component, "prefix", "##")};
    step.cleans_up = field_flag(reader, component, "cleanup", true);
    add_step(reader, steps, &step);
}

static void read_metaspace(field_reader *reader, const json_t *component, void *steps)
{
    decoder_step step = {push_metaspace, .takes_fragments = true};
    step.marker = field_character(reader, component, "replacement");
    step.drops_first_spaces = prepend_scheme_read(reader, component) != PREPEND_NEVER;
    add_step(reader, steps, &step);
}

static void read_suffixed(field_reader *reader, const json_t *component, void *steps)
{
    const onr_string suffix = field_string(reader, component, "suffix", "</w>");
    add_step(reader, steps, &(decoder_step){push_suffixed, flush_suffixed, .marker = suffix});
}

static void read_ctc(field_reader *reader, const json_t *component, void *steps)
{
    decoder_step step = {push_ctc, .marker = field_string(reader, component, "pad_token", "<pad>")};
    step.content = field_string(reader, component, "word_delimiter_token", "|");
    step.cleans_up = field_flag(reader, component, "cleanup", true);
    add_step(reader, steps, &step);
}

static void read_replace(field_reader *reader, const json_t *component, void *steps)
{
    decoder_step step = {push_replace, .pattern = text_pattern_read(reader, component)};
    step.content = field_string(reader, component, "content", NULL);
    step.takes_fragments = step.pattern.literal.bytes && utf8_length(step.pattern.literal) == 1;
    add_step(reader, steps, &step);
}

static void read_strip(field_reader *reader, const json_t *component, void *steps)
{
    decoder_step step = {push_strip, .marker = field_character(reader, component, "content")};
    step.strip_start = (size_t)field_count(reader, component, "start", 0);
    step.strip_stop = (size_t)field_count(reader, component, "stop", 0);
    step.takes_fragments = step.strip_stop == 0;
    add_step(reader, steps, &step);
}

void decoder_steps_read(field_reader *reader, const json_t *root, decoder_steps *steps)
{
    static const component_type types[] = {
        {"ByteLevel", read_byte_level},
        {"ByteFallback", read_byte_fallback},
        {"Fuse", read_fuse},
        {"WordPiece", read_wordpiece},
        {"Metaspace", read_metaspace},
        {"BPEDecoder", read_suffixed},
        {"CTC", read_ctc},
        {"Replace", read_replace},
        {"Strip", read_strip},
    };
    static const component_family family = {"decoder", "decoders", types, COUNT_OF(types)};
    field_components(reader, root, &family, steps);
    if (!field_find(root, family.name)) {
        add_step(reader, steps, &(decoder_step){.push = push_spaced});
    }
}
