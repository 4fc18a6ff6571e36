/*
 * Who is running and whom this node can reach, learnt from messages alone. Failure detection never
 * changes the ring: a dead or silent node stays a member.
 */
#pragma once

#include "base/env.h"
#include "coord/coordinates/vivaldi.h"

struct membership;

struct membership_observer {
    void *context;
    /* `peer` has become reachable or unreachable, or has a new incarnation. */
    void (*changed)(void *context, node_id peer);
};

struct membership *membership_create(struct env *env, const struct node_set *members);
void membership_destroy(struct membership *membership);
void membership_verify(const struct membership *membership);
/* One that is added counts as unreachable until it answers. */
void membership_set_members(struct membership *membership, const struct node_set *members);
void membership_observe(struct membership *membership, struct membership_observer observer);

/* Called for every message of every family, before it is handled. False if it is from an
 * incarnation that is known to be over, and must be dropped. */
bool membership_admit(struct membership *membership, node_id from, uint32_t incarnation);
void membership_peer_died(struct membership *membership, node_id peer, uint32_t incarnation);

/* The members that this node believes it exchanges messages with directly and both ways, itself
 * included. A new node believes so of every member until it learns otherwise. */
const struct node_set *membership_reachable(const struct membership *membership);

/* False while a peer has had its last ping: it may be given up though its link is whole by now. */
bool membership_is_steady(const struct membership *membership);

/* The highest incarnation heard of, or 0. */
uint32_t membership_incarnation(const struct membership *membership, node_id peer);

/* How long to wait for an answer from `peer` before asking again. It grows with round trips. */
int64_t membership_timeout_ns(const struct membership *membership, node_id peer);

/* An answer from `peer` is overdue: probe it now instead of in its turn. Cheap to repeat. */
void membership_doubt(struct membership *membership, node_id peer);

/* Peers are known to have long turns: until then, a last probe waits at least this long. */
void membership_be_patient(struct membership *membership, int64_t patience_ns, int64_t until_ns);
bool membership_is_patient(const struct membership *membership);

/* Probes every member now. One cut link among N nodes otherwise waits up to N/8 seconds for its
 * turn, so a driver that waits for the truth may ask for this. */
void membership_probe_all(struct membership *membership);

/* Call before the first turn when all nodes start together: this node then greets only the highest
 * member, where greeting everyone would cost N² messages. */
void membership_start_quietly(struct membership *membership);

/* `peer` has answered something that this node sent at `asked_ns`, which is as good as a probe. */
void membership_answered(struct membership *membership, node_id peer, int64_t asked_ns);

/* The measured round trip, or 0. */
int64_t membership_round_trip_ns(const struct membership *membership, node_id peer);
/* Whether it is reachable, and its very last round trip was no longer than this. */
bool membership_answers_within(const struct membership *membership, node_id peer, int64_t limit_ns);

/* What the probes have taught this node about distances. */
const struct vivaldi *membership_vivaldi(const struct membership *membership);

/* True if that incarnation of `peer` is proven never to run again. */
bool membership_is_over(const struct membership *membership, node_id peer, uint32_t incarnation);

/* The name of a type in this family, or null. */
const char *membership_message_name(uint8_t type);
