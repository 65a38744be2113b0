/* A lazy deterministic automaton, after RE2's. A state is a set of places in the program, and its
 * transitions are worked out when they are first taken. When the cache is full it starts afresh, so
 * at worst a character costs one pass over the program.
 *
 * An assertion looks at the characters on both sides. So a state records what came before it, and a
 * match is seen one character late. */
#include "onnx/ops/text/automaton.h"

#include <string.h>

#include "base/arena.h"
#include "base/arithmetic.h"
#include "base/memory.h"
#include "base/table.h"
#include "formats/utf8.h"

/* The transitions have a column for each ASCII character. Other characters share one if they match
 * the same atoms. */
enum {
    ASCII_COLUMNS = 128,
    SPARE_COLUMN = 254, /* For each character in turn, once the others are taken. */
    END_COLUMN = 255,
    COLUMN_COUNT = 256,
    MALFORMED = -1
};

enum {
    UNKNOWN_STATE,
    DEAD_STATE,
    FIRST_STATE, /* The start after an edge of the text. Those after the other contexts follow. */
    LEAST_STATES = 96,
    STATES_FOR_AN_INSTRUCTION = 16,
    MOST_STATES = 4096 + LEAST_STATES, /* Not a power of two, for the cache's sake. */
    CHARACTER_BITS = 12
};

/* A character, as assertions see it. */
typedef enum context {
    TEXT_EDGE,
    NEWLINE,
    WORD,
    OTHER,
    CONTEXT_COUNT
} context;

typedef struct atom_set {
    uint64_t words[MOST_ATOMS / 64];
} atom_set;

struct automaton {
    arena memory;
    atom_test *test;
    void *argument;
    const regex_instruction *code;
    int atom_count;

    /* A state's key is a word for its context and whether a match has just ended, and then a bit
     * for each instruction. */
    size_t key_words;
    size_t capacity;
    size_t state_count;
    uint64_t *keys;
    table states;      /* Of the keys. */
    uint16_t *targets; /* As [column][state], so that a step is one load from the last. */
    bool *has_matched;

    /* Work space. */
    uint64_t *next_key;
    uint64_t *visited;
    int *stack;

    int column_count;
    atom_set column_atoms[COLUMN_COUNT];
    uint8_t contexts[COLUMN_COUNT]; /* Of a column, and of a byte of valid text. */
    struct {
        uint32_t bytes;
        int column;
    } characters[1 << CHARACTER_BITS]; /* A direct-mapped cache of those beyond ASCII. */
};

static bool has_bit(const uint64_t *set, int bit)
{
    return set[bit / 64] >> bit % 64 & 1;
}

static void set_bit(uint64_t *set, int bit)
{
    set[bit / 64] |= (uint64_t)1 << bit % 64;
}

/* ---- Columns ---- */

static atom_set atoms_matching(const automaton *a, onr_string character)
{
    atom_set found = {0};
    for (int atom = 0; atom < a->atom_count; atom++) {
        if (a->test(a->argument, atom, character)) {
            set_bit(found.words, atom);
        }
    }
    return found;
}

static int choose_column(automaton *a, onr_string character)
{
    const atom_set atoms = atoms_matching(a, character);
    int column = ASCII_COLUMNS;
    while (column < a->column_count &&
           memcmp(&a->column_atoms[column], &atoms, sizeof atoms) != 0) {
        column++;
    }
    a->column_atoms[column] = atoms;
    if (column == SPARE_COLUMN) {
        memset(a->targets + column * a->capacity, 0, a->capacity * sizeof *a->targets);
    } else if (column == a->column_count) {
        a->column_count++;
    }
    return column;
}

/* Of the first character of `rest`, which is not ASCII. Sets its size. */
static int wide_column(automaton *a, onr_string rest, size_t *size)
{
    const uint8_t *bytes = (const uint8_t *)rest.bytes;
    *size = utf8_first_size(rest);
    const uint32_t word = (uint32_t)short_word(bytes, *size);
    const uint32_t slot = word * 0x9e3779b1U >> (32 - CHARACTER_BITS);
    if (a->characters[slot].bytes == word) {
        return a->characters[slot].column;
    }
    const onr_string character = {rest.bytes, *size};
    const int column = utf8_is_valid(character) ? choose_column(a, character) : MALFORMED;
    if (column != SPARE_COLUMN) {
        a->characters[slot].bytes = word;
        a->characters[slot].column = column;
    }
    return column;
}

/* ---- States ---- */

static uint64_t *key_of(const automaton *a, size_t state)
{
    return a->keys + state * a->key_words;
}

static bool is_next_key(const void *item, const void *within)
{
    const automaton *a = within;
    return memcmp(item, a->next_key, a->key_words * sizeof *a->keys) == 0;
}

/* Keeps only the starting states. */
static void forget_states(automaton *a)
{
    memset(a->targets, 0, COLUMN_COUNT * a->capacity * sizeof *a->targets);
    memset(a->states.slots, 0, a->states.capacity * sizeof *a->states.slots);
    a->states.count = 0;
    a->state_count = FIRST_STATE + CONTEXT_COUNT;
}

/* The state of `next_key`. There must be room for one more. */
static size_t intern_state(automaton *a)
{
    const size_t size = a->key_words * sizeof *a->keys;
    const uint64_t hash = hash_bytes(0, a->next_key, size);
    const uint64_t *found = table_find(&a->states, hash, is_next_key, a);
    if (found) {
        return (size_t)(found - a->keys) / a->key_words;
    }
    (void)table_insert(&a->states, hash, memcpy(key_of(a, a->state_count), a->next_key, size));
    a->has_matched[a->state_count] = a->next_key[0] >= CONTEXT_COUNT;
    return a->state_count++;
}

static bool goes_on(regex_operation operation, context before, context after)
{
    switch (operation) {
    case REGEX_TEXT_START:
        return before == TEXT_EDGE;
    case REGEX_TEXT_END:
        return after == TEXT_EDGE;
    case REGEX_LINE_START:
        return before <= NEWLINE;
    case REGEX_LINE_END:
        return after <= NEWLINE;
    case REGEX_WORD_EDGE:
        return (before == WORD) != (after == WORD);
    case REGEX_NO_WORD_EDGE:
        return (before == WORD) == (after == WORD);
    default:
        return operation == REGEX_FORK;
    }
}

static void visit(automaton *a, int place, int *depth)
{
    if (!has_bit(a->visited, place)) {
        set_bit(a->visited, place);
        a->stack[(*depth)++] = place;
    }
}

/* Sets `next_key`, and returns false if that state is dead. */
static bool follow_program(automaton *a, const uint64_t *key, int column)
{
    const context before = (context)(key[0] % CONTEXT_COUNT);
    const context after = column == END_COLUMN ? TEXT_EDGE : (context)a->contexts[column];
    memset(a->next_key, 0, a->key_words * sizeof *key);
    memset(a->visited, 0, a->key_words * sizeof *key);
    int depth = 0;
    for (size_t word = 1; word < a->key_words; word++) {
        for (uint64_t bits = key[word]; bits != 0; bits &= bits - 1) {
            visit(a, 64 * (int)(word - 1) + __builtin_ctzll(bits), &depth);
        }
    }
    bool lives = false;
    bool has_matched = false;
    while (depth > 0) {
        const int place = a->stack[--depth];
        const regex_instruction step = a->code[place];
        has_matched |= step.operation == REGEX_MATCH;
        if (step.operation == REGEX_ATOM && has_bit(a->column_atoms[column].words, step.argument)) {
            set_bit(a->next_key + 1, place + 1);
            lives = true;
        }
        if (step.operation == REGEX_JUMP || step.operation == REGEX_FORK) {
            visit(a, place + step.argument, &depth);
        }
        if (goes_on(step.operation, before, after)) {
            visit(a, place + 1, &depth);
        }
    }
    a->next_key[0] = after + (has_matched ? CONTEXT_COUNT : 0);
    return lives || has_matched;
}

static size_t add_transition(automaton *a, size_t state, int column)
{
    const bool lives = follow_program(a, key_of(a, state), column);
    if (lives && a->state_count == a->capacity) {
        forget_states(a);
        return intern_state(a);
    }
    const size_t target = lives ? intern_state(a) : DEAD_STATE;
    a->targets[(size_t)column * a->capacity + state] = (uint16_t)target;
    return target;
}

static inline size_t next_state(automaton *a, size_t state, int column)
{
    const uint16_t *targets = a->targets + (size_t)column * a->capacity;
    return targets[state] != UNKNOWN_STATE ? targets[state] : add_transition(a, state, column);
}

/* ---- Matching ---- */

static size_t starting_state(const automaton *a, onr_string subject, size_t at)
{
    return FIRST_STATE +
           (size_t)(at == 0 ? TEXT_EDGE : a->contexts[(uint8_t)subject.bytes[at - 1]]);
}

/* UNKNOWN_STATE unless the byte is ASCII. */
static size_t known_target(const automaton *a, size_t state, char byte)
{
    const size_t column = (uint8_t)byte;
    return column < ASCII_COLUMNS ? a->targets[column * a->capacity + state] : UNKNOWN_STATE;
}

/* Where the longest match from `at` ends, or SIZE_MAX if there is none. */
static inline size_t longest_match(automaton *a, onr_string subject, size_t at)
{
    size_t state = starting_state(a, subject, at);
    size_t end = SIZE_MAX;
    while (at < subject.size) {
        int column = (uint8_t)subject.bytes[at];
        size_t size = 1;
        if (column >= ASCII_COLUMNS) {
            column = wide_column(a, (onr_string){subject.bytes + at, subject.size - at}, &size);
        }
        state = column == MALFORMED ? DEAD_STATE : next_state(a, state, column);
        if (state == DEAD_STATE) {
            return end;
        }
        /* While the state stays the same, no step has to wait for the one before. */
        for (at += size; at < subject.size && known_target(a, state, subject.bytes[at]) == state;
             at++) {
            size = 1;
        }
        end = a->has_matched[state] ? at - size : end;
    }
    return next_state(a, state, END_COLUMN) != DEAD_STATE ? at : end;
}

bool automaton_matches_whole(automaton *a, onr_string subject)
{
    return longest_match(a, subject, 0) == subject.size;
}

/* Whether it is already known that no match starts here. */
static bool is_dead_start(const automaton *a, onr_string subject, size_t at)
{
    const bool is_inside_character = ((uint8_t)subject.bytes[at] & 0xc0) == 0x80;
    return is_inside_character ||
           known_target(a, starting_state(a, subject, at), subject.bytes[at]) == DEAD_STATE;
}

onr_string automaton_find(automaton *a, onr_string subject, size_t start)
{
    for (size_t at = start; at <= subject.size; at++) {
        while (at < subject.size && is_dead_start(a, subject, at)) {
            at++;
        }
        const size_t end = longest_match(a, subject, at);
        if (end != SIZE_MAX) {
            return (onr_string){subject.size > 0 ? subject.bytes + at : "", end - at};
        }
    }
    return (onr_string){0};
}

/* ---- Creating ---- */

static bool allocate_tables(automaton *a, const regex_program *program)
{
    const size_t length = (size_t)program->length;
    a->key_words = 1 + (size_t)divide_up(program->length, 64);
    a->capacity =
        (size_t)smaller(LEAST_STATES + STATES_FOR_AN_INSTRUCTION * (int64_t)length, MOST_STATES);
    a->code = arena_copy(&a->memory, program->code, length, sizeof *a->code);
    a->keys = arena_allocate(&a->memory, (a->capacity + 2) * a->key_words, sizeof *a->keys);
    a->targets = arena_allocate(&a->memory, COLUMN_COUNT * a->capacity, sizeof *a->targets);
    a->has_matched = arena_allocate(&a->memory, a->capacity, sizeof *a->has_matched);
    a->stack = arena_allocate(&a->memory, length, sizeof *a->stack);
    return a->code && a->keys && a->targets && a->has_matched && a->stack &&
           table_reserve(&a->states, a->capacity);
}

static context context_of(int byte)
{
    const bool is_letter = (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
    if (is_letter || (byte >= '0' && byte <= '9') || byte == '_') {
        return WORD;
    }
    return byte == '\n' ? NEWLINE : OTHER;
}

automaton *automaton_create(const regex_program *program, atom_test *test, void *argument)
{
    automaton *a = memory_allocate(1, sizeof *a);
    if (!a || !allocate_tables(a, program)) {
        automaton_free(a);
        return NULL;
    }
    a->test = test;
    a->argument = argument;
    a->atom_count = program->atom_count;
    a->next_key = key_of(a, a->capacity);
    a->visited = key_of(a, a->capacity + 1);
    for (context before = 0; before < CONTEXT_COUNT; before++) {
        key_of(a, FIRST_STATE + before)[0] = before;
        set_bit(key_of(a, FIRST_STATE + before) + 1, 0);
    }
    a->state_count = FIRST_STATE + CONTEXT_COUNT;
    /* Contexts that nothing tells apart would only multiply the states. */
    bool reads_contexts = false;
    for (int i = 0; i < program->length; i++) {
        reads_contexts |= program->code[i].operation >= REGEX_LINE_START;
    }
    for (int byte = 0; byte < COLUMN_COUNT; byte++) {
        a->contexts[byte] = (uint8_t)(reads_contexts ? context_of(byte) : OTHER);
    }
    for (; a->column_count < ASCII_COLUMNS; a->column_count++) {
        const char character = (char)a->column_count;
        a->column_atoms[a->column_count] = atoms_matching(a, (onr_string){&character, 1});
    }
    return a;
}

void automaton_free(automaton *a)
{
    if (a) {
        table_free(&a->states);
        arena_free(&a->memory);
        memory_free(a);
    }
}
