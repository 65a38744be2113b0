/* What text is split at or searched for: a literal, a regular expression, or a rule written in C.
 * Threads share a pattern, and each has a matcher of its own. */
#ifndef FORMATS_TOKENIZER_PATTERN_H
#define FORMATS_TOKENIZER_PATTERN_H

#include "formats/tokenizer/characters.h"
#include "formats/tokenizer/fields.h"

/* Zeroed, it is ready. It holds what PCRE2 needs, once a regular expression has been matched. */
typedef struct pattern_matcher {
    struct match_state *state;
} pattern_matcher;

typedef struct text_pattern text_pattern;

/* Goes through the matches in a subject, from the left. Set the first three fields. */
typedef struct pattern_search {
    const text_pattern *pattern;
    pattern_matcher *matcher;
    onr_string subject;
    onr_status status;
    bool has_matched;
    size_t start; /* Of the latest match. */
    size_t end;
} pattern_search;

/* Sets the bounds of the first match at `from` or later, if there is one. */
typedef bool pattern_finder(pattern_search *search, size_t from);

struct text_pattern {
    pattern_finder *find;
    onr_string literal; /* Its bytes are NULL in any other kind. */
    character_test *test;
    size_t length;
    const struct compiled_pattern *compiled;
};

text_pattern text_pattern_literal(onr_string literal);

/* Matches each such character by itself. */
text_pattern text_pattern_character(character_test *test);

/* From the component's "pattern". */
text_pattern text_pattern_read(field_reader *reader, const json_t *component);

/* False when there are no more, or the search has failed. */
bool pattern_search_next(pattern_search *search);

/* Appends the subject with each match replaced. */
onr_status pattern_search_replace(pattern_search *search, onr_string replacement, text *out);

/* Appends the subject with each `literal` replaced. */
void replace_literal(onr_string subject, onr_string literal, onr_string replacement, text *out);

void pattern_matcher_free(pattern_matcher *matcher);
void text_patterns_free(tokenizer_store *store);

#endif
