#include <strings.h>

#include "formats/csv/csv.h"

/* ---- The separator ---- */

/* In order of preference: the rarest in ordinary text and numbers comes first. */
static const char candidates[] = "\t;|,";

enum {
    CANDIDATE_COUNT = sizeof candidates - 1,
    SAMPLED_ROWS = 200
};

typedef struct separator_counts {
    size_t rows;
    size_t rows_with[CANDIDATE_COUNT];
    unsigned in_last_row; /* A bit for each candidate. */
    const char *last_row;
} separator_counts;

/* A tab that only pads a comma, a semicolon or the line's end separates nothing. */
static bool is_padding(const char *row, const char *tab)
{
    const char after = tab[strspn(tab, "\t ")];
    return tab == row || strchr(",;\t", tab[-1]) || strchr(",;\n", after);
}

/* Returns where the next row starts. */
static const char *survey_row(const char *row, separator_counts *seen)
{
    unsigned present = 0;
    bool has_content = false;
    bool is_quoted = false;
    const char *next = row;
    for (; *next && (is_quoted || *next != '\n'); next++) {
        const char *candidate = is_quoted ? NULL : strchr(candidates, *next);
        if (*next == '"' && (is_quoted || next == row || strchr("\t;|, \"", next[-1]))) {
            is_quoted = !is_quoted;
        } else if (candidate && (*next != '\t' || !is_padding(row, next))) {
            present |= 1U << (candidate - candidates);
        }
        has_content |= !candidate && *next != ' ';
    }
    if (has_content) {
        seen->rows++;
        seen->in_last_row = present;
        seen->last_row = row;
        for (int i = 0; i < CANDIDATE_COUNT; i++) {
            seen->rows_with[i] += present >> i & 1;
        }
    }
    return next + (*next == '\n');
}

/* As NumPy's savetxt() writes them. */
static bool is_numbers_and_spaces(const char *row)
{
    size_t count = 0;
    for (row += strspn(row, " "); *row && *row != '\n'; row += strspn(row, " "), count++) {
        char word[CSV_NUMBER_SIZE] = "";
        const size_t length = strcspn(row, " \n");
        if (length >= sizeof word || !csv_is_number(memcpy(word, row, length))) {
            return false;
        }
        row += length;
    }
    return count > 1;
}

/* Titles may hold anything, so the last row that is sampled counts most. */
static char guess_separator(const char *next, char decimal_mark)
{
    separator_counts seen = {.last_row = ""};
    while (*next && seen.rows < SAMPLED_ROWS) {
        next = survey_row(next, &seen);
    }
    const int count = decimal_mark == ',' ? CANDIDATE_COUNT - 1 : CANDIDATE_COUNT;
    int commonest = 0;
    for (int i = 0; i < count; i++) {
        commonest = seen.rows_with[i] > seen.rows_with[commonest] ? i : commonest;
    }
    for (int i = 0; i < count; i++) {
        if ((seen.in_last_row >> i & 1) && 2 * seen.rows_with[i] > seen.rows_with[commonest]) {
            return candidates[i];
        }
    }
    if (is_numbers_and_spaces(seen.last_row)) {
        return ' ';
    }
    return 2 * seen.rows_with[commonest] >= seen.rows && seen.rows_with[commonest] > 0
               ? candidates[commonest]
               : candidates[count - 1];
}

/* ---- Cells ---- */

/* Cells are written over the text that has been read. */
typedef struct splitter {
    const char *next;
    char *written;
    char separator;
    size_t line;
} splitter;

static bool is_blank(const splitter *s, char character)
{
    return character == ' ' || (character == '\t' && s->separator != '\t');
}

static void skip_blanks(splitter *s)
{
    while (is_blank(s, *s->next)) {
        s->next++;
    }
}

static bool ends_cell(const splitter *s)
{
    return !*s->next || *s->next == '\n' || *s->next == s->separator ||
           (s->separator == ' ' && *s->next == '\t');
}

static onr_status copy_quoted(splitter *s)
{
    const size_t first_line = s->line;
    for (s->next++; *s->next != '"' || s->next[1] == '"'; s->next++) {
        if (!*s->next) {
            return fail(ONR_ERROR_FORMAT, "line %zu opens a quote that is never closed",
                        first_line);
        }
        s->line += *s->next == '\n';
        s->next += *s->next == '"';
        *s->written++ = *s->next;
    }
    s->next++;
    return ONR_OK;
}

/* Sets whether another cell follows in the row. */
static onr_status copy_cell(splitter *s, bool *has_more)
{
    skip_blanks(s);
    onr_status status = *s->next == '"' ? copy_quoted(s) : ONR_OK;
    const char *unquoted = s->written;
    while (!ends_cell(s)) {
        *s->written++ = *s->next++;
    }
    while (s->written > unquoted && is_blank(s, s->written[-1])) {
        s->written--;
    }
    skip_blanks(s);
    *has_more = *s->next && *s->next != '\n';
    s->line += *s->next == '\n';
    s->next += *s->next == '\n' || *s->next == s->separator;
    *s->written++ = '\0';
    return status;
}

static onr_status split_row(splitter *s, onr_csv *csv)
{
    /* NumPy writes a header as a comment. */
    if (s->next[0] == '#' && s->next[1] == ' ') {
        s->next += 2;
    }
    csv_row row = {.cells = s->written,
                   .line = s->line,
                   .is_quoted = *s->next == '"',
                   .is_padded = *s->next == ' '};
    onr_status status = ONR_OK;
    for (bool has_more = true; status == ONR_OK && has_more;) {
        const char *cell = s->written;
        status = copy_cell(s, &has_more);
        row.count++;
        row.span = cell[0] ? row.count : row.span;
    }
    if (status != ONR_OK) {
        return status;
    }
    const bool is_kept =
        row.span > 0 ? array_push(&csv->rows, row) : array_push(&csv->empty_rows, row);
    return is_kept ? ONR_OK : fail_memory();
}

onr_status csv_split(onr_csv *csv)
{
    splitter s = {csv->text, csv->text, csv->said.separator, 1};
    /* Excel's way to name the separator. */
    if (strncasecmp(s.next, "sep=", 4) == 0 && s.next[4] && s.next[5] == '\n') {
        s.separator = s.separator ? s.separator : s.next[4];
        s.next += 6;
        s.line++;
    }
    s.separator = s.separator ? s.separator : guess_separator(s.next, csv->said.decimal_mark);
    csv->separator = s.separator;
    onr_status status = ONR_OK;
    while (status == ONR_OK && *s.next) {
        status = split_row(&s, csv);
    }
    return status;
}
