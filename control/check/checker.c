#include "control/check/judge.h"

#include "base/table.h"

struct group {
    struct table_entry by_subject;
    ARRAY(const struct operation *) operations;
};

static struct group *group_of(struct table *groups, const char *subject)
{
    struct slice name = slice_of_text(subject);
    struct table_entry *entry = table_find(groups, name);
    if (entry == NULL) {
        struct group *group = memory_zeroed(1, sizeof *group);
        entry = &group->by_subject;
        table_add(groups, entry, name);
    }
    return CONTAINER_OF(entry, struct group, by_subject);
}

static bool is_among(const struct operation *operation, const char *const *names)
{
    while (*names != NULL && !operation_is(operation, *names)) {
        names++;
    }
    return *names != NULL;
}

/* The history is sorted, so its order is that of their places in it. */
static int compare_places(const void *left, const void *right)
{
    const struct operation *a = *(const struct operation *const *)left;
    const struct operation *b = *(const struct operation *const *)right;
    return (a > b) - (a < b);
}

void judge_each_subject(struct judge *judge, const char *const *names,
                        void (*visit)(struct judge *judge, struct subject subject))
{
    struct table groups = {0};
    ARRAY(const struct operation *) flushes = {0};
    for (size_t i = 0; i < judge->history->operations.count; i++) {
        const struct operation *operation = &judge->history->operations.items[i];
        if (!is_among(operation, names)) {
            continue;
        }
        if (operation_is(operation, "FLUSHALL")) {
            ARRAY_PUSH(&flushes, operation);
        } else if (operation->arguments.count > 0) {
            struct group *group = group_of(&groups, operation->arguments.items[0]);
            ARRAY_PUSH(&group->operations, operation);
        }
    }
    for (struct table_entry *entry = groups.oldest, *next; entry != NULL; entry = next) {
        struct group *group = CONTAINER_OF(entry, struct group, by_subject);
        next = entry->newer;
        for (size_t i = 0; i < flushes.count; i++) {
            ARRAY_PUSH(&group->operations, flushes.items[i]);
        }
        if (flushes.count > 0) {
            ARRAY_SORT(&group->operations, compare_places);
        }
        visit(judge, (struct subject){group->operations.items, group->operations.count});
        ARRAY_FREE(&group->operations);
        free(group);
    }
    table_free(&groups);
    ARRAY_FREE(&flushes);
}

void checker_judge(struct history *history, struct verdict *verdict)
{
    history_sort(history);
    struct judge judge;
    judge_init(&judge, history, verdict);
    check_keys(&judge);
    check_writable(&judge);
    check_convergence(&judge);
    check_leaders(&judge);
    check_locks(&judge);
    check_messages(&judge);
    check_clocks(&judge);
    judge_free(&judge);
}
