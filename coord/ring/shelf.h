/* The rings in use in one process, each built once however many nodes and plans share it. */
#pragma once

#include "base/array.h"
#include "coord/ring/ring.h"

/* A ring's serial is never given to another. An overlay is known by those of its two rings. */
struct shelf_label {
    uint64_t serial;
    uint64_t overlaid_serial; /* 0 for a plain ring */
};

struct shelf_item {
    struct shelf_label label;
    struct ring *ring;
    size_t borrowers;
};

/* A zeroed shelf is empty, and it holds no memory once every ring is returned. */
struct shelf {
    ARRAY(struct shelf_item) items;
};

/* Null if it is not there. */
const struct ring *shelf_borrow(struct shelf *shelf, struct shelf_label label);

/* Takes the ring, and lends it to the caller. */
const struct ring *shelf_put(struct shelf *shelf, struct shelf_label label, struct ring *ring);

/* Ignores null. */
void shelf_return(struct shelf *shelf, const struct ring *ring);
