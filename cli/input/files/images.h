/* Turns an image into the tensor that an input wants. */
#ifndef CLI_INPUT_FILES_IMAGES_H
#define CLI_INPUT_FILES_IMAGES_H

#include "cli/input/dimensions.h"
#include "cli/settings.h"

/* By its first bytes or, failing that, its extension. A pipe is never read. */
bool is_image(const char *path);

bool has_image_flags(const image_settings *flags);

/* Whether the first axis counts images. */
bool takes_image_batches(const onr_port *port, const dimension_list *known);

/* Makes the slot's tensor from the image at its path. The layout, channels, size and type come
 * from its port, and the rest from the flags or else from its preprocessing. */
bool image_input_read(slot *input, const image_settings *flags, const dimension_list *known);

/* The same steps, for the library to take in training. */
bool image_make_recipe(const slot *input, const image_settings *flags, onr_picture_recipe *recipe);

#endif
