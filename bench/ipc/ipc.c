/*
 * `bench ipc`: the nodes' ring against a Unix socket, with nothing else in the way. It times a
 * channel to a child process: first round trips, and then a stream one way.
 */
#include "bench/bench.h"
#include "bench/ipc/channel.h"
#include "node/io/clock.h"

#include <errno.h>
#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

/* A message is its number, with this bit if it asks for an answer, and then a fixed pattern. */
#define WANTS_ANSWER (UINT64_C(1) << 63)

enum {
    MESSAGE_BYTES_MIN = sizeof(uint64_t),
    WARM_UP_TRIPS = 16,
    /* The clock costs more than a message on a ring. */
    MESSAGES_PER_CLOCK_READING = 256,
};

enum {
    OWN_SIZE,
    OWN_TRANSPORT,
    OWN_BATCH,
    OWN_YIELDS,
    OWN_DURATION,
    OWN_COUNT,
};

static const struct option_spec own_options[OWN_COUNT] = {
    [OWN_SIZE] = {"--size", BENCH_NUMBERS(MESSAGE_BYTES_MIN, SPSC_MESSAGE_BYTES_MAX),
                  .fallback = "16,64,256,1024",
                  .help = "bytes in a message; a ring takes up to 1024"},
    [OWN_TRANSPORT] = {"--transport"},
    [OWN_BATCH] = {"--batch", BENCH_NUMBER(1, 4096), .fallback = "8",
                   .help = "messages that the stream sends together"},
    [OWN_YIELDS] = {"--yields", BENCH_NUMBER(0, 1000000), .fallback = "8",
                    .help = "how often a side yields before it sleeps"},
    [OWN_DURATION] = {"--duration", BENCH_DURATION, .fallback = "250ms",
                      .help = "how long to measure each figure"},
};

enum {
    COLUMN_SIZE,
    COLUMN_TRANSPORT,
    COLUMN_TRIPS,
    COLUMN_P50,
    COLUMN_P99,
    COLUMN_P999,
    COLUMN_MAX,
    COLUMN_MESSAGE_RATE,
    COLUMN_BYTE_RATE,
    COLUMN_COUNT,
};

static const struct sheet_column columns[COLUMN_COUNT] = {
    [COLUMN_SIZE] = {"size", "BYTES", .style = SHEET_WHOLE},
    [COLUMN_TRANSPORT] = {"transport", "TRANSPORT", .style = SHEET_TEXT},
    [COLUMN_TRIPS] = {"round_trips", "TIMED", SHEET_WHOLE, .section = "Round trips"},
    [COLUMN_P50] = {"p50_ns", "P50", .style = SHEET_NANOSECONDS},
    [COLUMN_P99] = {"p99_ns", "P99", .style = SHEET_NANOSECONDS},
    [COLUMN_P999] = {"p999_ns", "P99.9", .style = SHEET_NANOSECONDS},
    [COLUMN_MAX] = {"max_ns", "MAX", .style = SHEET_NANOSECONDS},
    [COLUMN_MESSAGE_RATE] = {"messages_per_second", "MESSAGES/S", SHEET_WHOLE,
                             .section = "A stream one way"},
    [COLUMN_BYTE_RATE] = {"bytes_per_second", "BYTES/S", .style = SHEET_BYTES},
};

static void describe(struct bench *bench)
{
    const struct option_value *own = bench->own;
    buffer_append_text(&bench->title, "A ring against a Unix socket, between two processes");
    buffer_printf(&bench->notes,
                  "Each side yields %s times before it sleeps. The stream goes in batches of %s.\n",
                  own[OWN_YIELDS].text, own[OWN_BATCH].text);
    bench_add_settings(bench, "{s:i, s:i, s:I}", "batch", (int)own[OWN_BATCH].number, "yields",
                       (int)own[OWN_YIELDS].number, "duration_ns",
                       (json_int_t)own[OWN_DURATION].number);
}

struct talk {
    struct channel channel;
    struct buffer batch;
    uint64_t sent;
    uint64_t received;
    bool owes_answer;
    bool is_damaged;
};

static void check_message(void *context, uint64_t tag, struct slice message)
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
    return channel_receive(&talk->channel, check_message, talk) && !talk->is_damaged;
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

static bool time_stream(struct talk *talk, unsigned batch, int64_t duration_ns, double *per_second)
{
    uint64_t first = talk->sent;
    int64_t began_ns = clock_now_ns();
    do {
        for (unsigned count = 0; count < MESSAGES_PER_CLOCK_READING; count += batch) {
            if (!say(talk, batch, 0)) {
                return false;
            }
        }
    } while (clock_now_ns() - began_ns < duration_ns);
    /* Its answer shows that all the messages before it have been checked. */
    bool has_arrived = ask(talk);
    *per_second = (double)(talk->sent - first) * SECOND / (double)(clock_now_ns() - began_ns);
    return has_arrived;
}

static bool add_row(struct bench *bench, struct talk *talk)
{
    static const double quantiles[] = {0.5, 0.99, 0.999, 1};
    int64_t duration_ns = (int64_t)bench->own[OWN_DURATION].number;
    struct histogram round_trips = {0};
    double per_second = 0;
    if (!time_round_trips(talk, duration_ns, &round_trips) ||
        !time_stream(talk, (unsigned)bench->own[OWN_BATCH].number, duration_ns, &per_second)) {
        return false;
    }
    struct sheet_cell *row = bench_add_row(bench);
    sheet_set(&row[COLUMN_TRIPS], (double)round_trips.count);
    sheet_put_quantiles(&round_trips, quantiles, COUNT_OF(quantiles), &row[COLUMN_P50]);
    sheet_set(&row[COLUMN_MESSAGE_RATE], round(per_second));
    sheet_set(&row[COLUMN_BYTE_RATE], round(per_second) * (double)bench->own[OWN_SIZE].number);
    return true;
}

static enum bench_outcome measure(struct bench *bench)
{
    const struct option_value *own = bench->own;
    size_t size = own[OWN_SIZE].number;
    struct channel_options options = {.has_rings = strcmp(own[OWN_TRANSPORT].text, "shm") == 0,
                                      .message_bytes = size,
                                      .yields = (unsigned)own[OWN_YIELDS].number};
    struct talk talk = {0};
    if (!channel_open(&talk.channel, options, bench->error)) {
        channel_close(&talk.channel);
        return BENCH_FAILED;
    }
    uint8_t *bytes = buffer_reserve(&talk.batch, own[OWN_BATCH].number * size);
    for (size_t i = 0; i < own[OWN_BATCH].number * size; i++) {
        bytes[i] = (uint8_t)(i % size);
    }
    pid_t child = fork();
    if (child == 0) {
        answer_until_hung_up(&talk);
    }
    bool has_begun = (child > 0 && channel_take_side(&talk.channel, 0)) ||
                     error_set(bench->error, "cannot start a second process: %s", strerror(errno));
    bool is_done = has_begun && add_row(bench, &talk);
    channel_close(&talk.channel);
    buffer_free(&talk.batch);
    int status = 0;
    if (child > 0) {
        waitpid(child, &status, 0);
    }
    if (has_begun && !is_done) {
        bool is_damaged = talk.is_damaged || (WIFEXITED(status) && WEXITSTATUS(status) != 0);
        error_set(bench->error, is_damaged ? "a message was lost, repeated or altered"
                                           : "the second process ended early");
    }
    return is_done ? BENCH_DONE : BENCH_FAILED;
}

static void draw(struct bench *bench)
{
    static const struct bench_bars panels[] = {
        {"Round trip, p50", "µs", COLUMN_P50, MICROSECOND},
        {"Round trip, p99", "µs", COLUMN_P99, MICROSECOND},
        {"Stream, messages", "millions a second", COLUMN_MESSAGE_RATE, 1e6},
        {"Stream, bytes", "MiB a second", COLUMN_BYTE_RATE, 1 << 20},
    };
    bench_draw_bars(bench, OWN_SIZE, "bytes in a message", panels, COUNT_OF(panels));
}

const struct benchmark bench_ipc = {
    .name = "ipc",
    .summary = "the shared-memory ring against a Unix socket, between two processes",
    .details = "Times round trips, and then a stream one way, through the nodes' own ring and\n"
               "doorbell and through a Unix socket. Every message is checked.",
    .options = own_options,
    .option_count = OWN_COUNT,
    .axis_count = OWN_TRANSPORT + 1,
    .columns = columns,
    .column_count = COLUMN_COUNT,
    .describe = describe,
    .measure = measure,
    .draw = draw,
};
