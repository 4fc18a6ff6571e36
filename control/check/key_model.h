/*
 * The writes to one key, and which of them can or must have replaced which. A context is taken to
 * cover what the DGET that returned it saw.
 */
#pragma once

#include "base/table.h"
#include "control/check/judge.h"

/* How soon a reader has to know of an acknowledged write. */
enum horizon {
    HORIZON_ACKNOWLEDGED, /* at once: a reader that does not is stale, which may be allowed */
    HORIZON_FULL,         /* for full reads: at once if it was full, else after a settling */
    HORIZON_SETTLED,      /* after a settling */
    HORIZON_COUNT,
};

struct change;
typedef ARRAY(struct change *) change_list;

struct change {
    const struct operation *operation;
    const char *value; /* null for a delete */
    bool plain;        /* SET or DEL */
    /* The DGET behind its context, or null. */
    const struct operation *read;
    /* It cannot replace a write that began after this. NEVER if its stamp may be anything. */
    int64_t reach_ns;
    int64_t known_ns[HORIZON_COUNT]; /* NEVER if unacknowledged */

    change_list replacers;     /* those whose context saw it */
    struct change *same_value; /* the previous write of its value */
    struct table_entry by_value;
    uint64_t mark;
};

struct key_model {
    const struct judge *judge;
    ARRAY(struct change) changes; /* in order of start */
    struct table by_value;
    /* For each change, the farthest reach among the DELs up to it. */
    int64_t *delete_reach_ns;
    uint64_t mark;
    change_list frontier;
};

void key_model_init(struct key_model *model, const struct judge *judge, struct subject subject);
void key_model_free(struct key_model *model);

/* The last write of this value, from which `same_value` leads to the others. */
struct change *key_model_writer(const struct key_model *model, const char *value);

/* Under wrong clocks, only a full write has checked its stamp against what came before. */
bool key_model_trusts_stamp(const struct key_model *model, const struct change *change);
/* True if `later` must be stamped above `earlier`. */
bool key_model_precedes(const struct key_model *model, const struct change *earlier,
                        const struct change *later);

bool key_model_may_replace(const struct key_model *model, const struct change *replacer,
                           const struct change *replaced);

/* True if the read shows the write, or a chain of replacements can lead from the write to a delete
 * or to something that the read shows. */
bool key_model_explains(struct key_model *model, const struct operation *read,
                        struct change *write);
