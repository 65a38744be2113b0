/* Classes that have names: the subfolders of a folder of images, or the words in a column. Lists
 * are scratch. */
#ifndef CLI_TRAIN_CLASSES_H
#define CLI_TRAIN_CLASSES_H

#include "cli/scratch.h"
#include "onnxrun.h"

/* The images in and below each subfolder, and for each the name of that subfolder. */
bool list_class_folders(const char *folder, text_list *images, text_list *labels);

/* Replaces the list by one in NFC, so that names that differ only in composition are one class. */
void compose_names(text_list *names);

/* The distinct labels, in order. If all are among those that the model knows, it gives the
 * model's list, so that each keeps its number. */
text_list classes_among(const text_list *labels, const text_list *known);

/* Creates an int64 vector with the class number of each label. */
bool number_labels(const text_list *labels, const text_list *classes, onr_tensor **numbers);

/* "3 classes: cat, dog, fox", cut short if there are many. */
const char *classes_text(const text_list *classes);

#endif
