/* docs/operators.md is what the table of operators says. With FUSECL_WRITE_DOCS set, this rewrites it. */
#include "base/file.h"
#include "lower/lowering.h"
#include "support/build.h"
#include "support/test.h"

#include <stdio.h>

static const char PATH[] = "docs/operators.md";

static const char INTRODUCTION[] =
    "# Operators\n"
    "\n"
    "<!-- Generated from the table in src/lower: FUSECL_WRITE_DOCS=1 ./dev test lower/manual -->\n"
    "\n"
    "Each operator has the meaning of its node's opset. One that is not listed is refused by name, and so is "
    "an\n"
    "attribute that is not. `Constant` and model-local functions are expanded as the file is read.\n"
    "[models.md](models.md) covers types, changing shapes and conformance.\n";

static void write_family(Text *text, const OperatorFamily *family)
{
    text_printf(text, "\n## %s\n\n| Operator | Opsets | Attributes | Limits |\n|---|---|---|---|\n",
                family->title);
    for (const Operator *row = family->rows; row->name; row++) {
        bool replaced = row[1].name && !strcmp(row[1].name, row->name);
        int last = strstr(row->name, "::") ? row->since : replaced ? row[1].since - 1 : LATEST_OPSET;
        text_printf(text, "| %s | %d", row->name, row->since);
        if (last > row->since)
            text_printf(text, "-%d", last);
        text_printf(text, " | %s | %s |\n", row->attributes, row->limits ? row->limits : "");
    }
}

TEST(the_manual_is_current)
{
    TestGraph *g = g_new(LATEST_OPSET);
    Text text = {.arena = &g->arena};
    text_printf(&text, "%s", INTRODUCTION);
    for (int i = 0; operator_family(i); i++)
        write_family(&text, operator_family(i));
    if (getenv("FUSECL_WRITE_DOCS")) {
        FILE *file = fopen(PATH, "w");
        assert_true(file && fputs(text_string(&text), file) >= 0 && !fclose(file));
    }
    MappedFile manual = file_map(&g->arena, PATH);
    if (manual.size != text.length || memcmp(manual.bytes, text.chars, text.length) != 0)
        fail_msg("%s is out of date: see the comment at its top", PATH);
    g_free(g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_manual_is_current)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
