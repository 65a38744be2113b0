/* Checks files against the sizes and SHA-256 sums of an ONNX_HUB_MANIFEST.json. */
#ifndef CLI_VALIDATE_MANIFEST_H
#define CLI_VALIDATE_MANIFEST_H

#include <stdbool.h>

/* Whether the file at `given` is a manifest. */
bool manifest_check_form(const char *given);

/* With `given` NULL, the manifest is the nearest one above the file, if there is any. A file that
 * it does not list passes, with *is_listed false. */
bool manifest_check(const char *given, const char *path, bool *is_listed);

/* The manifest that applies to the file at `path`, or NULL. */
const char *manifest_locate(const char *given, const char *path);

#endif
