/* Trains a network of two convolutions on Fashion-MNIST, tests it, and saves it.
 *
 *     cc finetune.c -o finetune $(pkg-config --cflags --libs onnxrun)
 *     ./finetune models/fashion/untrained.onnx /usr/share/datasets/fashion-mnist trained.onnx
 */
#include <onnxrun.h>

#include <stdio.h>
#include <stdlib.h>

static void check(onr_status status)
{
    if (status != ONR_OK) {
        fprintf(stderr, "finetune: %s\n", onr_last_error());
        exit(1);
    }
}

static onr_tensor *load_file(const char *folder, const char *split, const char *kind)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-%s-ubyte.gz", folder, split, kind);
    onr_tensor *tensor = NULL;
    check(onr_tensor_load(path, &tensor));
    return tensor;
}

/* The images stay uint8. Each batch becomes float32 [batch, 1, 28, 28] as it is drawn. */
static onr_dataset *load_split(const char *folder, const char *split)
{
    onr_tensor *images = load_file(folder, split, "images-idx3");
    onr_tensor *labels = load_file(folder, split, "labels-idx1");
    onr_dataset *data = NULL;
    check(onr_dataset_create(&data));
    check(onr_dataset_set_input(data, "image", images));
    check(onr_dataset_set_scale(data, "image", 1.0 / 255));
    check(onr_dataset_set_target(data, labels));
    onr_tensor_release(images);
    onr_tensor_release(labels);
    return data;
}

static bool show_progress(void *argument, const onr_progress *now)
{
    (void)argument;
    if (now->step % 500 == 0) {
        fprintf(stderr, "step %lld of %lld: loss %.3f\n", (long long)now->step,
                (long long)now->total_steps, now->loss);
    }
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 4 && argc != 5) {
        fputs("usage: finetune MODEL.onnx DATA_FOLDER OUT.onnx [STEPS]\n", stderr);
        return 2;
    }
    onr_dataset *training = load_split(argv[2], "train");
    onr_dataset *test = load_split(argv[2], "t10k");
    onr_model *model = NULL;
    onr_trainer *trainer = NULL;
    check(onr_model_load(argv[1], NULL, &model));
    check(onr_trainer_create(model, &trainer));

    /* The defaults are AdamW, cross-entropy of the first output, shuffling and dropout. */
    check(onr_trainer_set_schedule(trainer, ONR_SCHEDULE_COSINE));
    check(onr_trainer_set(trainer, ONR_SETTING_LEARNING_RATE, 0.004));
    check(onr_trainer_set(trainer, ONR_SETTING_WARMUP_STEPS, 100));
    check(onr_trainer_set(trainer, ONR_SETTING_WEIGHT_DECAY, 0.05));
    check(onr_trainer_set(trainer, ONR_SETTING_LABEL_SMOOTHING, 0.05));
    check(onr_trainer_set(trainer, ONR_SETTING_BATCH_SIZE, 64));
    check(onr_trainer_set(trainer, ONR_SETTING_TRAIN_BATCH_NORM, 1));
    check(onr_trainer_set(trainer, ONR_SETTING_TOTAL_STEPS, argc == 5 ? strtod(argv[4], NULL) : 0));
    check(onr_trainer_fit(trainer, training, 8, show_progress, NULL));

    check(onr_trainer_evaluate(trainer, test));
    printf("test accuracy: %.2f%%\n", 100 * onr_trainer_progress(trainer)->accuracy);
    check(onr_trainer_save(trainer, argv[3]));

    onr_trainer_release(trainer);
    onr_model_release(model);
    onr_dataset_release(training);
    onr_dataset_release(test);
    return 0;
}
