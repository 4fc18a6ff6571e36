#include "bench/ipc/probe.h"

#include "node/io/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* A message is its number, with this bit if it asks for an answer, and then a fixed pattern. */
#define WANTS_ANSWER (UINT64_C(1) << 63)

enum {
    WARM_UP_TRIPS = 16,
    /* The clock costs more than a message on a ring. */
    MESSAGES_PER_CLOCK_READING = 256,
};

struct talk {
    struct channel channel;
    struct buffer batch;
    uint64_t sent;
    uint64_t received;
    bool owes_answer;
    bool is_damaged;
};

static void check(void *context, uint64_t tag, struct slice message)
{
    (void)tag;
    struct talk *talk = context;
    uint64_t header;
    memcpy(&header, message.data, sizeof header);
    struct slice expected = slice_of(talk->batch.data, talk->channel.options.message_bytes);
    talk->owes_answer |= (header & WANTS_ANSWER) != 0;
    talk->is_damaged |=
        (header & ~WANTS_ANSWER) != talk->received++ ||
        !slice_equal(slice_after(message, sizeof header), slice_after(expected, sizeof header));
}

static bool say(struct talk *talk, unsigned count, uint64_t flags)
{
    size_t size = talk->channel.options.message_bytes;
    for (unsigned i = 0; i < count; i++) {
        uint64_t header = talk->sent++ | flags;
        memcpy(talk->batch.data + i * size, &header, sizeof header);
    }
    return channel_send(&talk->channel, slice_of(talk->batch.data, count * size));
}

static bool hear(struct talk *talk)
{
    return channel_receive(&talk->channel, check, talk) && !talk->is_damaged;
}

static bool ask(struct talk *talk)
{
    return say(talk, 1, WANTS_ANSWER) && hear(talk);
}

__attribute__((noreturn)) static void answer_until_hung_up(struct talk *talk)
{
    bool is_open = channel_take_side(&talk->channel, 1);
    while (is_open) {
        talk->owes_answer = false;
        is_open = hear(talk) && (!talk->owes_answer || say(talk, 1, 0));
    }
    _exit(talk->is_damaged ? EXIT_FAILURE : EXIT_SUCCESS);
}

static bool time_round_trips(struct talk *talk, int64_t duration_ns, struct histogram *round_trips)
{
    for (unsigned trip = 0; trip < WARM_UP_TRIPS; trip++) {
        if (!ask(talk)) {
            return false;
        }
    }
    for (int64_t at_ns = clock_now_ns(), until_ns = at_ns + duration_ns; at_ns < until_ns;) {
        int64_t asked_ns = at_ns;
        if (!ask(talk)) {
            return false;
        }
        at_ns = clock_now_ns();
        histogram_add(round_trips, at_ns - asked_ns);
    }
    return true;
}

static bool time_stream(struct talk *talk, const struct probe_options *options, double *per_second)
{
    uint64_t first = talk->sent;
    int64_t began_ns = clock_now_ns();
    do {
        for (unsigned count = 0; count < MESSAGES_PER_CLOCK_READING; count += options->batch) {
            if (!say(talk, options->batch, 0)) {
                return false;
            }
        }
    } while (clock_now_ns() - began_ns < options->duration_ns);
    /* Its answer shows that all the messages before it have been checked. */
    bool has_arrived = ask(talk);
    *per_second = (double)(talk->sent - first) * SECOND / (double)(clock_now_ns() - began_ns);
    return has_arrived;
}

bool probe_run(const struct probe_options *options, struct probe_figures *figures,
               struct error *error)
{
    *figures = (struct probe_figures){0};
    struct talk talk = {0};
    if (!channel_open(&talk.channel, options->channel, error)) {
        channel_close(&talk.channel);
        return false;
    }
    size_t size = options->channel.message_bytes;
    uint8_t *bytes = buffer_reserve(&talk.batch, options->batch * size);
    for (size_t i = 0; i < options->batch * size; i++) {
        bytes[i] = (uint8_t)(i % size);
    }
    pid_t child = fork();
    if (child == 0) {
        answer_until_hung_up(&talk);
    }
    bool has_begun = (child > 0 && channel_take_side(&talk.channel, 0)) ||
                     error_set(error, "cannot start a second process: %s", strerror(errno));
    bool is_done = has_begun &&
                   time_round_trips(&talk, options->duration_ns, &figures->round_trips) &&
                   time_stream(&talk, options, &figures->per_second);
    channel_close(&talk.channel);
    buffer_free(&talk.batch);
    int status = 0;
    if (child > 0) {
        waitpid(child, &status, 0);
    }
    if (has_begun && !is_done) {
        bool is_damaged = talk.is_damaged || (WIFEXITED(status) && WEXITSTATUS(status) != 0);
        error_set(error, is_damaged ? "a message was lost, repeated or altered"
                                    : "the second process ended early");
    }
    return is_done;
}
