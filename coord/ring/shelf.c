#include "coord/ring/shelf.h"

const struct ring *shelf_borrow(struct shelf *shelf, struct shelf_label label)
{
    for (size_t i = 0; i < shelf->items.count; i++) {
        struct shelf_item *item = &shelf->items.items[i];
        if (item->label.serial == label.serial &&
            item->label.overlaid_serial == label.overlaid_serial) {
            item->borrowers++;
            return item->ring;
        }
    }
    return NULL;
}

const struct ring *shelf_put(struct shelf *shelf, struct shelf_label label, struct ring *ring)
{
    ARRAY_PUSH(&shelf->items, (struct shelf_item){label, ring, 1});
    return ring;
}

void shelf_return(struct shelf *shelf, const struct ring *ring)
{
    for (size_t i = 0; i < shelf->items.count; i++) {
        struct shelf_item *item = &shelf->items.items[i];
        if (item->ring == ring && --item->borrowers == 0) {
            ring_destroy(item->ring);
            *item = shelf->items.items[--shelf->items.count];
            break;
        }
    }
    if (shelf->items.count == 0) {
        ARRAY_FREE(&shelf->items);
    }
}
