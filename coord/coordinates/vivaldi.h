/*
 * Vivaldi: each node moves its own coordinate until the distances to its peers' coordinates match
 * the round trips that it has measured. It sends no message of its own, but rides on probes and
 * their answers, and it starts no timer.
 */
#pragma once

#include "base/env.h"
#include "coord/coordinates/coordinate.h"

struct vivaldi;

/* A node's coordinate, and how far it may be trusted. */
struct vivaldi_estimate {
    struct coordinate coordinate;
    double error; /* relative, from 0 to 1; 1 until a round trip has been measured */
};

/* What a probe or its answer carries. */
struct vivaldi_note {
    struct vivaldi_estimate estimate;
    /* A round trip of this link that the sender has not told of before, or 0. */
    uint32_t sample_ns;
};

struct vivaldi *vivaldi_create(struct env *env);
void vivaldi_destroy(struct vivaldi *vivaldi);

void vivaldi_put_note(struct vivaldi *vivaldi, struct buffer *out, node_id to);
struct vivaldi_note vivaldi_get_note(struct reader *in);

/* `from` has answered a probe that was sent at `asked_ns`. Call it before `vivaldi_hear`. */
void vivaldi_measure(struct vivaldi *vivaldi, node_id from, int64_t asked_ns);
void vivaldi_hear(struct vivaldi *vivaldi, node_id from, const struct vivaldi_note *note);
/* The peer is out of reach, and may be somewhere else when it returns. */
void vivaldi_forget(struct vivaldi *vivaldi, node_id peer);

/* In real time, for the outside world. */
struct vivaldi_estimate vivaldi_estimate(const struct vivaldi *vivaldi);

/* True if `a` is nearer than `b` by more than a busy machine could explain. */
bool vivaldi_is_nearer(const struct vivaldi *vivaldi, node_id a, node_id b);
