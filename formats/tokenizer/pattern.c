#include "formats/tokenizer/pattern.h"

#include "base/arithmetic.h"
#include "formats/pcre.h"
#include "formats/tokenizer/oniguruma.h"

/* ---- Regular expressions ---- */

#ifdef HAVE_PCRE2

enum {
    /* For one match. The patterns of real tokenizers take a few steps for each byte. */
    MATCH_STEPS = 100000,
    MATCH_STEPS_PER_BYTE = 64,
    HEAP_KIBIBYTES = 1 << 20
};

typedef struct compiled_pattern {
    struct compiled_pattern *next;
    pcre_program program;
} compiled_pattern;

typedef struct match_state {
    pcre_contexts contexts;
} match_state;

static bool pcre_accepts(const char *pattern)
{
    pcre2_code *code = pcre2.pcre2_compile_8((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF,
                                             &(int){0}, &(size_t){0}, NULL);
    pcre2.pcre2_code_free_8(code);
    return code != NULL;
}

static onr_status compile_pattern(onr_string source, compiled_pattern *compiled)
{
    pcre_contexts contexts = {0};
    text translated = {0};
    onr_status status = pcre_contexts_create(HEAP_KIBIBYTES, &contexts);
    status = status == ONR_OK ? oniguruma_translate(source, pcre_accepts, &translated) : status;
    if (status == ONR_OK) {
        status = pcre_compile(&contexts, text_contents(&translated), PCRE2_UCP | PCRE2_MULTILINE,
                              PCRE2_JIT_COMPLETE, &compiled->program);
    }
    text_free(&translated);
    pcre_contexts_free(&contexts);
    return status;
}

static onr_status prepare_matcher(pattern_matcher *matcher)
{
    if (matcher->state) {
        return ONR_OK;
    }
    matcher->state = memory_allocate(1, sizeof *matcher->state);
    const onr_status status = matcher->state
                                  ? pcre_contexts_create(HEAP_KIBIBYTES, &matcher->state->contexts)
                                  : fail_memory();
    if (status != ONR_OK) {
        pattern_matcher_free(matcher);
    }
    return status;
}

static bool find_expression(pattern_search *search, size_t from)
{
    search->status = prepare_matcher(search->matcher);
    if (search->status != ONR_OK) {
        return false;
    }
    const pcre_contexts *contexts = &search->matcher->state->contexts;
    const int64_t left = (int64_t)(search->subject.size - from);
    pcre_limit_steps(contexts, MATCH_STEPS + MATCH_STEPS_PER_BYTE * left);
    const int code =
        pcre_match(contexts, &search->pattern->compiled->program, search->subject, from);
    if (code < 0) {
        search->status = pcre_failure(code, search->subject);
        return false;
    }
    const size_t *bounds = pcre2.pcre2_get_ovector_pointer_8(contexts->found);
    /* \K within an assertion can put them anywhere. */
    search->start = bounds[0] > from ? bounds[0] : from;
    search->end = bounds[1] > search->start ? bounds[1] : search->start;
    return true;
}

static text_pattern read_expression(field_reader *reader, onr_string source)
{
    compiled_pattern *compiled = field_allocate(reader, 1, sizeof *compiled);
    if (compiled) {
        reader->status = compile_pattern(source, compiled);
    }
    if (compiled && reader->status == ONR_OK) {
        compiled->next = reader->store->patterns;
        reader->store->patterns = compiled;
    } else if (compiled && reader->status == ONR_ERROR_FORMAT) {
        reader->status =
            fail_within(ONR_ERROR_UNSUPPORTED, "cannot use the pattern \"%.200s\"", source.bytes);
    }
    return (text_pattern){find_expression, .compiled = compiled};
}

void pattern_matcher_free(pattern_matcher *matcher)
{
    if (matcher->state) {
        pcre_contexts_free(&matcher->state->contexts);
        memory_free(matcher->state);
        matcher->state = NULL;
    }
}

void text_patterns_free(tokenizer_store *store)
{
    for (; store->patterns; store->patterns = store->patterns->next) {
        pcre2.pcre2_code_free_8(store->patterns->program.code);
    }
}

#else

static text_pattern read_expression(field_reader *reader, onr_string source)
{
    field_fail(reader, ONR_ERROR_UNSUPPORTED, PCRE_IS_ABSENT);
    return text_pattern_literal(source);
}

void pattern_matcher_free(pattern_matcher *matcher)
{
    (void)matcher;
}

void text_patterns_free(tokenizer_store *store)
{
    (void)store;
}

#endif

/* ---- The other kinds ---- */

static bool find_literal(pattern_search *search, size_t from)
{
    const onr_string subject = search->subject;
    const onr_string literal = search->pattern->literal;
    const char *found =
        memmem(subject.bytes + from, subject.size - from, literal.bytes, literal.size);
    if (found) {
        search->start = (size_t)(found - subject.bytes);
        search->end = search->start + literal.size;
    }
    return found != NULL;
}

text_pattern text_pattern_literal(onr_string literal)
{
    return (text_pattern){find_literal, .literal = literal};
}

static bool find_character(pattern_search *search, size_t from)
{
    for (size_t end = from; end < search->subject.size; from = end) {
        if (search->pattern->test(next_character(search->subject, &end))) {
            search->start = from;
            search->end = end;
            return true;
        }
    }
    return false;
}

text_pattern text_pattern_character(character_test *test)
{
    return (text_pattern){find_character, .test = test};
}

text_pattern text_pattern_read(field_reader *reader, const json_t *component)
{
    const json_t *pattern = field_find(component, "pattern");
    if (field_find(pattern, "Regex")) {
        return read_expression(reader, field_string(reader, pattern, "Regex", NULL));
    }
    if (!field_find(pattern, "String")) {
        field_fail(reader, ONR_ERROR_FORMAT, "\"pattern\" must have a \"String\" or a \"Regex\"");
    }
    return text_pattern_literal(field_string(reader, pattern, "String", NULL));
}

/* ---- Searching ---- */

bool pattern_search_next(pattern_search *search)
{
    size_t from = search->end;
    if (search->subject.size == 0 || !search->pattern->find(search, from)) {
        return false;
    }
    /* An empty match may not touch the one before it. */
    if (search->has_matched && search->end == from) {
        if (from == search->subject.size) {
            return false;
        }
        (void)next_character(search->subject, &from);
        return search->pattern->find(search, from);
    }
    search->has_matched = true;
    return true;
}

onr_status pattern_search_replace(pattern_search *search, onr_string replacement, text *out)
{
    size_t copied = 0;
    for (; !out->has_failed && pattern_search_next(search); copied = search->end) {
        append_string(out, substring(search->subject, copied, search->start));
        append_string(out, replacement);
    }
    append_string(out, substring(search->subject, copied, search->subject.size));
    return search->status;
}

void replace_literal(onr_string subject, onr_string literal, onr_string replacement, text *out)
{
    const text_pattern pattern = text_pattern_literal(literal);
    (void)pattern_search_replace(&(pattern_search){&pattern, .subject = subject}, replacement, out);
}
