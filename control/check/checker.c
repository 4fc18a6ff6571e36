#include "control/check/judge.h"

static int compare_subjects(const void *left, const void *right)
{
    const struct operation *a = *(const struct operation *const *)left;
    const struct operation *b = *(const struct operation *const *)right;
    return strcmp(a->arguments.items[0], b->arguments.items[0]);
}

void judge_each_subject(struct judge *judge, const char *const *names,
                        void (*visit)(struct judge *judge, struct subject subject))
{
    ARRAY(const struct operation *) chosen = {0};
    for (size_t i = 0; i < judge->history->operations.count; i++) {
        const struct operation *operation = &judge->history->operations.items[i];
        for (const char *const *name = names; *name != NULL; name++) {
            if (operation_is(operation, *name) && operation->arguments.count > 0) {
                ARRAY_PUSH(&chosen, operation);
            }
        }
    }
    ARRAY_SORT(&chosen, compare_subjects);
    for (size_t first = 0, end = 0; first < chosen.count; first = end) {
        while (end < chosen.count &&
               compare_subjects(&chosen.items[first], &chosen.items[end]) == 0) {
            end++;
        }
        visit(judge, (struct subject){chosen.items + first, end - first});
    }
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
