/* Finds test cases in the ONNX layout: a model beside its data sets. All is scratch. */
#ifndef CLI_VALIDATE_CASES_H
#define CLI_VALIDATE_CASES_H

#include "cli/scratch.h"
#include "onnxrun.h"

typedef struct test_case {
    const char *name; /* Its path below the folder that was searched, or else that folder's name. */
    const char *folder;
    const char
        *path;       /* Of the model. Data with no model is a case too, and then this is missing. */
    bool is_archive; /* Then it stands for the cases inside, which are yet to be found. */
} test_case;

typedef struct case_list {
    test_case *items;
    size_t count;
} case_list;

/* Adds the model or archive at `path`, or all those in and below that folder. Finding none is a
 * failure. */
bool cases_find(const char *path, case_list *cases);

/* Adds those of the archive that case_files_open_archive() has opened. */
bool cases_find_in_archive(const test_case *archive, case_list *cases);

/* Whether a pattern matches the name or one of its parts, each with or without "test_" before it
 * and its extension after. With no patterns, all match. */
bool is_chosen(const char *name, const text_list *patterns);

/* The paths of its test_data_set_N folders, and then of its test_data_N.npz files. */
bool list_data_sets(const char *folder, text_list *paths);

/* Of ".onnx" or ".onnx.gz", or 0 if the name is not a model's. */
size_t model_extension_length(const char *name);

#endif
