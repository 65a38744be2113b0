/* Unicode's normalization forms. utf8proc decomposes and composes, but the marks are put in order
 * here, since its own sort takes quadratic time. */
#ifndef FORMATS_TOKENIZER_NORMALIZER_NORMAL_FORMS_H
#define FORMATS_TOKENIZER_NORMALIZER_NORMAL_FORMS_H

#include "base/text.h"

/* Zeroed, it is ready. */
typedef struct normal_form_scratch {
    ARRAY(int32_t) codes;
    ARRAY(uint64_t) keys;
} normal_form_scratch;

typedef struct normal_form {
    bool is_compatible; /* NFKC or NFKD. */
    bool is_composed;   /* NFC or NFKC. */
} normal_form;

void normal_form_append(normal_form form, onr_string input, normal_form_scratch *scratch,
                        text *out);
void normal_form_scratch_free(normal_form_scratch *scratch);

#endif
