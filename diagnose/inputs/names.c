#include "diagnose/inputs/names.h"

#include <math.h>
#include <string.h>

#include "engine/roles.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    MOST_NESTING = 32
};

bool is_placeholder(const char *name)
{
    return !strpbrk(name, LETTERS) || mentions(name, "unk_ dynamic none");
}

/* ---- Formulas, by recursive descent. NaN carries any error to the end. ---- */

typedef struct parser {
    const char *rest;
    size_lookup *lookup;
    const void *argument;
    int depth;
} parser;

static double parse_sum(parser *p);

static bool accept_token(parser *p, const char *token)
{
    p->rest += strspn(p->rest, " ");
    const bool is_next = strncmp(p->rest, token, strlen(token)) == 0;
    p->rest += is_next ? strlen(token) : 0;
    return is_next;
}

static double parse_to_parenthesis(parser *p)
{
    if (p->depth == MOST_NESTING) {
        return NAN;
    }
    p->depth++;
    const double inner = parse_sum(p);
    p->depth--;
    return accept_token(p, ")") ? inner : NAN;
}

static double parse_factor(parser *p)
{
    if (accept_token(p, "(")) {
        return parse_to_parenthesis(p);
    }
    if (accept_token(p, "floor(")) {
        return floor(parse_to_parenthesis(p));
    }
    if (accept_token(p, "ceiling(")) {
        return ceil(parse_to_parenthesis(p));
    }
    const char *word = p->rest;
    const size_t length = strspn(word, LETTERS DIGITS "_.");
    p->rest += length;
    if (strspn(word, DIGITS) < length) {
        return p->lookup(p->argument, word, length);
    }
    double number = length > 0 ? 0 : NAN;
    for (size_t i = 0; i < length; i++) {
        number = number * 10 + (word[i] - '0');
    }
    return number;
}

static double parse_divisor(parser *p)
{
    const double divisor = parse_factor(p);
    return divisor == 0 ? NAN : divisor;
}

static double parse_product(parser *p)
{
    double product = parse_factor(p);
    for (;;) {
        if (accept_token(p, "*")) {
            product *= parse_factor(p);
        } else if (accept_token(p, "//")) {
            product = floor(product / parse_divisor(p));
        } else if (accept_token(p, "/")) {
            product /= parse_divisor(p);
        } else {
            return product;
        }
    }
}

static double parse_sum(parser *p)
{
    double sum = accept_token(p, "-") ? -parse_product(p) : parse_product(p);
    for (;;) {
        if (accept_token(p, "+")) {
            sum += parse_product(p);
        } else if (accept_token(p, "-")) {
            sum -= parse_product(p);
        } else {
            return sum;
        }
    }
}

double formula_value(const char *formula, size_lookup *lookup, const void *argument)
{
    parser p = {formula, lookup, argument, 0};
    const double sum = strpbrk(formula, "+-*/") ? parse_sum(&p) : NAN;
    return *p.rest ? NAN : floor(sum);
}
