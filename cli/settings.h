/* What the command line asked for. Strings are the arguments themselves, and lists are scratch. */
#ifndef CLI_SETTINGS_H
#define CLI_SETTINGS_H

#include "cli/scratch.h"
#include "onnxrun.h"

enum {
    MOST_CHANNELS = 4
};

/* All zero when it wasn't given. */
typedef struct extent {
    int64_t width;
    int64_t height;
    bool is_one_number;
} extent;

typedef struct channel_values {
    double values[MOST_CHANNELS];
    int count;
} channel_values;

typedef struct image_settings {
    const char *preset;
    const char *filter;
    extent resize;
    extent crop;
    channel_values mean;
    channel_values deviation;
    bool crops_at_random;
    bool flips_at_random;
} image_settings;

typedef struct group_number {
    const char *pattern;
    double number;
} group_number;

/* A number for a trainer or a generator. One that isn't given is left to the library's default. */
typedef struct given_number {
    const char *flag; /* NULL if it wasn't given. */
    double number;
    group_number *groups; /* For onr_trainer_set_for(). */
    size_t group_count;
} given_number;

enum {
    TRAINER_NUMBER_COUNT = ONR_SETTING_TEMPERATURE + 1,
    GENERATION_NUMBER_COUNT = ONR_GENERATION_CHUNK_SIZE + 1
};

typedef struct training_settings {
    const char *output_path;
    const char *adapters_path;
    const char *target;
    text_list scales;
    text_list validation_inputs;
    const char *validation_target;
    double split;

    int64_t classes;
    bool trains_quantized;
    const char *features;
    const char *pooling;
    text_list lora_patterns;
    int64_t lora_rank;
    given_number lora_alpha;

    text_list trained;
    text_list frozen;
    bool wants_list;

    const char *loss;
    text_list added_losses;
    const char *class_weights;
    const char *optimizer;
    const char *schedule;
    int64_t epochs;
    given_number numbers[TRAINER_NUMBER_COUNT]; /* By onr_setting. */

    int64_t patience;
    bool keeps_best;
    const char *best_by;
    const char *checkpoint_path;
    int64_t checkpoint_every;
    bool resumes;
    const char *log_path;
    const char *plot_path;
} training_settings;

typedef struct validation_settings {
    double rtol; /* Both are negative when not given. */
    double atol;
    const char *against;
    text_list names;
    int64_t jobs;
    double timeout;
    const char *manifest_path;
    const char *junit_path;
    const char *markdown_path;
} validation_settings;

typedef struct text_settings {
    const char *tokenizer_path;
    text_list texts;
    const char *path;
    const char *pair;
    int64_t max_length;
    bool omits_special;

    const char *pooling;
    given_number normalizes;
} text_settings;

typedef struct generation_settings {
    text_list prompts;
    text_list prompt_paths;
    text_list prompt_ids;
    bool is_chat;
    const char *system;
    const char *chat_format;
    given_number numbers[GENERATION_NUMBER_COUNT]; /* By onr_generation_setting. */
} generation_settings;

typedef struct settings {
    text_list operands;
    const char *adapters_path;

    int64_t threads;
    int64_t memory_limit; /* In MiB. */
    int64_t seed;
    const char *device;
    const char *precision;
    const char *isa;
    bool skips_optimizing;
    bool wants_json;
    bool wants_stats;
    bool is_quiet;
    bool wants_help;
    bool wants_version;

    text_list inputs;
    text_list strings;
    text_list dimensions;
    text_list outputs;
    const char *data_folder;
    text_list csv_words;
    image_settings images;
    int64_t sample_rate;
    bool standardizes;

    bool wants_random;
    int64_t batch;
    const char *output_path;
    const char *output_format;
    const char *case_folder;
    const char *labels_path;
    int64_t top;

    validation_settings validation;

    double seconds;
    bool wants_profile;
    const char *trace_path;
    bool is_resident;

    bool wants_ir;
    bool wants_plan;
    bool wants_dot;

    const char *check_mode;
    text_list checked_patterns;

    training_settings training;
    text_settings text;
    generation_settings generation;
} settings;

static inline bool times_each_step(const settings *asked)
{
    return asked->wants_profile || asked->trace_path;
}

#endif
