#include "formats/tokenizer/pre_tokenizer.h"

/* What becomes of the matches where text is split. */
typedef enum split_behavior {
    SPLIT_REMOVED,
    SPLIT_ISOLATED,
    SPLIT_MERGED_WITH_PREVIOUS,
    SPLIT_MERGED_WITH_NEXT,
    SPLIT_CONTIGUOUS
} split_behavior;

typedef struct pre_tokenizer_step pre_tokenizer_step;

/* It rewrites if it has that function, and otherwise splits. */
struct pre_tokenizer_step {
    void (*rewrite)(const pre_tokenizer_step *step, text_piece piece, text *out);
    onr_string space; /* What a space becomes. */
    prepend_scheme scheme;

    text_pattern pattern;
    split_behavior behavior;
    bool is_inverted;
};

/* ---- Rewriting ---- */

static void mark_spaces(const pre_tokenizer_step *step, text_piece piece, text *out)
{
    const bool has_space =
        piece.string.bytes[0] == ' ' || string_starts_with(piece.string, step->space);
    if (!has_space &&
        (step->scheme == PREPEND_ALWAYS || (step->scheme == PREPEND_FIRST && piece.is_first))) {
        append_string(out, step->space);
    }
    replace_literal(piece.string, string_from(" "), step->space, out);
}

static void spell_bytes(const pre_tokenizer_step *step, text_piece piece, text *out)
{
    (void)step;
    byte_level_spell(piece.string, out);
}

/* ---- Patterns that are written in C, for speed and so that they need no PCRE2 ---- */

static bool found_between(pattern_search *search, size_t start, size_t end)
{
    search->start = start;
    search->end = end;
    return end > start;
}

static bool is_other_than_alphanumeric(int32_t code)
{
    return !is_letter_character(code) && !is_number_character(code) && !is_white_space(code);
}

static size_t contraction_size(onr_string rest)
{
    static const char *const endings[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (size_t i = 0; rest.bytes[0] == '\'' && i < COUNT_OF(endings); i++) {
        if (string_starts_with(rest, string_from(endings[i]))) {
            return strlen(endings[i]);
        }
    }
    return 0;
}

/* GPT-2's words: a contraction; a run of letters, of numbers or of other signs, with any space
 * before it; or white space, less its last character if more text follows. */
static bool find_gpt2_word(pattern_search *search, size_t from)
{
    const onr_string subject = search->subject;
    if (from == subject.size) {
        return false;
    }
    const size_t contraction = contraction_size(substring(subject, from, subject.size));
    if (contraction > 0) {
        return found_between(search, from, from + contraction);
    }
    size_t at = from + (subject.bytes[from] == ' ' && from + 1 < subject.size);
    const int32_t code = next_character(subject, &at);
    if (!is_white_space(code)) {
        character_test *kind = is_letter_character(code)   ? is_letter_character
                               : is_number_character(code) ? is_number_character
                                                           : is_other_than_alphanumeric;
        return found_between(search, from, skip_forward(subject, at, kind));
    }
    const size_t end = skip_forward(subject, at, is_white_space);
    size_t last = end;
    (void)previous_character(subject, &last);
    return found_between(search, from, end < subject.size && last > from ? last : end);
}

static bool is_other_than_word(int32_t code)
{
    return !is_word_character(code) && !is_white_space(code);
}

/* \w+|[^\w\s]+ */
static bool find_word_or_signs(pattern_search *search, size_t from)
{
    const size_t start = skip_forward(search->subject, from, is_white_space);
    const size_t end = skip_forward(search->subject, start, is_word_character);
    return found_between(search, start,
                         end > start ? end
                                     : skip_forward(search->subject, start, is_other_than_word));
}

static bool find_fixed_length(pattern_search *search, size_t from)
{
    size_t end = from;
    for (size_t i = 0; i < search->pattern->length && end < search->subject.size; i++) {
        (void)next_character(search->subject, &end);
    }
    return found_between(search, from, end);
}

/* ---- Splitting ---- */

static onr_status run_from(word_splitter *splitter, size_t index, text_piece piece);

/* A piece is a row of segments, each a match or the text between two. A part is the segments that
 * stay together. */
typedef struct cutting {
    word_splitter *splitter;
    size_t index;
    const pre_tokenizer_step *step;
    text_piece whole;
    size_t start; /* Of the part so far. */
    size_t end;
    bool ends_in_match;
    onr_status status;
} cutting;

static bool stay_together(split_behavior behavior, bool first_is_match, bool second_is_match)
{
    switch (behavior) {
    case SPLIT_MERGED_WITH_PREVIOUS:
        return !first_is_match && second_is_match;
    case SPLIT_MERGED_WITH_NEXT:
        return first_is_match && !second_is_match;
    case SPLIT_CONTIGUOUS:
        return first_is_match == second_is_match;
    default:
        return false;
    }
}

static void end_part(cutting *cut)
{
    const bool is_removed = cut->ends_in_match && cut->step->behavior == SPLIT_REMOVED;
    if (cut->status == ONR_OK && cut->end > cut->start && !is_removed) {
        const text_piece part = {substring(cut->whole.string, cut->start, cut->end),
                                 cut->whole.is_first && cut->start == 0};
        cut->status = run_from(cut->splitter, cut->index + 1, part);
    }
    cut->start = cut->end;
}

static void add_segment(cutting *cut, size_t end, bool is_match)
{
    is_match ^= cut->step->is_inverted;
    if (!stay_together(cut->step->behavior, cut->ends_in_match, is_match)) {
        end_part(cut);
    }
    cut->end = end;
    cut->ends_in_match = is_match;
}

static onr_status split(word_splitter *splitter, size_t index, text_piece piece)
{
    cutting cut = {splitter, index, splitter->steps->steps[index], .whole = piece};
    pattern_search search = {&cut.step->pattern, &splitter->matcher, .subject = piece.string};
    while (cut.status == ONR_OK && pattern_search_next(&search)) {
        if (search.start > cut.end) {
            add_segment(&cut, search.start, false);
        }
        add_segment(&cut, search.end, true);
    }
    if (search.status != ONR_OK) {
        return search.status;
    }
    if (piece.string.size > cut.end) {
        add_segment(&cut, piece.string.size, false);
    }
    end_part(&cut);
    return cut.status;
}

static onr_status run_from(word_splitter *splitter, size_t index, text_piece piece)
{
    for (; index < splitter->steps->step_count; index++) {
        const pre_tokenizer_step *step = splitter->steps->steps[index];
        if (!step->rewrite) {
            return split(splitter, index, piece);
        }
        text *out = &splitter->buffers[index];
        text_clear(out);
        step->rewrite(step, piece, out);
        if (out->has_failed) {
            return fail_memory();
        }
        piece.string = text_contents(out);
    }
    return splitter->consume(splitter->argument, piece.string);
}

onr_status word_splitter_run(word_splitter *splitter, text_piece piece)
{
    return piece.string.size > 0 ? run_from(splitter, 0, piece) : ONR_OK;
}

void word_splitter_free(word_splitter *splitter)
{
    pattern_matcher_free(&splitter->matcher);
    for (size_t i = 0; i < COUNT_OF(splitter->buffers); i++) {
        text_free(&splitter->buffers[i]);
    }
}

/* ---- Reading ---- */

static void add_step(field_reader *reader, pre_tokenizer *steps, const pre_tokenizer_step *step)
{
    if (field_has_room_for_step(reader, steps->step_count)) {
        steps->steps[steps->step_count++] = field_copy(reader, step, sizeof *step);
    }
}

static void add_split(field_reader *reader, pre_tokenizer *steps, text_pattern pattern,
                      split_behavior behavior)
{
    add_step(reader, steps, &(pre_tokenizer_step){.pattern = pattern, .behavior = behavior});
}

static split_behavior read_behavior(field_reader *reader, const json_t *component)
{
    static const char *const names[] = {"Removed",        "Isolated",   "MergedWithPrevious",
                                        "MergedWithNext", "Contiguous", NULL};
    return (split_behavior)field_choice(reader, component, "behavior", names, SPLIT_ISOLATED);
}

static void read_byte_level(field_reader *reader, const json_t *component, void *steps)
{
    if (field_flag(reader, component, "add_prefix_space", true)) {
        add_step(reader, steps,
                 &(pre_tokenizer_step){mark_spaces, string_from(" "), .scheme = PREPEND_ALWAYS});
    }
    if (field_flag(reader, component, "use_regex", true)) {
        add_split(reader, steps, (text_pattern){.find = find_gpt2_word}, SPLIT_ISOLATED);
    }
    add_step(reader, steps, &(pre_tokenizer_step){.rewrite = spell_bytes});
}

static void read_whitespace_split(field_reader *reader, const json_t *component, void *steps)
{
    (void)component;
    add_split(reader, steps, text_pattern_character(is_white_space), SPLIT_REMOVED);
}

static void read_punctuation(field_reader *reader, const json_t *component, void *steps)
{
    add_split(reader, steps, text_pattern_character(is_punctuation_character),
              read_behavior(reader, component));
}

static void read_bert(field_reader *reader, const json_t *component, void *steps)
{
    read_whitespace_split(reader, component, steps);
    add_split(reader, steps, text_pattern_character(is_punctuation_character), SPLIT_ISOLATED);
}

static void read_whitespace(field_reader *reader, const json_t *component, void *steps)
{
    (void)component;
    add_step(reader, steps,
             &(pre_tokenizer_step){.pattern = {.find = find_word_or_signs},
                                   .behavior = SPLIT_REMOVED,
                                   .is_inverted = true});
}

prepend_scheme prepend_scheme_read(field_reader *reader, const json_t *component)
{
    static const char *const names[] = {"always", "first", "never", NULL};
    if (!field_flag(reader, component, "add_prefix_space", true)) {
        return PREPEND_NEVER;
    }
    return (prepend_scheme)field_choice(reader, component, "prepend_scheme", names, PREPEND_ALWAYS);
}

static void read_metaspace(field_reader *reader, const json_t *component, void *steps)
{
    const onr_string space = field_character(reader, component, "replacement");
    const prepend_scheme scheme = prepend_scheme_read(reader, component);
    add_step(reader, steps, &(pre_tokenizer_step){mark_spaces, space, .scheme = scheme});
    if (field_flag(reader, component, "split", true)) {
        add_split(reader, steps, text_pattern_literal(space), SPLIT_MERGED_WITH_NEXT);
    }
}

static void read_split(field_reader *reader, const json_t *component, void *steps)
{
    pre_tokenizer_step step = {.pattern = text_pattern_read(reader, component)};
    step.behavior = read_behavior(reader, component);
    step.is_inverted = field_flag(reader, component, "invert", false);
    add_step(reader, steps, &step);
}

static void read_digits(field_reader *reader, const json_t *component, void *steps)
{
    const bool are_apart = field_flag(reader, component, "individual_digits", false);
    add_split(reader, steps, text_pattern_character(is_number_character),
              are_apart ? SPLIT_ISOLATED : SPLIT_CONTIGUOUS);
}

static void read_delimiter(field_reader *reader, const json_t *component, void *steps)
{
    const onr_string delimiter = field_character(reader, component, "delimiter");
    add_split(reader, steps, text_pattern_literal(delimiter), SPLIT_REMOVED);
}

static void read_fixed_length(field_reader *reader, const json_t *component, void *steps)
{
    const size_t length = (size_t)field_count(reader, component, "length", 5);
    add_split(reader, steps, (text_pattern){find_fixed_length, .length = length}, SPLIT_ISOLATED);
}

void pre_tokenizer_read(field_reader *reader, const json_t *root, pre_tokenizer *steps)
{
    static const component_type types[] = {
        {"ByteLevel", read_byte_level},
        {"BertPreTokenizer", read_bert},
        {"Whitespace", read_whitespace},
        {"WhitespaceSplit", read_whitespace_split},
        {"Metaspace", read_metaspace},
        {"Split", read_split},
        {"Digits", read_digits},
        {"Punctuation", read_punctuation},
        {"CharDelimiterSplit", read_delimiter},
        {"FixedLength", read_fixed_length},
    };
    static const component_family family = {"pre_tokenizer", "pretokenizers", types,
                                            COUNT_OF(types)};
    field_components(reader, root, &family, steps);
}
