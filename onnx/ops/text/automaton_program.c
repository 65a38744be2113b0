/* Thompson's construction, as a linear program. Jumps are relative, so a repeat copies its code. */
#include "base/error.h"
#include "base/tensor/string_tensor.h"
#include "formats/utf8.h"
#include "onnx/ops/text/automaton.h"

typedef struct parser {
    const char *at;
    const char *end;
    regex_program *made;
    bool has_given_up;
} parser;

enum {
    UNBOUNDED = -1
};

static void parse_alternatives(parser *p, regex_flags flags);

/* ---- Reading ---- */

static bool is_next_among(const parser *p, const char *choices)
{
    return p->at < p->end && *p->at != '\0' && strchr(choices, *p->at);
}

static bool take(parser *p, const char *wanted)
{
    const size_t size = strlen(wanted);
    const bool is_there = (size_t)(p->end - p->at) >= size && memcmp(p->at, wanted, size) == 0;
    p->at += is_there ? size : 0;
    return is_there;
}

static void expect(parser *p, const char *wanted)
{
    p->has_given_up |= !take(p, wanted);
}

static void skip_character(parser *p)
{
    p->has_given_up |= p->at == p->end;
    p->at += p->at < p->end ? utf8_first_size((onr_string){p->at, (size_t)(p->end - p->at)}) : 0;
}

static void skip_past(parser *p, const char *last)
{
    while (!p->has_given_up && !take(p, last)) {
        skip_character(p);
    }
}

static int take_number(parser *p)
{
    p->has_given_up |= !is_next_among(p, "0123456789");
    int number = 0;
    while (number <= MOST_INSTRUCTIONS && is_next_among(p, "0123456789")) {
        number = 10 * number + (*p->at++ - '0');
    }
    return number;
}

/* ---- Writing ---- */

/* Returns the new instructions, or NULL if there is no room. */
static regex_instruction *make_room(parser *p, int position, int count)
{
    regex_program *made = p->made;
    p->has_given_up |= count > MOST_INSTRUCTIONS - made->length;
    if (p->has_given_up) {
        return NULL;
    }
    memmove(made->code + position + count, made->code + position,
            (size_t)(made->length - position) * sizeof *made->code);
    made->length += count;
    return made->code + position;
}

static void insert(parser *p, int position, regex_operation operation, int argument)
{
    regex_instruction *room = make_room(p, position, 1);
    if (room) {
        *room = (regex_instruction){operation, argument};
    }
}

static void emit(parser *p, regex_operation operation, int argument)
{
    insert(p, p->made->length, operation, argument);
}

static void emit_atom(parser *p, const char *start, regex_flags flags)
{
    regex_program *made = p->made;
    const regex_atom atom = {{start, (size_t)(p->at - start)}, flags};
    int number = 0;
    while (number < made->atom_count &&
           (!strings_equal(made->atoms[number].text, atom.text) ||
            memcmp(&made->atoms[number].flags, &flags, sizeof flags) != 0)) {
        number++;
    }
    p->has_given_up |= number == MOST_ATOMS;
    if (!p->has_given_up && number == made->atom_count) {
        made->atoms[made->atom_count++] = atom;
    }
    emit(p, REGEX_ATOM, number);
}

/* Repeats the code from `start` on. It stays in front while its copies are made, and then goes. */
static void repeat(parser *p, int start, int least, int most)
{
    regex_program *made = p->made;
    const int length = made->length - start;
    const int copies = most != UNBOUNDED ? most : least + (least == 0);
    for (int i = 0; i < copies && !p->has_given_up; i++) {
        const bool loops = most == UNBOUNDED && i == copies - 1;
        if (i >= least) {
            emit(p, REGEX_FORK, 1 + length + loops);
        }
        regex_instruction *room = make_room(p, made->length, length);
        if (room) {
            memcpy(room, made->code + start, (size_t)length * sizeof *room);
        }
        if (loops) {
            emit(p, REGEX_FORK, -length);
        }
    }
    made->length -= length;
    memmove(made->code + start, made->code + start + length,
            (size_t)(made->length - start) * sizeof *made->code);
}

/* ---- The grammar ---- */

/* After a backslash, for an escape that stands for one character. */
static void skip_escape(parser *p)
{
    if (take(p, "x{") || take(p, "p{") || take(p, "P{")) {
        skip_past(p, "}");
    } else if (take(p, "x")) {
        for (int i = 0; i < 2 && is_next_among(p, "0123456789abcdefABCDEF"); i++) {
            p->at++;
        }
    } else {
        p->has_given_up |= !take(p, "p") && !take(p, "P") &&
                           !is_next_among(p, "dDsSwWvafnrt !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~");
        skip_character(p);
    }
}

/* After its opening bracket. */
static void skip_class(parser *p)
{
    (void)take(p, "^");
    (void)take(p, "]");
    while (!p->has_given_up && !take(p, "]")) {
        if (take(p, "\\")) {
            skip_escape(p);
        } else if (take(p, "[:")) {
            while (is_next_among(p, "^abcdefghijklmnopqrstuvwxyz")) {
                p->at++;
            }
            expect(p, ":]");
        } else {
            skip_character(p);
        }
    }
}

/* Which match a repeat prefers, as U sets it, changes nothing here. */
static void parse_flags(parser *p, regex_flags *flags)
{
    for (bool is_on = true; is_next_among(p, "imsU-"); p->at++) {
        is_on &= *p->at != '-';
        flags->ignores_case = *p->at == 'i' ? is_on : flags->ignores_case;
        flags->is_multiline = *p->at == 'm' ? is_on : flags->is_multiline;
        flags->dot_matches_newline = *p->at == 's' ? is_on : flags->dot_matches_newline;
    }
}

/* After its opening parenthesis. One that only sets flags does so for the rest of its own group. */
static void parse_group(parser *p, regex_flags *outer)
{
    regex_flags flags = *outer;
    if (take(p, "?P<") || take(p, "?<")) {
        p->has_given_up |= is_next_among(p, "=!*");
        skip_past(p, ">");
    } else if (take(p, "?")) {
        parse_flags(p, &flags);
        if (take(p, ")")) {
            *outer = flags;
            return;
        }
        expect(p, ":");
    }
    parse_alternatives(p, flags);
    expect(p, ")");
}

static void parse_item(parser *p, regex_flags *flags)
{
    const struct {
        const char *text;
        regex_operation operation;
    } assertions[] = {{"^", flags->is_multiline ? REGEX_LINE_START : REGEX_TEXT_START},
                      {"$", flags->is_multiline ? REGEX_LINE_END : REGEX_TEXT_END},
                      {"\\A", REGEX_TEXT_START},
                      {"\\z", REGEX_TEXT_END},
                      {"\\b", REGEX_WORD_EDGE},
                      {"\\B", REGEX_NO_WORD_EDGE}};
    for (size_t i = 0; i < COUNT_OF(assertions); i++) {
        if (take(p, assertions[i].text)) {
            emit(p, assertions[i].operation, 0);
            return;
        }
    }
    const char *start = p->at;
    if (take(p, "(")) {
        parse_group(p, flags);
        return;
    }
    if (take(p, "[")) {
        skip_class(p);
    } else if (take(p, "\\")) {
        skip_escape(p);
    } else {
        /* A possessive repeat or a repeat of a repeat ends here, among others. */
        p->has_given_up |= is_next_among(p, "*+?{");
        skip_character(p);
    }
    emit_atom(p, start, *flags);
}

static void parse_repeat(parser *p, int start)
{
    if (take(p, "*")) {
        repeat(p, start, 0, UNBOUNDED);
    } else if (take(p, "+")) {
        repeat(p, start, 1, UNBOUNDED);
    } else if (take(p, "?")) {
        repeat(p, start, 0, 1);
    } else if (take(p, "{")) {
        const int least = take_number(p);
        int most = least;
        if (take(p, ",")) {
            most = is_next_among(p, "}") ? UNBOUNDED : take_number(p);
        }
        expect(p, "}");
        repeat(p, start, least, most);
    } else {
        return;
    }
    (void)take(p, "?");
}

/* Each alternative but the last ends with a jump to the jump that ends the next. */
static void parse_alternatives(parser *p, regex_flags flags)
{
    regex_program *made = p->made;
    for (int last_jump = -1; !p->has_given_up;) {
        const int start = made->length;
        while (!p->has_given_up && p->at < p->end && !is_next_among(p, "|)")) {
            const int item = made->length;
            parse_item(p, &flags);
            parse_repeat(p, item);
        }
        const bool has_more = take(p, "|");
        if (has_more) {
            insert(p, start, REGEX_FORK, made->length - start + 2);
        }
        if (last_jump >= 0) {
            made->code[last_jump].argument = made->length - last_jump;
        }
        if (!has_more) {
            return;
        }
        last_jump = made->length;
        emit(p, REGEX_JUMP, 0);
    }
}

bool regex_parse(onr_string pattern, regex_program *program)
{
    const char *bytes = pattern.size > 0 ? pattern.bytes : "";
    parser p = {bytes, bytes + pattern.size, program, false};
    parse_alternatives(&p, (regex_flags){0});
    emit(&p, REGEX_MATCH, 0);
    return !p.has_given_up && p.at == p.end;
}
