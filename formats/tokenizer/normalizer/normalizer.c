#include "formats/tokenizer/normalizer/normalizer.h"

#include <utf8proc.h>

#include "formats/tokenizer/normalizer/charsmap.h"

typedef struct normalizer_step normalizer_step;

/* One step's work on text that is not empty. */
typedef struct rewriting {
    const normalizer_step *step;
    normalizer_scratch *scratch;
    onr_string input;
    text *out;
    bool drops_first; /* The result does not begin with what the first character became. */
    onr_status status;
} rewriting;

struct normalizer_step {
    void (*rewrite)(rewriting *job);
    normal_form form;
    text_pattern pattern;
    onr_string content;
    charsmap map;
    bool strips_left;
    bool strips_right;
};

/* ---- Steps that take each character by itself ---- */

typedef void character_writer(int32_t code, text *out);

static inline void rewrite_each(rewriting *job, character_writer *write)
{
    const onr_string input = job->input;
    size_t at = 0;
    write(next_character(input, &at), job->out);
    job->drops_first = job->out->bytes.count == 0;
    while (at < input.size) {
        write(next_character(input, &at), job->out);
    }
}

static bool is_invisible(int32_t code)
{
    if (code < 0x80) {
        return (code < ' ' && code != '\t' && code != '\n' && code != '\r') || code == 0x7f;
    }
    const utf8proc_category_t category = utf8proc_category(code);
    return code == 0xfffd || category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
           category == UTF8PROC_CATEGORY_CO;
}

static void write_cleaned(int32_t code, text *out)
{
    if (!is_invisible(code)) {
        append_character(out, is_white_space(code) ? ' ' : code);
    }
}

static void clean_text(rewriting *job)
{
    rewrite_each(job, write_cleaned);
}

/* Each list of ranges is in order. */
static bool is_in_ranges(int32_t code, const int32_t (*ranges)[2], size_t count)
{
    for (size_t i = 0; i < count && code >= ranges[i][0]; i++) {
        if (code <= ranges[i][1]) {
            return true;
        }
    }
    return false;
}

static void write_ideograph_apart(int32_t code, text *out)
{
    static const int32_t ideographs[][2] = {
        {0x3400, 0x4dbf},   {0x4e00, 0x9fff},   {0xf900, 0xfaff},   {0x20000, 0x2a6df},
        {0x2a700, 0x2b81f}, {0x2b920, 0x2ceaf}, {0x2f800, 0x2fa1f},
    };
    if (is_in_ranges(code, ideographs, COUNT_OF(ideographs))) {
        append_character(out, ' ');
        append_character(out, code);
        code = ' ';
    }
    append_character(out, code);
}

static void space_ideographs(rewriting *job)
{
    rewrite_each(job, write_ideograph_apart);
}

static void write_unless_nonspacing(int32_t code, text *out)
{
    if (code < 0x80 || utf8proc_category(code) != UTF8PROC_CATEGORY_MN) {
        append_character(out, code);
    }
}

static void drop_nonspacing_marks(rewriting *job)
{
    rewrite_each(job, write_unless_nonspacing);
}

static void write_unless_mark(int32_t code, text *out)
{
    if (!is_mark_character(code)) {
        append_character(out, code);
    }
}

static void drop_marks(rewriting *job)
{
    rewrite_each(job, write_unless_mark);
}

static void write_lowercase(int32_t code, text *out)
{
    const int32_t dotted_capital_i = 0x130;
    const int32_t dot_above = 0x307;
    if (code < 0x80) {
        append_character(out, code >= 'A' && code <= 'Z' ? code - 'A' + 'a' : code);
    } else if (code == dotted_capital_i) {
        append_character(out, 'i');
        append_character(out, dot_above);
    } else {
        append_character(out, utf8proc_tolower(code));
    }
}

static void lowercase(rewriting *job)
{
    rewrite_each(job, write_lowercase);
}

static void write_for_nmt(int32_t code, text *out)
{
    static const int32_t dropped[][2] = {{0x01, 0x08}, {0x0b, 0x0b}, {0x0e, 0x1f},
                                         {0x7f, 0x7f}, {0x8f, 0x8f}, {0x9f, 0x9f}};
    static const int32_t spaces[][2] = {{0x09, 0x0d},     {0x1680, 0x1680}, {0x200b, 0x200f},
                                        {0x2028, 0x2029}, {0x2581, 0x2581}, {0xfeff, 0xfeff},
                                        {0xfffd, 0xfffd}};
    if (!is_in_ranges(code, dropped, COUNT_OF(dropped))) {
        append_character(out, is_in_ranges(code, spaces, COUNT_OF(spaces)) ? ' ' : code);
    }
}

static void clean_for_nmt(rewriting *job)
{
    rewrite_each(job, write_for_nmt);
}

/* ---- The other steps ---- */

static void to_normal_form(rewriting *job)
{
    normal_form_append(job->step->form, job->input, &job->scratch->forms, job->out);
}

static void strip(rewriting *job)
{
    onr_string kept = job->input;
    if (job->step->strips_left) {
        kept = substring(kept, skip_forward(kept, 0, is_white_space), kept.size);
    }
    if (job->step->strips_right) {
        kept.size = skip_backward(kept, kept.size, is_white_space);
    }
    job->drops_first = kept.bytes != job->input.bytes;
    append_string(job->out, kept);
}

/* A replacement counts as coming from the last character of its match. */
static void replace(rewriting *job)
{
    const pattern_search fresh = {&job->step->pattern, &job->scratch->matcher,
                                  .subject = job->input};
    pattern_search search = fresh;
    if (pattern_search_next(&search) && search.start == 0 && search.end > 0) {
        job->drops_first = job->step->content.size == 0 || search.end > utf8_first_size(job->input);
    }
    search = fresh;
    job->status = pattern_search_replace(&search, job->step->content, job->out);
}

static void prepend(rewriting *job)
{
    append_string(job->out, job->step->content);
    append_string(job->out, job->input);
}

static void map_characters(rewriting *job)
{
    charsmap_append(&job->step->map, job->input, job->out);
}

static void spell_bytes(rewriting *job)
{
    byte_level_spell(job->input, job->out);
}

onr_status normalizer_apply(const normalizer *steps, normalizer_scratch *scratch, text_piece *piece)
{
    for (size_t i = 0; i < steps->step_count && piece->string.size > 0; i++) {
        rewriting job = {steps->steps[i], scratch, piece->string, .out = &scratch->buffers[i % 2]};
        text_clear(job.out);
        job.step->rewrite(&job);
        if (job.status != ONR_OK || job.out->has_failed) {
            return job.status != ONR_OK ? job.status : fail_memory();
        }
        *piece = (text_piece){text_contents(job.out), piece->is_first && !job.drops_first};
    }
    return ONR_OK;
}

void normalizer_scratch_free(normalizer_scratch *scratch)
{
    text_free(&scratch->buffers[0]);
    text_free(&scratch->buffers[1]);
    normal_form_scratch_free(&scratch->forms);
    pattern_matcher_free(&scratch->matcher);
}

/* ---- Reading ---- */

static void add_step(field_reader *reader, normalizer *steps, const normalizer_step *step)
{
    if (field_has_room_for_step(reader, steps->step_count)) {
        steps->steps[steps->step_count++] = field_copy(reader, step, sizeof *step);
    }
}

static void read_bert(field_reader *reader, const json_t *component, void *steps)
{
    const bool lowercases = field_flag(reader, component, "lowercase", true);
    if (field_flag(reader, component, "clean_text", true)) {
        add_step(reader, steps, &(normalizer_step){.rewrite = clean_text});
    }
    if (field_flag(reader, component, "handle_chinese_chars", true)) {
        add_step(reader, steps, &(normalizer_step){.rewrite = space_ideographs});
    }
    if (field_flag(reader, component, "strip_accents", lowercases)) {
        add_step(reader, steps, &(normalizer_step){.rewrite = to_normal_form});
        add_step(reader, steps, &(normalizer_step){.rewrite = drop_nonspacing_marks});
    }
    if (lowercases) {
        add_step(reader, steps, &(normalizer_step){.rewrite = lowercase});
    }
}

static void read_normal_form(field_reader *reader, const json_t *component, void *steps)
{
    const char *name = json_string_value(field_find(component, "type"));
    const normal_form form = {strchr(name, 'K') != NULL, strchr(name, 'C') != NULL};
    add_step(reader, steps, &(normalizer_step){to_normal_form, .form = form});
}

/* Those that have no settings. */
static void read_plain(field_reader *reader, const json_t *component, void *steps)
{
    static const char *const names[] = {"Lowercase", "StripAccents", "Nmt", "ByteLevel", NULL};
    static void (*const rewrites[])(rewriting *) = {lowercase, drop_marks, clean_for_nmt,
                                                    spell_bytes};
    const int index = field_choice(reader, component, "type", names, FIELD_REQUIRED);
    add_step(reader, steps, &(normalizer_step){.rewrite = rewrites[index]});
}

static void read_strip(field_reader *reader, const json_t *component, void *steps)
{
    normalizer_step step = {.rewrite = strip};
    step.strips_left = field_flag(reader, component, "strip_left", true);
    step.strips_right = field_flag(reader, component, "strip_right", true);
    add_step(reader, steps, &step);
}

static void read_replace(field_reader *reader, const json_t *component, void *steps)
{
    normalizer_step step = {replace, .pattern = text_pattern_read(reader, component)};
    step.content = field_string(reader, component, "content", NULL);
    add_step(reader, steps, &step);
}

static void read_prepend(field_reader *reader, const json_t *component, void *steps)
{
    const onr_string content = field_string(reader, component, "prepend", NULL);
    add_step(reader, steps, &(normalizer_step){prepend, .content = content});
}

static void read_precompiled(field_reader *reader, const json_t *component, void *steps)
{
    const charsmap map = charsmap_read(reader, component);
    add_step(reader, steps, &(normalizer_step){map_characters, .map = map});
}

void normalizer_read(field_reader *reader, const json_t *root, normalizer *steps)
{
    static const component_type types[] = {
        {"BertNormalizer", read_bert},     {"NFC", read_normal_form},
        {"NFD", read_normal_form},         {"NFKC", read_normal_form},
        {"NFKD", read_normal_form},        {"Lowercase", read_plain},
        {"StripAccents", read_plain},      {"Nmt", read_plain},
        {"ByteLevel", read_plain},         {"Strip", read_strip},
        {"Replace", read_replace},         {"Prepend", read_prepend},
        {"Precompiled", read_precompiled},
    };
    static const component_family family = {"normalizer", "normalizers", types, COUNT_OF(types)};
    field_components(reader, root, &family, steps);
}
