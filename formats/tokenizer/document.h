/* The JSON of a tokenizer. Jansson parses all but the model's "vocab" and "merges", which are read
 * where they lie, a string or a number at a time. Those are nearly all of a file, and Jansson would
 * take several times as long over them, and refuses a key that holds a NUL, as a token may. */
#ifndef FORMATS_TOKENIZER_DOCUMENT_H
#define FORMATS_TOKENIZER_DOCUMENT_H

#include <jansson.h>

#include "base/text.h"

/* The strings and numbers of an array or object, in order, however they are nested. */
typedef struct scalar_list {
    onr_string rest; /* Its bytes are NULL if the file has no such list. */
    size_t count;    /* At first. */
    bool is_nested;  /* Whether its items are arrays. */
} scalar_list;

typedef struct tokenizer_document {
    json_t *root; /* For json_decref(). Each list is null in it. */
    scalar_list vocab;
    scalar_list merges;
} tokenizer_document;

/* The lists point into `source`. */
onr_status tokenizer_document_parse(onr_string source, tokenizer_document *document);

/* The string lies in the source, or in `buffer` if it has escapes. */
onr_status scalar_list_take_string(scalar_list *list, text *buffer, onr_string *string);
onr_status scalar_list_take_number(scalar_list *list, double *number);

#endif
