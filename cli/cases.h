/* Finds test cases in the ONNX layout: a model beside test_data_set_N folders. All is scratch. */
#ifndef CLI_CASES_H
#define CLI_CASES_H

#include <stdbool.h>
#include <stddef.h>

typedef struct test_case {
    const char *name; /* Its path below the folder that was searched, or else that folder's name. */
    const char *folder;
    const char *model_path; /* Data with no model is a case too, and then this file is missing. */
} test_case;

typedef struct case_list {
    test_case *items;
    size_t count;
} case_list;

/* Adds the model at `path`, or all the cases in and below that folder. Finding none is a failure.
 */
bool cases_find(const char *path, case_list *cases);

#endif
