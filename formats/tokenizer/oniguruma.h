/* Rewrites a regular expression from the syntax of Oniguruma, which `tokenizers` uses, to PCRE2's
 * with the options UTF, UCP and MULTILINE. What is malformed is left for PCRE2 to refuse. */
#ifndef FORMATS_TOKENIZER_ONIGURUMA_H
#define FORMATS_TOKENIZER_ONIGURUMA_H

#include "base/text.h"

/* Whether PCRE2 can compile this pattern. */
typedef bool syntax_probe(const char *pattern);

onr_status oniguruma_translate(onr_string pattern, syntax_probe *accepts, text *out);

#endif
