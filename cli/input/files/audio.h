/* Turns an audio file into the waveform that an input wants. */
#ifndef CLI_INPUT_FILES_AUDIO_H
#define CLI_INPUT_FILES_AUDIO_H

#include "cli/input/ports.h"
#include "cli/settings.h"

/* By its extension or its first bytes. */
bool is_audio_file(const char *path);

/* That of --sample-rate, or else of the model's metadata, or else 0. */
int64_t wanted_sample_rate(const settings *asked, const onr_model *model);

/* Whether the input's first axis is free to count waveforms. */
bool takes_audio_batches(const onr_port *port);

bool audio_read(slot *input, const settings *asked, const onr_model *model);

#endif
