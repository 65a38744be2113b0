/* A file with a record of texts for each sample: CSV, or JSON Lines. */
#ifndef CLI_TRAIN_RECORDS_H
#define CLI_TRAIN_RECORDS_H

#include <jansson.h>

#include "cli/scratch.h"
#include "onnxrun.h"

/* A zeroed one can be released. */
typedef struct record_file {
    const char *path;
    const char *dialect; /* With which a CSV file was read. */
    /* Objects. Those of a CSV file have a string for each column that is not all numbers, under its
     * name or else its number. */
    json_t *records;
    size_t *lines;    /* Where each starts. Scratch. */
    text_list fields; /* Those of the first, or all the columns. Scratch. */
} record_file;

bool names_json(const char *path);

/* It also takes one array of objects. */
bool records_read_json(const char *path, record_file *file);

/* Where the first row may be a header, it is one if it has one of the `usual` names. */
bool records_read_csv(const char *path, const char *dialect, const text_list *usual,
                      record_file *file);

void records_release(record_file *file);

/* The field as the file spells it, in either case or by its number from 1; or NULL. */
const char *records_find_field(const record_file *file, const char *name);

/* Fails, naming the line, if the record has no such value, or null. */
bool records_get(const record_file *file, size_t index, const char *field, json_t **found);

/* Records a failure that names the record's line. */
bool records_refuse(const record_file *file, size_t index, const char *fault);

#endif
