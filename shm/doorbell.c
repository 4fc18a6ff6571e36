#include "shm/doorbell.h"

#include <sys/eventfd.h>

/* A caller sets its bit and then loads `nap`; the owner stores `nap` and then loads the bits. All
 * four are sequentially consistent, so at least one side sees the other. */

void doorbell_ring(struct doorbell *bell, int eventfd, node_id caller)
{
    atomic_fetch_or(&bell->callers[caller / 64], UINT64_C(1) << (caller % 64));
    uint64_t nap = atomic_load(&bell->nap);
    if (nap % 2 == 1) {
        /* Only once it is rung may others be spared the call, and only for this sleep. */
        eventfd_write(eventfd, 1);
        atomic_compare_exchange_strong(&bell->nap, &nap, nap + 1);
    }
}

bool doorbell_has_callers(struct doorbell *bell, node_id highest)
{
    for (unsigned word = 0; word <= highest / 64U; word++) {
        if (atomic_load(&bell->callers[word]) != 0) {
            return true;
        }
    }
    return false;
}

struct node_set doorbell_take_callers(struct doorbell *bell, node_id highest)
{
    struct node_set callers = {0};
    for (unsigned word = 0; word <= highest / 64U; word++) {
        if (atomic_load_explicit(&bell->callers[word], memory_order_relaxed) != 0) {
            callers.words[word] = atomic_exchange(&bell->callers[word], 0);
        }
    }
    return callers;
}

bool doorbell_doze(struct doorbell *bell, node_id highest)
{
    atomic_store(&bell->nap, (atomic_load(&bell->nap) + 1) | 1);
    return !doorbell_has_callers(bell, highest);
}

void doorbell_wake(struct doorbell *bell)
{
    uint64_t nap = atomic_load_explicit(&bell->nap, memory_order_relaxed);
    if (nap % 2 == 1) {
        atomic_store_explicit(&bell->nap, nap + 1, memory_order_relaxed);
    }
}
