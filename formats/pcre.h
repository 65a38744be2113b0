/* PCRE2, which is loaded when it is first needed, and the steps that its users share. Every pattern
 * and subject is UTF-8. */
#ifndef FORMATS_PCRE_H
#define FORMATS_PCRE_H

#define PCRE_IS_ABSENT "this build has no regular expressions: it was made without PCRE2"

#ifdef HAVE_PCRE2

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/os/shared_library.h"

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

/* They can be called once pcre_contexts_create() has succeeded. */
typedef struct pcre_functions {
    PCRE2_FUNCTIONS(LIBRARY_POINTER)
} pcre_functions;

extern pcre_functions pcre2;

/* What one thread compiles and matches with. They allocate from the library's allocator. */
typedef struct pcre_contexts {
    pcre2_general_context *allocator;
    pcre2_compile_context *syntax;
    pcre2_match_context *limits;
    pcre2_match_data *found;
} pcre_contexts;

/* They start zeroed, and are for pcre_contexts_free() even if this fails. */
onr_status pcre_contexts_create(uint32_t heap_kibibytes, pcre_contexts *contexts);
void pcre_contexts_free(pcre_contexts *contexts);

/* Threads may share one, and it outlives the contexts that compiled it. */
typedef struct pcre_program {
    pcre2_code *code;
    bool is_jitted;
} pcre_program;

/* For a malformed pattern the status is ONR_ERROR_FORMAT, and the error is only the fault. */
onr_status pcre_compile(const pcre_contexts *contexts, onr_string pattern, uint32_t options,
                        uint32_t jit_mode, pcre_program *program);

void pcre_limit_steps(const pcre_contexts *contexts, int64_t steps);

/* By backtracking. Returns PCRE2's code. */
int pcre_match(const pcre_contexts *contexts, const pcre_program *program, onr_string subject,
               size_t start);

/* The status for a negative code, which is ONR_OK if there was simply no match. */
onr_status pcre_failure(int code, onr_string subject);

static inline PCRE2_SPTR pcre_bytes(onr_string string)
{
    return (PCRE2_SPTR)(string.size > 0 ? string.bytes : "");
}

#endif

#endif
