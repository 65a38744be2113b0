#include "cli/train/setup.h"

#include <inttypes.h>
#include <string.h>

#include "cli/folders.h"
#include "cli/messages.h"
#include "cli/output/display.h"

static const char *const loss_names[] = {
    [ONR_LOSS_CROSS_ENTROPY] = "cross-entropy",
    [ONR_LOSS_BINARY_CROSS_ENTROPY] = "binary-cross-entropy",
    [ONR_LOSS_MSE] = "mse",
    [ONR_LOSS_L1] = "l1",
    [ONR_LOSS_OUTPUT] = "output",
    [ONR_LOSS_CAUSAL_LM] = "causal-lm",
    [ONR_LOSS_CONTRASTIVE] = "contrastive",
    NULL,
};

static const char *const optimizer_names[] = {
    [ONR_OPTIMIZER_SGD] = "sgd",
    [ONR_OPTIMIZER_ADAM] = "adam",
    [ONR_OPTIMIZER_ADAMW] = "adamw",
    NULL,
};

static const char *const schedule_names[] = {
    [ONR_SCHEDULE_CONSTANT] = "constant",
    [ONR_SCHEDULE_LINEAR] = "linear",
    [ONR_SCHEDULE_COSINE] = "cosine",
    NULL,
};

static const char *const metric_names[] = {
    [ONR_METRIC_LOSS] = "loss",
    [ONR_METRIC_ACCURACY] = "accuracy",
    NULL,
};

int find_choice(const char *word, const char *const *names, int usual)
{
    for (int index = 0; word && names[index]; index++) {
        if (strcmp(word, names[index]) == 0) {
            return index;
        }
    }
    return usual;
}

onr_loss chosen_loss(const settings *asked)
{
    return (onr_loss)find_choice(asked->training.loss, loss_names, ONR_LOSS_CROSS_ENTROPY);
}

int find_loss(const char *name)
{
    return find_choice(name, loss_names, -1);
}

static onr_optimizer chosen_optimizer(const settings *asked)
{
    return (onr_optimizer)find_choice(asked->training.optimizer, optimizer_names,
                                      ONR_OPTIMIZER_ADAMW);
}

static onr_schedule chosen_schedule(const settings *asked)
{
    return (onr_schedule)find_choice(asked->training.schedule, schedule_names,
                                     ONR_SCHEDULE_CONSTANT);
}

onr_metric chosen_metric(const settings *asked)
{
    return (onr_metric)find_choice(asked->training.best_by, metric_names, ONR_METRIC_LOSS);
}

bool is_binary(const settings *asked)
{
    return chosen_loss(asked) == ONR_LOSS_BINARY_CROSS_ENTROPY;
}

bool has_validation_data(const training_settings *flags)
{
    return flags->split > 0 || flags->validation_inputs.count > 0 || flags->validation_target;
}

const char *peft_folder_of(const char *path)
{
    const char *name = strrchr(path, '/');
    name = name ? name + 1 : path;
    if (strcmp(name, PEFT_TENSORS) == 0) {
        return folder_of(path);
    }
    return !name[0] || is_folder(path) ? path : NULL;
}

/* ---- Checking the flags ---- */

typedef struct condition {
    const char *flag; /* NULL if it wasn't given. */
    bool has_effect;
    const char *need;
} condition;

static const char *given(bool is_given, const char *flag)
{
    return is_given ? flag : NULL;
}

static bool check_conditions(const condition *conditions, size_t count)
{
    for (const condition *row = conditions; row < conditions + count; row++) {
        if (row->flag && !row->has_effect) {
            return refuse("%s needs %s", row->flag, row->need);
        }
    }
    return true;
}

static bool check_numbers(const settings *asked)
{
    const given_number *numbers = asked->training.numbers;
    const bool is_sgd = chosen_optimizer(asked) == ONR_OPTIMIZER_SGD;
    const bool has_classes =
        chosen_loss(asked) == ONR_LOSS_CROSS_ENTROPY || chosen_loss(asked) == ONR_LOSS_CAUSAL_LM;
    const bool contrasts = chosen_loss(asked) == ONR_LOSS_CONTRASTIVE;
    const condition conditions[] = {
        {numbers[ONR_SETTING_MOMENTUM].flag, is_sgd, "--optimizer sgd"},
        {numbers[ONR_SETTING_NESTEROV].flag, is_sgd && numbers[ONR_SETTING_MOMENTUM].number > 0,
         "--optimizer sgd with --momentum"},
        {numbers[ONR_SETTING_BETA1].flag, !is_sgd, "--optimizer adam or adamw"},
        {numbers[ONR_SETTING_EPSILON].flag, !is_sgd, "--optimizer adam or adamw"},
        {numbers[ONR_SETTING_LABEL_SMOOTHING].flag, has_classes,
         "--loss cross-entropy or causal-lm"},
        {numbers[ONR_SETTING_IGNORE_INDEX].flag, has_classes, "--loss cross-entropy or causal-lm"},
        {numbers[ONR_SETTING_TEMPERATURE].flag, contrasts, "--loss contrastive"},
        {given(asked->training.class_weights, "--class-weights"), has_classes || is_binary(asked),
         "a loss that has classes"},
        {given(chosen_metric(asked) == ONR_METRIC_ACCURACY, "--best-by accuracy"),
         has_classes || is_binary(asked) || contrasts, "a loss that has classes"},
    };
    return check_conditions(conditions, COUNT_OF(conditions));
}

static bool check_companions(const settings *asked)
{
    const training_settings *flags = &asked->training;
    static const char validation[] = "validation data, from --split or --eval-input";
    static const char plain_model[] = "a model without --adapters; `onnxrun merge` makes one";
    const bool has_lora = flags->lora_patterns.count > 0;
    const bool keeps_positions = flags->pooling && strcmp(flags->pooling, "none") == 0;
    const bool saves_for_peft = flags->adapters_path && peft_folder_of(flags->adapters_path);
    const bool has_other_changes =
        flags->classes || flags->trained.count > 0 || asked->standardizes;
    const condition conditions[] = {
        {given(flags->features, "--features"), flags->classes > 0, "--classes"},
        {given(flags->pooling, "--pool"), flags->features || (flags->classes && keeps_positions),
         "--features"},
        {given(flags->lora_rank, "--lora-rank"), has_lora, "--lora"},
        {flags->lora_alpha.flag, has_lora, "--lora"},
        {given(flags->classes, "--classes"), !asked->adapters_path, plain_model},
        {given(has_lora, "--lora"), !asked->adapters_path, plain_model},
        {given(flags->adapters_path, "--save-adapters"),
         has_lora || flags->classes || asked->adapters_path, "--lora, --classes or --adapters"},
        {given(saves_for_peft, "a folder for PEFT"), !has_other_changes,
         "LoRA alone, with no --classes, --train or --standardize; name a file instead"},
        {given(asked->standardizes, "--standardize"), !asked->adapters_path, plain_model},
        {given(flags->trains_quantized, "--train-quantized"),
         !asked->adapters_path && !flags->adapters_path && !has_lora, "-o, and no adapters"},
        {given(flags->patience, "--patience"), has_validation_data(flags), validation},
        {given(flags->keeps_best, "--keep-best"), has_validation_data(flags), validation},
        {given(flags->best_by, "--best-by"), flags->keeps_best || flags->patience,
         "--keep-best or --patience"},
    };
    return check_conditions(conditions, COUNT_OF(conditions));
}

bool check_training_flags(const settings *asked)
{
    const training_settings *flags = &asked->training;
    if (flags->split > 0 && (flags->validation_inputs.count > 0 || flags->validation_target)) {
        return refuse("--split and --eval-input both give validation data; choose one");
    }
    if (flags->output_path && has_extension(flags->output_path, ".safetensors")) {
        return refuse("-o writes ONNX; for the adapters alone, use --save-adapters %s",
                      flags->output_path);
    }
    if (flags->epochs && flags->numbers[ONR_SETTING_TOTAL_STEPS].flag) {
        note("--steps overrides --epochs");
    }
    return check_numbers(asked) && check_companions(asked) &&
           (asked->outputs.count <= 1 ||
            refuse("the loss is of one tensor, so give --output once"));
}

/* ---- Setting up ---- */

static bool set_for_groups(onr_trainer *trainer, onr_setting setting, const given_number *number)
{
    for (const group_number *group = number->groups; group < number->groups + number->group_count;
         group++) {
        if (!succeeded(onr_trainer_set_for(trainer, group->pattern, setting, group->number))) {
            return refuse("%s; --list shows the parameters", failure_message());
        }
    }
    return true;
}

static bool set_numbers(onr_trainer *trainer, const given_number *numbers)
{
    for (int setting = 0; setting < TRAINER_NUMBER_COUNT; setting++) {
        if (numbers[setting].flag &&
            !succeeded(onr_trainer_set(trainer, (onr_setting)setting, numbers[setting].number))) {
            return refuse_within(numbers[setting].flag);
        }
        if (numbers[setting].groups &&
            !set_for_groups(trainer, (onr_setting)setting, &numbers[setting])) {
            return false;
        }
    }
    return true;
}

static bool apply_patterns(onr_trainer *trainer, const text_list *patterns,
                           onr_status (*apply)(onr_trainer *trainer, const char *pattern))
{
    for (size_t index = 0; index < patterns->count; index++) {
        if (!succeeded(apply(trainer, patterns->items[index]))) {
            return refuse("%s; --list shows the parameters", failure_message());
        }
    }
    return true;
}

bool trainer_set_up(const job *work, const settings *asked, onr_trainer *trainer)
{
    const training_settings *training = &asked->training;
    const char *output = asked->outputs.count ? asked->outputs.items[0] : NULL;
    return apply_patterns(trainer, &training->trained, onr_trainer_select) &&
           apply_patterns(trainer, &training->frozen, onr_trainer_freeze) &&
           job_check_tensors(work, &asked->outputs) &&
           job_succeeded(work, onr_trainer_set_loss(trainer, chosen_loss(asked), output)) &&
           (!training->optimizer ||
            succeeded(onr_trainer_set_optimizer(trainer, chosen_optimizer(asked)))) &&
           (!training->schedule ||
            succeeded(onr_trainer_set_schedule(trainer, chosen_schedule(asked)))) &&
           (!training->epochs || succeeded(onr_trainer_set(trainer, ONR_SETTING_TOTAL_STEPS, 0))) &&
           set_numbers(trainer, training->numbers);
}

/* ---- Showing the parameters ---- */

parameter_totals count_parameters(onr_trainer *trainer)
{
    parameter_totals totals = {0};
    const onr_parameter *parameter = NULL;
    for (size_t index = 0; (parameter = onr_trainer_parameter(trainer, index)); index++) {
        if (parameter->tied_to) {
            continue;
        }
        totals.all += parameter->count;
        totals.trained += parameter->is_trained ? parameter->count : 0;
        totals.trained_tensors += parameter->is_trained;
    }
    return totals;
}

const char *parameter_totals_text(parameter_totals totals)
{
    return text_format(
        "training %s of %s parameters, in %s", quantity_text((double)totals.trained, ""),
        quantity_text((double)totals.all, ""), count_text(totals.trained_tensors, "tensor"));
}

void note_doubtful_parameters(onr_trainer *trainer)
{
    enum {
        MOST_NAMES = 8
    };
    text_list names = {0};
    int64_t count = 0;
    const onr_parameter *parameter = NULL;
    for (size_t index = 0; (parameter = onr_trainer_parameter(trainer, index)); index++) {
        if (parameter->is_trained && parameter->is_doubtful && count++ < MOST_NAMES) {
            text_list_add(&names, text_format("\"%s\"", parameter->name));
        }
    }
    if (count > MOST_NAMES) {
        text_list_add(&names,
                      text_format("and %" PRId64 " more that --list shows", count - MOST_NAMES));
    }
    if (count > 0) {
        note("%s will train, though the file does not show that the source model trained %s: %s; "
             "--freeze leaves one as it is",
             count_text(count, "doubtful tensor"),
             count == 1 ? "it as a weight of its own" : "each as a weight of its own",
             text_list_join(&names, ", "));
    }
}

static const char *status_text(const onr_parameter *parameter)
{
    if (!parameter->is_trained) {
        return "frozen";
    }
    return parameter->is_doubtful ? "train?" : "train";
}

static json_t *report_parameter(const onr_parameter *parameter)
{
    return json_pack("{so ss so sb sb so}", "name", report_text(parameter->name), "type",
                     onr_type_name(parameter->type), "shape",
                     report_sizes(parameter->rank, parameter->shape), "trained",
                     parameter->is_trained, "doubtful", parameter->is_doubtful, "tied_to",
                     parameter->tied_to ? report_text(parameter->tied_to) : json_null());
}

void show_parameters(onr_trainer *trainer, json_t *report)
{
    text_table table = {.alignments = "lll"};
    json_t *entries = report ? json_array() : NULL;
    const onr_parameter *parameter = NULL;
    for (size_t index = 0; (parameter = onr_trainer_parameter(trainer, index)); index++) {
        if (report) {
            json_array_append_new(entries, report_parameter(parameter));
        } else {
            table_add_row(&table, status_text(parameter),
                          text_format("%s %s", onr_type_name(parameter->type),
                                      sizes_text(parameter->rank, parameter->shape)),
                          parameter->tied_to
                              ? text_format("%s, tied to %s", parameter->name, parameter->tied_to)
                              : text_format("%s", parameter->name));
        }
    }
    if (report) {
        json_object_set_new(report, "parameters", entries);
    } else {
        table_print(&table, "");
        puts(parameter_totals_text(count_parameters(trainer)));
    }
}
