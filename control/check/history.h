/*
 * What happened in one run, real or simulated, in true time: what clients asked and were told, the
 * faults, and when nodes led and granted. It is all that the checker and the report look at.
 */
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "base/error.h"
#include "base/node_set.h"
#include "control/check/arena.h"

#include <stdio.h>

/* Nanoseconds since the run began. */
struct interval {
    int64_t start_ns;
    int64_t end_ns;
};

static inline bool intervals_meet(struct interval a, struct interval b)
{
    return a.start_ns <= b.end_ns && b.start_ns <= a.end_ns;
}

enum reply_kind {
    REPLY_UNKNOWN, /* it timed out or its connection was lost, so it may yet take effect */
    REPLY_ERROR,   /* a write may still take effect */
    REPLY_NIL,
    REPLY_TEXT,
    REPLY_NUMBER,
    REPLY_LIST,
};

struct texts {
    const char *const *items;
    size_t count;
};

/* For ARRAY_SORT. */
static inline int compare_texts(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* One Redis command, or a whole transaction. A DPUT or DDEL is tied to its DGET by the text of the
 * context. */
struct operation {
    struct interval time;
    uint32_t client;
    node_id node;
    uint8_t kind;     /* the checker's note of which command it is, to save a search; or 0 */
    const char *name; /* in capitals */
    struct texts arguments;
    enum reply_kind reply;
    struct texts result; /* one for an error or a text; a list has numbers as digits, nil as null */
    int64_t number;
    bool strict; /* it had a strict quorum; for a subscription, it was still open at its end */
    /* Of a program's request: its number, the fault that hit it, and a reply that did not reach the
     * program, as it is shown. Otherwise 0 and null. */
    uint64_t request;
    const char *fault;
    const char *lost_reply;
};

/* The links from any of `from` to any of `to`. */
struct cut {
    struct node_set from;
    struct node_set to;
};

struct links {
    const struct cut *items;
    size_t count;
};

enum fault_effect {
    FAULT_CRASHES = 1 << 0,       /* `nodes` lose their memory */
    FAULT_WIPES = 1 << 1,         /* their keys, or some of them */
    FAULT_CUTS_POWER = 1 << 2,    /* what they had not synced */
    FAULT_SKEWS = 1 << 3,         /* their wall clocks are set */
    FAULT_MISLEADS = 1 << 4,      /* any node may get a wrong idea of the time */
    FAULT_LOSES_VOTES = 1 << 5,   /* `nodes` lose their vote files */
    FAULT_RIGHTS_CLOCKS = 1 << 6, /* every skew and correction ends */
    FAULT_KEEPS_WRITES = 1 << 7,  /* the wipe was found to lose no acknowledged write */
};

/* Any change to the cluster, repairs included, with the truth that it leaves. */
struct fault {
    struct interval time;
    const char *command;
    unsigned effects;
    struct node_set nodes;
    struct node_set members;
    struct node_set running; /* neither dead nor paused */
    struct links cuts;       /* no message passes */
    /* These lose some messages, or their round trip can exceed 300 ms. */
    struct links unhealthy;
    /* Those of them that are so bad that a leader may stop using them. */
    struct links severe;
    /* Some link holds messages back, so work may be under way where no `wait` can see it. */
    bool delayed;
    /* A severe link also duplicates messages. A copy's answer can hide the loss of the first. */
    bool hides_loss;
    /* Messages are dropped by type or by count, a disk is slow or full, or the ring is changing, so
     * progress is not judged. */
    bool impaired;
};

struct leadership {
    struct interval time;
    node_id node;
    uint64_t epoch;
};

/* From the grant to its release or the end of its last lease. */
struct grant {
    struct interval time;
    node_id node;
    const char *lock;
    uint64_t fence;
};

/* Under --quorum auto, plain commands are strict from the first grant or atomic command until
 * `reset --flush`. */
struct strict_interval {
    struct interval time;
    node_id node;
    const char *cause; /* the lock or the command */
    bool is_by_command;
};

struct history_cluster {
    unsigned nodes; /* at the start */
    /* Each is capped at the number of members. */
    unsigned replicas;
    unsigned read_quorum;
    unsigned write_quorum;
    bool strict;
    bool fsync;
    bool textbook; /* epochs are plain counters */
    bool simulated;
    uint64_t seed;
    bool slowed;       /* by --slow, and so impaired from the start */
    bool switches;     /* --quorum auto */
    bool linearizable; /* strict plain commands are, as they were not in release 0.1.0 */
};

/* A zeroed history is empty. Its lists may be in any order. */
struct history {
    struct history_cluster cluster;
    int64_t end_ns;
    ARRAY(struct operation) operations;
    ARRAY(struct fault) faults;
    ARRAY(struct interval) waits; /* each `wait` that saw the cluster settle */
    ARRAY(struct leadership) leaderships;
    ARRAY(struct grant) grants;
    ARRAY(struct strict_interval) strict_intervals;
    struct arena arena; /* what the items of those lists point to */
};

void history_free(struct history *history);

/* Copies that last as long as the history. */
void *history_keep(struct history *history, const void *bytes, size_t size);
const char *history_keep_text(struct history *history, struct slice text);

#define HISTORY_ABRIDGED_MARK " bytes, XXH3 "

enum {
    /* More than for a scenario's values, as a script may look inside one. */
    HISTORY_PROGRAM_VALUE_BYTES_MAX = 16 << 10
};

/* The same for any bytes. Those that are too long, or not text, are kept as their start, size and
 * hash. So equal values give equal texts, and one with any byte changed or missing gives another.
 */
const char *history_keep_value(struct history *history, struct slice value, size_t whole_max);

/* Puts each list in order of start. */
void history_sort(struct history *history);

/* True if --quorum auto had made plain commands strict at some moment of it. */
bool history_meets_strict_interval(const struct history *history, struct interval time);

static inline bool operation_is(const struct operation *operation, const char *name)
{
    return operation->name[0] == name[0] && strcmp(operation->name, name) == 0;
}

static inline bool operation_succeeded(const struct operation *operation)
{
    return operation->reply > REPLY_ERROR;
}

static inline bool operation_failed_with(const struct operation *operation, const char *code)
{
    return operation->reply == REPLY_ERROR &&
           strncmp(operation->result.items[0], code, strlen(code)) == 0;
}

/* A text, an operation's words, and its reply, each cut short and printable. */
void history_describe_text(struct buffer *out, const char *text);
void operation_describe(struct buffer *out, const struct operation *operation);
void operation_describe_reply(struct buffer *out, const struct operation *operation);

/* As JSON Lines, so every text must be UTF-8. `name` is for messages. */
bool history_write(const struct history *history, FILE *file);
bool history_read(struct history *history, FILE *file, const char *name, struct error *error);
