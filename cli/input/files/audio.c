#include "cli/input/files/audio.h"

#include <inttypes.h>
#include <math.h>

#include "cli/flags/flags.h"
#include "cli/folders.h"
#include "cli/input/reshaping.h"
#include "cli/job.h"
#include "cli/output/display.h"

bool is_audio_file(const char *path)
{
    /* The library says which of these it can't read. */
    static const char *const extensions[] = {".wav", ".wave", ".rf64", ".w64", ".flac", ".ogg",
                                             ".oga", ".opus", ".mp3",  ".aif", ".aiff", ".aifc",
                                             ".au",  ".caf",  ".sph",  ".m4a", ".aac"};
    /* The last three begin MP3 frames. */
    static const char *const signatures[] = {"fLaC",     "OggS",     ".snd",    "ID3",
                                             "\xff\xfb", "\xff\xf3", "\xff\xe3"};
    bool is_audio = has_any_extension(path, extensions, COUNT_OF(extensions)) ||
                    file_has_bytes(path, 8, "WAVE") || file_has_bytes(path, 8, "AIF");
    for (size_t index = 0; !is_audio && index < COUNT_OF(signatures); index++) {
        is_audio = file_has_bytes(path, 0, signatures[index]);
    }
    return is_audio;
}

int64_t wanted_sample_rate(const settings *asked, const onr_model *model)
{
    const char *stated = model_metadata(model, "sample_rate");
    stated = stated ? stated : model_metadata(model, "sampling_rate");
    int64_t rate = asked->sample_rate;
    return rate || (stated && parse_count(stated, &rate)) ? rate : 0;
}

/* ---- The input's layout ---- */

typedef struct layout {
    sizes shape;
    int time_axis;
    int channel_axis; /* -1 if the channels are mixed into one. */
} layout;

/* Time lies along the longest fixed axis or, failing that, the last dynamic one. */
static int choose_time_axis(const onr_port *port)
{
    const int64_t most_channels = 8;
    int chosen = -1;
    int64_t longest = most_channels;
    for (int axis = 0; axis < onr_port_rank(port); axis++) {
        const int64_t size = onr_port_size(port, axis);
        if (size > longest || (size < 0 && longest == most_channels)) {
            chosen = axis;
            longest = size < 0 ? longest : size;
        }
    }
    return chosen;
}

bool takes_audio_batches(const onr_port *port)
{
    return onr_port_rank(port) > 1 && onr_port_size(port, 0) < 0 && choose_time_axis(port) > 0;
}

static bool find_layout(const onr_port *port, int64_t channels, int64_t frames, layout *wanted)
{
    if (onr_port_rank(port) < 0) {
        *wanted = (layout){{2, {1, frames}}, 1, -1};
        return true;
    }
    *wanted = (layout){{.rank = onr_port_rank(port)}, choose_time_axis(port), -1};
    const onr_type type = onr_port_type(port);
    bool is_suited =
        wanted->time_axis >= 0 && (onr_type_is_floating(type) || type == ONR_TYPE_INT16);
    for (int axis = 0; axis < wanted->shape.rank; axis++) {
        const int64_t size = onr_port_size(port, axis);
        wanted->shape.of[axis] = size >= 0 ? size : axis == wanted->time_axis ? frames : 1;
        if (axis != wanted->time_axis && wanted->shape.of[axis] != 1) {
            is_suited &= size == channels && wanted->channel_axis < 0;
            wanted->channel_axis = axis;
        }
    }
    return is_suited ||
           refuse("input \"%s\" is %s, which a waveform of %s cannot fill", onr_port_name(port),
                  port_text(port), count_text(channels, "channel"));
}

/* ---- Values ---- */

static void arrange(const onr_tensor *audio, const layout *wanted, double *samples)
{
    const int64_t channels = onr_tensor_shape(audio)[0];
    const int64_t frames = onr_tensor_shape(audio)[1];
    const int64_t length = wanted->shape.of[wanted->time_axis];
    const float *source = onr_tensor_data(audio);
    for (int64_t channel = 0; channel < channels; channel++) {
        for (int64_t frame = 0; frame < frames; frame++) {
            const double sample = source[channel * frames + frame];
            if (wanted->channel_axis < 0) {
                samples[frame] += sample / (double)channels;
            } else if (wanted->channel_axis < wanted->time_axis) {
                samples[channel * length + frame] = sample;
            } else {
                samples[frame * channels + channel] = sample;
            }
        }
    }
}

/* As wav2vec2's feature extractor does, with its epsilon. */
static void standardize(double *samples, int64_t count)
{
    double mean = 0;
    double variance = 0;
    for (int64_t index = 0; index < count; index++) {
        mean += samples[index] / (double)count;
    }
    for (int64_t index = 0; index < count; index++) {
        variance += pow(samples[index] - mean, 2) / (double)count;
    }
    for (int64_t index = 0; index < count; index++) {
        samples[index] = (samples[index] - mean) / sqrt(variance + 1e-7);
    }
}

static bool make_tensor(const onr_tensor *audio, const layout *wanted, bool is_standardized,
                        slot *input)
{
    onr_tensor *doubles = NULL;
    if (!succeeded(
            onr_tensor_create(ONR_TYPE_FLOAT64, wanted->shape.rank, wanted->shape.of, &doubles))) {
        return false;
    }
    double *samples = onr_tensor_mutable_data(doubles);
    arrange(audio, wanted, samples);
    if (is_standardized) {
        standardize(samples, onr_tensor_count(doubles));
    }
    const onr_type type = onr_port_type(input->port);
    for (int64_t index = 0; type == ONR_TYPE_INT16 && index < onr_tensor_count(doubles); index++) {
        samples[index] = fmin(fmax(rint(samples[index] * 32768), INT16_MIN), INT16_MAX);
    }
    const bool is_made =
        succeeded(onr_tensor_convert(doubles, type ? type : ONR_TYPE_FLOAT32, &input->tensor));
    onr_tensor_release(doubles);
    return is_made;
}

static bool fit(const onr_tensor *audio, const settings *asked, slot *input)
{
    const int64_t channels = onr_tensor_shape(audio)[0];
    const int64_t frames = onr_tensor_shape(audio)[1];
    layout wanted;
    if (!find_layout(input->port, channels, frames, &wanted)) {
        return false;
    }
    const int64_t length = wanted.shape.of[wanted.time_axis];
    if (frames > length) {
        /* The fault is this file's, so the rest of a folder can still run. */
        failure_set(ONR_ERROR_FORMAT,
                    "it has %" PRId64 " samples, and input \"%s\" takes only %" PRId64, frames,
                    onr_port_name(input->port), length);
        return false;
    }
    if (frames < length) {
        note("%s: added silence, to make %" PRId64 " samples", input->path, length);
    }
    if (channels > 1 && wanted.channel_axis < 0) {
        note("%s: mixed %s into one", input->path, count_text(channels, "channel"));
    }
    return make_tensor(audio, &wanted, asked->standardizes, input);
}

bool audio_read(slot *input, const settings *asked, const onr_model *model)
{
    onr_tensor *stored = NULL;
    int64_t rate = 0;
    if (!succeeded(onr_audio_load(input->path, &stored, &rate))) {
        return false;
    }
    const int64_t wanted = wanted_sample_rate(asked, model);
    if (wanted == 0) {
        note("%s: taken at its own %" PRId64 " Hz; if the model expects another, add --sample-rate",
             input->path, rate);
    } else if (wanted != rate) {
        note("%s: resampled from %" PRId64 " to %" PRId64 " Hz", input->path, rate, wanted);
    }
    onr_tensor *audio = NULL;
    const bool is_read =
        succeeded(onr_audio_resample(stored, rate, wanted ? wanted : rate, &audio)) &&
        fit(audio, asked, input);
    onr_tensor_release(audio);
    onr_tensor_release(stored);
    return is_read || refuse_within(input->path);
}
