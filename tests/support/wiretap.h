/* Counts the messages that a simulated cluster's nodes send each other, until the test ends. */
#pragma once

#include "tests/support/sim_cluster.h"

struct wiretap {
    uint64_t counts[UINT8_MAX + 1]; /* by type */
};

struct wiretap *wiretap_attach(struct sim_cluster *cluster);
void wiretap_reset(struct wiretap *tap);
uint64_t wiretap_total(const struct wiretap *tap, enum message_family family);
