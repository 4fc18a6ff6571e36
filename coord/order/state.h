/*
 * One node's part in ordered multicast, shared by the files of this folder and by nothing else.
 *
 * A publisher stamps a message with Lamport time. The leader passes it to every member of the view,
 * which holds it in order of stamp and id, and acknowledges it with its own clock. Once every
 * member holds everything up to a stamp, and has a clock past it, no earlier message can turn up:
 * the leader announces that horizon, and all deliver up to it.
 *
 * So whatever anyone has delivered, all members hold. A new view starts from what one member of the
 * latest view holds.
 */
#pragma once

#include "coord/order/order.h"

#include <sys/queue.h>

#define ORDER_TICK_NS (50 * MILLISECOND)
#define ORDER_DEADLINE_NS (1900 * MILLISECOND)

enum {
    /* Of one node's publications under way, and of one batch; a larger message goes by itself. */
    ORDER_WINDOW_BYTES = 256 << 10,
    ORDER_WINDOW_MESSAGES = 256,
    /* The leader begins no batch while some member has yet to acknowledge this much. */
    ORDER_IN_FLIGHT_BYTES = 4 << 20,
    /* What all members hold passes through the leader twice in a new view. Much more would stall
     * it until it lost its lease, and the next leader too. */
    ORDER_SETTLED_BYTES_MAX = 128 << 20,
};

enum order_message {
    ORDER_PUBLISH = MESSAGE_ORDER,
    ORDER_MULTICAST,
    ORDER_ACK,
    ORDER_DELIVER,
    ORDER_ASK_HELD,
    ORDER_HELD,
    ORDER_INSTALL,
    ORDER_UNORDERED,
};

/* A message, with its bytes behind it. */
struct item {
    uint64_t stamp;
    node_id sender;
    uint64_t number; /* the sender's for it, in any view */
    uint64_t index;  /* from 1, in the order that the leader passed them on in this view */
    uint64_t receivers;
    int64_t arrived_ns;
    struct slice channel;
    struct slice payload;
    uint8_t bytes[];
};

typedef ARRAY(struct item *) item_list;

/* A publication, or with no `number` a wait to join. */
struct request {
    TAILQ_ENTRY(request) link;
    order_done *done; /* null once it has been told */
    void *context;
    int64_t deadline_ns;
    struct item *item;
    uint64_t sequence; /* from 1 within the view; 0 if it has not been sent in it */
    bool is_sent;      /* in some view, where it may still be delivered */
};

/* Where a node stands in the stream of all messages. */
struct place {
    struct view_id view; /* the last that it installed; epoch 0 if none */
    uint64_t stream;     /* a new one begins when too many nodes have forgotten the last */
    uint64_t position;   /* of the first message held */
};

struct sequencer;

struct order {
    struct env *env;
    struct membership *membership;
    struct election *election;
    struct order_audience audience;
    bool is_ordered;
    struct timer tick;
    uint64_t clock;

    /* As a member. */
    struct place place;
    uint64_t delivered; /* not below `position`: a new view may hand it what it has delivered */
    item_list held;     /* in order of delivery */
    uint64_t received;  /* the highest index */
    uint64_t horizon;
    int64_t adrift_ns; /* since when it has had no working view, or NEVER */
    struct timer acknowledge;
    /* What it last told a leader that it holds may be on its way until then. */
    struct view_id reported_view;
    int64_t reported_until_ns;

    /* As a publisher. */
    TAILQ_HEAD(, request) requests;
    TAILQ_HEAD(, request) joins;
    uint64_t last_number;
    uint64_t last_sequence;
    int64_t progress_ns;
    struct timer submit;

    struct sequencer *sequencer; /* while it leads a view */
};

/* item.c */
struct item *item_create(struct item head);
void item_put(struct buffer *out, const struct item *item);
/* Null, with the reader failed, if it is malformed. */
struct item *item_get(struct reader *in, int64_t now_ns);
size_t item_bytes(const struct item *item);
/* Of the first `count`. */
size_t item_list_bytes(const item_list *list, size_t count);
/* Frees the first `count`. */
void item_list_drop(item_list *list, size_t count);
void item_list_free(item_list *list);

/* order.c */
void order_keep_ticking(struct order *order);
/* True while it has installed the present view, and is in it. */
bool order_is_placed(const struct order *order);
/* Begins a message with the present view's id. */
struct buffer *order_begin(struct order *order, enum order_message type);
/* How long this much may be on its way; and how long to wait for an answer to it. */
int64_t order_transfer_ns(const struct order *order, size_t bytes);
int64_t order_patience_ns(const struct order *order, node_id peer, size_t bytes);

/* member.c */
void member_acknowledge(void *context);
void member_on_multicast(struct order *order, node_id from, struct reader *in);
void member_on_deliver(struct order *order, node_id from, struct reader *in);
void member_on_ask_held(struct order *order, node_id from, struct reader *in);
void member_on_install(struct order *order, node_id from, struct reader *in);

/* publisher.c */
void publisher_submit(void *context);
/* False if it has nothing to wait for. */
bool publisher_tick(struct order *order);
void publisher_delivered(struct order *order, uint64_t number, uint64_t receivers);
void publisher_installed(struct order *order, bool has_lost_place);
void publisher_free(struct order *order);
void publisher_on_unordered(struct order *order, node_id from, struct reader *in);

/* settlement.c and sequencer.c: see sequencer.h. */
void sequencer_view_changed(struct order *order);
bool sequencer_tick(struct order *order);
void sequencer_free(struct order *order);
bool sequencer_is_steady(const struct order *order);
void sequencer_on_publish(struct order *order, node_id from, struct reader *in);
void sequencer_on_ack(struct order *order, node_id from, struct reader *in);
void settlement_on_held(struct order *order, node_id from, struct reader *in);
