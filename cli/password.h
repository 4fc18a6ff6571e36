/* Reading --password-file. */
#pragma once

#include "base/error.h"
#include "node/config.h"

/* The password is the first line, without its ending or a byte order mark. */
bool password_read(const char *path, char password[CONFIG_PASSWORD_BYTES_MAX + 1],
                   struct error *error);
