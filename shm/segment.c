#include "shm/segment.h"

#include "base/array.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    RING_CAPACITY_MAX = 128 << 10,
    /* Reserving a page takes time and memory, so rings shrink as they multiply: 16 KiB at 16
     * nodes, and the smallest from about 37. A burst that overflows one waits in its sender. */
    PREFERRED_SEGMENT_BYTES = 8 << 20,
    SPARE_RINGED_NODES = 4,
    OUTBOX_BYTES_MAX = 4 << 20,
    ALL_OUTBOXES_BYTES_MAX = 96 << 20,
};

static size_t report_stride(const struct segment *segment)
{
    return roundup(snapshot_bytes(segment->report_bytes), (size_t)CACHE_LINE_BYTES);
}

static size_t sent_offset(const struct segment *segment)
{
    return sizeof(struct board) + segment->node_count * sizeof(struct board_node) +
           roundup(snapshot_bytes(sizeof(struct link_faults)), (size_t)CACHE_LINE_BYTES);
}

static size_t reports_offset(const struct segment *segment)
{
    return sent_offset(segment) + segment->node_count * sizeof(struct board_sent);
}

static size_t rings_offset(const struct segment *segment)
{
    return reports_offset(segment) + segment->node_count * report_stride(segment);
}

size_t segment_bytes(const struct segment *segment, size_t ring_capacity)
{
    size_t rings = ring_capacity > 0 ? segment->ringed_count * (segment->ringed_count - 1UL) : 0;
    return rings_offset(segment) + rings * (sizeof(struct spsc) + ring_capacity);
}

struct board_sent *segment_sent(const struct segment *segment, node_id id)
{
    return (struct board_sent *)(segment->memory + sent_offset(segment)) + (id - 1);
}

struct snapshot *segment_report(const struct segment *segment, node_id id)
{
    size_t offset = reports_offset(segment) + (id - 1UL) * report_stride(segment);
    return (struct snapshot *)(segment->memory + offset);
}

struct spsc *segment_ring(const struct segment *segment, node_id from, node_id to)
{
    size_t index = (to - 1UL) * (segment->ringed_count - 1UL) + (from - 1UL) - (from > to);
    size_t offset = rings_offset(segment) + index * (sizeof(struct spsc) + segment->ring_capacity);
    return (struct spsc *)(segment->memory + offset);
}

static int open_nameless(void)
{
    /* Containers may share /dev/shm and repeat each other's pids. */
    uint64_t nonce = 0;
    if (getrandom(&nonce, sizeof nonce, 0) < 0) {
        return -1;
    }
    char name[32];
    snprintf(name, sizeof name, "/ringside-%016" PRIx64, nonce);
    int fd = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
    if (fd >= 0) {
        shm_unlink(name);
    }
    return fd;
}

static size_t room_bytes(int fd)
{
    struct statvfs status;
    /* A tmpfs without a limit reports no blocks at all. */
    bool limited = fstatvfs(fd, &status) == 0 && status.f_blocks > 0;
    struct rlimit file_size = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &file_size);
    return MIN(limited ? status.f_bavail * status.f_frsize : SIZE_MAX, file_size.rlim_cur);
}

/* The rings shrink until they fit. The room may be gone by the time it is claimed, so a refusal
 * shrinks them further. */
static int reserve(struct segment *segment, int fd, size_t room)
{
    /* Leave some room to other programs, and to a second cluster. */
    size_t budget = MIN(room / 2, (size_t)PREFERRED_SEGMENT_BYTES);
    for (size_t *capacity = &segment->ring_capacity;;) {
        size_t bytes = segment_bytes(segment, *capacity);
        bool fits = *capacity == 0 || bytes <= (*capacity > SPSC_CAPACITY_MIN ? budget : room);
        int failure = fits ? posix_fallocate(fd, 0, (off_t)bytes) : ENOSPC;
        if (failure == EINTR) {
            continue;
        }
        if (failure == 0 || *capacity == 0) {
            return failure;
        }
        *capacity = *capacity > SPSC_CAPACITY_MIN ? *capacity / 2 : 0;
    }
}

/* Spare places take at most a tenth of the room, and never cost the others their rings. */
static void add_spares(struct segment *segment, node_id spare_count, size_t room)
{
    node_id count = segment->node_count;
    size_t place_bytes =
        sizeof(struct board_node) + sizeof(struct board_sent) + report_stride(segment);
    segment->node_count = (node_id)(count + MIN((size_t)spare_count, room / 10 / place_bytes));
    segment->ringed_count = (node_id)MIN(count + SPARE_RINGED_NODES, segment->node_count);
    if (segment_bytes(segment, SPSC_CAPACITY_MIN) > room) {
        segment->ringed_count = count;
    }
}

/* Without them, long messages go through the rings in pieces. */
static void add_outboxes(struct segment *segment)
{
    size_t bytes = MIN(OUTBOX_BYTES_MAX, ALL_OUTBOXES_BYTES_MAX / (size_t)segment->ringed_count);
    bytes -= bytes % (size_t)getpagesize();
    void *memory = mmap(NULL, bytes * segment->ringed_count, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory != MAP_FAILED) {
        segment->outboxes = memory;
        segment->outbox_bytes = bytes;
    }
}

bool segment_create(struct segment *segment, struct segment_wish wish, struct error *error)
{
    node_id node_count = wish.node_count;
    *segment = (struct segment){.node_count = node_count, .report_bytes = wish.report_bytes};
    int fd = open_nameless();
    if (fd < 0) {
        return error_set(error,
                         "cannot create shared memory: %s; /dev/shm must be a writable tmpfs",
                         strerror(errno));
    }
    add_spares(segment, wish.spare_count, room_bytes(fd));
    segment->ring_capacity = wish.with_rings ? RING_CAPACITY_MAX : 0;
    /* `ulimit -f` applies here too, and is a refusal like any other. */
    struct sigaction before;
    sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = SIG_IGN}, &before);
    int failure = reserve(segment, fd, room_bytes(fd));
    sigaction(SIGXFSZ, &before, NULL);
    size_t bytes = segment_bytes(segment, segment->ring_capacity);
    if (failure == 0) {
        void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        failure = memory == MAP_FAILED ? errno : 0;
        segment->memory = memory == MAP_FAILED ? NULL : memory;
    }
    close(fd);
    if (failure == 0 && segment->ring_capacity > 0) {
        add_outboxes(segment);
    }
    if (failure == EFBIG) {
        return error_set(error,
                         "the limit on the size of a file is below the %zu KiB of shared memory "
                         "that %u nodes need; raise it, as with `ulimit -f unlimited`",
                         howmany(bytes, 1024), node_count);
    }
    return failure == 0 ||
           error_set(error,
                     "cannot reserve %zu KiB in /dev/shm for %u nodes: %s; free some room there or "
                     "enlarge it (in Docker, --shm-size)",
                     howmany(bytes, 1024), node_count, strerror(failure));
}

void segment_destroy(struct segment *segment)
{
    if (segment->memory != NULL) {
        munmap(segment->memory, segment_bytes(segment, segment->ring_capacity));
        munmap(segment->outboxes, segment->outbox_bytes * segment->ringed_count);
        segment->memory = NULL;
    }
}
