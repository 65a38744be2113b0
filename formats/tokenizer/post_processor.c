#include "formats/tokenizer/post_processor.h"

#include "formats/tokenizer/characters.h"

static void add_item(field_reader *reader, id_template *target, template_item item)
{
    if (reader->status == ONR_OK && !array_push(&target->layout, item)) {
        reader->status = fail_memory();
    }
    target->special_count += item.source == TEMPLATE_SPECIAL;
}

static void begin_templates(field_reader *reader, post_processor *processor)
{
    if (processor->has_templates) {
        field_fail(reader, ONR_ERROR_UNSUPPORTED,
                   "only one member of a Sequence may add special tokens");
    }
    processor->has_templates = true;
}

/* The template for one text is the first `single_count` items of that for a pair. */
static void set_templates(field_reader *reader, post_processor *processor,
                          const template_item *items, size_t single_count, size_t pair_count)
{
    begin_templates(reader, processor);
    for (size_t i = 0; i < pair_count; i++) {
        add_item(reader, &processor->pair, items[i]);
        if (i < single_count) {
            add_item(reader, &processor->single, items[i]);
        }
    }
}

/* The field is a token and its id. */
static template_item read_special(field_reader *reader, const json_t *component, const char *name,
                                  int32_t type_id)
{
    const json_t *id = json_array_get(field_array(reader, component, name), 1);
    return (template_item){TEMPLATE_SPECIAL, field_as_count(reader, id, name), type_id};
}

static void read_bert(field_reader *reader, const json_t *component, void *processor)
{
    const template_item items[] = {
        read_special(reader, component, "cls", 0), {TEMPLATE_FIRST_TEXT, .type_id = 0},
        read_special(reader, component, "sep", 0), {TEMPLATE_SECOND_TEXT, .type_id = 1},
        read_special(reader, component, "sep", 1),
    };
    set_templates(reader, processor, items, 3, COUNT_OF(items));
}

static void read_roberta(field_reader *reader, const json_t *component, void *processor)
{
    const template_item start = read_special(reader, component, "cls", 0);
    const template_item end = read_special(reader, component, "sep", 0);
    const template_item items[] = {
        start, {.source = TEMPLATE_FIRST_TEXT}, end, end, {.source = TEMPLATE_SECOND_TEXT}, end,
    };
    set_templates(reader, processor, items, 3, COUNT_OF(items));
}

/* One name may stand for several ids. */
static void read_special_item(field_reader *reader, const json_t *item, const json_t *specials,
                              id_template *target)
{
    const onr_string name = field_string(reader, item, "id", NULL);
    const int32_t type_id = field_count(reader, item, "type_id", 0);
    const json_t *special = field_find(specials, name.bytes);
    if (!special) {
        field_fail(reader, ONR_ERROR_FORMAT, "\"%.100s\" is not among its \"special_tokens\"",
                   name.bytes);
    }
    const json_t *ids = field_array(reader, special, "ids");
    for (size_t i = 0; reader->status == ONR_OK && i < json_array_size(ids); i++) {
        const int32_t id = field_as_count(reader, json_array_get(ids, i), "ids");
        add_item(reader, target, (template_item){TEMPLATE_SPECIAL, id, type_id});
    }
}

static void read_template(field_reader *reader, const json_t *component, const char *name,
                          id_template *target)
{
    static const char *const texts[] = {"A", "B", NULL};
    const json_t *items = field_array(reader, component, name);
    for (size_t i = 0; reader->status == ONR_OK && i < json_array_size(items); i++) {
        const json_t *sequence = field_find(json_array_get(items, i), "Sequence");
        if (sequence) {
            template_item item = {.type_id = field_count(reader, sequence, "type_id", 0)};
            item.source =
                (template_source)field_choice(reader, sequence, "id", texts, FIELD_REQUIRED);
            add_item(reader, target, item);
        } else {
            read_special_item(reader, field_find(json_array_get(items, i), "SpecialToken"),
                              field_find(component, "special_tokens"), target);
        }
    }
}

static void read_templates(field_reader *reader, const json_t *component, void *target)
{
    post_processor *processor = target;
    begin_templates(reader, processor);
    read_template(reader, component, "single", &processor->single);
    /* Files that were written for Transformers.js may have none. */
    if (field_find(component, "pair")) {
        read_template(reader, component, "pair", &processor->pair);
    }
}

/* It changes only the offsets of tokens, which are not kept. */
static void read_byte_level(field_reader *reader, const json_t *component, void *processor)
{
    (void)reader;
    (void)component;
    (void)processor;
}

void post_processor_read(field_reader *reader, const json_t *root, post_processor *processor)
{
    static const component_type types[] = {
        {"TemplateProcessing", read_templates},
        {"BertProcessing", read_bert},
        {"RobertaProcessing", read_roberta},
        {"ByteLevel", read_byte_level},
    };
    static const component_family family = {"post_processor", "processors", types, COUNT_OF(types)};
    static const template_item plain[] = {{TEMPLATE_FIRST_TEXT, .type_id = 0},
                                          {TEMPLATE_SECOND_TEXT, .type_id = 1}};
    field_components(reader, root, &family, processor);
    if (!processor->has_templates) {
        set_templates(reader, processor, plain, 1, COUNT_OF(plain));
    }
}

void post_processor_free(post_processor *processor)
{
    array_free(&processor->single.layout);
    array_free(&processor->pair.layout);
}
