#include "cli/train/losses.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/elements.h"
#include "cli/messages.h"
#include "cli/train/setup.h"

enum {
    MOST_CLASSES = 1 << 24
};

static bool parse_number(const char *text, double *number)
{
    char *end = NULL;
    *number = strtod(text, &end);
    return end != text && !*end;
}

static bool parse_added(const char *argument, added_loss *added)
{
    char *rest = text_format("%s", argument);
    const char *weight = strsep(&rest, ",");
    *added = (added_loss){argument, .loss = strsep(&rest, ",")};
    added->output = strsep(&rest, "=");
    added->target = rest;
    if (!added->output || !parse_number(weight, &added->weight)) {
        return refuse("--add-loss takes WEIGHT,LOSS,OUTPUT=TARGET, such as "
                      "0.5,mse,boxes=boxes.npy, and not %s",
                      argument);
    }
    return (find_loss(added->loss) >= 0 && find_loss(added->loss) <= ONR_LOSS_OUTPUT) ||
           refuse(
               "--add-loss %s: the loss is cross-entropy, binary-cross-entropy, mse, l1 or output",
               argument);
}

static bool balances(const settings *asked)
{
    return asked->training.class_weights && strcmp(asked->training.class_weights, "balanced") == 0;
}

bool losses_parse(const settings *asked, loss_plan *plan)
{
    const training_settings *flags = &asked->training;
    plan->added = scratch_allocate(flags->added_losses.count, sizeof *plan->added);
    for (; plan->added_count < flags->added_losses.count; plan->added_count++) {
        if (!parse_added(flags->added_losses.items[plan->added_count],
                         &plan->added[plan->added_count])) {
            return false;
        }
    }
    char *rest =
        flags->class_weights && !balances(asked) ? text_format("%s", flags->class_weights) : NULL;
    while (rest) {
        plan->class_weights =
            scratch_extend(plan->class_weights, plan->class_count, sizeof(double));
        if (!parse_number(strsep(&rest, ","), &plan->class_weights[plan->class_count++])) {
            return refuse("--class-weights takes \"balanced\" or a number for each class, such as "
                          "1,2.5, and not %s",
                          flags->class_weights);
        }
    }
    return true;
}

/* Negative for a label that is ignored, or that the trainer will refuse. */
static int64_t class_at(const settings *asked, const onr_tensor *labels, int64_t index)
{
    const given_number *ignored = &asked->training.numbers[ONR_SETTING_IGNORE_INDEX];
    const double label = round(element_double(labels, index));
    return label >= 0 && label < MOST_CLASSES && !(ignored->flag && label == ignored->number)
               ? (int64_t)label
               : -1;
}

/* As in scikit-learn: the labels, over the classes that occur times this one's labels. */
bool losses_balance(const settings *asked, const onr_tensor *labels, int64_t classes,
                    loss_plan *plan)
{
    if (!balances(asked)) {
        return true;
    }
    if (!labels || (onr_type_is_floating(onr_tensor_type(labels)) && !is_binary(asked))) {
        return refuse("--class-weights balanced needs a target of class numbers or names");
    }
    int64_t highest = 0;
    for (int64_t index = 0; classes == 0 && index < onr_tensor_count(labels); index++) {
        highest =
            class_at(asked, labels, index) > highest ? class_at(asked, labels, index) : highest;
    }
    plan->class_count = (size_t)(is_binary(asked) ? 2 : classes > 0 ? classes : highest + 1);
    double *counts = plan->class_weights = scratch_allocate(plan->class_count, sizeof(double));
    double total = 0;
    double present = 0;
    for (int64_t index = 0; index < onr_tensor_count(labels); index++) {
        const size_t label = (size_t)class_at(asked, labels, index);
        if (label < plan->class_count) {
            present += counts[label]++ == 0;
            total++;
        }
    }
    for (size_t label = 0; label < plan->class_count; label++) {
        counts[label] = counts[label] > 0 ? total / (present * counts[label]) : 1;
    }
    return true;
}

bool losses_apply(const loss_plan *plan, onr_trainer *trainer)
{
    for (size_t index = 0; index < plan->added_count; index++) {
        const added_loss *added = &plan->added[index];
        if (!succeeded(onr_trainer_add_loss(trainer, (onr_loss)find_loss(added->loss),
                                            added->output, added->target ? added->argument : NULL,
                                            added->weight))) {
            return refuse_within("--add-loss");
        }
    }
    return succeeded(
               onr_trainer_set_class_weights(trainer, plan->class_weights, plan->class_count)) ||
           refuse_within("--class-weights");
}
