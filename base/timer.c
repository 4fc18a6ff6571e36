#include "base/timer.h"

#include "base/duration.h"

static bool is_earlier(const struct timer_slot *a, const struct timer_slot *b)
{
    return a->deadline_ns != b->deadline_ns ? a->deadline_ns < b->deadline_ns : a->order < b->order;
}

static void put(struct timer_heap *heap, size_t index, struct timer_slot slot)
{
    heap->slots.items[index] = slot;
    slot.timer->slot = index + 1;
}

/* Moves the hole at `index` up or down to where `slot` belongs, and fills it. */
static void sift(struct timer_heap *heap, size_t index, struct timer_slot slot)
{
    const struct timer_slot *slots = heap->slots.items;
    while (index > 0 && is_earlier(&slot, &slots[(index - 1) / 2])) {
        put(heap, index, slots[(index - 1) / 2]);
        index = (index - 1) / 2;
    }
    for (size_t child = 2 * index + 1; child < heap->slots.count; child = 2 * index + 1) {
        if (child + 1 < heap->slots.count && is_earlier(&slots[child + 1], &slots[child])) {
            child++;
        }
        if (!is_earlier(&slots[child], &slot)) {
            break;
        }
        put(heap, index, slots[child]);
        index = child;
    }
    put(heap, index, slot);
}

void timer_start(struct timer_heap *heap, struct timer *timer, int64_t deadline_ns)
{
    struct timer_slot slot = {.deadline_ns = deadline_ns, .order = heap->started++, .timer = timer};
    if (!timer_is_running(timer)) {
        ARRAY_PUSH(&heap->slots, slot);
        timer->slot = heap->slots.count;
    }
    sift(heap, timer->slot - 1, slot);
}

void timer_stop(struct timer_heap *heap, struct timer *timer)
{
    if (!timer_is_running(timer)) {
        return;
    }
    size_t index = timer->slot - 1;
    timer->slot = 0;
    heap->slots.count--;
    if (index < heap->slots.count) {
        sift(heap, index, heap->slots.items[heap->slots.count]);
    }
}

int64_t timer_heap_next_ns(const struct timer_heap *heap)
{
    return heap->slots.count > 0 ? heap->slots.items[0].deadline_ns : NEVER;
}

bool timer_heap_fire_one(struct timer_heap *heap, int64_t now_ns)
{
    if (heap->slots.count == 0 || heap->slots.items[0].deadline_ns > now_ns) {
        return false;
    }
    struct timer *timer = heap->slots.items[0].timer;
    timer_stop(heap, timer);
    timer->fire(timer->context);
    return true;
}

void timer_heap_free(struct timer_heap *heap)
{
    ARRAY_FREE(&heap->slots);
}
