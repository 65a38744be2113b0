/* A tokenizer's post-processor. Each kind comes down to two templates, which lay out the ids of
 * one text or of a pair among special tokens. */
#ifndef FORMATS_TOKENIZER_POST_PROCESSOR_H
#define FORMATS_TOKENIZER_POST_PROCESSOR_H

#include "base/array.h"
#include "formats/tokenizer/fields.h"

typedef enum template_source {
    TEMPLATE_FIRST_TEXT,
    TEMPLATE_SECOND_TEXT,
    TEMPLATE_SPECIAL
} template_source;

typedef struct template_item {
    template_source source;
    int32_t id; /* Of a special token. */
    int32_t type_id;
} template_item;

typedef struct id_template {
    ARRAY(template_item) layout;
    size_t special_count;
} id_template;

typedef struct post_processor {
    id_template single;
    id_template pair; /* Empty if the file has none. */
    bool has_templates;
} post_processor;

/* Whatever it sets, even if it fails, is for post_processor_free(). */
void post_processor_read(field_reader *reader, const json_t *root, post_processor *processor);
void post_processor_free(post_processor *processor);

#endif
