#include "bench/ring/plan.h"

#include "control/command/words.h"

#include <inttypes.h>
#include <strings.h>

enum {
    SEED_COUNT_MAX = 100000
};

/* Lists and ranges have no parser here: `plan_read` checks them as it reads them. */
const struct option_spec plan_options[PLAN_OPTION_COUNT] = {
    [PLAN_NODES] = {"-n", "--nodes", .operand = "N", .parse = option_parse_number, .min = 1,
                    .max = PLAN_NODES_MAX, .fallback = "16",
                    .help = "how many nodes, from 1 to 10000"},
    [PLAN_PLACEMENT] = {"--placement", .operand = "LIST", .fallback = "random,balanced,modulo",
                        .help = "the placements to compare"},
    [PLAN_VNODES] = {"--vnodes", .operand = "LIST", .fallback = "16,64,256",
                     .help = "virtual nodes for each unit of weight"},
    [PLAN_SEEDS] = {"--seeds", "--seed", .operand = "A-B", .fallback = "1-10",
                    .help = "one ring for each of these seeds"},
    [PLAN_CHANGE] = {"--change", .operand = "CHANGE", .fallback = "add:1",
                     .help = "add:K or remove:K nodes at once, or walk:N"},
    [PLAN_WEIGHTS] = {"--weights", .operand = "1,1,2",
                      .help = "one for each node, repeated if -n is larger; all 1 if omitted"},
    [PLAN_WEIGHT] = {"--weight", .operand = "W", .fallback = "1",
                     .help = "the weight of each node that joins"},
    [PLAN_KEYS_FILE] = {"--keys-file", .operand = "FILE", .parse = option_parse_path,
                        .help = "your keys: one a line, or CSV with key, bytes and rate"},
    [PLAN_KEYS_FORMAT] = {"--keys-format", .operand = "lines|csv", .parse = option_parse_choice,
                          .help = "if the file's name and header do not tell"},
    [PLAN_DECIMAL] = {"--decimal", .operand = "point|comma", .parse = option_parse_choice,
                      .help = "if the file's numbers do not tell"},
};

static bool refuse(const struct bench_call *call, enum plan_option option, const char *form,
                   struct error *error)
{
    return error_set(error, "%s takes %s, not %s", plan_options[option].name, form,
                     word_quote(call->own[option].text).text);
}

static bool is_word(struct slice word, const char *name)
{
    return word.size == strlen(name) && strncasecmp(name, (const char *)word.data, word.size) == 0;
}

static bool read_placements(const char *text, struct plan *plan)
{
    bool chosen[RING_PLACEMENT_COUNT] = {0};
    struct slice rest = slice_of_text(text);
    for (bool more = true; more;) {
        struct slice word;
        more = word_split(&rest, ',', &word);
        enum ring_placement placement = 0;
        while (placement < RING_PLACEMENT_COUNT && !is_word(word, ring_placement_name(placement))) {
            placement++;
        }
        if (placement == RING_PLACEMENT_COUNT) {
            return false;
        }
        if (!chosen[placement]) {
            chosen[placement] = true;
            plan->placements[plan->placement_count++] = placement;
        }
    }
    return true;
}

static bool read_vnode_counts(const char *text, struct plan *plan)
{
    struct slice rest = slice_of_text(text);
    for (bool more = true; more;) {
        struct slice word;
        uint64_t count = 0;
        more = word_split(&rest, ',', &word);
        if (!word_to_number(word, RING_POINTS_MAX, &count) || count == 0 ||
            plan->vnode_count_count == PLAN_VNODE_COUNTS_MAX) {
            return false;
        }
        size_t place = 0;
        while (place < plan->vnode_count_count && plan->vnode_counts[place] < count) {
            place++;
        }
        if (plan->vnode_counts[place] != count) {
            memmove(&plan->vnode_counts[place + 1], &plan->vnode_counts[place],
                    (plan->vnode_count_count++ - place) * sizeof *plan->vnode_counts);
            plan->vnode_counts[place] = (unsigned)count;
        }
    }
    return true;
}

static bool read_seeds(const char *text, struct plan *plan)
{
    struct slice rest = slice_of_text(text);
    struct slice first;
    bool is_range = word_split(&rest, '-', &first);
    uint64_t last = 0;
    if (!word_to_number(first, UINT64_MAX, &plan->first_seed) ||
        !word_to_number(is_range ? rest : first, UINT64_MAX, &last)) {
        return false;
    }
    plan->seed_count = last - plan->first_seed + 1;
    return last >= plan->first_seed && last - plan->first_seed < SEED_COUNT_MAX;
}

static bool read_change(const struct bench_call *call, struct plan *plan, struct error *error)
{
    struct slice rest = slice_of_text(call->own[PLAN_CHANGE].text);
    struct slice verb;
    uint64_t count = 0;
    word_split(&rest, ':', &verb);
    plan->is_walk = is_word(verb, "walk");
    bool adds = is_word(verb, "add");
    if (!(plan->is_walk || adds || is_word(verb, "remove")) ||
        !word_to_number(rest, PLAN_NODES_MAX, &count) || count == 0) {
        return refuse(call, PLAN_CHANGE, "add:K, remove:K or walk:N, with a number from 1 to 10000",
                      error);
    }
    if (plan->is_walk) {
        plan->target_count = (unsigned)count;
        return count != plan->node_count ||
               error_set(error, "--change walk:%u goes nowhere from %u nodes; name another size",
                         plan->node_count, plan->node_count);
    }
    plan->target_count = (unsigned)(adds ? plan->node_count + count : plan->node_count - count);
    return adds || count < plan->node_count ||
           error_set(error,
                     "--change remove:%" PRIu64
                     " leaves none of the %u nodes; remove fewer, or raise -n",
                     count, plan->node_count);
}

static bool read_weights(const struct bench_call *call, struct plan *plan, struct error *error)
{
    uint32_t listed[NODE_ID_MAX];
    if (options_read_weights(call->own[PLAN_WEIGHT].text, listed) != 1) {
        return refuse(call, PLAN_WEIGHT, "one number from 0.001 to 1000", error);
    }
    uint32_t joiner = listed[0];
    bool is_weighed = call->own[PLAN_WEIGHTS].given;
    unsigned count = options_read_weights(is_weighed ? call->own[PLAN_WEIGHTS].text : "1", listed);
    if (count == 0) {
        return refuse(call, PLAN_WEIGHTS, "up to 1023 numbers from 0.001 to 1000, as 1,1,2.5",
                      error);
    }
    const struct option_value *nodes = &call->own[PLAN_NODES];
    plan->node_count = is_weighed && !nodes->given ? count : (unsigned)nodes->number;
    for (size_t i = 0; i < COUNT_OF(plan->weights); i++) {
        plan->weights[i] = i < plan->node_count ? listed[i % count] : joiner;
    }
    return count <= plan->node_count ||
           error_set(error, "--weights lists %u, but there are %u nodes; list fewer, or give -n %u",
                     count, plan->node_count, count);
}

static bool check_size(const struct plan *plan, struct error *error)
{
    uint64_t points = ring_point_count(&(struct ring_options){
        .node_count = MAX(plan->node_count, plan->target_count),
        .vnodes = plan->vnode_counts[plan->vnode_count_count - 1],
        .weights = plan->weights,
    });
    return points <= LAYOUT_POINTS_MAX ||
           error_set(error,
                     "the largest ring would have %" PRIu64 " virtual nodes, and the limit is %d; "
                     "lower --vnodes, -n or the weights",
                     points, LAYOUT_POINTS_MAX);
}

static bool read_keys_options(const struct option_value *own, struct plan *plan,
                              struct error *error)
{
    plan->keys_file = (struct keys_file){.path = own[PLAN_KEYS_FILE].text, .format = KEYS_DETECT};
    if (own[PLAN_KEYS_FORMAT].given) {
        plan->keys_file.format = (enum keys_format)own[PLAN_KEYS_FORMAT].number;
    }
    if (own[PLAN_DECIMAL].given) {
        plan->keys_file.decimal_mark = ".,"[own[PLAN_DECIMAL].number];
    }
    return own[PLAN_KEYS_FILE].given || !(own[PLAN_KEYS_FORMAT].given || own[PLAN_DECIMAL].given) ||
           error_set(error,
                     "--keys-format and --decimal describe a file; name it with --keys-file");
}

bool plan_read(const struct bench_call *call, struct plan *plan, struct error *error)
{
    const struct option_value *own = call->own;
    *plan = (struct plan){.replicas = (unsigned)call->shared->values[OPTION_REPLICAS].number};
    if (!read_placements(own[PLAN_PLACEMENT].text, plan)) {
        return refuse(call, PLAN_PLACEMENT, "any of " RING_PLACEMENT_NAMES ", joined by commas",
                      error);
    }
    if (!read_vnode_counts(own[PLAN_VNODES].text, plan)) {
        return refuse(call, PLAN_VNODES, "up to 32 numbers from 1 to 4194304, as 16,64,256", error);
    }
    if (!read_seeds(own[PLAN_SEEDS].text, plan)) {
        return refuse(call, PLAN_SEEDS, "a seed, or a rising range of up to 100000, as 1-10",
                      error);
    }
    return read_weights(call, plan, error) && read_change(call, plan, error) &&
           check_size(plan, error) && read_keys_options(own, plan, error);
}

unsigned plan_step_count(const struct plan *plan)
{
    return plan->is_walk ? 2 * (unsigned)abs((int)plan->target_count - (int)plan->node_count) : 1;
}

unsigned plan_size_after(const struct plan *plan, unsigned steps)
{
    if (!plan->is_walk) {
        return steps == 0 ? plan->node_count : plan->target_count;
    }
    unsigned distance = MIN(steps, plan_step_count(plan) - steps);
    return plan->target_count > plan->node_count ? plan->node_count + distance
                                                 : plan->node_count - distance;
}
