/* Reads stored cases from the disk or from an archive alike. While an archive is open, it is a
 * folder: its members have paths such as "zoo/mnist.tar.gz/mnist/model.onnx". */
#ifndef CLI_VALIDATE_CASE_FILES_H
#define CLI_VALIDATE_CASE_FILES_H

#include "cli/scratch.h"
#include "onnxrun.h"

/* One at a time. Close it even after a failure. */
bool case_files_open_archive(const char *path);
void case_files_close_archive(void);

bool case_files_has_file(const char *path);
bool case_files_has_folder(const char *path);

/* As list_folder(). */
bool case_files_list(const char *folder, text_list *names);

/* The paths of the entries that are called the prefix, some digits and the suffix, in order. */
bool case_files_list_numbered(const char *folder, const char *prefix, const char *suffix,
                              text_list *paths);

/* It sets the options' reader of external data while it loads. A model that is a link may have that
 * data beside what the link names, and then the path is changed to that. */
bool case_files_load_model(const char **path, onr_options *options, onr_model **model);

/* A container if `type` is a kind of one, and otherwise a tensor of any type. */
bool case_files_load_value(const char *path, onr_type type, onr_tensor **value);
bool case_files_load_bundle(const char *path, onr_bundle **bundle);

/* The text is scratch. */
bool case_files_load_text(const char *path, char **text);

#endif
