/* Reads the fields of a tokenizer's components. The first failure sticks, and later calls give
 * harmless values, so a component is read straight through and checked once. */
#ifndef FORMATS_TOKENIZER_FIELDS_H
#define FORMATS_TOKENIZER_FIELDS_H

#include <jansson.h>

#include "base/arena.h"
#include "base/error.h"

/* What a tokenizer's components point to. */
typedef struct tokenizer_store {
    arena memory;
    struct compiled_pattern *patterns; /* A list, for text_patterns_free(). */
} tokenizer_store;

typedef struct field_reader {
    tokenizer_store *store;
    onr_status status;
} field_reader;

enum {
    FIELD_REQUIRED = -2, /* As a fallback. */
    /* Ids index an array, so a file may not make one of any size. */
    MAX_TOKEN_ID = (1 << 24) - 1,
    /* In each of the normalizer, the pre-tokenizer and the decoder. */
    MAX_TOKENIZER_STEPS = 64
};

void field_fail(field_reader *reader, onr_status status, const char *format, ...) PRINTF_LIKE(3, 4);

/* These allocate in the store, and give NULL or "" if they or any call before them has failed. */
void *field_allocate(field_reader *reader, size_t count, size_t size);
void *field_copy(field_reader *reader, const void *source, size_t size);
onr_string field_copy_string(field_reader *reader, onr_string string);

/* NULL if the field is absent or null. Each function below then gives its fallback. */
const json_t *field_find(const json_t *object, const char *name);

bool field_flag(field_reader *reader, const json_t *object, const char *name, bool fallback);

/* A whole number of zero or more. One past INT32_MAX is lowered to that. */
int32_t field_count(field_reader *reader, const json_t *object, const char *name, int32_t fallback);
int32_t field_as_count(field_reader *reader, const json_t *number, const char *name);

/* A copy in the store. A fallback of NULL makes the field required. */
onr_string field_string(field_reader *reader, const json_t *object, const char *name,
                        const char *fallback);

/* A required string of one character. */
onr_string field_character(field_reader *reader, const json_t *object, const char *name);

/* The index of the field's text among `choices`, which end with NULL. */
int field_choice(field_reader *reader, const json_t *object, const char *name,
                 const char *const *choices, int fallback);

/* Required. */
const json_t *field_array(field_reader *reader, const json_t *object, const char *name);

typedef struct component_type {
    const char *name;
    void (*read)(field_reader *reader, const json_t *component, void *target);
} component_type;

typedef struct component_family {
    const char *name;     /* Its field in the file: "normalizer". */
    const char *sequence; /* The field in which a Sequence lists its members. */
    const component_type *types;
    size_t type_count;
} component_family;

/* Reads the family's component, or each member of its Sequence, if the file has one. */
void field_components(field_reader *reader, const json_t *root, const component_family *family,
                      void *target);

/* Whether a list of `count` steps may have one more. */
bool field_has_room_for_step(field_reader *reader, size_t count);

#endif
