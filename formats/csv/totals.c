/* Finds a row of totals, which would otherwise be scored or trained on as a sample.
 *
 * In a small table a row can equal the sums by chance: 1, 2, 3. So unless the row has a label that
 * says what it is, each column that agrees is weighed by how unlikely that is. */
#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/tensor/number_text.h"
#include "formats/csv/csv.h"

enum {
    MOST_LABELLED_ROWS = 8,
    /* Evidence, in bits. */
    BITS_FOR_ONE_COLUMN = 7,
    BITS_FOR_SEVERAL_COLUMNS = 4,
    BITS_FOR_EACH_DISAGREEMENT = 6,
    BITS_OF_EMPTY_LABEL = 3
};

/* ---- Labels ---- */

static bool has_word(const char *cell, const char *word)
{
    const char *found = strcasestr(cell, word);
    return found && (found == cell || !isalpha((unsigned char)found[-1])) &&
           !isalpha((unsigned char)found[strlen(word)]);
}

static bool is_total_label(const char *cell)
{
    static const char *const words[] = {
        "total",  "totals", "subtotal", "sum",    "summe", "gesamt", "gesamtergebnis",
        "totaal", "totale", "totalt",   "totaux", "somme", "suma",   "soma",
        "summa",  "Итого",  "合計",     "合计",   "总计",  "합계",   "Σ"};
    const size_t longest = 40;
    if (isdigit((unsigned char)cell[0]) || cell[0] == '-' || strlen(cell) > longest) {
        return false;
    }
    /* The margins of pandas. */
    bool is_label = strcmp(cell, "All") == 0;
    for (size_t i = 0; !is_label && i < COUNT_OF(words); i++) {
        is_label = has_word(cell, words[i]);
    }
    return is_label;
}

/* It may lie in the index, to the left of the data. */
static const char *find_label(const csv_row *row)
{
    const char *cell = row->cells;
    for (size_t i = 0; i < row->span; i++, cell = csv_next_cell(cell)) {
        if (is_total_label(cell)) {
            return cell;
        }
    }
    return NULL;
}

/* ---- Sums ---- */

typedef struct column_sum {
    double sum;
    double largest;
    double place; /* Of the finest last digit, as a power of ten. */
    size_t negative_terms;
    size_t terms; /* That are not zero. */
    size_t words;
} column_sum;

/* False unless the cell is a finite number. */
static bool read_term(const onr_csv *csv, const char *cell, double *real, double *place)
{
    char plain[CSV_NUMBER_SIZE];
    if (!csv_spell_number(cell, csv->decimal_mark, plain)) {
        return false;
    }
    const char *point = strchr(plain, '.');
    const char *exponent = strpbrk(plain, "eE");
    const double decimals = point ? (double)strspn(point + 1, "0123456789") : 0;
    *real = strtod(plain, NULL);
    *place = (exponent ? strtod(exponent + 1, NULL) : 0) - decimals;
    return isfinite(*real);
}

static const char *first_cell(const onr_csv *csv, const csv_row *row)
{
    const char *cell = row->cells;
    for (size_t i = 0; i < csv->first_column; i++) {
        cell = csv_next_cell(cell);
    }
    return cell;
}

static void add_row(const onr_csv *csv, const csv_row *row, column_sum *sums)
{
    const char *cell = row->span > 0 ? first_cell(csv, row) : NULL;
    for (size_t i = 0; cell && i < csv->column_count; i++, cell = csv_next_cell(cell)) {
        column_sum *column = &sums[i];
        double real = 0;
        double place = 0;
        if (!read_term(csv, cell, &real, &place)) {
            column->words += !csv_is_missing(cell);
        } else if (real != 0) {
            column->sum += real;
            column->largest = fmax(column->largest, fabs(real));
            column->place = column->terms++ > 0 ? fmin(column->place, place) : place;
            column->negative_terms += real < 0;
        }
    }
}

/* ---- Judging ---- */

typedef struct evidence {
    size_t agreeing;
    size_t series; /* Those among them that run a, 2a, 3a, as any even series does. */
    size_t disagreeing;
    double bits;
    bool has_empty_label;
} evidence;

/* Outgrowing many terms of one sign is unlikely in itself. Terms of both signs only spread. */
static double bits_of_length(const column_sum *column)
{
    const double terms = (double)column->terms;
    const bool has_one_sign = column->negative_terms % column->terms == 0;
    return has_one_sign ? 2 * (terms - 2) : log2(terms) / 2;
}

static void weigh_column(const column_sum *column, double total, double total_unit,
                         bool is_labelled, evidence *found)
{
    /* A spreadsheet sums what it holds and saves what it shows, and float32 sums drift. */
    const double terms = (double)column->terms;
    const double unit = pow(10, column->place);
    const double size = fmax(fabs(total), column->largest);
    const double noise = 4 * FLT_EPSILON * size;
    const double rounding = total_unit / 2 + unit * fmin(terms / 2, 1.5 * sqrt(terms)) + noise;
    const double error = fabs(total - column->sum);
    const bool is_exact = error <= noise;
    found->disagreeing += error > rounding;
    /* Coarse rounding proves nothing, and the sum of one term is only a repeat. */
    if (error > rounding || (!is_exact && rounding > size / (is_labelled ? 4 : 10)) ||
        column->terms < (is_labelled ? 1 : 2)) {
        return;
    }
    const double resolution = is_exact ? fmin(total_unit, unit) : 2 * rounding;
    found->agreeing++;
    found->series += column->terms == 2 && fabs(fabs(total) - 1.5 * column->largest) <= noise;
    found->bits += log2(size / fmax(resolution, noise)) + bits_of_length(column);
}

static bool holds_sums(const onr_csv *csv, const csv_row *row, const column_sum *sums,
                       size_t summed_rows)
{
    const bool is_labelled = find_label(row);
    evidence found = {0};
    const char *cell = first_cell(csv, row);
    for (size_t i = 0; i < csv->column_count; i++, cell = csv_next_cell(cell)) {
        double total = 0;
        double place = 0;
        if (read_term(csv, cell, &total, &place)) {
            weigh_column(&sums[i], total, pow(10, place), is_labelled, &found);
        }
        found.has_empty_label |= !cell[0] && sums[i].words == summed_rows;
    }
    if (found.agreeing == found.series || is_labelled) {
        return is_labelled && found.agreeing > 0;
    }
    const double needed = found.agreeing > 1 ? BITS_FOR_SEVERAL_COLUMNS : BITS_FOR_ONE_COLUMN;
    const double bits = found.bits + (found.has_empty_label ? BITS_OF_EMPTY_LABEL : 0);
    const bool has_enough_rows = summed_rows > 2 || found.agreeing > 1 || found.has_empty_label;
    return has_enough_rows &&
           bits >= needed + BITS_FOR_EACH_DISAGREEMENT * (double)found.disagreeing;
}

/* A label that many rows have is a value like any other. */
static bool has_few_labels(const onr_csv *csv)
{
    size_t count = 0;
    for (size_t i = csv->first_row; count <= MOST_LABELLED_ROWS && i < csv->rows.count; i++) {
        count += find_label(&csv->rows.items[i]) != NULL;
    }
    return count > 0 && count <= MOST_LABELLED_ROWS &&
           2 * count <= csv->rows.count - csv->first_row;
}

/* The last row, or a labelled one, may sum those above it, and a labelled first row those below. */
static const csv_row *find_totals(const onr_csv *csv, column_sum *sums)
{
    const csv_row *first = csv->rows.items + csv->first_row;
    const csv_row *last = csv->rows.items + csv->rows.count - 1;
    const bool trusts_labels = has_few_labels(csv);
    const bool may_lead = trusts_labels && find_label(first);
    for (const csv_row *row = first + may_lead; row <= last; row++) {
        const bool is_candidate = row > first && (find_label(row) ? trusts_labels : row == last);
        if (is_candidate && row->span > 0 && holds_sums(csv, row, sums, (size_t)(row - first))) {
            return row;
        }
        add_row(csv, row, sums);
    }
    return may_lead && holds_sums(csv, first, sums, (size_t)(last - first)) ? first : NULL;
}

static onr_status fail_for_totals(const onr_csv *csv, const csv_row *row)
{
    const char *label = find_label(row);
    return fail(ONR_ERROR_ARGUMENT,
                "line %zu%s%s%s is a row of totals: it holds the sums of the columns; %s, or if it "
                "is a sample choose \"no-totals\"",
                row->line, label ? ", \"" : "", label ? label : "", label ? "\"," : "",
                row == &csv->rows.items[csv->rows.count - 1] ? "choose \"totals\" to leave it out"
                                                             : "take it out");
}

onr_status csv_check_totals(onr_csv *csv)
{
    if (csv->said.totals == 'n') {
        return ONR_OK;
    }
    if (csv->said.totals == 'y' && --csv->rows.count == csv->first_row) {
        return fail(ONR_ERROR_FORMAT, "it has no rows above its totals");
    }
    column_sum *sums = memory_allocate(csv->column_count, sizeof *sums);
    locale_t callers = enter_plain_locale();
    const csv_row *totals = sums && callers ? find_totals(csv, sums) : NULL;
    const onr_status status = sums && callers ? ONR_OK : fail_memory();
    if (callers) {
        return_to_locale(callers);
    }
    memory_free(sums);
    return totals ? fail_for_totals(csv, totals) : status;
}
