/* The kinds of value that a flag can take, and how each is parsed into its field of `settings`. */
#ifndef CLI_FLAGS_VALUES_H
#define CLI_FLAGS_VALUES_H

#include "cli/flags/flags.h"

typedef struct flag flag;

/* A kind of value: how it is stored in its field, and what to tell a user who gave a bad one. */
typedef struct value_kind {
    bool (*store)(const flag *row, const char *text, void *field);
    const char *expectation; /* NULL if the flag's placeholder says it. */
    file_role role;
} value_kind;

struct flag {
    flag_group group;
    char letter;
    const char *name;
    const char *placeholder; /* NULL for a switch. */
    const value_kind *kind;  /* NULL for a switch that sets a bool. */
    size_t offset;
    const char *help;
};

extern const value_kind a_text;
extern const value_kind a_list;
extern const value_kind a_list_of_texts; /* Which may be empty. */
extern const value_kind a_choice;
extern const value_kind a_count;
extern const value_kind a_positive;
extern const value_kind a_float;
extern const value_kind a_fraction;
extern const value_kind an_extent;
extern const value_kind a_channel_list;

/* These name files. */
extern const value_kind an_input;
extern const value_kind an_input_list;
extern const value_kind an_output;
extern const value_kind a_rewritten_output;

/* These fill a given_number. */
extern const value_kind turns_on;
extern const value_kind turns_off;
extern const value_kind a_float_number;
extern const value_kind a_group_number;
extern const value_kind a_positive_number;
extern const value_kind a_whole_number;
extern const value_kind a_number_pair;

#endif
