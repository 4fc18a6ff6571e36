#include "node/dynamo/replica/task.h"

#include "base/prefetch.h"
#include "node/dynamo/replica/congestion.h"

enum {
    DOUBLINGS_MAX = 4,
    PREFETCHED_BYTES = 512, /* about what a read or a write keeps with its task */
};

struct tasks {
    TAILQ_HEAD(task_list, task) all; /* oldest first */
    size_t count;
    /* Numbers are consecutive, so their low bits need no hashing. */
    struct task **buckets;
    size_t bucket_count;
    struct task *next_to_tell; /* while it tells them of a change of peers */
    struct timer tell_of_peers;
    struct node_set restarted;
};

static struct task **bucket_of(const struct tasks *tasks, uint64_t number)
{
    return &tasks->buckets[number & (tasks->bucket_count - 1)];
}

static void add_to_bucket(struct tasks *tasks, struct task *task)
{
    task->chain = *bucket_of(tasks, task->number);
    *bucket_of(tasks, task->number) = task;
}

static void set_bucket_count(struct tasks *tasks, size_t count)
{
    free(tasks->buckets);
    tasks->buckets = memory_zeroed(count, sizeof(struct task *));
    tasks->bucket_count = count;
    struct task *task;
    TAILQ_FOREACH (task, &tasks->all, link) {
        add_to_bucket(tasks, task);
    }
}

static void on_overdue(void *context)
{
    struct task *task = context;
    task->kind->overdue(task->dynamo, task);
}

static void tell_of_peers(void *context)
{
    struct dynamo *dynamo = context;
    struct tasks *tasks = dynamo->tasks;
    struct node_set restarted = tasks->restarted;
    tasks->restarted = (struct node_set){0};
    /* A renumbered task moves to the end of the list, and must not be visited again there. */
    uint64_t last_number = dynamo->sequence;
    for (struct task *task = TAILQ_FIRST(&tasks->all); task != NULL && task->number <= last_number;
         task = tasks->next_to_tell) {
        tasks->next_to_tell = TAILQ_NEXT(task, link);
        task->kind->peers_changed(dynamo, task, &restarted);
    }
    tasks->next_to_tell = NULL;
}

void tasks_create(struct dynamo *dynamo)
{
    dynamo->tasks = memory_zeroed(1, sizeof *dynamo->tasks);
    TAILQ_INIT(&dynamo->tasks->all);
    set_bucket_count(dynamo->tasks, 64);
    dynamo->tasks->tell_of_peers = timer_make(tell_of_peers, dynamo);
}

void tasks_destroy(struct dynamo *dynamo)
{
    struct tasks *tasks = dynamo->tasks;
    while (!TAILQ_EMPTY(&tasks->all)) {
        task_end(dynamo, TAILQ_FIRST(&tasks->all));
    }
    free(tasks->buckets);
    env_cancel_deferred(dynamo->env, &tasks->tell_of_peers);
    free(tasks);
}

/* A task with no timer would wait for ever for a lost reply, and soon be the oldest. */
void tasks_verify(const struct dynamo *dynamo)
{
    const struct task *oldest = TAILQ_FIRST(&dynamo->tasks->all);
    const struct task *newest = TAILQ_LAST(&dynamo->tasks->all, task_list);
    REQUIRE_IF(oldest != NULL, retry_is_waiting(&oldest->retry));
    REQUIRE_IF(newest != NULL, retry_is_waiting(&newest->retry));
    REQUIRE_IF(oldest != newest, oldest->number < newest->number);
}

void tasks_prefetch(const struct dynamo *dynamo, uint64_t number)
{
    const struct task *task = *bucket_of(dynamo->tasks, number);
    if (task != NULL) {
        prefetch(task, PREFETCHED_BYTES);
    }
}

void tasks_receive(struct dynamo *dynamo, struct dynamo_message *message)
{
    struct task *task = *bucket_of(dynamo->tasks, message->number);
    while (task != NULL && task->number != message->number) {
        task = task->chain;
    }
    if (task != NULL) {
        task->kind->reply(dynamo, task, message);
    }
}

void tasks_peer_changed(struct dynamo *dynamo, node_id peer, bool restarted)
{
    if (restarted) {
        node_set_add(&dynamo->tasks->restarted, peer);
    }
    env_defer(dynamo->env, &dynamo->tasks->tell_of_peers);
}

bool tasks_hold_quorum(const struct dynamo *dynamo, uint64_t last_number)
{
    for (const struct task *task = TAILQ_FIRST(&dynamo->tasks->all);
         task != NULL && task->number <= last_number; task = TAILQ_NEXT(task, link)) {
        if (task->kind->holds_quorum) {
            return true;
        }
    }
    return false;
}

static void enter(struct dynamo *dynamo, struct task *task)
{
    struct tasks *tasks = dynamo->tasks;
    if (++tasks->count > tasks->bucket_count) {
        set_bucket_count(tasks, 2 * tasks->bucket_count);
    }
    task->number = dynamo_next_sequence(dynamo);
    add_to_bucket(tasks, task);
    TAILQ_INSERT_TAIL(&tasks->all, task, link);
}

static void leave(struct dynamo *dynamo, struct task *task)
{
    REQUIRE(task != dynamo->tasks->next_to_tell);
    retry_stop(&task->retry);
    struct task **place = bucket_of(dynamo->tasks, task->number);
    while (*place != task) {
        place = &(*place)->chain;
    }
    *place = task->chain;
    TAILQ_REMOVE(&dynamo->tasks->all, task, link);
    dynamo->tasks->count--;
}

void task_begin(struct dynamo *dynamo, struct task *task, const struct task_kind *kind)
{
    task->kind = kind;
    task->dynamo = dynamo;
    retry_init(&task->retry, dynamo->env, DOUBLINGS_MAX, on_overdue, task);
    enter(dynamo, task);
}

void task_end(struct dynamo *dynamo, struct task *task)
{
    leave(dynamo, task);
    task->kind->discard(dynamo, task);
}

void task_renumber(struct dynamo *dynamo, struct task *task)
{
    leave(dynamo, task);
    enter(dynamo, task);
}

void task_wait(struct task *task, int64_t since_ns, int64_t timeout_ns, int64_t deadline_ns)
{
    retry_await_until(&task->retry, since_ns, timeout_ns,
                      congestion_deadline_ns(task->dynamo, deadline_ns));
}

bool task_is_out_of_time(const struct dynamo *dynamo, int64_t deadline_ns)
{
    return env_now_ns(dynamo->env) >= congestion_deadline_ns(dynamo, deadline_ns);
}
