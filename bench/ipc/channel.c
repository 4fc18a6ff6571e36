#include "bench/ipc/channel.h"

#include "base/array.h"

#include <errno.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    SIDES = 2,
    READ_BYTES = 128 << 10,
};

static node_id own_id(const struct channel *channel)
{
    return (node_id)(channel->side + 1);
}

static node_id other_id(const struct channel *channel)
{
    return (node_id)(SIDES - channel->side);
}

bool channel_open(struct channel *channel, struct channel_options options, struct error *error)
{
    *channel = (struct channel){
        .options = options,
        .sockets = {-1, -1},
        .bells = {eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)},
        .sleeper = -1,
    };
    if (channel->bells[0] < 0 || channel->bells[1] < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel->sockets) != 0) {
        return error_set(error, "cannot connect two processes: %s", strerror(errno));
    }
    struct segment_wish wish = {.node_count = SIDES, .with_rings = true};
    return !options.has_rings ||
           (segment_create(&channel->segment, wish, error) &&
            (channel->segment.ring_capacity > 0 ||
             error_set(error, "/dev/shm has no room for two rings; free some there")));
}

bool channel_take_side(struct channel *channel, unsigned side)
{
    channel->side = side;
    close(channel->sockets[1 - side]);
    channel->sockets[1 - side] = -1;
    if (!channel->options.has_rings) {
        return true;
    }
    const struct segment *segment = &channel->segment;
    channel->writer = spsc_writer(segment_ring(segment, own_id(channel), other_id(channel)),
                                  segment->ring_capacity);
    channel->sleeper = epoll_create1(EPOLL_CLOEXEC);
    return channel->sleeper >= 0 &&
           epoll_ctl(channel->sleeper, EPOLL_CTL_ADD, channel->bells[side],
                     &(struct epoll_event){.events = EPOLLIN | EPOLLET}) == 0 &&
           epoll_ctl(channel->sleeper, EPOLL_CTL_ADD, channel->sockets[side],
                     &(struct epoll_event){.events = EPOLLHUP}) == 0;
}

void channel_close(struct channel *channel)
{
    const int fds[] = {channel->sockets[0], channel->sockets[1], channel->bells[0],
                       channel->bells[1], channel->sleeper};
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        if (fds[i] >= 0) {
            close(fds[i]);
        }
    }
    segment_destroy(&channel->segment);
    buffer_free(&channel->input);
}

static void call_other(struct channel *channel)
{
    doorbell_ring(&segment_node(&channel->segment, other_id(channel))->doorbell,
                  channel->bells[1 - channel->side], own_id(channel));
}

static bool await_call(struct channel *channel)
{
    struct doorbell *bell = &segment_node(&channel->segment, own_id(channel))->doorbell;
    struct epoll_event event = {0};
    for (unsigned yields = 0; !doorbell_has_callers(bell, SIDES); yields++) {
        if ((event.events & EPOLLHUP) != 0) {
            return false;
        }
        if (yields < channel->options.yields) {
            sched_yield();
            continue;
        }
        if (doorbell_doze(bell, SIDES)) {
            epoll_wait(channel->sleeper, &event, 1, -1);
        }
        doorbell_wake(bell);
    }
    doorbell_take_callers(bell, SIDES);
    return true;
}

static bool put_when_there_is_room(struct channel *channel, struct slice message)
{
    spsc_publish(&channel->writer);
    call_other(channel);
    do {
        spsc_want_room(&channel->writer);
        if (spsc_put(&channel->writer, 0, message)) {
            return true;
        }
    } while (await_call(channel));
    return false;
}

static bool send_on_ring(struct channel *channel, struct slice messages)
{
    size_t size = channel->options.message_bytes;
    for (; messages.size > 0; messages = slice_after(messages, size)) {
        struct slice message = slice_of(messages.data, size);
        if (!spsc_put(&channel->writer, 0, message) && !put_when_there_is_room(channel, message)) {
            return false;
        }
    }
    spsc_publish(&channel->writer);
    call_other(channel);
    return true;
}

struct delivery {
    channel_taker *take;
    void *context;
    bool has_come;
};

static void deliver(void *context, uint64_t tag, struct slice message)
{
    struct delivery *delivery = context;
    delivery->has_come = true;
    delivery->take(delivery->context, tag, message);
}

static bool receive_on_ring(struct channel *channel, struct delivery delivery)
{
    const struct segment *segment = &channel->segment;
    struct spsc *ring = segment_ring(segment, other_id(channel), own_id(channel));
    /* It looks before it waits, since a wait for room may have taken the call. */
    do {
        if (spsc_drain(ring, segment->ring_capacity, deliver, &delivery)) {
            call_other(channel);
        }
    } while (!delivery.has_come && await_call(channel));
    return delivery.has_come;
}

/* Once the yields are spent the call blocks, which is the cheapest way to sleep on a socket. */
static int socket_flags(const struct channel *channel, unsigned yields)
{
    return MSG_NOSIGNAL | (yields < channel->options.yields ? MSG_DONTWAIT : 0);
}

static bool yield_if_early(ssize_t result, unsigned *yields)
{
    if (result < 0 && errno == EAGAIN) {
        sched_yield();
        ++*yields;
        return true;
    }
    return result > 0 || (result < 0 && errno == EINTR);
}

static bool send_on_socket(struct channel *channel, struct slice messages)
{
    for (unsigned yields = 0; messages.size > 0;) {
        ssize_t sent = send(channel->sockets[channel->side], messages.data, messages.size,
                            socket_flags(channel, yields));
        if (!yield_if_early(sent, &yields)) {
            return false;
        }
        messages = slice_after(messages, (size_t)MAX(sent, 0));
    }
    return true;
}

static bool receive_on_socket(struct channel *channel, channel_taker *take, void *context)
{
    struct buffer *input = &channel->input;
    size_t size = channel->options.message_bytes;
    for (unsigned yields = 0; input->size < size;) {
        ssize_t got = recv(channel->sockets[channel->side], buffer_reserve(input, READ_BYTES),
                           READ_BYTES, socket_flags(channel, yields));
        if (!yield_if_early(got, &yields)) {
            return false;
        }
        input->size += (size_t)MAX(got, 0);
    }
    size_t taken = 0;
    for (; input->size - taken >= size; taken += size) {
        take(context, 0, slice_of(input->data + taken, size));
    }
    buffer_consume(input, taken);
    return true;
}

bool channel_send(struct channel *channel, struct slice messages)
{
    return channel->options.has_rings ? send_on_ring(channel, messages)
                                      : send_on_socket(channel, messages);
}

bool channel_receive(struct channel *channel, channel_taker *take, void *context)
{
    return channel->options.has_rings
               ? receive_on_ring(channel, (struct delivery){take, context, false})
               : receive_on_socket(channel, take, context);
}
