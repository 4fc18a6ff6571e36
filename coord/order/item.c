#include "coord/order/state.h"

struct item *item_create(struct item head)
{
    struct item *item = memory_allocate(sizeof *item + item_bytes(&head));
    *item = head;
    item->channel = slice_copy_to(item->bytes, head.channel);
    item->payload = slice_copy_to(item->bytes + head.channel.size, head.payload);
    return item;
}

void item_put(struct buffer *out, const struct item *item)
{
    codec_put_varint(out, item->stamp);
    codec_put_varint(out, item->sender);
    codec_put_varint(out, item->number);
    codec_put_bytes(out, item->channel);
    codec_put_bytes(out, item->payload);
}

struct item *item_get(struct reader *in, int64_t now_ns)
{
    struct item head = {.stamp = codec_get_bounded(in, INT64_MAX), .arrived_ns = now_ns};
    head.sender = node_id_decode(in);
    head.number = codec_get_varint(in);
    head.channel = codec_get_raw(in, codec_get_bounded(in, ORDER_CHANNEL_BYTES_MAX));
    head.payload = codec_get_bytes(in);
    return in->failed ? NULL : item_create(head);
}

size_t item_bytes(const struct item *item)
{
    return item->channel.size + item->payload.size;
}

size_t item_list_bytes(const item_list *list, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += item_bytes(list->items[i]);
    }
    return bytes;
}

void item_list_drop(item_list *list, size_t count)
{
    for (size_t i = 0; i < list->count; i++) {
        if (i < count) {
            free(list->items[i]);
        } else {
            list->items[i - count] = list->items[i];
        }
    }
    list->count -= count;
}

void item_list_free(item_list *list)
{
    item_list_drop(list, list->count);
    ARRAY_FREE(list);
}
