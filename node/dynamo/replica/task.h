/* Anything that waits for replies: a read, a write, a repair. Replies find it by its number. */
#pragma once

#include "base/retry.h"
#include "base/table.h"
#include "node/dynamo/replica/wire.h"

#include <sys/queue.h>

struct task;

/* A handler may start tasks, but end only its own. */
struct task_kind {
    void (*reply)(struct dynamo *dynamo, struct task *task, struct dynamo_message *message);
    void (*overdue)(struct dynamo *dynamo, struct task *task);
    /* Reachability has changed. `restarted` peers have lost whatever they were sent. */
    void (*peers_changed)(struct dynamo *dynamo, struct task *task,
                          const struct node_set *restarted);
    /* Frees it, telling nobody. */
    void (*discard)(struct dynamo *dynamo, struct task *task);
    /* It chose its replicas when it began, so a change of the ring has to wait for it. */
    bool holds_quorum;
};

struct task {
    uint64_t number;
    struct task *chain; /* in its bucket */
    const struct task_kind *kind;
    struct dynamo *dynamo;
    TAILQ_ENTRY(task) link;
    struct retry retry;
};

void tasks_create(struct dynamo *dynamo);
void tasks_destroy(struct dynamo *dynamo);
void tasks_verify(const struct dynamo *dynamo);
void tasks_prefetch(const struct dynamo *dynamo, uint64_t number);
void tasks_receive(struct dynamo *dynamo, struct dynamo_message *message);
void tasks_peer_changed(struct dynamo *dynamo, node_id peer, bool restarted);

/* True if a task that holds a quorum has a number up to this one. */
bool tasks_hold_quorum(const struct dynamo *dynamo, uint64_t last_number);

void task_begin(struct dynamo *dynamo, struct task *task, const struct task_kind *kind);
void task_end(struct dynamo *dynamo, struct task *task);

/* Takes a new number, so that replies to what it sent before are ignored. */
void task_renumber(struct dynamo *dynamo, struct task *task);

/* As retry_await_until. Load may stretch the deadline: see congestion.h. */
void task_wait(struct task *task, int64_t since_ns, int64_t timeout_ns, int64_t deadline_ns);
bool task_is_out_of_time(const struct dynamo *dynamo, int64_t deadline_ns);

/* Time for a peer to copy this much, on top of the round trip; and to sync it too. */
static inline int64_t task_copying_allowance_ns(size_t bytes)
{
    return 20 * (int64_t)bytes;
}

static inline int64_t task_storing_allowance_ns(size_t bytes)
{
    return 100 * MILLISECOND + task_copying_allowance_ns(bytes);
}
