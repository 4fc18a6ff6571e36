/* The loop on io_uring: multishot accepts and receives, into buffers that all sources share. */
#include "node/io/loop_backend.h"

#include "base/array.h"
#include "base/duration.h"
#include "base/require.h"

#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    /* Small, because the queues count against `ulimit -l`, summed over a user's processes. A full
     * submission queue is flushed early, and the kernel keeps completions that overflow. */
    SUBMISSION_ENTRIES = 64,
    COMPLETION_ENTRIES = 512,
    LOCKED_BYTES = 24 << 10,
    /* Together they bound the input of one turn. */
    BUFFER_COUNT = 32,
    BUFFER_BYTES = 16 << 10,
    BUFFER_GROUP = 0,
    /* A request's user data is its source's address, with the job in the low bits. */
    JOB_MASK = 7,
    RUNS_WITHOUT_ASKING_MAX = 16,
};

_Static_assert((int)LOOP_CLOSE <= JOB_MASK && _Alignof(struct loop_source) > JOB_MASK,
               "a job fits below a source's address");

struct uring_loop {
    struct io_uring_buf provided[BUFFER_COUNT]; /* a ring, which must begin a page */
    struct loop loop;
    struct io_uring ring;
    TAILQ_HEAD(, loop_source) starved;
    /* See kernel_holds_completions. */
    bool hint_is_stale;
    unsigned runs_without_asking;
    uint8_t buffers[BUFFER_COUNT][BUFFER_BYTES];
};

static struct uring_loop *uring_of(struct loop *loop)
{
    return CONTAINER_OF(loop, struct uring_loop, loop);
}

static void provide_buffer(struct uring_loop *uring, uint16_t index)
{
    struct io_uring_buf_ring *ring = (struct io_uring_buf_ring *)uring->provided;
    io_uring_buf_ring_add(ring, uring->buffers[index], BUFFER_BYTES, index,
                          io_uring_buf_ring_mask(BUFFER_COUNT), 0);
    io_uring_buf_ring_advance(ring, 1);
}

static struct io_uring_sqe *next_request(struct uring_loop *uring)
{
    struct io_uring_sqe *request = io_uring_get_sqe(&uring->ring);
    if (request == NULL) {
        io_uring_submit(&uring->ring);
        request = io_uring_get_sqe(&uring->ring);
    }
    REQUIRE(request != NULL);
    return request;
}

static void prepare(struct io_uring_sqe *request, struct loop_source *source, enum loop_job job)
{
    switch (job) {
    case LOOP_WATCH:
    case LOOP_HANGUP:
        io_uring_prep_poll_multishot(request, source->fd, job == LOOP_WATCH ? POLLIN : POLLRDHUP);
        break;
    case LOOP_ACCEPT:
        io_uring_prep_multishot_accept(request, source->fd, NULL, NULL, SOCK_CLOEXEC);
        break;
    case LOOP_RECEIVE:
        (source->uring.has_hung_up ? io_uring_prep_recv
                                   : io_uring_prep_recv_multishot)(request, source->fd, NULL, 0, 0);
        request->flags |= IOSQE_BUFFER_SELECT;
        request->buf_group = BUFFER_GROUP;
        break;
    case LOOP_SEND: {
        struct slice bytes = slice_prefix(source->output(source), INT32_MAX);
        io_uring_prep_send(request, source->fd, bytes.data, bytes.size, MSG_NOSIGNAL);
        break;
    }
    default:
        io_uring_prep_fsync(request, source->fd, job == LOOP_SYNC_FILE ? IORING_FSYNC_DATASYNC : 0);
    }
}

static void end_starving(struct uring_loop *uring, struct loop_source *source)
{
    TAILQ_REMOVE(&uring->starved, source, uring.among_starved);
    source->uring.is_starved = false;
}

static void cancel(struct uring_loop *uring, struct loop_source *source, enum loop_job job)
{
    struct io_uring_sqe *request = next_request(uring);
    io_uring_prep_cancel64(request, (uintptr_t)source | job, 0);
    io_uring_sqe_set_data64(request, 0);
    source->uring.cancelled |= loop_bit(job);
}

static void reconcile(struct loop *loop, struct loop_source *source)
{
    if (source->uring.is_starved && !loop_wants(source, LOOP_RECEIVE)) {
        end_starving(uring_of(loop), source);
    }
    unsigned due = (source->wanted ^ source->active) & ~source->uring.cancelled;
    due &= source->uring.is_starved ? ~loop_bit(LOOP_RECEIVE) : ~0U;
    for (enum loop_job job = LOOP_WATCH; job < LOOP_CLOSE; job++) {
        if ((due & loop_bit(job)) == 0) {
            continue;
        }
        if (loop_wants(source, job)) {
            struct io_uring_sqe *request = next_request(uring_of(loop));
            prepare(request, source, job);
            io_uring_sqe_set_data64(request, (uintptr_t)source | job);
            source->active |= loop_bit(job);
        } else {
            cancel(uring_of(loop), source, job);
        }
    }
}

/* A multishot receive on a Unix socket can miss an end that comes with the last bytes
 * (axboe/liburing#1549). So what is left after a hang-up is taken by single receives. */
static void note_hangup(struct uring_loop *uring, struct loop_source *source)
{
    if (!source->uring.has_hung_up &&
        (source->active & ~source->uring.cancelled & loop_bit(LOOP_RECEIVE)) != 0) {
        cancel(uring, source, LOOP_RECEIVE);
        loop_mark_changed(&uring->loop, source);
    }
    source->uring.has_hung_up = true;
}

/* Receives that found no buffer start again in order, and only as many as there are buffers. With
 * thousands of clients, starting them all in each turn would cost more than their requests. */
static void feed_starved(struct uring_loop *uring)
{
    for (unsigned i = 0; i < BUFFER_COUNT && !TAILQ_EMPTY(&uring->starved); i++) {
        struct loop_source *source = TAILQ_FIRST(&uring->starved);
        end_starving(uring, source);
        loop_mark_changed(&uring->loop, source);
    }
}

static void complete(struct uring_loop *uring, const struct io_uring_cqe *completion)
{
    struct loop *loop = &uring->loop;
    enum loop_job job = (enum loop_job)(completion->user_data & JOB_MASK);
    struct loop_source *source = (void *)(uintptr_t)(completion->user_data - job);
    if ((completion->flags & IORING_CQE_F_MORE) == 0) {
        source->active &= ~loop_bit(job);
        source->uring.cancelled &= ~loop_bit(job);
        if (job < LOOP_SEND || loop_wants(source, LOOP_CLOSE)) {
            loop_mark_changed(loop, source);
        }
    }
    if (job == LOOP_HANGUP && completion->res > 0) {
        note_hangup(uring, source);
    }
    if ((completion->flags & IORING_CQE_F_BUFFER) != 0) {
        uint16_t index = (uint16_t)(completion->flags >> IORING_CQE_BUFFER_SHIFT);
        loop_report(loop, source, job, completion->res, uring->buffers[index]);
        provide_buffer(uring, index);
    } else if (job == LOOP_RECEIVE && completion->res == -ENOBUFS) {
        source->uring.is_starved = true;
        TAILQ_INSERT_TAIL(&uring->starved, source, uring.among_starved);
    } else if (completion->res != -ECANCELED || job >= LOOP_SEND) {
        loop_report(loop, source, job, completion->res, NULL);
    }
}

/* Completions wait in the kernel until this process asks for them. The flag that says so is only a
 * hint. Another processor may raise it just after its work was taken, and it then stays up until
 * there is more: believing it would spin. Nor does a busy node wait for it for ever. */
static bool kernel_holds_completions(struct uring_loop *uring)
{
    unsigned flags = IO_URING_READ_ONCE(*uring->ring.sq.kflags);
    return (flags & (IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW)) != 0;
}

static bool has_reports(struct loop *loop)
{
    struct uring_loop *uring = uring_of(loop);
    return io_uring_cq_ready(&uring->ring) > 0 ||
           (!uring->hint_is_stale && kernel_holds_completions(uring));
}

static void wait_for_reports(struct loop *loop, int64_t timeout_ns)
{
    struct uring_loop *uring = uring_of(loop);
    struct io_uring_cqe *completion = NULL;
    int result = 0;
    if (timeout_ns > 0 && TAILQ_EMPTY(&uring->starved)) {
        struct __kernel_timespec timeout = {timeout_ns / SECOND, timeout_ns % SECOND};
        result = io_uring_submit_and_wait_timeout(&uring->ring, &completion, 1,
                                                  timeout_ns == NEVER ? NULL : &timeout, NULL);
    } else if (io_uring_sq_ready(&uring->ring) > 0 || kernel_holds_completions(uring) ||
               ++uring->runs_without_asking >= RUNS_WITHOUT_ASKING_MAX) {
        result = io_uring_submit_and_get_events(&uring->ring);
        uring->runs_without_asking = 0;
    }
    REQUIRE(result >= 0 || result == -ETIME || result == -EINTR || result == -EAGAIN ||
            result == -EBUSY);

    unsigned head = 0;
    unsigned count = 0;
    io_uring_for_each_cqe(&uring->ring, head, completion)
    {
        if (completion->user_data != 0) {
            complete(uring, completion);
        }
        count++;
    }
    io_uring_cq_advance(&uring->ring, count);
    feed_starved(uring);
    uring->hint_is_stale = count == 0 && kernel_holds_completions(uring);
}

static const struct loop_backend backend = {reconcile, has_reports, wait_for_reports};

/* Returns 0 or an errno value. The flags need Linux 6.1, which has all else that is used here. */
static int open_ring(struct io_uring *ring)
{
    struct io_uring_params parameters = {
        .cq_entries = COMPLETION_ENTRIES,
        .flags = IORING_SETUP_CQSIZE | IORING_SETUP_SUBMIT_ALL | IORING_SETUP_SINGLE_ISSUER |
                 IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_TASKRUN_FLAG,
    };
    return -io_uring_queue_init_params(SUBMISSION_ENTRIES, ring, &parameters);
}

struct loop *loop_create_uring(void)
{
    struct uring_loop *uring =
        mmap(NULL, sizeof *uring, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (uring == MAP_FAILED) {
        return NULL;
    }
    struct io_uring_buf_reg registration = {.ring_addr = (uintptr_t)uring->provided,
                                            .ring_entries = BUFFER_COUNT,
                                            .bgid = BUFFER_GROUP};
    int failure = open_ring(&uring->ring);
    if (failure == 0 &&
        (failure = -io_uring_register_buf_ring(&uring->ring, &registration, 0)) != 0) {
        io_uring_queue_exit(&uring->ring);
    }
    if (failure != 0) {
        munmap(uring, sizeof *uring);
        errno = failure;
        return NULL;
    }
    for (unsigned index = 0; index < BUFFER_COUNT; index++) {
        provide_buffer(uring, (uint16_t)index);
    }
    TAILQ_INIT(&uring->starved);
    uring->loop = (struct loop){&backend, .changed = TAILQ_HEAD_INITIALIZER(uring->loop.changed)};
    return &uring->loop;
}

static const char *likely_cause(int failure)
{
    switch (failure) {
    case EINVAL:
        return "it needs Linux 6.1 or later";
    case ENOMEM:
        return "`ulimit -l` is probably too low";
    default:
        return "probably a seccomp profile such as Docker's, or kernel.io_uring_disabled";
    }
}

bool loop_probe_uring(unsigned process_count, struct error *why)
{
    struct rlimit locked;
    size_t needed = (size_t)process_count * LOCKED_BYTES;
    if (geteuid() != 0 && getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur < needed) {
        return error_set(why, "io_uring needs `ulimit -l %zu` for %u nodes, and the limit is %zu",
                         needed >> 10, process_count, (size_t)locked.rlim_cur >> 10);
    }
    struct io_uring ring;
    int failure = open_ring(&ring);
    if (failure != 0) {
        return error_set(why, "io_uring is refused (%s): %s", strerror(failure),
                         likely_cause(failure));
    }
    io_uring_queue_exit(&ring);
    return true;
}
