#include "cli/training_setup.h"

#include <string.h>

#include "cli/display.h"
#include "cli/messages.h"

static const char *const loss_names[] = {
    [ONR_LOSS_CROSS_ENTROPY] = "cross-entropy",
    [ONR_LOSS_BINARY_CROSS_ENTROPY] = "binary-cross-entropy",
    [ONR_LOSS_MSE] = "mse",
    [ONR_LOSS_L1] = "l1",
    [ONR_LOSS_OUTPUT] = "output",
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

/* The parser has checked the word, which is NULL if its flag wasn't given. */
static int find_choice(const char *word, const char *const *names, int usual)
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

bool check_training_flags(const settings *asked)
{
    const trainer_number *numbers = asked->training.numbers;
    bool is_sgd = chosen_optimizer(asked) == ONR_OPTIMIZER_SGD;
    bool has_classes = chosen_loss(asked) == ONR_LOSS_CROSS_ENTROPY;
    const struct {
        onr_setting setting;
        bool has_effect;
        const char *need;
    } conditions[] = {
        {ONR_SETTING_MOMENTUM, is_sgd, "--optimizer sgd"},
        {ONR_SETTING_NESTEROV, is_sgd && numbers[ONR_SETTING_MOMENTUM].number > 0,
         "--optimizer sgd with --momentum"},
        {ONR_SETTING_BETA1, !is_sgd, "--optimizer adam or adamw"},
        {ONR_SETTING_EPSILON, !is_sgd, "--optimizer adam or adamw"},
        {ONR_SETTING_LABEL_SMOOTHING, has_classes, "--loss cross-entropy"},
        {ONR_SETTING_IGNORE_INDEX, has_classes, "--loss cross-entropy"},
    };
    for (size_t index = 0; index < COUNT_OF(conditions); index++) {
        const trainer_number *given = &numbers[conditions[index].setting];
        if (given->flag && !conditions[index].has_effect) {
            return refuse("%s needs %s", given->flag, conditions[index].need);
        }
    }
    if (asked->training.epochs && numbers[ONR_SETTING_TOTAL_STEPS].flag) {
        note("--steps overrides --epochs");
    }
    return asked->outputs.count <= 1 || refuse("the loss is of one tensor, so give --output once");
}

static bool set_numbers(onr_trainer *trainer, const trainer_number *numbers)
{
    for (int setting = 0; setting < TRAINER_NUMBER_COUNT; setting++) {
        if (numbers[setting].flag &&
            !succeeded(onr_trainer_set(trainer, (onr_setting)setting, numbers[setting].number))) {
            return refuse_within(numbers[setting].flag);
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

bool trainer_set_up(const job *work, const settings *asked, onr_trainer **trainer)
{
    const training_settings *training = &asked->training;
    const char *output = asked->outputs.count ? asked->outputs.items[0] : NULL;
    return job_succeeded(work, onr_trainer_create(work->model, trainer)) &&
           apply_patterns(*trainer, &training->trained, onr_trainer_select) &&
           apply_patterns(*trainer, &training->frozen, onr_trainer_freeze) &&
           job_check_tensors(work, &asked->outputs) &&
           job_succeeded(work, onr_trainer_set_loss(*trainer, chosen_loss(asked), output)) &&
           succeeded(onr_trainer_set_optimizer(*trainer, chosen_optimizer(asked))) &&
           succeeded(onr_trainer_set_schedule(*trainer, chosen_schedule(asked))) &&
           set_numbers(*trainer, training->numbers);
}

parameter_totals count_parameters(onr_trainer *trainer)
{
    parameter_totals totals = {0};
    const onr_parameter *parameter = NULL;
    for (size_t index = 0; (parameter = onr_trainer_parameter(trainer, index)); index++) {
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

static json_t *report_parameter(const onr_parameter *parameter)
{
    return json_pack("{so ss so sb}", "name", report_text(parameter->name), "type",
                     onr_type_name(parameter->type), "shape",
                     report_sizes(parameter->rank, parameter->shape), "trained",
                     parameter->is_trained);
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
            table_add_row(&table, parameter->is_trained ? "train" : "frozen",
                          text_format("%s %s", onr_type_name(parameter->type),
                                      sizes_text(parameter->rank, parameter->shape)),
                          text_format("%s", parameter->name));
        }
    }
    if (report) {
        json_object_set_new(report, "parameters", entries);
    } else {
        table_print(&table, "");
        puts(parameter_totals_text(count_parameters(trainer)));
    }
}
