/* The four ways in which a command can give the time at which a key expires. */
#pragma once

#include "node/resp/command.h"

enum resp_deadline_form {
    RESP_DEADLINE_NONE,
    RESP_DEADLINE_EX,
    RESP_DEADLINE_PX,
    RESP_DEADLINE_EXAT,
    RESP_DEADLINE_PXAT,
};

int64_t resp_wall_ms(const struct resp_server *server);

/* The form that an option of SET names. */
enum resp_deadline_form resp_deadline_form_named(struct slice option);

/* Reads the time at `index`, which must be `time_min` or more, as milliseconds on the wall clock:
 * at least 1, since 0 means never. It answers with an error when it returns false. */
bool resp_call_deadline(const struct resp_call *call, size_t index, enum resp_deadline_form form,
                        int64_t time_min, int64_t *expires_ms);
