/* Growable arrays of any element type. A zeroed array is empty; growing moves the elements. */
#pragma once

#include "base/memory.h"
#include "base/minmax.h"

#include <string.h>

#define COUNT_OF(fixed_array) (sizeof(fixed_array) / sizeof((fixed_array)[0]))

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

#define ARRAY_PUSH(array, ...)                                                                     \
    do {                                                                                           \
        if ((array)->count == (array)->capacity) {                                                 \
            (array)->capacity = (array)->capacity > 0 ? (array)->capacity * 2 : 4;                 \
            (array)->items = memory_resize(                                                        \
                (array)->items, (array)->capacity * sizeof(__typeof__(*(array)->items)));          \
        }                                                                                          \
        (array)->items[(array)->count] = (__VA_ARGS__);                                            \
        (array)->count++;                                                                          \
    } while (0)

#define ARRAY_INSERT(array, place, ...)                                                            \
    do {                                                                                           \
        __typeof__(*(array)->items) inserted = (__VA_ARGS__);                                      \
        ARRAY_PUSH(array, inserted);                                                               \
        memmove((array)->items + (place) + 1, (array)->items + (place),                            \
                ((array)->count - 1 - (place)) * sizeof(__typeof__(inserted)));                    \
        (array)->items[place] = inserted;                                                          \
    } while (0)

/* Removes the first `dropped` elements. */
#define ARRAY_DROP(array, dropped)                                                                 \
    do {                                                                                           \
        if ((dropped) > 0) {                                                                       \
            size_t left_count = (array)->count - (dropped);                                        \
            memmove((array)->items, (array)->items + (dropped),                                    \
                    left_count * sizeof(__typeof__(*(array)->items)));                             \
            (array)->count = left_count;                                                           \
        }                                                                                          \
    } while (0)

/* Keeps, in their order, the elements that meet `condition`, an expression in `item`, which points
 * to each. */
#define ARRAY_KEEP_IF(item, array, condition)                                                      \
    do {                                                                                           \
        size_t kept_count = 0;                                                                     \
        ARRAY_FOREACH (item, array) {                                                              \
            if (condition) {                                                                       \
                (array)->items[kept_count++] = *(item);                                            \
            }                                                                                      \
        }                                                                                          \
        (array)->count = kept_count;                                                               \
    } while (0)

/* `item` points to each element in turn. The body must not make the array grow. */
#define ARRAY_FOREACH(item, array)                                                                 \
    for (__typeof__(*(array)->items) *(item) = (array)->items;                                     \
         (item) != NULL && (item) < (array)->items + (array)->count; (item)++)

/* The same, but `item` is a copy of each, which suits an array of pointers. */
#define ARRAY_FOREACH_VALUE(item, array)                                                           \
    for (__typeof__(*(array)->items) *item##_at = (array)->items, item;                            \
         item##_at != NULL && item##_at < (array)->items + (array)->count &&                       \
         ((item) = *item##_at, 1);                                                                 \
         item##_at++)

#define ARRAY_FREE(array)                                                                          \
    do {                                                                                           \
        free((array)->items);                                                                      \
        (array)->items = NULL;                                                                     \
        (array)->count = (array)->capacity = 0;                                                    \
    } while (0)

/* Equal elements keep their order, on any C library, so a sort never costs a run its replay. */
#define ARRAY_SORT(array, compare)                                                                 \
    array_sort((array)->items, (array)->count, sizeof(__typeof__(*(array)->items)), compare)

void array_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

/* Defines a comparison for ARRAY_SORT and bsearch. `key` is an expression in `item`, which points
 * to an element. */
#define ORDER_BY(name, type, key)                                                                  \
    static int name(const void *left, const void *right)                                           \
    {                                                                                              \
        const __typeof__(type) *item = left;                                                       \
        __auto_type left_key = (key);                                                              \
        item = right;                                                                              \
        return (left_key > (key)) - (left_key < (key));                                            \
    }

/* How many elements meet `condition`, an expression in `item`. Those that do must come first. */
#define SORTED_COUNT(array, condition)                                                             \
    __extension__({                                                                                \
        size_t met = 0;                                                                            \
        for (size_t unmet = (array)->count; met < unmet;) {                                        \
            size_t middle = met + (unmet - met) / 2;                                               \
            __auto_type item = &(array)->items[middle];                                            \
            if (condition) {                                                                       \
                met = middle + 1;                                                                  \
            } else {                                                                               \
                unmet = middle;                                                                    \
            }                                                                                      \
        }                                                                                          \
        met;                                                                                       \
    })
