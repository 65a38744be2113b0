#include "cli/flags/flags.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/output/colour.h"

typedef struct flag flag;

/* A kind of value: how it is stored in its field, and what to tell a user who gave a bad one. */
typedef struct value_kind {
    bool (*store)(const flag *row, const char *text, void *field);
    const char *expectation; /* NULL if the flag's placeholder says it. */
    file_role role;
} value_kind;

struct flag {
    flag_group group;
    char letter;
    const char *name;
    const char *placeholder; /* NULL for a switch. */
    const value_kind *kind;  /* NULL for a switch that sets a bool. */
    size_t offset;
    const char *help;
};

/* ---- Values ---- */

bool parse_count(const char *text, int64_t *count)
{
    char *end = NULL;
    errno = 0;
    *count = strtoll(text, &end, 10);
    return isdigit((unsigned char)text[0]) && !*end && errno == 0;
}

/* Returns what follows the number, or NULL. */
static const char *scan_float(const char *text, double *number)
{
    char *end = NULL;
    *number = strtod(text, &end);
    return end != text && isfinite(*number) ? end : NULL;
}

static bool store_text(const flag *row, const char *text, void *field)
{
    (void)row;
    *(const char **)field = text;
    return text[0] != '\0';
}

static bool store_item(const flag *row, const char *text, void *field)
{
    (void)row;
    text_list_add(field, text);
    return text[0] != '\0';
}

static bool store_choice(const flag *row, const char *text, void *field)
{
    return store_text(row, text, field) && !strchr(text, '|') &&
           strstr(text_format("|%s|", row->placeholder), text_format("|%s|", text));
}

static bool store_count(const flag *row, const char *text, void *field)
{
    (void)row;
    return parse_count(text, field);
}

static bool store_positive(const flag *row, const char *text, void *field)
{
    const int64_t *count = field;
    return store_count(row, text, field) && *count > 0 && *count <= INT32_MAX;
}

static bool store_float(const flag *row, const char *text, void *field)
{
    (void)row;
    const char *rest = scan_float(text, field);
    return rest && !*rest && *(double *)field >= 0;
}

static bool store_fraction(const flag *row, const char *text, void *field)
{
    const double *fraction = field;
    return store_float(row, text, field) && *fraction > 0 && *fraction < 1;
}

static bool store_extent(const flag *row, const char *text, void *field)
{
    extent *size = field;
    const char *cross = strchr(text, 'x');
    size->is_one_number = !cross;
    return store_positive(row, text_format("%.*s", (int)strcspn(text, "x"), text), &size->width) &&
           store_positive(row, cross ? cross + 1 : text, &size->height);
}

static bool store_channels(const flag *row, const char *text, void *field)
{
    (void)row;
    channel_values *list = field;
    for (list->count = 0; list->count < MOST_CHANNELS; text++) {
        text = scan_float(text, &list->values[list->count++]);
        if (!text || *text != ',') {
            return text && !*text;
        }
    }
    return false;
}

static const value_kind a_text = {store_text, NULL, FILE_NONE};
static const value_kind a_list = {store_item, NULL, FILE_NONE};
static const value_kind a_choice = {store_choice, NULL, FILE_NONE};
static const value_kind a_count = {store_count, "a whole number, 0 or more", FILE_NONE};
static const value_kind a_positive = {store_positive, "a whole number from 1 to 2147483647",
                                      FILE_NONE};
static const value_kind a_float = {store_float, "a number, 0 or more", FILE_NONE};
static const value_kind a_fraction = {store_fraction, "a fraction between 0 and 1, such as 0.1",
                                      FILE_NONE};
static const value_kind an_extent = {store_extent, "a size such as 224, or 640x480", FILE_NONE};
static const value_kind per_channel = {
    store_channels, "a number, or one for each channel as in 0.5,0.5,0.5", FILE_NONE};

/* ---- Values that name files. cli/file_guard.h checks them by their roles. ---- */

static bool store_file_name(const flag *row, const char *text, void *field)
{
    return store_text(row, text, field) && strcmp(text, "-") != 0;
}

static const value_kind an_input = {store_text, NULL, FILE_READ};
static const value_kind an_input_list = {store_item, NULL, FILE_READ};
static const value_kind an_output = {store_text, NULL, FILE_WRITTEN};
/* It may be written many times or read back, which standard output cannot. */
static const value_kind a_rewritten_output = {store_file_name, "the name of a file", FILE_WRITTEN};

/* ---- Values for onr_trainer_set() ---- */

static bool store_number(const flag *row, double number, void *field)
{
    trainer_number *stored = field;
    stored->flag = row->name;
    stored->number = number;
    return true;
}

static bool store_on(const flag *row, const char *text, void *field)
{
    (void)text;
    return store_number(row, 1, field);
}

static bool store_off(const flag *row, const char *text, void *field)
{
    (void)text;
    return store_number(row, 0, field);
}

static bool store_float_number(const flag *row, const char *text, void *field)
{
    double number = 0;
    return store_float(row, text, &number) && store_number(row, number, field);
}

static bool store_group_number(const flag *row, const char *text, void *field)
{
    const char *sign = strrchr(text, '=');
    if (!sign) {
        return store_float_number(row, text, field);
    }
    trainer_number *stored = field;
    stored->groups = scratch_extend(stored->groups, stored->group_count, sizeof *stored->groups);
    group_number *added = &stored->groups[stored->group_count++];
    added->pattern = text_format("%.*s", (int)(sign - text), text);
    return store_float(row, sign + 1, &added->number);
}

static bool store_positive_number(const flag *row, const char *text, void *field)
{
    int64_t count = 0;
    return store_positive(row, text, &count) && store_number(row, (double)count, field);
}

static bool store_whole_number(const flag *row, const char *text, void *field)
{
    int64_t size = 0;
    bool is_negative = text[0] == '-';
    return parse_count(text + is_negative, &size) &&
           store_number(row, (double)(is_negative ? -size : size), field);
}

/* Fills two numbers that lie side by side. */
static bool store_number_pair(const flag *row, const char *text, void *field)
{
    channel_values pair = {0};
    return store_channels(row, text, &pair) && pair.count == 2 &&
           store_number(row, pair.values[0], field) &&
           store_number(row, pair.values[1], (trainer_number *)field + 1);
}

_Static_assert(ONR_SETTING_BETA2 == ONR_SETTING_BETA1 + 1, "--betas fills both");

static const value_kind turns_on = {store_on, NULL, FILE_NONE};
static const value_kind turns_off = {store_off, NULL, FILE_NONE};
static const value_kind a_float_number = {store_float_number, "a number, 0 or more", FILE_NONE};
static const value_kind a_group_number = {store_group_number, "a number, 0 or more, or GLOB=NUMBER",
                                          FILE_NONE};
static const value_kind a_positive_number = {store_positive_number,
                                             "a whole number from 1 to 2147483647", FILE_NONE};
static const value_kind a_whole_number = {store_whole_number, "a whole number", FILE_NONE};
static const value_kind a_number_pair = {store_number_pair, "two numbers, as in 0.9,0.999",
                                         FILE_NONE};

/* ---- The table ---- */

#define AT(member) offsetof(settings, member)
#define NUMBER(setting) AT(training.numbers[ONR_SETTING_##setting])

static const flag flags[] = {
    {FLAGS_RUN, 'o', "--save", "DIR|FILE|-", &an_output, AT(output_path),
     "write DIR/output_N.npy, or a FILE by its extension, or to stdout"},
    {FLAGS_RUN, 0, "--format", "npy|npz|safetensors|pb|csv|json|wav|flac|ogg|opus|mp3", &a_choice,
     AT(output_format), "the format for -o DIR (default: npy) or -o - (default: csv)"},
    {FLAGS_RUN, 0, "--batch", "N", &a_positive, AT(batch),
     "files of a folder to each run (default: the model's, or 16)"},
    {FLAGS_RUN, 0, "--top", "K", &a_positive, AT(top), "list the K highest-scoring classes"},
    {FLAGS_RUN, 0, "--labels", "FILE", &an_input, AT(labels_path), "class names, one a line"},
    {FLAGS_RUN, 0, "--random", NULL, NULL, AT(wants_random),
     "fill missing inputs with random values"},

    {FLAGS_VALIDATE, 't', "--rtol", "R", &a_float, AT(validation.rtol),
     "relative tolerance (default: the case's, or 1e-3)"},
    {FLAGS_VALIDATE, 'a', "--atol", "A", &a_float, AT(validation.atol),
     "absolute tolerance (default: the case's, or 1e-7)"},
    {FLAGS_VALIDATE, 0, "--against", "CONFIG", &a_text, AT(validation.against),
     "compare with another way to run: reference, cpu, f32, ..."},
    {FLAGS_VALIDATE, 'n', "--name", "GLOB", &a_list, AT(validation.names),
     "only the cases of this name; repeatable"},
    {FLAGS_VALIDATE, 'j', "--jobs", "N", &a_positive, AT(validation.jobs),
     "cases to check at once (default: 1)"},
    {FLAGS_VALIDATE, 0, "--timeout", "S", &a_float, AT(validation.timeout),
     "fail a case that takes longer (default: 0, for never)"},
    {FLAGS_VALIDATE, 0, "--manifest", "FILE", &an_input, AT(validation.manifest_path),
     "checksums (default: an ONNX_HUB_MANIFEST.json above the case)"},
    {FLAGS_VALIDATE, 0, "--junit", "FILE", &an_output, AT(validation.junit_path),
     "write a report there as JUnit XML"},
    {FLAGS_VALIDATE, 0, "--markdown", "FILE", &an_output, AT(validation.markdown_path),
     "write a report there as Markdown"},

    {FLAGS_BENCH, 0, "--seconds", "S", &a_float, AT(seconds), "how long to measure (default: 2)"},
    {FLAGS_BENCH, 0, "--profile", NULL, NULL, AT(wants_profile),
     "add the time of each step, and of each kernel"},
    {FLAGS_BENCH, 0, "--trace", "FILE", &an_output, AT(trace_path),
     "write the steps of some runs there, as a Chrome trace"},
    {FLAGS_BENCH, 0, "--resident", NULL, NULL, AT(is_resident),
     "keep inputs and outputs on the device, to time no copies"},

    {FLAGS_INSPECT, 0, "--ir", NULL, NULL, AT(wants_ir), "print the graph after optimisation"},
    {FLAGS_INSPECT, 0, "--plan", NULL, NULL, AT(wants_plan), "print the steps and the memory plan"},
    {FLAGS_INSPECT, 0, "--dot", NULL, NULL, AT(wants_dot), "print the graph for Graphviz"},

    {FLAGS_GRADCHECK, 0, "--mode", "fast|full", &a_choice, AT(check_mode),
     "random projections (default), or the whole Jacobian"},
    {FLAGS_GRADCHECK, 0, "--wrt", "GLOB", &a_list, AT(checked_patterns),
     "check these inputs or weights; repeatable"},

    {FLAGS_TRAIN, 'o', "--save", "OUT.onnx", &a_rewritten_output, AT(training.output_path),
     "where to write the trained model"},
    {FLAGS_TRAIN, 0, "--epochs", "N", &a_positive, AT(training.epochs),
     "passes over the data (default: 1)"},
    {FLAGS_TRAIN, 0, "--steps", "N", &a_positive_number, NUMBER(TOTAL_STEPS),
     "make exactly N updates, going round the data as needed"},
    {FLAGS_TRAIN, 0, "--train", "GLOB", &a_list, AT(training.trained),
     "train only the parameters that match; repeatable"},
    {FLAGS_TRAIN, 0, "--freeze", "GLOB", &a_list, AT(training.frozen),
     "leave those that match alone; repeatable"},
    {FLAGS_TRAIN, 0, "--list", NULL, NULL, AT(training.wants_list),
     "list the parameters and which would train, and stop"},
    {FLAGS_TRAIN, 0, "--train-batch-norm", NULL, &turns_on, NUMBER(TRAIN_BATCH_NORM),
     "use each batch's statistics, and update the running ones"},
    {FLAGS_TRAIN, 0, "--no-dropout", NULL, &turns_off, NUMBER(DROPOUT),
     "make Dropout nodes drop nothing"},
    {FLAGS_TRAIN, 0, "--profile", NULL, NULL, AT(wants_profile),
     "add where a step's time goes, by node and by kernel"},
    {FLAGS_TRAIN, 0, "--trace", "FILE", &an_output, AT(trace_path),
     "write the times of the first steps there, as a Chrome trace"},
    {FLAGS_TRAIN, 0, "--plan", NULL, NULL, AT(wants_plan), "add the plan of a step"},

    {FLAGS_ADAPTING, 0, "--classes", "N", &a_positive, AT(training.classes),
     "replace the last layer by a new head of N outputs"},
    {FLAGS_ADAPTING, 0, "--features", "NAME", &a_text, AT(training.features),
     "put that head on this tensor instead"},
    {FLAGS_ADAPTING, 0, "--pool", "mean|first|none", &a_choice, AT(training.pooling),
     "how its tokens or pixels become features (default: mean)"},
    {FLAGS_ADAPTING, 0, "--lora", "GLOB", &a_list, AT(training.lora_patterns),
     "train adapters for the dense layers that match; repeatable"},
    {FLAGS_ADAPTING, 0, "--lora-rank", "N", &a_positive, AT(training.lora_rank), "default: 8"},
    {FLAGS_ADAPTING, 0, "--lora-alpha", "X", &a_float_number, AT(training.lora_alpha),
     "an adapter is scaled by alpha / rank (default: the rank)"},
    {FLAGS_ADAPTING, 0, "--save-adapters", "FILE", &a_rewritten_output, AT(training.adapters_path),
     "write the adapters and the head alone, as safetensors"},

    {FLAGS_TRAINING_DATA, 'i', "--input", "[NAME=]FILE", &an_input_list, AT(inputs),
     "all the samples: arrays, CSV or a folder of classes; repeatable"},
    {FLAGS_TRAINING_DATA, 0, "--target", "FILE|COLUMN", &an_input, AT(training.target),
     "the label or target of each sample"},
    {FLAGS_TRAINING_DATA, 0, "--labels", "FILE", &an_input, AT(labels_path),
     "class names in order, one a line, to store in the model"},
    {FLAGS_TRAINING_DATA, 0, "--csv", "WORDS", &a_list, AT(csv_words),
     "the CSV dialect: header, no-header, decimal-comma, tab, ..."},
    {FLAGS_TRAINING_DATA, 0, "--random-crop", NULL, NULL, AT(images.crops_at_random),
     "crop each image at a new place in each epoch"},
    {FLAGS_TRAINING_DATA, 0, "--random-flip", NULL, NULL, AT(images.flips_at_random),
     "mirror half of the images in each epoch"},
    {FLAGS_TRAINING_DATA, 0, "--split", "FRACTION", &a_fraction, AT(training.split),
     "take this part of the samples for validation, by the seed"},
    {FLAGS_TRAINING_DATA, 0, "--scale", "[NAME=]X", &a_list, AT(training.scales),
     "multiply floating inputs, as by 1/255 for uint8; repeatable"},
    {FLAGS_TRAINING_DATA, 0, "--eval-input", "[NAME=]FILE", &an_input_list,
     AT(training.validation_inputs), "validation samples, evaluated after each epoch; repeatable"},
    {FLAGS_TRAINING_DATA, 0, "--eval-target", "FILE", &an_input, AT(training.validation_target),
     "their labels or targets"},
    {FLAGS_TRAINING_DATA, 0, "--batch", "N", &a_positive_number, NUMBER(BATCH_SIZE),
     "default: the model's if it is fixed, or 32"},
    {FLAGS_TRAINING_DATA, 0, "--no-shuffle", NULL, &turns_off, NUMBER(SHUFFLE),
     "take the samples in order"},

    {FLAGS_LOSS, 0, "--loss", "cross-entropy|binary-cross-entropy|mse|l1|causal-lm|output",
     &a_choice, AT(training.loss),
     "default: cross-entropy; output is the mean of the output itself"},
    {FLAGS_LOSS, 0, "--output", "NAME", &a_list, AT(outputs),
     "the tensor that the loss is of (default: the first output)"},
    {FLAGS_LOSS, 0, "--label-smoothing", "X", &a_float_number, NUMBER(LABEL_SMOOTHING),
     "default: 0"},
    {FLAGS_LOSS, 0, "--ignore-index", "N", &a_whole_number, NUMBER(IGNORE_INDEX),
     "a label that the loss ignores (default: -100)"},

    {FLAGS_OPTIMIZER, 0, "--optimizer", "sgd|adam|adamw", &a_choice, AT(training.optimizer),
     "default: adamw"},
    {FLAGS_OPTIMIZER, 0, "--lr", "[GLOB=]X", &a_group_number, NUMBER(LEARNING_RATE),
     "the learning rate (default: 0.001), or a group's; repeatable"},
    {FLAGS_OPTIMIZER, 0, "--weight-decay", "[GLOB=]X", &a_group_number, NUMBER(WEIGHT_DECAY),
     "the same (default: 0.01 for adamw, and otherwise 0)"},
    {FLAGS_OPTIMIZER, 0, "--momentum", "X", &a_float_number, NUMBER(MOMENTUM),
     "for sgd (default: 0)"},
    {FLAGS_OPTIMIZER, 0, "--nesterov", NULL, &turns_on, NUMBER(NESTEROV), "for sgd with momentum"},
    {FLAGS_OPTIMIZER, 0, "--betas", "B1,B2", &a_number_pair, NUMBER(BETA1),
     "for adam and adamw (default: 0.9,0.999)"},
    {FLAGS_OPTIMIZER, 0, "--epsilon", "X", &a_float_number, NUMBER(EPSILON),
     "for adam and adamw (default: 1e-8)"},
    {FLAGS_OPTIMIZER, 0, "--clip-norm", "X", &a_float_number, NUMBER(CLIP_NORM),
     "limit the norm of all gradients together"},
    {FLAGS_OPTIMIZER, 0, "--accumulate", "N", &a_positive_number, NUMBER(ACCUMULATION),
     "batches to each update (default: 1)"},
    {FLAGS_OPTIMIZER, 0, "--schedule", "constant|linear|cosine", &a_choice, AT(training.schedule),
     "how the learning rate falls to zero (default: it doesn't)"},
    {FLAGS_OPTIMIZER, 0, "--warmup", "N", &a_whole_number, NUMBER(WARMUP_STEPS),
     "steps over which it first rises (default: 0)"},

    {FLAGS_KEEPING, 0, "--keep-best", NULL, NULL, AT(training.keeps_best),
     "save the epoch with the best validation score, not the last"},
    {FLAGS_KEEPING, 0, "--patience", "N", &a_positive, AT(training.patience),
     "stop after N epochs with no better validation score"},
    {FLAGS_KEEPING, 0, "--best-by", "loss|accuracy", &a_choice, AT(training.best_by),
     "that score (default: loss)"},
    {FLAGS_KEEPING, 0, "--checkpoint", "FILE", &a_rewritten_output, AT(training.checkpoint_path),
     "keep one there (default: OUT.onnx.checkpoint, on Ctrl-C only)"},
    {FLAGS_KEEPING, 0, "--checkpoint-every", "N", &a_positive, AT(training.checkpoint_every),
     "steps between checkpoints (default: an epoch)"},
    {FLAGS_KEEPING, 0, "--resume", NULL, NULL, AT(training.resumes),
     "go on from the checkpoint, if there is one"},
    {FLAGS_KEEPING, 0, "--log", "FILE", &a_rewritten_output, AT(training.log_path),
     "write a line for each step, as .csv or .jsonl"},
    {FLAGS_KEEPING, 0, "--plot", "FILE.svg", &a_rewritten_output, AT(training.plot_path),
     "draw the loss and accuracy after each epoch"},

    {FLAGS_MERGE, 'o', "--save", "OUT.onnx", &an_output, AT(output_path),
     "where to write the merged model"},

    {FLAGS_TENSORS, 'i', "--input", "[NAME=]FILE", &an_input_list, AT(inputs),
     "a tensor, CSV, image or audio file, or numbers: 1,2,3; repeatable"},
    {FLAGS_TENSORS, 0, "--csv", "WORDS", &a_list, AT(csv_words),
     "the CSV dialect: header, no-header, decimal-comma, tab, ..."},
    {FLAGS_TENSORS, 0, "--scale", "[NAME=]X", &a_list, AT(training.scales),
     "multiply floating inputs (default: as in the model's training)"},
    {FLAGS_TENSORS, 0, "--string", "[NAME=]TEXT", &a_list, AT(strings),
     "an element of a string input; repeatable"},
    {FLAGS_TENSORS, 0, "--data", "DIR", &an_input, AT(data_folder), "a folder of input_N.pb files"},
    {FLAGS_TENSORS, 0, "--dim", "NAME=N", &a_list, AT(dimensions),
     "set a dynamic dimension (default: 1); repeatable"},
    {FLAGS_TENSORS, 0, "--output", "NAME", &a_list, AT(outputs),
     "compute this tensor, even an intermediate one; repeatable"},

    {FLAGS_IMAGES, 0, "--preset", "imagenet", &a_choice, AT(images.preset),
     "resize, crop and normalise as for ImageNet"},
    {FLAGS_IMAGES, 0, "--resize", "N|WxH", &an_extent, AT(images.resize),
     "scale the short side to N, or stretch to W by H"},
    {FLAGS_IMAGES, 0, "--crop", "N|WxH", &an_extent, AT(images.crop), "then keep the centre"},
    {FLAGS_IMAGES, 0, "--filter", "bilinear|bicubic", &a_choice, AT(images.filter),
     "how to resize (default: bilinear)"},
    {FLAGS_IMAGES, 0, "--mean", "R,G,B", &per_channel, AT(images.mean),
     "subtract this from pixels scaled to 0..1"},
    {FLAGS_IMAGES, 0, "--std", "R,G,B", &per_channel, AT(images.deviation), "then divide by this"},

    {FLAGS_AUDIO, 0, "--sample-rate", "HZ", &a_positive, AT(sample_rate),
     "the model's rate (default: its metadata's, or the file's)"},
    {FLAGS_AUDIO, 0, "--standardize", NULL, NULL, AT(standardizes),
     "give a waveform a mean of 0 and a variance of 1"},

    {FLAGS_MODEL, 0, "--adapters", "FILE", &an_input, AT(adapters_path),
     "add what `train --save-adapters` wrote for this model"},

    {FLAGS_COMMON, 0, "--threads", "N", &a_positive, AT(threads), "default: the cores available"},
    {FLAGS_COMMON, 0, "--memory-limit", "MIB", &a_positive, AT(memory_limit),
     "fail rather than allocate more (default: no limit)"},
    {FLAGS_COMMON, 0, "--device", "NAME", &a_text, AT(device), "cpu (the default), cuda or cuda:N"},
    {FLAGS_COMMON, 0, "--precision", "NAME", &a_text, AT(precision),
     "f32 (the default) or bf16; on cuda also tf32 or f16"},
    {FLAGS_COMMON, 0, "--isa", "NAME", &a_text, AT(isa),
     "avx512, avx2, neon, plain or reference (default: auto)"},
    {FLAGS_COMMON, 0, "--no-optimize", NULL, NULL, AT(skips_optimizing),
     "run the graph as traced, with no rewriting or fusion"},
    {FLAGS_COMMON, 0, "--seed", "N", &a_count, AT(seed), "for all that is random (default: 0)"},
    {FLAGS_COMMON, 0, "--json", NULL, NULL, AT(wants_json), "print the result as one JSON object"},
    {FLAGS_COMMON, 0, "--stats", NULL, NULL, AT(wants_stats), "add the engine's counters"},
    {FLAGS_COMMON, 'q', "--quiet", NULL, NULL, AT(is_quiet),
     "leave out notes, progress, and cases that pass"},
    {FLAGS_COMMON, 'h', "--help", NULL, NULL, AT(wants_help), "print this help"},
    {FLAGS_COMMON, 0, "--version", NULL, NULL, AT(wants_version), "print the version"},
};

settings default_settings(void)
{
    return (settings){.validation = {.rtol = -1, .atol = -1, .jobs = 1}, .seconds = 2};
}

file_list flag_files(const command *chosen, const settings *asked, file_role role)
{
    file_list files = {0};
    for (const flag *row = flags; row < flags + COUNT_OF(flags); row++) {
        if (!(row->group & chosen->flag_groups) || !row->kind || row->kind->role != role) {
            continue;
        }
        const void *field = (const char *)asked + row->offset;
        const text_list paths = row->kind == &an_input_list ? *(const text_list *)field
                                                            : (text_list){(const char **)field, 1};
        for (size_t index = 0; index < paths.count && paths.items[index]; index++) {
            files.items = scratch_extend(files.items, files.count, sizeof *files.items);
            files.items[files.count++] = (file_argument){
                row->letter ? text_format("-%c", row->letter) : row->name, paths.items[index]};
        }
    }
    return files;
}

/* ---- Parsing ---- */

static const unsigned any_group = ~0U;

/* One spelling may have a row for each of several commands. */
static const flag *find_flag(const char *spelling, unsigned groups)
{
    for (const flag *row = flags; row < flags + COUNT_OF(flags); row++) {
        bool is_spelled = strcmp(spelling, row->name) == 0 ||
                          (row->letter && spelling[1] == row->letter && !spelling[2]);
        if (is_spelled && (row->group & groups)) {
            return row;
        }
    }
    return NULL;
}

static bool refuse_flag(const char *spelling, const command *chosen)
{
    if (find_flag(spelling, any_group)) {
        return chosen ? refuse("%s is not a flag of %s; see `onnxrun %s --help`", spelling,
                               chosen->name, chosen->name)
                      : refuse("%s must come after a command", spelling);
    }
    text_list names = {0};
    for (const flag *row = flags; row < flags + COUNT_OF(flags); row++) {
        if (!chosen || (row->group & chosen->flag_groups)) {
            text_list_add(&names, row->name);
        }
    }
    const char *advice = suggest(spelling, &names);
    return refuse("unknown flag %s%s", spelling, advice[0] ? advice : "; --help lists them");
}

static bool store_value(const flag *row, const char *spelling, const char *value, settings *asked)
{
    void *field = (char *)asked + row->offset;
    if (!row->placeholder && value) {
        return refuse("%s takes no value", spelling);
    }
    if (!row->kind) {
        *(bool *)field = true;
        return true;
    }
    if (!row->placeholder) {
        return row->kind->store(row, "", field);
    }
    const char *expectation = row->kind->expectation ? row->kind->expectation : row->placeholder;
    if (!value) {
        return refuse("%s needs a value: %s", spelling, expectation);
    }
    return row->kind->store(row, value, field) ||
           refuse("%s expects %s, not \"%s\"", spelling, expectation, value);
}

bool parse_flag(char ***cursor, const command *chosen, settings *asked)
{
    const char *argument = **cursor;
    /* A number may follow its letter, as in -j4. */
    const bool is_joined =
        isalpha((unsigned char)argument[1]) && isdigit((unsigned char)argument[2]);
    int length = is_joined ? 2 : (int)strcspn(argument, "=");
    const char *spelling = text_format("%.*s", length, argument);
    const char *value = argument[length] ? argument + length + !is_joined : NULL;
    const flag *row = find_flag(spelling, chosen ? chosen->flag_groups : FLAGS_COMMON);
    if (!row) {
        return refuse_flag(spelling, chosen);
    }
    const char *next = (*cursor)[1];
    /* A forgotten value must not swallow the next flag. */
    if (row->placeholder && !value && next && !(next[0] == '-' && find_flag(next, any_group))) {
        value = next;
        ++*cursor;
    }
    return store_value(row, spelling, value, asked);
}

/* ---- Help ---- */

enum {
    USAGE_WIDTH = 26
};

static const char *group_title(flag_group group)
{
    switch (group) {
    case FLAGS_TENSORS:
        return "Inputs and outputs";
    case FLAGS_TRAINING_DATA:
        return "Data";
    case FLAGS_ADAPTING:
        return "A new head, and LoRA";
    case FLAGS_KEEPING:
        return "The best model, checkpoints and logs";
    case FLAGS_MODEL:
        return "Model";
    case FLAGS_LOSS:
        return "Loss";
    case FLAGS_OPTIMIZER:
        return "Optimizer";
    case FLAGS_IMAGES:
        return "Images";
    case FLAGS_AUDIO:
        return "Audio";
    case FLAGS_COMMON:
        return "Flags of every command";
    default:
        return "Flags";
    }
}

void print_flags(unsigned groups)
{
    for (const flag *row = flags; row < flags + COUNT_OF(flags); row++) {
        if (!(row->group & groups)) {
            continue;
        }
        if (row == flags || row->group != row[-1].group) {
            printf("\n%s:\n", painted(stdout, COLOUR_BOLD, group_title(row->group)));
        }
        const char *usage =
            text_format("%s%s %s", row->letter ? text_format("-%c, ", row->letter) : "", row->name,
                        row->placeholder ? row->placeholder : "");
        if (strlen(usage) > USAGE_WIDTH) {
            printf("  %s\n", usage);
            usage = "";
        }
        printf("  %-*s %s\n", USAGE_WIDTH, usage, row->help);
    }
}
