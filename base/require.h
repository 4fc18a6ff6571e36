/* Assertions that stay on in every build. They catch bugs; operating errors are handled instead. */
#pragma once

#define REQUIRE(condition)                                                                         \
    (__builtin_expect(!!(condition), 1) ? (void)0 : require_failed(__FILE__, __LINE__, #condition))

__attribute__((noreturn, cold)) void require_failed(const char *file, int line,
                                                    const char *condition);
