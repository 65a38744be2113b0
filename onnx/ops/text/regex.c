#include "onnx/ops/text/regex.h"

#include "base/error.h"

#ifdef HAVE_PCRE2

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "base/os/shared_library.h"
#include "onnx/ops/text/automaton.h"
#include "onnx/ops/text/utf8.h"

enum {
    /* Backtracking is the faster way on ordinary patterns, so it gets a try within these limits. */
    BACKTRACKING_STEPS = 10000,
    BACKTRACKING_STEPS_PER_BYTE = 16,
    HEAP_KIBIBYTES = 16 << 10,
    /* The other way follows all alternatives at once, and takes six integers for each. */
    WORKSPACE_INTEGERS = 6 * 1024
};

/* clang-format off */
#define PCRE2_FUNCTIONS(X) \
    X(pcre2_general_context_create_8) X(pcre2_general_context_free_8) \
    X(pcre2_compile_context_create_8) X(pcre2_compile_context_free_8) X(pcre2_set_newline_8) \
    X(pcre2_compile_8) X(pcre2_code_free_8) X(pcre2_pattern_info_8) X(pcre2_get_error_message_8) \
    X(pcre2_match_context_create_8) X(pcre2_match_context_free_8) \
    X(pcre2_set_match_limit_8) X(pcre2_set_heap_limit_8) \
    X(pcre2_match_data_create_8) X(pcre2_match_data_free_8) X(pcre2_get_ovector_pointer_8) \
    X(pcre2_match_8) X(pcre2_dfa_match_8)
/* clang-format on */

SHARED_LIBRARY(pcre2, PCRE2_FUNCTIONS, "libpcre2-8.so.0");

struct regex {
    pcre2_general_context *allocator;
    pcre2_compile_context *syntax;
    pcre2_match_context *limits;
    pcre2_match_data *found;
    pcre2_code *code;
    /* It takes the place of the code, if the pattern suits it. */
    automaton *automaton;
    pcre2_code *atoms[MOST_ATOMS];
    bool lacked_memory; /* While an atom was tested. */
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

static onr_status compile_code(const regex *r, onr_string pattern, uint32_t options,
                               pcre2_code **compiled)
{
    options |= PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_ALT_CIRCUMFLEX | PCRE2_NEVER_BACKSLASH_C;
    int code = 0;
    size_t place = 0;
    *compiled =
        pcre2.pcre2_compile_8(bytes_of(pattern), pattern.size, options, &code, &place, r->syntax);
    if (*compiled) {
        return ONR_OK;
    }
    PCRE2_UCHAR fault[256];
    (void)pcre2.pcre2_get_error_message_8(code, fault, sizeof fault);
    return code == PCRE2_ERROR_HEAP_FAILED ? fail_memory()
                                           : fail_pattern(pattern, (const char *)fault);
}

static bool matches_atom(void *argument, int atom, onr_string character)
{
    regex *r = argument;
    const int code = pcre2.pcre2_match_8(r->atoms[atom], bytes_of(character), character.size, 0,
                                         PCRE2_ANCHORED | PCRE2_NO_UTF_CHECK, r->found, r->limits);
    r->lacked_memory |= code == PCRE2_ERROR_NOMEMORY;
    return code >= 0;
}

static onr_status automaton_status(const regex *r)
{
    return r->lacked_memory ? fail_memory() : ONR_OK;
}

static onr_status make_automaton(regex *r, onr_string pattern)
{
    regex_program *program = memory_allocate(1, sizeof *program);
    onr_status status = program ? ONR_OK : fail_memory();
    const bool suits = program && regex_parse(pattern, program);
    for (int i = 0; suits && status == ONR_OK && i < program->atom_count; i++) {
        const regex_flags flags = program->atoms[i].flags;
        const uint32_t options = (flags.ignores_case ? PCRE2_CASELESS : 0) |
                                 (flags.dot_matches_newline ? PCRE2_DOTALL : 0);
        status = compile_code(r, program->atoms[i].text, options, &r->atoms[i]);
    }
    if (suits && status == ONR_OK) {
        r->automaton = automaton_create(program, matches_atom, r);
        status = r->automaton ? automaton_status(r) : fail_memory();
    }
    memory_free(program);
    return status;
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
    status = compile_code(r, pattern, 0, &r->code);
    if (status != ONR_OK) {
        return status;
    }
    uint32_t highest_reference = 0;
    (void)pcre2.pcre2_pattern_info_8(r->code, PCRE2_INFO_BACKREFMAX, &highest_reference);
    return highest_reference > 0 ? fail_pattern(pattern, "RE2's syntax has no back-references")
                                 : make_automaton(r, pattern);
}

void regex_free(void *compiled)
{
    regex *r = compiled;
    if (r) {
        automaton_free(r->automaton);
        for (int i = 0; i < MOST_ATOMS; i++) {
            pcre2.pcre2_code_free_8(r->atoms[i]);
        }
        pcre2.pcre2_code_free_8(r->code);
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

static onr_status find_longest(regex *r, onr_string subject, size_t start, uint32_t options,
                               onr_string *match)
{
    *match = (onr_string){0};
    limit_steps(r, subject);
    int code = pcre2.pcre2_dfa_match_8(r->code, bytes_of(subject), subject.size, start,
                                       options | PCRE2_NO_UTF_CHECK, r->found, r->limits,
                                       r->workspace, WORKSPACE_INTEGERS);
    if (code >= 0) {
        const size_t *ends = pcre2.pcre2_get_ovector_pointer_8(r->found);
        *match = (onr_string){(const char *)bytes_of(subject) + ends[0], ends[1] - ends[0]};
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

onr_status regex_matches_whole(regex *r, onr_string subject, bool *is_match)
{
    *is_match = r->automaton && automaton_matches_whole(r->automaton, subject);
    if (r->automaton || !utf8_is_valid(subject)) {
        return automaton_status(r);
    }
    limit_steps(r, subject);
    int code = pcre2.pcre2_match_8(r->code, bytes_of(subject), subject.size, 0,
                                   PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_NO_UTF_CHECK,
                                   r->found, r->limits);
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
    if (!r->automaton) {
        return find_longest(r, subject, start, 0, match);
    }
    *match = automaton_find(r->automaton, subject, start);
    return automaton_status(r);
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
