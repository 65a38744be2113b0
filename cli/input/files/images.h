/* Turns a picture into the tensor that an input wants. */
#ifndef CLI_INPUT_FILES_IMAGES_H
#define CLI_INPUT_FILES_IMAGES_H

#include "cli/input/dimensions.h"
#include "cli/settings.h"

/* By its first bytes or, failing that, its extension. A pipe is never read. */
bool is_picture(const char *path);

bool has_picture_flags(const picture_settings *flags);

/* Whether the first axis counts pictures. */
bool takes_picture_batches(const onr_port *port, const dimension_list *known);

/* Makes the slot's tensor from the picture at its path. The layout, channels, size and type come
 * from its port, and the rest from the flags or else from its preparation. */
bool picture_read(slot *input, const picture_settings *flags, const dimension_list *known);

/* The same steps, for the library to take in training. */
bool picture_make_recipe(const slot *input, const picture_settings *flags,
                         onr_picture_recipe *recipe);

#endif
