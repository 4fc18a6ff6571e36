/*
 * Keys in ranges that this node is a home of no more. It drops a range once every home has all of
 * it on disk. Nothing writes to such a range, since what arrives for it is kept as a hint.
 */
#pragma once

#include "node/dynamo/agenda.h"
#include "node/dynamo/repair.h"

struct strays {
    uint64_t serial;   /* of the ring that they are strays in, or 0 */
    range_list ranges; /* each within one arc */
    struct agenda agenda;
    struct node_set supplied; /* the homes that have their part */
    struct timer drop;
};

void strays_init(struct dynamo *dynamo);
void strays_free(struct dynamo *dynamo);

/* Looks for them when a new ring has become the only one. */
void strays_adopt(struct dynamo *dynamo);

bool strays_exist(const struct dynamo *dynamo);
uint64_t strays_live_count(const struct dynamo *dynamo);

/* As agenda_oldest_ns. */
int64_t strays_oldest_ns(const struct dynamo *dynamo);
