/* The longest row decides the result's shape, so a splitter runs twice: for the count of each
 * string's pieces, and then for the pieces, which point into the input's text. */
#include "onnx/ops/text/tokens.h"

#include "base/arithmetic.h"
#include "base/table.h"
#include "base/tensor/string_tensor.h"
#include "onnx/ops/lists.h"
#include "onnx/ops/text/regex.h"
#include "onnx/ops/text/utf8.h"
#include "runtime/trace/trace.h"

/* The operands of a splitter. */
enum {
    SUBJECTS,
    PADDING,
    PATTERNS
};

typedef struct piece_row {
    onr_string *pieces;
    int64_t capacity; /* Zero while they are only counted. */
    int64_t count;
} piece_row;

typedef onr_status splitter(const host_call *job, onr_string subject, piece_row *row);

static void add_piece(piece_row *row, onr_string piece)
{
    if (row->count < row->capacity) {
        row->pieces[row->count] = piece;
    }
    row->count++;
}

static onr_string between(const char *start, const char *end)
{
    return (onr_string){start, (size_t)(end - start)};
}

static onr_status split_each(const host_call *job, splitter *split)
{
    const onr_tensor *subjects = &job->operands[SUBJECTS];
    const bool only_counts = job->result->type != ONR_TYPE_STRING;
    const int64_t width = only_counts ? 0 : job->result->shape[subjects->rank];
    onr_status status = ONR_OK;
    for (int64_t i = 0; status == ONR_OK && i < subjects->count; i++) {
        onr_string subject = tensor_strings(subjects)[i];
        piece_row row = {(onr_string *)job->result->data + i * width, width, 0};
        status = split(job, subject.size > 0 ? subject : (onr_string){"", 0}, &row);
        if (only_counts) {
            ((int64_t *)job->result->data)[i] = row.count;
        }
        while (row.count < width) {
            add_piece(&row, tensor_strings(&job->operands[PADDING])[0]);
        }
    }
    return status;
}

/* Sets the counts, and returns the longest. */
static dim count_pieces(const call *c, host_request request, value *counts)
{
    request.type = ONR_TYPE_INT64;
    request.shape = &request.operands[SUBJECTS]->shape;
    *counts = ir_host_call(c->graph, &request);
    trace_keep(c->trace, *counts);
    dim longest = size_of_scalar(c, ir_reduce_all(OP_REDUCE_MAXIMUM, *counts));
    return dim_maximum(longest, constant_size(c, 0));
}

static value padded_pieces(const call *c, host_request request, dim width)
{
    shape s = request.operands[SUBJECTS]->shape;
    shape_append(c->graph, &s, width);
    request.type = ONR_TYPE_STRING;
    request.shape = &s;
    return ir_host_call(c->graph, &request);
}

/* ---- StringSplit. Its integer is the most splits, or negative for no limit. ---- */

enum {
    /* Text is scanned this many bytes at a time, in a word whose bytes each have a flag as their
     * top bit. A loop over bytes would mispredict the end of every piece. */
    SCAN_BYTES = 8,
    LONGEST_SHORT_DELIMITER = 8
};

static const uint64_t each_byte = 0x0101010101010101U;
static const uint64_t all_flags = 0x8080808080808080U;

/* Zeros follow the end. */
static inline uint64_t scanned_word(const char *at, const char *end)
{
    const uint8_t *bytes = (const uint8_t *)at;
    return end - at < SCAN_BYTES ? short_word(bytes, (size_t)(end - at))
                                 : short_word(bytes, 4) | short_word(bytes + 4, 4) << 32;
}

static uint64_t flags_before(const char *at, const char *end)
{
    return all_flags >> 8 * (SCAN_BYTES - smaller(end - at, SCAN_BYTES));
}

static uint64_t flag_below(uint64_t word, uint8_t bound)
{
    return ~(((word & ~all_flags) + (0x80U - bound) * each_byte) | word) & all_flags;
}

static uint64_t flag_equal(uint64_t word, char byte)
{
    return flag_below(word ^ (uint8_t)byte * each_byte, 1);
}

static uint64_t flag_spaces(uint64_t word)
{
    return flag_equal(word, ' ') | (flag_below(word, '\r' + 1) & ~flag_below(word, '\t'));
}

static bool is_space(char byte)
{
    return flag_spaces((uint8_t)byte) != 0;
}

static int64_t count_flags(uint64_t flags)
{
    return (int64_t)((flags >> 7) * each_byte >> 56);
}

static const char *first_flagged(const char *at, uint64_t flags)
{
    return at + __builtin_ctzll(flags) / 8;
}

/* Edges start and end the pieces by turns. After the last split, a piece takes what is left. */
static void split_at_spaces(onr_string subject, int64_t most_splits, piece_row *row)
{
    const char *end = subject.bytes + subject.size;
    while (end > subject.bytes && is_space(end[-1])) {
        end--;
    }
    const char *start = NULL;
    uint64_t carry = 0;
    for (const char *at = subject.bytes; at < end; at += smaller(SCAN_BYTES, end - at)) {
        const uint64_t filled = ~flag_spaces(scanned_word(at, end)) & flags_before(at, end);
        uint64_t edges = filled ^ (filled << 8 | carry);
        carry = filled >> 56;
        if (row->capacity == 0 && most_splits < 0) {
            row->count += count_flags(edges & filled);
            continue;
        }
        for (; edges != 0; edges &= edges - 1) {
            if (start) {
                add_piece(row, between(start, first_flagged(at, edges)));
            }
            start = start ? NULL : first_flagged(at, edges);
            if (start && row->count == most_splits) {
                add_piece(row, between(start, end));
                return;
            }
        }
    }
    if (start) {
        add_piece(row, between(start, end));
    }
}

static void split_at_byte(onr_string subject, char delimiter, piece_row *row)
{
    const char *start = subject.bytes;
    const char *end = start + subject.size;
    for (const char *at = start; at < end; at += smaller(SCAN_BYTES, end - at)) {
        uint64_t found = flag_equal(scanned_word(at, end), delimiter) & flags_before(at, end);
        if (row->capacity == 0) {
            row->count += count_flags(found);
            continue;
        }
        for (; found != 0; found &= found - 1) {
            add_piece(row, between(start, first_flagged(at, found)));
            start = first_flagged(at, found) + 1;
        }
    }
    add_piece(row, between(start, end));
}

/* memmem() takes longer to set up than to find a short delimiter. */
static const char *find_delimiter(onr_string within, onr_string delimiter)
{
    if (delimiter.size > LONGEST_SHORT_DELIMITER) {
        return memmem(within.bytes, within.size, delimiter.bytes, delimiter.size);
    }
    const char *end = within.bytes + within.size;
    for (const char *at = within.bytes; (size_t)(end - at) >= delimiter.size; at++) {
        at = memchr(at, delimiter.bytes[0], (size_t)(end - at) - delimiter.size + 1);
        if (!at || delimiter.size == 1 || memcmp(at, delimiter.bytes, delimiter.size) == 0) {
            return at;
        }
    }
    return NULL;
}

static onr_status split_at_delimiter(const host_call *job, onr_string subject, piece_row *row)
{
    const onr_string delimiter = tensor_strings(&job->operands[PATTERNS])[0];
    const int64_t most_splits = job->integers[0];
    if (delimiter.size == 0) {
        split_at_spaces(subject, most_splits, row);
        return ONR_OK;
    }
    if (delimiter.size == 1 && most_splits < 0) {
        split_at_byte(subject, delimiter.bytes[0], row);
        return ONR_OK;
    }
    const char *at = subject.bytes;
    const char *end = at + subject.size;
    while (row->count != most_splits) {
        const char *found = find_delimiter(between(at, end), delimiter);
        if (!found) {
            break;
        }
        add_piece(row, between(at, found));
        at = found + delimiter.size;
    }
    add_piece(row, between(at, end));
    return ONR_OK;
}

static onr_status split_strings(const host_call *job)
{
    return split_each(job, split_at_delimiter);
}

value string_split(const call *c)
{
    static const host_function function = {.name = "split_strings", .run = split_strings};
    require_strings(input(c, 0), "the input");
    const host_request request = {&function,
                                  HOST_OPERANDS(input(c, 0), string_constant(c->graph, ""),
                                                string_attribute(c, "delimiter", "")),
                                  HOST_INTEGERS(integer_attribute(c, "maxsplit", -1))};
    value counts = NULL;
    dim width = count_pieces(c, request, &counts);
    set_output(c, 1, counts);
    return padded_pieces(c, request, width);
}

/* ---- ONNX Runtime's Tokenizer ---- */

enum {
    /* Each is a level of recursion. */
    MOST_SEPARATORS = 256
};

/* Its integers. */
enum {
    TOKEN_METHOD,
    FEWEST_CHARACTERS,
    HAS_MARKS
};

typedef enum token_method {
    BY_CHARACTER,
    BY_MATCH,
    BY_SEPARATOR
} token_method;

static void free_patterns(void *prepared)
{
    for (regex **patterns = prepared; *patterns; patterns++) {
        regex_free(*patterns);
    }
    memory_free(prepared);
}

/* As a list that ends with NULL. */
static onr_status compile_patterns(const host_call *job, void **prepared)
{
    const onr_tensor *given = &job->operands[PATTERNS];
    const int64_t count = job->integers[TOKEN_METHOD] == BY_CHARACTER ? 0 : given->count;
    regex **patterns = (regex **)memory_allocate((size_t)count + 1, sizeof(regex *));
    *prepared = (void *)patterns;
    onr_status status = patterns ? ONR_OK : fail_memory();
    for (int64_t i = 0; status == ONR_OK && i < count; i++) {
        status = regex_compile(tensor_strings(given)[i], &patterns[i]);
    }
    return status;
}

/* Where the next search starts, so that it always advances. That is past the end if nothing is
 * left. */
static size_t after_match(onr_string subject, onr_string match)
{
    size_t start = (size_t)(match.bytes - subject.bytes);
    if (match.size > 0) {
        return start + match.size;
    }
    return start + (start < subject.size
                        ? utf8_first_size((onr_string){match.bytes, subject.size - start})
                        : 1);
}

/* A character takes at most four bytes, so the size mostly settles it. */
static bool has_characters(onr_string string, int64_t fewest)
{
    return (int64_t)string.size > 4 * (fewest - 1) || utf8_length(string) >= fewest;
}

static onr_status add_matches(regex *pattern, onr_string subject, int64_t fewest, piece_row *row)
{
    for (size_t at = 0; at < subject.size;) {
        onr_string match;
        onr_status status = regex_find(pattern, subject, at, &match);
        if (status != ONR_OK || !match.bytes) {
            return status;
        }
        if (has_characters(match, fewest)) {
            add_piece(row, match);
        } else {
            match.size = 0;
        }
        at = after_match(subject, match);
    }
    return ONR_OK;
}

/* Each separator splits what those before it have left. */
static onr_status add_separated(regex *const *separators, onr_string subject, int64_t fewest,
                                piece_row *row)
{
    if (!has_characters(subject, fewest)) {
        return ONR_OK;
    }
    if (!*separators) {
        add_piece(row, subject);
        return ONR_OK;
    }
    onr_status status = ONR_OK;
    for (size_t at = 0; status == ONR_OK && at < subject.size;) {
        onr_string match;
        status = regex_find(*separators, subject, at, &match);
        if (status == ONR_OK) {
            match = match.bytes ? match : (onr_string){subject.bytes + subject.size, 0};
            status = add_separated(separators + 1, between(subject.bytes + at, match.bytes), fewest,
                                   row);
            at = after_match(subject, match);
        }
    }
    return status;
}

static onr_status tokenize(const host_call *job, onr_string subject, piece_row *row)
{
    regex *const *patterns = (regex *const *)job->prepared;
    onr_status status = ONR_OK;
    if (job->integers[HAS_MARKS]) {
        add_piece(row, (onr_string){"\x02", 1});
    }
    switch (job->integers[TOKEN_METHOD]) {
    case BY_MATCH:
        status = add_matches(patterns[0], subject, job->integers[FEWEST_CHARACTERS], row);
        break;
    case BY_SEPARATOR:
        status = add_separated(patterns, subject, job->integers[FEWEST_CHARACTERS], row);
        break;
    default:
        for (size_t at = 0, size = 0; at < subject.size; at += size) {
            size = utf8_first_size((onr_string){subject.bytes + at, subject.size - at});
            add_piece(row, (onr_string){subject.bytes + at, size});
        }
    }
    if (job->integers[HAS_MARKS]) {
        add_piece(row, (onr_string){"\x03", 1});
    }
    return status;
}

static onr_status tokenize_strings(const host_call *job)
{
    onr_status status = utf8_require(&job->operands[SUBJECTS]);
    return status == ONR_OK ? split_each(job, tokenize) : status;
}

static token_method choose_method(const call *c)
{
    const attribute *separators = find_attribute(c, "separators");
    const attribute *expression = find_attribute(c, "tokenexp");
    if (separators && separators->count > MOST_SEPARATORS) {
        graph_fail_with(c->graph, ONR_ERROR_UNSUPPORTED, "it has more than %d separators",
                        MOST_SEPARATORS);
    }
    if (separators && separators->count > 0) {
        return separators->count == 1 && separators->strings[0].size == 0 ? BY_CHARACTER
                                                                          : BY_SEPARATOR;
    }
    if (!expression || expression->strings[0].size == 0) {
        graph_fail(c->graph, "it needs the attribute separators or tokenexp");
        return BY_CHARACTER;
    }
    return strings_equal(expression->strings[0], (onr_string){".", 1}) ? BY_CHARACTER : BY_MATCH;
}

value tokenizer(const call *c)
{
    static const host_function function = {"tokenize", tokenize_strings, compile_patterns,
                                           free_patterns};
    value x = input(c, 0);
    require_strings(x, "the input");
    require_rank(x, "the input", 1, 2);
    const token_method method = choose_method(c);
    const int64_t fewest = positive_attribute(c, "mincharnum", 1);
    const bool has_marks = flag_attribute(c, "mark", false);
    if (method == BY_CHARACTER && fewest > 1) {
        return graph_fail(c->graph, "mincharnum must be 1 where each character is a token");
    }
    value patterns =
        list_attribute(c, method == BY_SEPARATOR ? "separators" : "tokenexp", ONR_TYPE_STRING);
    const host_request request = {&function,
                                  HOST_OPERANDS(x, string_attribute(c, "pad_value", ""), patterns),
                                  HOST_INTEGERS(method, fewest, has_marks)};
    value counts = NULL;
    dim width = count_pieces(c, request, &counts);
    /* With no token at all, there are no marks either. */
    if (has_marks && !dim_less(constant_size(c, 2), width)) {
        width = constant_size(c, 0);
    }
    return padded_pieces(c, request, width);
}
