/* Draws curves and a confusion matrix as SVG. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cli/output/files/text_file.h"
#include "cli/train/curve.h"
#include "cli/unicode.h"

enum {
    PANEL_WIDTH = 460,
    PANEL_HEIGHT = 330,
    LEFT = 60,
    RIGHT = PANEL_WIDTH - 24,
    TOP = 40,
    BOTTOM = PANEL_HEIGHT - 50,
    USUAL_INTERVALS = 6,
    MOST_MARKED_POINTS = 50,
    MATRIX_LEFT = 130,
    MATRIX_SIDE = 220,
    MOST_COUNTED_CLASSES = 10,
    MOST_NAMED_CLASSES = 24,
    MOST_NAME_LETTERS = 12
};

/* Both ends are multiples of the interval between ticks. */
typedef struct scale {
    double low;
    double high;
    double interval;
} scale;

typedef struct panel {
    FILE *out;
    const curve *const *lines;
    bool shows_accuracy;
    scale across;
    scale up;
} panel;

static const struct {
    const char *name;
    const char *colour;
} styles[] = {{"training", "#1f6fb4"}, {"validation", "#d9600b"}};

enum {
    LINES = sizeof styles / sizeof styles[0]
};

static scale scale_around(double low, double high, double finest)
{
    const double span = high - low > 1e-6 * fabs(high) ? high - low : fmax(fabs(high), 1) / 10;
    const double rough = fmax(span / USUAL_INTERVALS, finest);
    const double power = pow(10, floor(log10(rough)));
    double interval = 10 * power;
    interval = rough <= 5 * power ? 5 * power : interval;
    interval = rough <= 2 * power ? 2 * power : interval;
    interval = rough <= power ? power : interval;
    low = floor(low / interval) * interval;
    return (scale){low, fmax(ceil(high / interval) * interval, low + interval), interval};
}

static double place(const scale *along, double value, int start, int end)
{
    return start + (value - along->low) / (along->high - along->low) * (end - start);
}

static double height_of(const panel *chart, const point *spot)
{
    return (chart->shows_accuracy ? 100 * spot->sums.accuracy : spot->sums.loss) /
           spot->sums.samples;
}

/* False if there is nothing to draw. */
static bool fit_scales(panel *chart)
{
    double low = INFINITY;
    double high = -INFINITY;
    double last_step = 1;
    for (int index = 0; index < LINES; index++) {
        const curve *line = chart->lines[index];
        for (const point *spot = line->points; spot < line->points + line->count; spot++) {
            if (isfinite(height_of(chart, spot))) {
                low = fmin(low, height_of(chart, spot));
                high = fmax(high, height_of(chart, spot));
                last_step = fmax(last_step, spot->step);
            }
        }
    }
    chart->across = scale_around(0, last_step, 1);
    chart->up = low <= high ? scale_around(low, high, 0) : scale_around(0, 1, 0);
    return low <= high;
}

static int count_intervals(const scale *along)
{
    return (int)fmin(round((along->high - along->low) / along->interval), 2 * USUAL_INTERVALS);
}

static void draw_axes(const panel *chart)
{
    fprintf(chart->out, "<text x=\"%d\" y=\"%d\" font-size=\"14\" font-weight=\"bold\">%s</text>\n",
            LEFT, TOP - 16, chart->shows_accuracy ? "Accuracy, %" : "Loss");
    for (int tick = 0; tick <= count_intervals(&chart->up); tick++) {
        const double value =
            (round(chart->up.low / chart->up.interval) + tick) * chart->up.interval;
        const double y = place(&chart->up, value, BOTTOM, TOP);
        fprintf(chart->out, "<path d=\"M%d %.1fH%d\" stroke=\"#ddd\"/>\n", LEFT, y, RIGHT);
        fprintf(chart->out, "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%g</text>\n", LEFT - 6,
                y + 4, value);
    }
    for (int tick = 0; tick <= count_intervals(&chart->across); tick++) {
        const double value = tick * chart->across.interval;
        fprintf(chart->out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%.0f</text>\n",
                place(&chart->across, value, LEFT, RIGHT), BOTTOM + 18, value);
    }
    fprintf(chart->out, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">step</text>\n",
            (LEFT + RIGHT) / 2, BOTTOM + 38);
}

static void draw_line(const panel *chart, int index)
{
    const curve *line = chart->lines[index];
    const char *colour = styles[index].colour;
    fprintf(chart->out, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\" fill=\"%s\">%s</text>\n",
            RIGHT - 76 * (LINES - 1 - index), TOP - 16, colour, styles[index].name);
    fprintf(chart->out, "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"1.5\"", colour);
    if (line->count <= MOST_MARKED_POINTS) {
        fprintf(chart->out, " style=\"marker:url(#dot%d)\"", index);
    }
    fputs(" points=\"", chart->out);
    for (const point *spot = line->points; spot < line->points + line->count; spot++) {
        if (isfinite(height_of(chart, spot))) {
            fprintf(chart->out, "%.1f,%.1f ", place(&chart->across, spot->step, LEFT, RIGHT),
                    place(&chart->up, height_of(chart, spot), BOTTOM, TOP));
        }
    }
    fputs("\"/>\n", chart->out);
}

static void draw_panel(const panel *chart)
{
    fprintf(chart->out, "<g transform=\"translate(%d)\">\n", chart->shows_accuracy * PANEL_WIDTH);
    draw_axes(chart);
    for (int index = 0; index < LINES; index++) {
        if (chart->lines[index]->count > 0) {
            draw_line(chart, index);
        }
    }
    fputs("</g>\n", chart->out);
}

/* ---- The confusion matrix ---- */

/* Cut short, and with no character that could be taken for markup. */
static void write_class(FILE *out, const text_list *names, int64_t index)
{
    if ((size_t)index >= names->count) {
        fprintf(out, "%" PRId64, index);
        return;
    }
    const char *rest = printable(names->items[index]);
    for (int letters = 0; *rest; rest++) {
        const unsigned char byte = (unsigned char)*rest;
        letters += (byte & 0xC0) != 0x80;
        if (letters > MOST_NAME_LETTERS) {
            fputs("&#8230;", out);
            return;
        }
        fprintf(out, strchr("<>&", byte) ? "&#%d;" : "%c", byte);
    }
}

/* A cell's shade is its share of the row. */
static void draw_matrix_row(FILE *out, const int64_t *counts, int64_t classes, double y)
{
    const double side = MATRIX_SIDE / (double)classes;
    int64_t total = 0;
    for (int64_t column = 0; column < classes; column++) {
        total += counts[column];
    }
    for (int64_t column = 0; column < classes; column++) {
        if (counts[column] == 0) {
            continue;
        }
        const double x = MATRIX_LEFT + (double)column * side;
        const double share = (double)counts[column] / (double)total;
        fprintf(out,
                "<rect x=\"%.2f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\" fill=\"%s\" "
                "fill-opacity=\"%.3f\"/>\n",
                x, y, side, side, styles[0].colour, share);
        if (classes <= MOST_COUNTED_CLASSES) {
            fprintf(out,
                    "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"middle\" fill=\"%s\">%" PRId64
                    "</text>\n",
                    x + side / 2, y + side / 2 + 3, share > 0.6 ? "white" : "#333", counts[column]);
        }
    }
}

static void draw_matrix(FILE *out, const confusion_matrix *confusion, int left)
{
    const int64_t classes = onr_tensor_shape(confusion->counts)[0];
    const int64_t *counts = onr_tensor_data(confusion->counts);
    const double side = MATRIX_SIDE / (double)classes;
    fprintf(
        out,
        "<g transform=\"translate(%d)\" font-size=\"9\">\n<text x=\"%d\" y=\"%d\" font-size=\"14\" "
        "font-weight=\"bold\">Validation: labels down, predictions across</text>\n"
        "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"none\" stroke=\"#ddd\"/>\n",
        left, LEFT, TOP - 16, MATRIX_LEFT, TOP, MATRIX_SIDE, MATRIX_SIDE);
    for (int64_t row = 0; row < classes; row++) {
        const double middle = ((double)row + 0.5) * side;
        draw_matrix_row(out, counts + row * classes, classes, TOP + (double)row * side);
        for (int is_across = 0; classes <= MOST_NAMED_CLASSES && is_across < 2; is_across++) {
            fprintf(out, "<text transform=\"translate(%.1f %.1f) rotate(%d)\" text-anchor=\"end\">",
                    MATRIX_LEFT + (is_across ? middle + 3 : -6),
                    TOP + (is_across ? MATRIX_SIDE + 8 : middle + 3), is_across ? -45 : 0);
            write_class(out, confusion->names, row);
            fputs("</text>\n", out);
        }
    }
    fputs("</g>\n", out);
}

/* ---- The whole ---- */

bool curves_plot(const curve *trained, const curve *validation, const confusion_matrix *confusion,
                 const char *path)
{
    const bool has_matrix = onr_tensor_count(confusion->counts) > 0;
    const curve *const lines[LINES] = {trained, validation};
    text_file file;
    FILE *out = text_file_begin(&file);
    panel loss = {out, lines, .shows_accuracy = false};
    panel accuracy = {out, lines, .shows_accuracy = true};
    (void)fit_scales(&loss);
    const bool has_accuracy = fit_scales(&accuracy);
    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
            "font-family=\"sans-serif\" font-size=\"12\" fill=\"#333\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
            (1 + has_accuracy + has_matrix) * PANEL_WIDTH, PANEL_HEIGHT);
    for (int index = 0; index < LINES; index++) {
        fprintf(out,
                "<marker id=\"dot%d\" markerWidth=\"4\" markerHeight=\"4\" refX=\"2\" refY=\"2\">"
                "<circle cx=\"2\" cy=\"2\" r=\"2\" fill=\"%s\"/></marker>\n",
                index, styles[index].colour);
    }
    draw_panel(&loss);
    if (has_accuracy) {
        draw_panel(&accuracy);
    }
    if (has_matrix) {
        draw_matrix(out, confusion, (1 + has_accuracy) * PANEL_WIDTH);
    }
    fputs("</svg>\n", out);
    return text_file_save(&file, path);
}
