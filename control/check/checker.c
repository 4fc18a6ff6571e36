#include "control/check/judge.h"

static int compare_subjects(const void *left, const void *right)
{
    const struct operation *a = *(const struct operation *const *)left;
    const struct operation *b = *(const struct operation *const *)right;
    return strcmp(a->arguments.items[0], b->arguments.items[0]);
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
    ARRAY(const struct operation *) chosen = {0};
    ARRAY(const struct operation *) flushes = {0};
    for (size_t i = 0; i < judge->history->operations.count; i++) {
        const struct operation *operation = &judge->history->operations.items[i];
        if (!is_among(operation, names)) {
            continue;
        }
        if (operation_is(operation, "FLUSHALL")) {
            ARRAY_PUSH(&flushes, operation);
        } else if (operation->arguments.count > 0) {
            ARRAY_PUSH(&chosen, operation);
        }
    }
    ARRAY_SORT(&chosen, compare_subjects);
    ARRAY(const struct operation *) subject = {0};
    for (size_t first = 0, end = 0; first < chosen.count; first = end) {
        for (subject.count = 0;
             end < chosen.count && compare_subjects(&chosen.items[first], &chosen.items[end]) == 0;
             end++) {
            ARRAY_PUSH(&subject, chosen.items[end]);
        }
        for (size_t i = 0; i < flushes.count; i++) {
            ARRAY_PUSH(&subject, flushes.items[i]);
        }
        if (flushes.count > 0) {
            ARRAY_SORT(&subject, compare_places);
        }
        visit(judge, (struct subject){subject.items, subject.count});
    }
    ARRAY_FREE(&subject);
    ARRAY_FREE(&flushes);
    ARRAY_FREE(&chosen);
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
    judge_free(&judge);
}
