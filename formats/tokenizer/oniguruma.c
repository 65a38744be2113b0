#include "formats/tokenizer/oniguruma.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "formats/tokenizer/characters.h"

enum {
    MAX_NESTING = 32,
    MAX_NAME = 48
};

/* The members of classes that PCRE2 defines otherwise: its \s has U+180E, and its \w no marks. */
#define SPACE "\\t-\\r\\x{85}\\p{Z}"
#define WORD                                                                    \
    "\\p{L}\\p{M}\\p{Nd}\\p{Nl}\\p{Pc}\\x{24b6}-\\x{24e9}\\x{1f130}-\\x{1f149}" \
    "\\x{1f150}-\\x{1f169}\\x{1f170}-\\x{1f189}"
#define GRAPHIC "\\p{L}\\p{M}\\p{N}\\p{P}\\p{S}\\p{Cf}\\p{Co}"
/* Outside brackets, Oniguruma adds the superscripts and fractions of Latin-1. */
#define BARE_WORD "[" WORD "\\xb2\\xb3\\xb9\\xbc-\\xbe]"
#define BOUNDARY "(?<=" BARE_WORD ")(?!" BARE_WORD ")|(?<!" BARE_WORD ")(?=" BARE_WORD ")"

static const struct {
    const char *name;
    const char *members;
} named_classes[] = {
    {"space", SPACE},
    {"word", WORD},
    {"xdigit", "0-9A-Fa-f"},
    {"digit", "\\p{Nd}"},
    {"alpha", "\\p{Alphabetic}"},
    {"alnum", "\\p{Alphabetic}\\p{Nd}"},
    {"upper", "\\p{Uppercase}"},
    {"lower", "\\p{Lowercase}"},
    {"blank", "\\t\\p{Zs}"},
    {"cntrl", "\\p{Cc}"},
    {"ascii", "\\x00-\\x7f"},
    {"punct", "\\p{P}"},
    {"graph", GRAPHIC},
    {"print", GRAPHIC "\\p{Zs}"},
    {"letter", "\\p{L}"},
    {"mark", "\\p{M}"},
    {"number", "\\p{N}"},
    {"punctuation", "\\p{P}"},
    {"symbol", "\\p{S}"},
    {"separator", "\\p{Z}"},
};

typedef struct translator {
    onr_string rest;
    syntax_probe *accepts;
    int nesting;
    const char *fault;
} translator;

/* PCRE2's brackets cannot nest a negation or an intersection, so those become alternatives. */
typedef struct character_set {
    text members;
    text alternatives; /* Each begins with a bar. */
} character_set;

static bool take(translator *t, const char *expected)
{
    const onr_string prefix = string_from(expected);
    const bool is_there = string_starts_with(t->rest, prefix);
    t->rest = substring(t->rest, is_there ? prefix.size : 0, t->rest.size);
    return is_there;
}

/* NUL past the end. */
static char peek(const translator *t, size_t ahead)
{
    return ahead < t->rest.size ? t->rest.bytes[ahead] : '\0';
}

static void copy_bytes(translator *t, size_t size, text *out)
{
    text_append(out, t->rest.bytes, size);
    t->rest = substring(t->rest, size, t->rest.size);
}

static void copy_character(translator *t, text *out)
{
    copy_bytes(t, t->rest.size > 0 ? utf8_first_size(t->rest) : 0, out);
}

static void put(text *out, const char *string)
{
    append_string(out, string_from(string));
}

/* Appends `part`, and frees it. */
static void move_text(text *part, text *out)
{
    append_string(out, text_contents(part));
    out->has_failed |= part->has_failed;
    text_free(part);
}

static bool enter(translator *t)
{
    t->fault = ++t->nesting > MAX_NESTING ? "it is nested too deeply" : t->fault;
    return !t->fault;
}

/* ---- Sets of characters ---- */

static void add_members(character_set *set, const char *members, bool is_negated)
{
    text_print(is_negated ? &set->alternatives : &set->members, is_negated ? "|[^%s]" : "%s",
               members);
}

/* Writes what matches one character, and frees the set. */
static void write_set(character_set *set, bool is_negated, text *out)
{
    if (set->alternatives.bytes.count == 0) {
        put(out, is_negated ? "[^" : "[");
        move_text(&set->members, out);
        put(out, "]");
    } else {
        /* (?!) matches nothing, and so can stand before the first bar. */
        const bool has_members = set->members.bytes.count > 0;
        text_print(out, "(?:(?%c%s", is_negated ? '!' : '=', has_members ? "[" : "(?!)");
        move_text(&set->members, out);
        put(out, has_members ? "]" : "");
        append_string(out, text_contents(&set->alternatives));
        put(out, ")(?s:.))");
    }
    out->has_failed |= set->alternatives.has_failed;
    text_free(&set->alternatives);
}

/* Reads up to `end` the name of a property or a POSIX class. */
static void add_named(translator *t, const char *end, bool is_negated, character_set *set)
{
    is_negated ^= take(t, "^");
    char name[MAX_NAME] = "";
    for (size_t size = 0; !take(t, end); size++) {
        if (t->rest.size == 0 || size + 1 == sizeof name) {
            t->fault = "the name of a class does not end";
            return;
        }
        name[size] = peek(t, 0);
        t->rest = substring(t->rest, 1, t->rest.size);
    }
    for (size_t i = 0; i < COUNT_OF(named_classes); i++) {
        if (strcasecmp(name, named_classes[i].name) == 0) {
            add_members(set, named_classes[i].members, is_negated);
            return;
        }
    }
    /* Since 10.40 a script's bare name also takes what it shares with others, such as "、". */
    char script[MAX_NAME + 8];
    (void)snprintf(script, sizeof script, "\\p{sc:%s}", name);
    text_print(&set->members, "\\%c{%s%s}", is_negated ? 'P' : 'p', t->accepts(script) ? "sc:" : "",
               name);
}

/* False if no escape for a class, such as \s or \p{L}, comes next. */
static bool add_class_escape(translator *t, character_set *set)
{
    static const struct {
        const char *escape;
        const char *members;
    } escapes[] = {{"\\s", SPACE}, {"\\S", SPACE},       {"\\w", WORD},
                   {"\\W", WORD},  {"\\h", "0-9A-Fa-f"}, {"\\H", "0-9A-Fa-f"}};
    const bool is_negated = peek(t, 1) >= 'A' && peek(t, 1) <= 'Z';
    for (size_t i = 0; i < COUNT_OF(escapes); i++) {
        if (take(t, escapes[i].escape)) {
            add_members(set, escapes[i].members, is_negated);
            return true;
        }
    }
    if (take(t, "\\p{") || take(t, "\\P{")) {
        add_named(t, "}", is_negated, set);
        return true;
    }
    return false;
}

static void translate_character(translator *t, text *out)
{
    if (t->rest.size >= 6 && take(t, "\\u")) {
        put(out, "\\x{");
        copy_bytes(t, 4, out);
        put(out, "}");
    } else if (take(t, "\\v")) {
        put(out, "\\x0b");
    } else if (take(t, "\\x{")) {
        put(out, "\\x{");
        while (isxdigit((uint8_t)peek(t, 0))) {
            copy_bytes(t, 1, out);
        }
        put(out, take(t, "}") ? "}" : "");
    } else {
        put(out, take(t, "\\") ? "\\" : "");
        copy_character(t, out);
    }
}

static void add_brackets(translator *t, character_set *set);

/* False if what comes next is only a character. */
static bool add_inner_class(translator *t, character_set *set)
{
    if (take(t, "[:punct:]")) {
        /* \p{Punct} has no symbols. */
        add_members(set, "\\p{P}\\p{S}", false);
    } else if (take(t, "[:")) {
        add_named(t, ":]", false, set);
    } else if (take(t, "[")) {
        add_brackets(t, set);
    } else {
        return add_class_escape(t, set);
    }
    return true;
}

/* Reads up to the "]" or "&&" that ends them. */
static void add_items(translator *t, character_set *set)
{
    while (!t->fault && peek(t, 0) != ']' && !(peek(t, 0) == '&' && peek(t, 1) == '&')) {
        if (t->rest.size == 0) {
            t->fault = "a \"]\" is missing";
        } else if (!add_inner_class(t, set)) {
            /* These would gain a meaning at the start of a class, or where two are joined. */
            put(&set->members, peek(t, 0) && strchr("-^:.=", peek(t, 0)) ? "\\" : "");
            translate_character(t, &set->members);
            if (peek(t, 1) != ']' && take(t, "-")) {
                put(&set->members, "-");
                translate_character(t, &set->members);
            }
        }
    }
}

/* Reads what lies between "[" or "[^" and "]", and that bracket. */
static void add_contents(translator *t, character_set *set)
{
    character_set operand = {0};
    text conditions = {0};
    put(&operand.members, take(t, "]") ? "\\]" : "");
    for (add_items(t, &operand); !t->fault && take(t, "&&"); add_items(t, &operand)) {
        put(&conditions, "(?=");
        write_set(&operand, false, &conditions);
        put(&conditions, ")");
    }
    (void)take(t, "]");
    if (conditions.bytes.count > 0 || conditions.has_failed) {
        put(&set->alternatives, "|");
        move_text(&conditions, &set->alternatives);
        write_set(&operand, false, &set->alternatives);
    } else {
        move_text(&operand.members, &set->members);
        move_text(&operand.alternatives, &set->alternatives);
    }
}

/* A class within a class, after its "[". */
static void add_brackets(translator *t, character_set *set)
{
    if (!enter(t)) {
        return;
    }
    if (take(t, "^")) {
        character_set inner = {0};
        add_contents(t, &inner);
        put(&set->alternatives, "|");
        write_set(&inner, true, &set->alternatives);
    } else {
        add_contents(t, set);
    }
    t->nesting--;
}

/* ---- Sequences ---- */

static void translate_sequence(translator *t, text *out);

/* After its "(". */
static void translate_group(translator *t, text *out)
{
    put(out, "(");
    if (take(t, "?")) {
        put(out, "?");
        /* The option m is what PCRE2 calls s. */
        while (peek(t, 0) && strchr("imx-", peek(t, 0))) {
            if (take(t, "m")) {
                put(out, "s");
            } else {
                copy_bytes(t, 1, out);
            }
        }
    }
    if (enter(t)) {
        translate_sequence(t, out);
        t->nesting--;
    }
    put(out, take(t, ")") ? ")" : "");
}

static void translate_atom(translator *t, text *out)
{
    character_set set = {0};
    if (take(t, "(")) {
        translate_group(t, out);
    } else if (take(t, "[")) {
        const bool is_negated = take(t, "^");
        add_contents(t, &set);
        write_set(&set, is_negated, out);
    } else if (take(t, "\\b")) {
        put(out, "(?:" BOUNDARY ")");
    } else if (take(t, "\\B")) {
        put(out, "(?!" BOUNDARY ")");
    } else if (take(t, "\\w")) {
        put(out, BARE_WORD);
    } else if (take(t, "\\W")) {
        text_print(out, "[^%s", &BARE_WORD[1]);
    } else if (take(t, "\\S")) {
        put(out, "[^" SPACE "]");
    } else if (add_class_escape(t, &set)) {
        write_set(&set, false, out);
    } else {
        translate_character(t, out);
    }
}

/* The size of the {n}, {n,}, {,m} or {n,m} that comes next, or 0. */
static size_t interval_size(const translator *t, bool *is_range)
{
    size_t size = 1;
    size_t commas = 0;
    for (; isdigit((uint8_t)peek(t, size)) || peek(t, size) == ','; size++) {
        commas += peek(t, size) == ',';
    }
    *is_range = commas > 0;
    const bool has_digits = size > 1 + commas;
    return peek(t, 0) == '{' && peek(t, size) == '}' && commas <= 1 && has_digits ? size + 1 : 0;
}

/* False if none comes next. After an interval, "+" is a further quantifier and not the mark of a
 * possessive one, and so is "?" after an exact count. */
static bool translate_quantifier(translator *t, text *out)
{
    bool is_range = false;
    const size_t size = interval_size(t, &is_range);
    if (size > 0) {
        copy_bytes(t, 1, out);
        put(out, peek(t, 0) == ',' ? "0" : "");
        copy_bytes(t, size - 1, out);
        copy_bytes(t, is_range && peek(t, 0) == '?', out);
    } else if (peek(t, 0) && strchr("*+?", peek(t, 0))) {
        copy_bytes(t, peek(t, 1) == '?' || peek(t, 1) == '+' ? 2 : 1, out);
    } else {
        return false;
    }
    return true;
}

/* Up to the ")" that ends it. */
static void translate_sequence(translator *t, text *out)
{
    while (!t->fault && t->rest.size > 0 && peek(t, 0) != ')') {
        text term = {0};
        translate_atom(t, &term);
        (void)translate_quantifier(t, &term);
        /* PCRE2 repeats a repetition only if it is in a group. */
        for (text further = {0}; translate_quantifier(t, &further);) {
            put(out, "(?:");
            put(&term, ")");
            move_text(&further, &term);
        }
        move_text(&term, out);
    }
}

onr_status oniguruma_translate(onr_string pattern, syntax_probe *accepts, text *out)
{
    translator t = {.rest = pattern, .accepts = accepts};
    translate_sequence(&t, out);
    append_string(out, t.rest);
    if (t.fault) {
        return fail(ONR_ERROR_FORMAT, "%s", t.fault);
    }
    return out->has_failed ? fail_memory() : ONR_OK;
}
