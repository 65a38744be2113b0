/* Regular expressions over UTF-8, as RE2 reads them, matched by PCRE2 within bounds of time and
 * memory. One thread uses a regex at a time. */
#ifndef ONNX_OPS_TEXT_REGEX_H
#define ONNX_OPS_TEXT_REGEX_H

#include "onnxrun.h"

typedef struct regex regex;

/* Whatever it sets, even if it fails, is for regex_free(), which takes NULL too. */
onr_status regex_compile(onr_string pattern, regex **compiled);
void regex_free(void *compiled);

/* Text that is not UTF-8 matches nothing. */
onr_status regex_matches_whole(regex *r, onr_string subject, bool *is_match);

/* The longest of the leftmost matches that begin at `start` or later; its bytes are NULL if there
 * is none. The subject must be UTF-8, with a character or its end at `start`. */
onr_status regex_find(regex *r, onr_string subject, size_t start, onr_string *match);

#endif
