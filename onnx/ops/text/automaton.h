/* Regular expressions as finite automata, which take one table look-up for each character.
 *
 *     automaton_program.c  parses a pattern's structure into a nondeterministic automaton
 *     automaton.c          makes that deterministic as it runs, in a cache of fixed size
 *
 * Neither knows what an *atom* means: a literal, an escape, a class or a dot, which stands for one
 * character. The caller is asked, once for each character that is met. */
#ifndef ONNX_OPS_TEXT_AUTOMATON_H
#define ONNX_OPS_TEXT_AUTOMATON_H

#include "onnxrun.h"

enum {
    MOST_ATOMS = 256,
    MOST_INSTRUCTIONS = 4096
};

/* ---- Programs ---- */

typedef struct regex_flags {
    bool ignores_case;
    bool dot_matches_newline;
    bool is_multiline;
} regex_flags;

typedef struct regex_atom {
    onr_string text; /* Within the pattern. */
    regex_flags flags;
} regex_atom;

typedef enum regex_operation {
    REGEX_ATOM,
    REGEX_JUMP,
    REGEX_FORK, /* To the next instruction, and by a jump. */
    REGEX_MATCH,
    /* These go on only where they hold. */
    REGEX_TEXT_START,
    REGEX_TEXT_END,
    REGEX_LINE_START,
    REGEX_LINE_END,
    REGEX_WORD_EDGE,
    REGEX_NO_WORD_EDGE
} regex_operation;

typedef struct regex_instruction {
    regex_operation operation;
    int argument; /* An atom's number, or the distance of a jump. */
} regex_instruction;

typedef struct regex_program {
    int atom_count;
    int length;
    regex_atom atoms[MOST_ATOMS];
    regex_instruction code[MOST_INSTRUCTIONS];
} regex_program;

/* For a valid pattern and a zeroed program. False if the pattern is too large, or uses syntax that
 * is rare or that no automaton can follow. */
bool regex_parse(onr_string pattern, regex_program *program);

/* ---- Matching. One thread uses an automaton at a time, and it allocates nothing. ---- */

typedef struct automaton automaton;

/* Whether an atom matches a character, which is valid UTF-8. */
typedef bool atom_test(void *argument, int atom, onr_string character);

/* It keeps nothing of the program's. NULL if memory runs out. */
automaton *automaton_create(const regex_program *program, atom_test *test, void *argument);
void automaton_free(automaton *a);

/* As regex_matches_whole() and regex_find(). */
bool automaton_matches_whole(automaton *a, onr_string subject);
onr_string automaton_find(automaton *a, onr_string subject, size_t start);

#endif
