/* The commands that the checker knows, and what an operation's arguments ask for. */
#pragma once

#include "control/check/history.h"

/* The scripts that its model knows, by their text. */
extern const char script_compare_and_set[];
extern const char script_compare_and_delete[];

/* A transaction is one EXEC, whose arguments are its commands with this between them. */
#define QUEUED_SEPARATOR ";"
#define QUEUED_SEPARATOR_AS_WORD "\\;"

enum verb {
    VERB_OTHER, /* not about keys or locks */
    VERB_LOCK,  /* RENEW and UNLOCK too */
    VERB_OWNERS,
    VERB_PEEK,
    VERB_WATCH,

    VERB_GET,
    VERB_DGET,
    VERB_EXISTS,
    VERB_STRLEN,
    VERB_PART, /* GETRANGE and its kin */
    VERB_TYPE,
    VERB_TTL,

    VERB_SET,
    VERB_DPUT,
    VERB_DEL,
    VERB_DDEL,
    VERB_EXPIRE, /* PERSIST too */

    VERB_SET_IF, /* any SET that looks at what was there */
    VERB_DEL_IF,
    VERB_INCR,
    VERB_APPEND,
    VERB_EXEC,

    VERB_FLUSH,
    VERB_SCAN,
    VERB_KEYS,
    VERB_DBSIZE,
};

static inline bool verb_is_atomic(enum verb verb)
{
    return verb >= VERB_SET_IF && verb <= VERB_EXEC;
}

struct request {
    enum verb verb;
    size_t key_count;
    size_t key_place;   /* of the first, among the arguments */
    size_t key_step;    /* from one key's place to the next */
    size_t value_place; /* after its key's; 0 if there is none */

    bool has_deadline;
    bool is_absolute; /* it counts from 1970 */
    int64_t deadline_ms;
    int64_t unit_ms; /* of the deadline that is given or asked for */

    bool is_computed; /* see computation.h */
    bool keeps_deadline;
    bool returns_old_value;
    const char *expected; /* the value that a script looks for, or null */
    int64_t amount;       /* that it adds */

    const char *condition; /* NX, XX, GT or LT in capitals, or null */
    const char *pattern;   /* or null */
    int64_t quorum;        /* R or W, or 0 */
    int64_t wait_ms;       /* -1 for no limit */
};

/* And its `kind`. */
void operation_set_name(struct history *history, struct operation *operation, const char *name);

/* False if the checker does not know the command, or the shape of its arguments. */
bool request_parse(const struct operation *operation, struct request *request, struct error *why);
/* Of an operation that is known to be understood. */
struct request request_of(const struct operation *operation);
/* As request_parse, and false too for a result that the command cannot have. */
bool operation_can_be_judged(const struct operation *operation, struct error *why);

/* A zeroed one is at the first command of a transaction. */
struct queue {
    size_t word;
    size_t reply;
};

/* Makes an operation of the EXEC's next command and its reply. False after the last. */
bool operation_next_queued(const struct operation *exec, struct queue *queue,
                           struct operation *queued);

/* By its name alone. VERB_OTHER for an unknown command. */
enum verb operation_verb(const struct operation *operation);

/* Whether it may first be run after its end. Even if they fail, a sloppy EXPIRE has read and a
 * flush has its stamp before it answers. A strict EXPIRE is run by a replica, which may get it
 * later. */
bool operation_may_begin_late(const struct history *history, const struct operation *operation);

/* Of keys that it names. A PEEK is not one, as it asks no quorum. */
bool operation_is_read(const struct operation *operation);
bool operation_is_write(const struct operation *operation);

/* The values that a GET, MGET, DGET or PEEK returned. */
struct texts operation_values(const struct operation *read);

/* It ran, and its error says that the value is no integer, or that the sum would overflow. */
bool operation_found_no_sum(const struct operation *operation);

/* A LOCK that was answered with a fence. */
bool operation_is_grant(const struct operation *operation);
/* The lease that a LOCK or a RENEW asks for, and the fence that a RENEW or an UNLOCK names. */
int64_t operation_lease_ns(const struct operation *operation);
int64_t operation_fence(const struct operation *operation);
