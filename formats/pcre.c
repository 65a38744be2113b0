#include "formats/pcre.h"

#include "base/arithmetic.h"
#include "base/error.h"

#ifdef HAVE_PCRE2

pcre_functions pcre2;
SHARED_LIBRARY_FOR(pcre2, PCRE2_FUNCTIONS, "libpcre2-8.so.0");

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

onr_status pcre_contexts_create(uint32_t heap_kibibytes, pcre_contexts *contexts)
{
    const onr_status status = library_require(&pcre2_library, "regular expressions need PCRE2");
    if (status != ONR_OK) {
        return status;
    }
    contexts->allocator =
        pcre2.pcre2_general_context_create_8(allocate_for_pcre2, free_for_pcre2, NULL);
    if (!contexts->allocator) {
        return fail_memory();
    }
    contexts->syntax = pcre2.pcre2_compile_context_create_8(contexts->allocator);
    contexts->limits = pcre2.pcre2_match_context_create_8(contexts->allocator);
    contexts->found = pcre2.pcre2_match_data_create_8(1, contexts->allocator);
    if (!contexts->syntax || !contexts->limits || !contexts->found) {
        return fail_memory();
    }
    (void)pcre2.pcre2_set_newline_8(contexts->syntax, PCRE2_NEWLINE_LF);
    (void)pcre2.pcre2_set_heap_limit_8(contexts->limits, heap_kibibytes);
    return ONR_OK;
}

void pcre_contexts_free(pcre_contexts *contexts)
{
    if (contexts->allocator) {
        pcre2.pcre2_match_data_free_8(contexts->found);
        pcre2.pcre2_match_context_free_8(contexts->limits);
        pcre2.pcre2_compile_context_free_8(contexts->syntax);
        pcre2.pcre2_general_context_free_8(contexts->allocator);
    }
}

/* Without the JIT, which a system may lack or forbid, the interpreter runs the code. */
onr_status pcre_compile(const pcre_contexts *contexts, onr_string pattern, uint32_t options,
                        uint32_t jit_mode, pcre_program *program)
{
    int code = 0;
    size_t place = 0;
    program->code = pcre2.pcre2_compile_8(pcre_bytes(pattern), pattern.size,
                                          options | PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C, &code,
                                          &place, contexts->syntax);
    if (program->code) {
        program->is_jitted = pcre2.pcre2_jit_compile_8(program->code, jit_mode) == 0;
        return ONR_OK;
    }
    PCRE2_UCHAR fault[256];
    (void)pcre2.pcre2_get_error_message_8(code, fault, sizeof fault);
    return code == PCRE2_ERROR_HEAP_FAILED ? fail_memory() : fail(ONR_ERROR_FORMAT, "%s", fault);
}

void pcre_limit_steps(const pcre_contexts *contexts, int64_t steps)
{
    (void)pcre2.pcre2_set_match_limit_8(contexts->limits, (uint32_t)smaller(steps, UINT32_MAX));
}

/* The JIT's stack is small, and the interpreter's heap is not. */
int pcre_match(const pcre_contexts *contexts, const pcre_program *program, onr_string subject,
               size_t start)
{
    if (program->is_jitted) {
        const int code = pcre2.pcre2_jit_match_8(program->code, pcre_bytes(subject), subject.size,
                                                 start, 0, contexts->found, contexts->limits);
        if (code != PCRE2_ERROR_JIT_STACKLIMIT) {
            return code;
        }
    }
    return pcre2.pcre2_match_8(program->code, pcre_bytes(subject), subject.size, start,
                               PCRE2_NO_JIT | PCRE2_NO_UTF_CHECK, contexts->found,
                               contexts->limits);
}

onr_status pcre_failure(int code, onr_string subject)
{
    if (code == PCRE2_ERROR_NOMATCH || code == PCRE2_ERROR_NOMEMORY) {
        return code == PCRE2_ERROR_NOMATCH ? ONR_OK : fail_memory();
    }
    PCRE2_UCHAR fault[256];
    (void)pcre2.pcre2_get_error_message_8(code, fault, sizeof fault);
    return fail(ONR_ERROR_UNSUPPORTED, "the pattern is too hard to match on %zu bytes: %s",
                subject.size, fault);
}

#endif
