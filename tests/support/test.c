#include "tests/support/test.h"

#include "base/array.h"
#include "base/buffer.h"
#include "base/require.h"

#include <CUnit/Basic.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    SHOWN_BYTES_MAX = 300
};

static struct {
    char name[160];
    void (*run)(void);
} tests[256];
static size_t test_count;

static struct {
    void (*run)(void *context);
    void *context;
} clean_ups[1024];
static size_t clean_up_count;

static char note[256];

void test_register(const char *name, void (*run)(void))
{
    REQUIRE(test_count < COUNT_OF(tests));
    snprintf(tests[test_count].name, sizeof tests->name, "%s", name);
    tests[test_count++].run = run;
}

void test_register_each(const char *name, void (*run)(void), const char *const *variants,
                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char whole[sizeof tests->name];
        snprintf(whole, sizeof whole, "%s %s", name, variants[i]);
        test_register(whole, run);
    }
}

const char *test_variant(void)
{
    const char *space = strchr(CU_get_current_test()->pName, ' ');
    return space != NULL ? space + 1 : "";
}

void test_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
}

void test_defer(void (*clean_up)(void *context), void *context)
{
    REQUIRE(clean_up_count < COUNT_OF(clean_ups));
    clean_ups[clean_up_count].run = clean_up;
    clean_ups[clean_up_count++].context = context;
}

/* Before the jump out of a failed test, so that a clean-up may still use the test's stack. */
static void end_test(void)
{
    while (clean_up_count > 0) {
        clean_up_count--;
        clean_ups[clean_up_count].run(clean_ups[clean_up_count].context);
    }
    note[0] = '\0';
}

void test_pass(void)
{
    CU_PASS(check);
}

void test_fail(const char *file, int line, const char *format, ...)
{
    static char message[8192];
    int used = snprintf(message, sizeof message, "%s%s", note, note[0] != '\0' ? ": " : "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + used, sizeof message - (size_t)used, format, arguments);
    va_end(arguments);
    end_test();
    CU_assertImplementation(CU_FALSE, (unsigned)line, message, file, "", CU_TRUE);
    abort();
}

void test_check_equal(const char *file, int line, const char *expression, int64_t actual,
                      int64_t expected)
{
    if (actual != expected) {
        test_fail(file, line, "%s is %" PRId64 ", expected %" PRId64, expression, actual, expected);
    }
    test_pass();
}

void test_check_bytes(const char *file, int line, const char *expression, struct slice actual,
                      struct slice expected)
{
    if (!slice_equal(actual, expected)) {
        static struct buffer shown;
        buffer_clear(&shown);
        buffer_append_printable(&shown, slice_prefix(actual, SHOWN_BYTES_MAX));
        buffer_printf(&shown, "\" (%zu bytes), expected \"", actual.size);
        buffer_append_printable(&shown, slice_prefix(expected, SHOWN_BYTES_MAX));
        test_fail(file, line, "%s is \"%s\" (%zu bytes)", expression, buffer_text(&shown),
                  expected.size);
    }
    test_pass();
}

void test_check_contains(const char *file, int line, const char *text, const char *part)
{
    if (text == NULL || strstr(text, part) == NULL) {
        test_fail(file, line, "no \"%s\" in \"%s\"", part, text != NULL ? text : "(null)");
    }
    test_pass();
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    REQUIRE(CU_initialize_registry() == CUE_SUCCESS);
    CU_pSuite suite = CU_add_suite_with_setup_and_teardown(argv[0], NULL, NULL, NULL, end_test);
    for (size_t i = 0; i < test_count; i++) {
        if (argc < 2 || strstr(tests[i].name, argv[1]) != NULL) {
            CU_add_test(suite, tests[i].name, tests[i].run);
        }
    }
    CU_basic_set_mode(CU_BRM_VERBOSE);
    CU_basic_run_tests();
    bool passed = CU_get_number_of_tests_run() > 0 && CU_get_number_of_failures() == 0;
    CU_cleanup_registry();
    return passed ? 0 : 1;
}
