/* Node ids, which count from 1, and sets of them. A zeroed set is empty. */
#pragma once

#include "base/codec.h"
#include "base/random.h"

typedef uint16_t node_id;

enum {
    NODE_NONE = 0,
    NODE_ID_BITS = 10,
    NODE_ID_MAX = (1 << NODE_ID_BITS) - 1,
    NODE_SET_WORDS = (NODE_ID_MAX + 1) / 64,
};

struct node_set {
    uint64_t words[NODE_SET_WORDS];
};

/* In rising order. The body may remove `id` from the set. */
#define NODE_SET_FOREACH(id, set)                                                                  \
    for (node_id id = node_set_next(set, NODE_NONE); (id) != NODE_NONE;                            \
         (id) = node_set_next(set, id))

static inline bool node_set_has(const struct node_set *set, node_id id)
{
    return (set->words[id / 64] >> (id % 64) & 1) != 0;
}

static inline void node_set_add(struct node_set *set, node_id id)
{
    set->words[id / 64] |= UINT64_C(1) << (id % 64);
}

static inline void node_set_remove(struct node_set *set, node_id id)
{
    set->words[id / 64] &= ~(UINT64_C(1) << (id % 64));
}

/* `first` to `last`, both included. */
struct node_set node_set_range(node_id first, node_id last);

/* The lowest member above `after`, or NODE_NONE. */
node_id node_set_next(const struct node_set *set, node_id after);
/* The same, but after the highest comes the lowest. */
node_id node_set_next_around(const struct node_set *set, node_id after);
node_id node_set_highest(const struct node_set *set);
/* Any member, each as likely, or NODE_NONE. */
node_id node_set_pick(const struct node_set *set, struct random *random);
unsigned node_set_count(const struct node_set *set);
bool node_set_is_empty(const struct node_set *set);
bool node_set_equal(const struct node_set *a, const struct node_set *b);
struct node_set node_set_union(const struct node_set *a, const struct node_set *b);
struct node_set node_set_intersection(const struct node_set *a, const struct node_set *b);
struct node_set node_set_difference(const struct node_set *a, const struct node_set *b);

/* As users type it: "1-8,12". */
void node_set_format(struct buffer *out, const struct node_set *set);

void node_set_encode(struct buffer *out, const struct node_set *set);
struct node_set node_set_decode(struct reader *in);

static inline node_id node_id_decode(struct reader *in)
{
    return (node_id)codec_get_bounded(in, NODE_ID_MAX);
}
