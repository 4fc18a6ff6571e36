/* Threads that nobody joins, and that leave every signal to the main one. */
#pragma once

#include <stdint.h>

void background_start(void *(*run)(void *context), void *context);

void background_sleep(int64_t duration_ns);
