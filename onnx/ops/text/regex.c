#include "onnx/ops/text/regex.h"

#include "base/error.h"
#include "formats/pcre.h"

#ifdef HAVE_PCRE2

#include <string.h>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "onnx/ops/text/utf8.h"

enum {
    /* Backtracking is the faster way on ordinary patterns, so it gets a try within these limits. */
    BACKTRACKING_STEPS = 10000,
    BACKTRACKING_STEPS_PER_BYTE = 16,
    HEAP_KIBIBYTES = 16 << 10,
    /* The other way follows all alternatives at once, and takes six integers for each. */
    WORKSPACE_INTEGERS = 6 * 1024,
    /* The prefixes that are tried first, in bytes, are at most a quarter of the subject. */
    SHORTEST_PREFIX = 32,
    PREFIX_GROWTH = 8
};

struct regex {
    pcre_contexts contexts;
    pcre_program search;
    pcre_program whole;  /* The JIT takes anchors only as it compiles. */
    pcre_program prefix; /* For the JIT's partial matches of the whole. */
    bool is_greedy_longest;
    int workspace[WORKSPACE_INTEGERS];
};

static onr_status fail_pattern(onr_string pattern, const char *fault)
{
    return fail(ONR_ERROR_FORMAT, "the pattern \"%.*s\" is not valid: %s",
                (int)smaller((int64_t)pattern.size, 200), pcre_bytes(pattern), fault);
}

static onr_status compile_code(const regex *r, onr_string pattern, uint32_t options,
                               uint32_t jit_mode, pcre_program *made)
{
    options |= PCRE2_DOLLAR_ENDONLY | PCRE2_ALT_CIRCUMFLEX;
    const onr_status status = pcre_compile(&r->contexts, pattern, options, jit_mode, made);
    return status == ONR_ERROR_FORMAT ? fail_pattern(pattern, onr_last_error()) : status;
}

/* Partial matching has no option to anchor the end, so the pattern is put in a group before one.
 * The few that cannot be, such as one that ends in a comment, go without. */
static onr_status compile_for_prefixes(regex *r, onr_string pattern)
{
    static const char opening[] = "(?:";
    static const char closing[] = "\\E)\\z";
    const size_t start = sizeof opening - 1;
    char *wrapped = memory_allocate(start + pattern.size + sizeof closing, 1);
    if (!wrapped) {
        return fail_memory();
    }
    memcpy(wrapped, opening, start);
    memcpy(wrapped + start, pcre_bytes(pattern), pattern.size);
    memcpy(wrapped + start + pattern.size, closing, sizeof closing);
    const onr_status status =
        compile_code(r, (onr_string){wrapped, start + pattern.size + sizeof closing - 1},
                     PCRE2_ANCHORED, PCRE2_JIT_PARTIAL_HARD, &r->prefix);
    memory_free(wrapped);
    return status == ONR_ERROR_FORMAT ? ONR_OK : status;
}

static bool is_among(char byte, const char *choices)
{
    return byte != '\0' && strchr(choices, byte);
}

/* In a row of single characters with greedy repeats, the first match that backtracking finds is the
 * longest. This errs towards false. */
static bool is_greedy_longest(onr_string pattern)
{
    char before = '\0';
    for (size_t i = 0; i < pattern.size; before = pattern.bytes[i++]) {
        const char byte = pattern.bytes[i];
        if (is_among(byte, "(|") || (is_among(before, "*+?}") && is_among(byte, "+?{")) ||
            (before == '\\' && is_among(byte, "EKQRX"))) {
            return false;
        }
    }
    return true;
}

onr_status regex_compile(onr_string pattern, regex **compiled)
{
    regex *r = memory_allocate(1, sizeof *r);
    *compiled = r;
    onr_status status = r ? pcre_contexts_create(HEAP_KIBIBYTES, &r->contexts) : fail_memory();
    if (status != ONR_OK) {
        return status;
    }
    r->is_greedy_longest = is_greedy_longest(pattern);
    status = compile_code(r, pattern, 0, PCRE2_JIT_COMPLETE, &r->search);
    if (status != ONR_OK) {
        return status;
    }
    uint32_t highest_reference = 0;
    (void)pcre2.pcre2_pattern_info_8(r->search.code, PCRE2_INFO_BACKREFMAX, &highest_reference);
    if (highest_reference > 0) {
        return fail_pattern(pattern, "RE2's syntax has no back-references");
    }
    status =
        compile_code(r, pattern, PCRE2_ANCHORED | PCRE2_ENDANCHORED, PCRE2_JIT_COMPLETE, &r->whole);
    return status == ONR_OK ? compile_for_prefixes(r, pattern) : status;
}

void regex_free(void *compiled)
{
    regex *r = compiled;
    if (r && r->search.code) {
        pcre2.pcre2_code_free_8(r->search.code);
        pcre2.pcre2_code_free_8(r->whole.code);
        pcre2.pcre2_code_free_8(r->prefix.code);
    }
    if (r) {
        pcre_contexts_free(&r->contexts);
        memory_free(r);
    }
}

/* The steps that are allowed for a subject. */
static void limit_steps(regex *r, onr_string subject)
{
    pcre_limit_steps(&r->contexts,
                     BACKTRACKING_STEPS + BACKTRACKING_STEPS_PER_BYTE * (int64_t)subject.size);
}

static onr_string last_match(const regex *r, onr_string subject)
{
    const size_t *ends = pcre2.pcre2_get_ovector_pointer_8(r->contexts.found);
    return (onr_string){(const char *)pcre_bytes(subject) + ends[0], ends[1] - ends[0]};
}

/* Returns PCRE2's code. */
static int backtrack(regex *r, const pcre_program *with, onr_string subject, size_t start)
{
    limit_steps(r, subject);
    return pcre_match(&r->contexts, with, subject, start);
}

static onr_status find_longest(regex *r, onr_string subject, size_t start, uint32_t options,
                               onr_string *match)
{
    *match = (onr_string){0};
    limit_steps(r, subject);
    int code = pcre2.pcre2_dfa_match_8(r->search.code, pcre_bytes(subject), subject.size, start,
                                       options | PCRE2_NO_UTF_CHECK, r->contexts.found,
                                       r->contexts.limits, r->workspace, WORKSPACE_INTEGERS);
    if (code < 0) {
        return pcre_failure(code, subject);
    }
    *match = last_match(r, subject);
    return ONR_OK;
}

/* PCRE2 may only be given valid text, and checking all of a long subject takes far longer than an
 * early mismatch. Its own mode for invalid text is no way out: in 10.42 that matches wrongly. */
static bool fails_in_a_prefix(regex *r, onr_string subject)
{
    int code = r->prefix.is_jitted ? PCRE2_ERROR_PARTIAL : 0;
    for (size_t size = SHORTEST_PREFIX; code == PCRE2_ERROR_PARTIAL && size <= subject.size / 4;
         size *= PREFIX_GROWTH) {
        onr_string prefix = {subject.bytes, size};
        while (prefix.size > 1 && utf8_is_continuation(subject.bytes[prefix.size])) {
            prefix.size--;
        }
        if (!utf8_is_valid(prefix)) {
            return true;
        }
        limit_steps(r, prefix);
        code = pcre2.pcre2_jit_match_8(r->prefix.code, pcre_bytes(prefix), prefix.size, 0,
                                       PCRE2_PARTIAL_HARD, r->contexts.found, r->contexts.limits);
    }
    return code == PCRE2_ERROR_NOMATCH;
}

onr_status regex_matches_whole(regex *r, onr_string subject, bool *is_match)
{
    *is_match = false;
    if (fails_in_a_prefix(r, subject) || !utf8_is_valid(subject)) {
        return ONR_OK;
    }
    const int code = backtrack(r, &r->whole, subject, 0);
    if (code >= 0 || code == PCRE2_ERROR_NOMATCH || code == PCRE2_ERROR_NOMEMORY) {
        *is_match = code >= 0;
        return code == PCRE2_ERROR_NOMEMORY ? fail_memory() : ONR_OK;
    }
    onr_string match;
    onr_status status = find_longest(r, subject, 0, PCRE2_ANCHORED, &match);
    *is_match = match.bytes && match.size == subject.size;
    return status;
}

onr_status regex_find(regex *r, onr_string subject, size_t start, onr_string *match)
{
    const int code = backtrack(r, &r->search, subject, start);
    *match = code >= 0 ? last_match(r, subject) : (onr_string){0};
    if (code == PCRE2_ERROR_NOMATCH || (code >= 0 && r->is_greedy_longest)) {
        return ONR_OK;
    }
    if (code < 0) {
        return find_longest(r, subject, start, 0, match);
    }
    const size_t leftmost = (size_t)(match->bytes - (const char *)pcre_bytes(subject));
    onr_string longest;
    const onr_status status = find_longest(r, subject, leftmost, PCRE2_ANCHORED, &longest);
    /* That matcher misses a multi-line $ before a newline. */
    *match = longest.size > match->size ? longest : *match;
    return status;
}

#else

static onr_status fail_without_library(void)
{
    return fail(ONR_ERROR_UNSUPPORTED, PCRE_IS_ABSENT);
}

onr_status regex_compile(onr_string pattern, regex **compiled)
{
    (void)pattern;
    *compiled = NULL;
    return fail_without_library();
}

void regex_free(void *compiled)
{
    (void)compiled;
}

onr_status regex_matches_whole(regex *r, onr_string subject, bool *is_match)
{
    (void)r;
    (void)subject;
    *is_match = false;
    return fail_without_library();
}

onr_status regex_find(regex *r, onr_string subject, size_t start, onr_string *match)
{
    (void)r;
    (void)subject;
    (void)start;
    *match = (onr_string){0};
    return fail_without_library();
}

#endif
