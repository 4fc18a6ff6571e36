#include "node/store/cell.h"

#include "base/log/format.h"

enum {
    STEM_ID_BITS = 7,
    STEM_ID_MAX = (1 << STEM_ID_BITS) - 1,
    DIGITS_MAX = 18,
    /* Up to this size, hashing an entry again costs less than the memory for its digest. */
    REHASHED_BYTES_MAX = 240,
};

/* `bytes` has two varints: the key's number or, with no stem, its size; and the value's size. Then
 * come the key if it has no stem, the digest if the entry is large, and the value. */
struct cell {
    uint8_t stem_id : STEM_ID_BITS; /* from 1, or 0 */
    uint8_t file : 1;
    uint8_t bytes[];
};

struct stem {
    struct table_entry entry;
    uint64_t cell_count;
    unsigned id;
    struct cell_key key;
};

struct layout {
    uint64_t number;
    struct slice key; /* empty if it has a stem */
    const uint8_t *digest;
    struct slice value;
};

static uint64_t get_varint(const uint8_t **at)
{
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
        value |= (uint64_t)(**at & 0x7f) << shift;
        if (*(*at)++ < 0x80) {
            return value;
        }
    }
}

static size_t digest_bytes(size_t key_size, size_t value_size)
{
    return key_size + value_size > REHASHED_BYTES_MAX ? sizeof(uint64_t) : 0;
}

__attribute__((always_inline)) static inline struct layout layout_of(const struct cell *cell)
{
    const uint8_t *at = cell->bytes;
    uint64_t number = get_varint(&at);
    size_t value_size = get_varint(&at);
    size_t key_size = cell->stem_id == 0 ? number : 0;
    return (struct layout){
        number, slice_of(at, key_size), at + key_size,
        slice_of(at + key_size + digest_bytes(key_size, value_size), value_size)};
}

struct slice cell_key(const struct cells *cells, const struct cell *cell, struct cell_key *room)
{
    struct layout layout = layout_of(cell);
    if (cell->stem_id == 0) {
        return layout.key;
    }
    const struct stem *stem = cells->stems_by_id.items[cell->stem_id - 1];
    *room = stem->key;
    for (size_t at = stem->entry.key.size; layout.number > 0; layout.number /= 10) {
        room->bytes[--at] = (uint8_t)('0' + layout.number % 10);
    }
    return slice_of(room->bytes, stem->entry.key.size);
}

bool cell_has_key(const struct cells *cells, const struct cell *cell, struct slice key)
{
    struct layout layout = layout_of(cell);
    if (cell->stem_id == 0) {
        return slice_equal(layout.key, key);
    }
    struct slice stem = cells->stems_by_id.items[cell->stem_id - 1]->entry.key;
    if (key.size != stem.size) {
        return false;
    }
    for (; layout.number > 0; layout.number /= 10) {
        if (key.data[--key.size] != '0' + layout.number % 10) {
            return false;
        }
    }
    return memcmp(key.data, stem.data, key.size) == 0;
}

struct slice cell_value(const struct cell *cell)
{
    return layout_of(cell).value;
}

struct store_entry cell_entry(const struct cell *cell, struct store_key key)
{
    struct layout layout = layout_of(cell);
    struct store_entry entry = {key, layout.value, 0};
    if (layout.digest != layout.value.data) {
        memcpy(&entry.digest, layout.digest, sizeof entry.digest);
    } else {
        entry.digest = log_entry_digest(key.bytes, layout.value);
    }
    return entry;
}

bool cell_file(const struct cell *cell)
{
    return cell->file;
}

void cell_set_file(struct cell *cell, bool file)
{
    cell->file = file;
}

static struct stem *add_stem(struct cells *cells, size_t size)
{
    struct stem *stem = memory_allocate(sizeof *stem);
    *stem = (struct stem){.id = 1, .key = cells->last_unknown};
    if (cells->stems.count == cells->stems_by_id.count) {
        ARRAY_PUSH(&cells->stems_by_id, NULL);
    }
    while (cells->stems_by_id.items[stem->id - 1] != NULL) {
        stem->id++;
    }
    cells->stems_by_id.items[stem->id - 1] = stem;
    table_add(&cells->stems, &stem->entry, slice_of(stem->key.bytes, size));
    return stem;
}

/* Null if the key is to be kept whole. */
static struct stem *find_stem(struct cells *cells, struct slice key, uint64_t *number)
{
    if (key.size > CELL_STEM_BYTES_MAX) {
        return NULL;
    }
    size_t first_digit = key.size;
    while (first_digit > 0 && key.size - first_digit < DIGITS_MAX &&
           key.data[first_digit - 1] >= '0' && key.data[first_digit - 1] <= '9') {
        first_digit--;
    }
    if (first_digit == key.size) {
        return NULL;
    }
    struct cell_key zeroed = {0};
    memcpy(zeroed.bytes, key.data, first_digit);
    *number = 0;
    for (size_t at = first_digit; at < key.size; at++) {
        *number = *number * 10 + (uint64_t)(key.data[at] - '0');
        zeroed.bytes[at] = '0';
    }
    struct table_entry *known = table_find(&cells->stems, slice_of(zeroed.bytes, key.size));
    if (known != NULL) {
        return CONTAINER_OF(known, struct stem, entry);
    }
    bool is_repeated = memcmp(&zeroed, &cells->last_unknown, sizeof zeroed) == 0;
    cells->last_unknown = zeroed;
    return is_repeated && cells->stems.count < STEM_ID_MAX ? add_stem(cells, key.size) : NULL;
}

static struct cell *create(struct cells *cells, struct slice key, size_t value_size)
{
    uint64_t number = 0;
    struct stem *stem = find_stem(cells, key, &number);
    if (stem != NULL) {
        stem->cell_count++;
        key.size = 0;
    }
    uint8_t varints[2 * CODEC_VARINT_BYTES_MAX];
    struct buffer head = {varints, 0, sizeof varints};
    codec_put_varint(&head, stem != NULL ? number : key.size);
    codec_put_varint(&head, value_size);
    struct cell *cell =
        slab_allocate(&cells->slabs, sizeof *cell + head.size + key.size +
                                         digest_bytes(key.size, value_size) + value_size);
    cell->stem_id = (stem != NULL ? stem->id : 0) & STEM_ID_MAX;
    slice_copy_to(cell->bytes, buffer_slice(&head));
    slice_copy_to(cell->bytes + head.size, key);
    return cell;
}

struct cell *cell_replace(struct cells *cells, struct cell *old, const struct store_entry *entry)
{
    struct layout layout = old != NULL ? layout_of(old) : (struct layout){0};
    bool fits = old != NULL && layout.value.size == entry->value.size;
    struct cell *cell = fits ? old : create(cells, entry->key.bytes, entry->value.size);
    layout = fits ? layout : layout_of(cell);
    memcpy((void *)layout.digest, &entry->digest, digest_bytes(layout.key.size, layout.value.size));
    memmove((void *)layout.value.data, entry->value.data, entry->value.size);
    if (old != NULL && !fits) {
        cell_destroy(cells, old);
    }
    return cell;
}

void cell_destroy(struct cells *cells, struct cell *cell)
{
    struct stem *stem = cell->stem_id != 0 ? cells->stems_by_id.items[cell->stem_id - 1] : NULL;
    if (stem != NULL && --stem->cell_count == 0) {
        cells->stems_by_id.items[stem->id - 1] = NULL;
        table_remove(&cells->stems, &stem->entry);
        free(stem);
    }
    struct slice value = cell_value(cell);
    slab_release(&cells->slabs, cell, (size_t)(value.data + value.size - (uint8_t *)cell));
}

void cells_free(struct cells *cells)
{
    REQUIRE(cells->stems.count == 0);
    table_free(&cells->stems);
    ARRAY_FREE(&cells->stems_by_id);
    slabs_free(&cells->slabs);
}
