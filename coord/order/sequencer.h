/* The leader's part, which lasts for one view. It first settles what the last view left. */
#pragma once

#include "coord/order/state.h"

/* How many subscriptions one of a member's own messages reaches. */
struct reach {
    uint64_t stamp;
    uint64_t number;
    uint64_t receivers;
};

/* What the leader knows of a member. */
struct seat {
    uint64_t received;
    uint64_t horizon;
    uint64_t sequence; /* of the last message taken from it */
    /* It has sent, and the leader has taken, all its messages up to this stamp. */
    uint64_t safe_clock;
    /* The same, as soon as `sequence` has come this far. */
    uint64_t promised_clock;
    uint64_t promised_sequence;
    int64_t progress_ns;
    ARRAY(struct reach) reaches; /* until it has delivered them */
};

struct sequencer {
    struct node_set members;

    struct node_set reported;
    struct node_set remembering; /* those of them that have installed some view */
    struct place best;           /* in the latest view, the furthest behind */
    struct buffer best_held;
    uint64_t clock;
    bool is_settled;
    struct node_set installed;
    int64_t asked_ns;

    item_list passed_on; /* those that some member may lack, in order of index */
    uint64_t last_index;
    uint64_t sent_index;
    uint64_t highest_stamp; /* among those that all hold */
    uint64_t horizon;
    struct timer flush;
    struct seat seats[]; /* by id */
};

/* Asks, or tells, those that have yet to answer. False if none has. */
bool settlement_pursue(struct order *order);

/* Takes a message into the view. */
void sequencer_take(struct sequencer *sequencer, struct item *item);
