#include "onnx/ops/text/regex.h"

#include "base/error.h"

#ifdef HAVE_PCRE2

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "base/os/shared_library.h"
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

/* clang-format off */
#define PCRE2_FUNCTIONS(X) \
    X(pcre2_general_context_create_8) X(pcre2_general_context_free_8) \
    X(pcre2_compile_context_create_8) X(pcre2_compile_context_free_8) X(pcre2_set_newline_8) \
    X(pcre2_compile_8) X(pcre2_code_free_8) X(pcre2_pattern_info_8) X(pcre2_get_error_message_8) \
    X(pcre2_match_context_create_8) X(pcre2_match_context_free_8) \
    X(pcre2_set_match_limit_8) X(pcre2_set_heap_limit_8) \
    X(pcre2_match_data_create_8) X(pcre2_match_data_free_8) X(pcre2_get_ovector_pointer_8) \
    X(pcre2_match_8) X(pcre2_dfa_match_8) X(pcre2_jit_compile_8) X(pcre2_jit_match_8)
/* clang-format on */

SHARED_LIBRARY(pcre2, PCRE2_FUNCTIONS, "libpcre2-8.so.0");

typedef struct regex_code {
    pcre2_code *code;
    bool is_jitted;
} regex_code;

struct regex {
    pcre2_general_context *allocator;
    pcre2_compile_context *syntax;
    pcre2_match_context *limits;
    pcre2_match_data *found;
    regex_code search;
    regex_code whole;  /* The JIT takes anchors only as it compiles. */
    regex_code prefix; /* For the JIT's partial matches of the whole. */
    bool is_greedy_longest;
    int workspace[WORKSPACE_INTEGERS];
};

static void *allocate_for_pcre2(size_t size, void *unused)
{
    (void)unused;
    return memory_allocate(1, size);
}

static void free_for_pcre2(void *block, void *unused)
{
    (void)unused;
    memory_free(block);
}

static bool create_contexts(regex *r)
{
    r->allocator = pcre2.pcre2_general_context_create_8(allocate_for_pcre2, free_for_pcre2, NULL);
    if (!r->allocator) {
        return false;
    }
    r->syntax = pcre2.pcre2_compile_context_create_8(r->allocator);
    r->limits = pcre2.pcre2_match_context_create_8(r->allocator);
    r->found = pcre2.pcre2_match_data_create_8(1, r->allocator);
    return r->syntax && r->limits && r->found;
}

static PCRE2_SPTR bytes_of(onr_string string)
{
    return (PCRE2_SPTR)(string.size > 0 ? string.bytes : "");
}

static onr_status fail_pattern(onr_string pattern, const char *fault)
{
    return fail(ONR_ERROR_FORMAT, "the pattern \"%.*s\" is not valid: %s",
                (int)smaller((int64_t)pattern.size, 200), bytes_of(pattern), fault);
}

/* Without the JIT, which a system may lack or forbid, the interpreter runs the code. */
static onr_status compile_code(const regex *r, onr_string pattern, uint32_t options,
                               uint32_t jit_mode, regex_code *made)
{
    options |= PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_ALT_CIRCUMFLEX | PCRE2_NEVER_BACKSLASH_C;
    int code = 0;
    size_t place = 0;
    made->code =
        pcre2.pcre2_compile_8(bytes_of(pattern), pattern.size, options, &code, &place, r->syntax);
    if (made->code) {
        made->is_jitted = pcre2.pcre2_jit_compile_8(made->code, jit_mode) == 0;
        return ONR_OK;
    }
    PCRE2_UCHAR fault[256];
    (void)pcre2.pcre2_get_error_message_8(code, fault, sizeof fault);
    return code == PCRE2_ERROR_HEAP_FAILED ? fail_memory()
                                           : fail_pattern(pattern, (const char *)fault);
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
    memcpy(wrapped + start, bytes_of(pattern), pattern.size);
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
    onr_status status = library_require(&pcre2_library, "regular expressions need PCRE2");
    if (status != ONR_OK) {
        return status;
    }
    regex *r = memory_allocate(1, sizeof *r);
    *compiled = r;
    if (!r || !create_contexts(r)) {
        return fail_memory();
    }
    (void)pcre2.pcre2_set_newline_8(r->syntax, PCRE2_NEWLINE_LF);
    (void)pcre2.pcre2_set_heap_limit_8(r->limits, HEAP_KIBIBYTES);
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
    if (r) {
        pcre2.pcre2_code_free_8(r->search.code);
        pcre2.pcre2_code_free_8(r->whole.code);
        pcre2.pcre2_code_free_8(r->prefix.code);
        pcre2.pcre2_match_data_free_8(r->found);
        pcre2.pcre2_match_context_free_8(r->limits);
        pcre2.pcre2_compile_context_free_8(r->syntax);
        pcre2.pcre2_general_context_free_8(r->allocator);
        memory_free(r);
    }
}

/* The steps that are allowed for a subject. */
static void limit_steps(regex *r, onr_string subject)
{
    int64_t steps = BACKTRACKING_STEPS + BACKTRACKING_STEPS_PER_BYTE * (int64_t)subject.size;
    (void)pcre2.pcre2_set_match_limit_8(r->limits, (uint32_t)smaller(steps, UINT32_MAX));
}

static onr_string last_match(const regex *r, onr_string subject)
{
    const size_t *ends = pcre2.pcre2_get_ovector_pointer_8(r->found);
    return (onr_string){(const char *)bytes_of(subject) + ends[0], ends[1] - ends[0]};
}

/* Returns PCRE2's code. The JIT's stack is small, and the interpreter's heap is not. */
static int backtrack(regex *r, const regex_code *with, onr_string subject, size_t start)
{
    limit_steps(r, subject);
    if (with->is_jitted) {
        const int code = pcre2.pcre2_jit_match_8(with->code, bytes_of(subject), subject.size, start,
                                                 0, r->found, r->limits);
        if (code != PCRE2_ERROR_JIT_STACKLIMIT) {
            return code;
        }
    }
    return pcre2.pcre2_match_8(with->code, bytes_of(subject), subject.size, start,
                               PCRE2_NO_JIT | PCRE2_NO_UTF_CHECK, r->found, r->limits);
}

static onr_status find_longest(regex *r, onr_string subject, size_t start, uint32_t options,
                               onr_string *match)
{
    *match = (onr_string){0};
    limit_steps(r, subject);
    int code = pcre2.pcre2_dfa_match_8(r->search.code, bytes_of(subject), subject.size, start,
                                       options | PCRE2_NO_UTF_CHECK, r->found, r->limits,
                                       r->workspace, WORKSPACE_INTEGERS);
    if (code >= 0) {
        *match = last_match(r, subject);
    } else if (code == PCRE2_ERROR_NOMEMORY) {
        return fail_memory();
    } else if (code != PCRE2_ERROR_NOMATCH) {
        PCRE2_UCHAR fault[256];
        (void)pcre2.pcre2_get_error_message_8(code, fault, sizeof fault);
        return fail(ONR_ERROR_UNSUPPORTED, "the pattern is too hard to match on %zu bytes: %s",
                    subject.size, fault);
    }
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
        code = pcre2.pcre2_jit_match_8(r->prefix.code, bytes_of(prefix), prefix.size, 0,
                                       PCRE2_PARTIAL_HARD, r->found, r->limits);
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
    const size_t leftmost = (size_t)(match->bytes - (const char *)bytes_of(subject));
    onr_string longest;
    const onr_status status = find_longest(r, subject, leftmost, PCRE2_ANCHORED, &longest);
    /* That matcher misses a multi-line $ before a newline. */
    *match = longest.size > match->size ? longest : *match;
    return status;
}

#else

static onr_status fail_without_library(void)
{
    return fail(ONR_ERROR_UNSUPPORTED,
                "this build has no regular expressions: it was made without PCRE2");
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
