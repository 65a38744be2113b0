#include "train/adapt/standardization.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/tensor/types.h"
#include "engine/inputs.h"
#include "train/data/samples.h"

/* Welford's running moments. */
typedef struct moments {
    double count;
    double mean;
    double squares;
} moments;

static void measure(const dataset_input *input, const sample_range *all, int64_t columns,
                    moments *found)
{
    for (int64_t row = 0; row < all->count; row++) {
        const int64_t first = sample_at(all, row) * columns;
        for (int64_t i = 0; i < columns; i++) {
            const double x = input->scale * tensor_double(input->samples, first + i);
            if (isfinite(x)) {
                const double step = x - found[i].mean;
                found[i].mean += step / ++found[i].count;
                found[i].squares += step * (x - found[i].mean);
            }
        }
    }
}

/* As in scikit-learn, a constant column is only moved. */
static float factor_for(const moments *column)
{
    const double deviation = sqrt(column->squares / fmax(column->count, 1));
    return deviation > fmax(FLT_EPSILON * fabs(column->mean), FLT_MIN) ? (float)(1 / deviation) : 1;
}

onr_status adaptation_standardize(onr_adaptation *adaptation, const onr_dataset *data,
                                  const char *name)
{
    const dataset_input *input = sample_list_find(&data->inputs, name);
    if (!input || !type_is_convertible(input->samples->type) || input->samples->count == 0) {
        return fail(ONR_ERROR_ARGUMENT, "the dataset has no numbers for an input \"%s\"", name);
    }
    const size_t columns = (size_t)(input->samples->count / input->samples->shape[0]);
    moments *found = memory_allocate(columns, sizeof *found);
    float *numbers = memory_allocate(2 * columns, sizeof *numbers);
    sample_range all;
    onr_status status = dataset_all_samples(data, &all);
    status = found && numbers ? status : fail_memory();
    if (status == ONR_OK && found && numbers) {
        measure(input, &all, (int64_t)columns, found);
        for (size_t i = 0; i < columns; i++) {
            numbers[i] = (float)found[i].mean;
            numbers[columns + i] = factor_for(&found[i]);
        }
        status =
            adaptation_add_standardized(adaptation, (standardized_input){name, columns, numbers});
    }
    memory_free(numbers);
    memory_free(found);
    return status;
}

static onr_status check_input(model_editor *editor, const onr_port *port, size_t columns)
{
    if (!onr_type_is_floating(port->type) || port->rank != 2 ||
        (port->sizes[1] >= 0 && (size_t)port->sizes[1] != columns)) {
        return fail(ONR_ERROR_ARGUMENT,
                    "to be standardized, input \"%s\" must be floats [batch, %zu]", port->name,
                    columns);
    }
    const edited_tensor *x =
        editor_index_graph(editor) ? editor_find_tensor(editor, port->name) : NULL;
    const edited_node *reader = x ? x->last_reader : NULL;
    return reader && (strcmp(reader->operator_name, "Scaler") == 0 || strstr(reader->name, ".raw"))
               ? fail(ONR_ERROR_ARGUMENT, "the model standardizes input \"%s\" already", port->name)
               : ONR_OK;
}

void standardization_add(model_editor *editor, const standardized_input *wanted)
{
    const onnx_summary *summary = editor_base_summary(editor);
    size_t index = 0;
    if (!editor_check(editor, input_find(summary, wanted->name, &index)) ||
        !editor_check(editor, check_input(editor, &summary->inputs[index], wanted->columns))) {
        return;
    }
    const onr_type type = summary->inputs[index].type;
    const char *result =
        editor_unique_name(editor, editor_text(editor, "%s.standardized", wanted->name));
    editor_rename_reads(editor, wanted->name, result);
    editor_insert_after(editor, NULL);
    const char *x = editor_add_cast(editor, wanted->name, type, ONR_TYPE_FLOAT32,
                                    editor_text(editor, "%s.raw", wanted->name));
    x = editor_add_node(editor, "Scaler", x, NULL,
                        type == ONR_TYPE_FLOAT32 ? result : editor_unique_name(editor, result));
    editor_set_domain(editor, "ai.onnx.ml");
    editor_add_floats(editor, "offset", wanted->columns, wanted->numbers);
    editor_add_floats(editor, "scale", wanted->columns, wanted->numbers + wanted->columns);
    if (x != result) {
        (void)editor_add_node(editor, "Cast", x, NULL, result);
        editor_add_attribute(editor, "to", 0, &(int64_t){type});
    }
}
