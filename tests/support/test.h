/*
 * CUnit without the lists: TEST(name) defines and registers a test, and the CHECK macros end it at
 * the first failure, showing the values. A test program runs the tests whose names contain its
 * argument, or all of them.
 */
#pragma once

#include "base/slice.h"

#include <CUnit/CUnit.h>
#include <stdint.h>

#define TEST(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        test_register(#name, name);                                                                \
    }                                                                                              \
    static void name(void)

/* The same, once for each name in the array `variants`, which is added to the test's own. */
#define TEST_EACH(name, variants)                                                                  \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        test_register_each(#name, name, variants, sizeof(variants) / sizeof *(variants));          \
    }                                                                                              \
    static void name(void)

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)

#define CHECK(condition) ((condition) ? test_pass() : FAIL("%s", #condition))

#define CHECK_EQUAL(actual, expected)                                                              \
    test_check_equal(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(expected))

#define CHECK_TEXT(actual, expected)                                                               \
    test_check_bytes(__FILE__, __LINE__, #actual, slice_of_text(actual), slice_of_text(expected))

#define CHECK_BYTES(actual, expected)                                                              \
    test_check_bytes(__FILE__, __LINE__, #actual, actual, expected)

#define CHECK_CONTAINS(text, part) test_check_contains(__FILE__, __LINE__, text, part)

void test_register(const char *name, void (*run)(void));
void test_register_each(const char *name, void (*run)(void), const char *const *variants,
                        size_t count);

/* The variant of the running test, or "". */
const char *test_variant(void);

/* Names the case in hand, such as a seed, in any failure until the test ends. */
__attribute__((format(printf, 1, 2))) void test_note(const char *format, ...);

/* Runs when the test ends, passed or failed, in reverse order of registration. */
void test_defer(void (*clean_up)(void *context), void *context);

void test_pass(void);
__attribute__((noreturn, format(printf, 3, 4))) void test_fail(const char *file, int line,
                                                               const char *format, ...);
void test_check_equal(const char *file, int line, const char *expression, int64_t actual,
                      int64_t expected);
void test_check_bytes(const char *file, int line, const char *expression, struct slice actual,
                      struct slice expected);
void test_check_contains(const char *file, int line, const char *text, const char *part);
