/* What a model declares about itself. */
#include "tests/harness.h"

/* A graph's input "x", which is also its output. */
#define PORTS "\x5a\x03\x0a\x01x\x62\x03\x0a\x01x"

TEST(facts, a_model_reports_its_domain_version_and_descriptions)
{
    /* IR version 9; opset 20; domain; model_version; doc_string, with a NUL; a graph with one. */
    static const char file[] = "\x08\x09"
                               "\x42\x02\x10\x14"
                               "\x22\x03org"
                               "\x28\x07"
                               "\x32\x07model\0x"
                               "\x3a\x11\x52\x05graph" PORTS;
    onr_model *model = NULL;
    REQUIRE_OK(onr_model_load_memory(file, sizeof file - 1, NULL, &model));
    const onr_model_facts *facts = onr_model_get_facts(model);
    CHECK_STRING(facts->domain, "org");
    CHECK_EQUAL(facts->model_version, 7);
    CHECK_STRING(facts->description, "model");
    CHECK_STRING(facts->graph_description, "graph");
    onr_model_release(model);

    REQUIRE_OK(onr_model_load_memory("\x08\x09\x42\x02\x10\x14\x3a\x0a" PORTS, 18, NULL, &model));
    facts = onr_model_get_facts(model);
    CHECK(!facts->domain[0] && !facts->description[0] && !facts->graph_description[0]);
    onr_model_release(model);
}
