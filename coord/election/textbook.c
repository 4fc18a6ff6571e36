/*
 * Leading as textbooks print it: whoever wins says so and is believed, with no majority and no
 * lease. The epoch is a plain counter that nothing rests on.
 */
#include "coord/election/state.h"

/* No lease ends it. */
#define TERM_NS (8760 * HOUR)

static void set_view(struct election *election, node_id leader, uint64_t epoch)
{
    election_set_view(election, &(struct view){leader, epoch, election->view.number + 1,
                                               *membership_reachable(election->membership)});
}

void textbook_tell(struct election *election, node_id to)
{
    codec_put_varint(env_begin_message(election->env, ELECTION_COORDINATOR), election->view.epoch);
    env_send(election->env, to);
}

static void inaugurate(void *context)
{
    struct election *election = context;
    election_emit_office(election, env_now_ns(election->env) + TERM_NS);
    election->observer.recorded(election->observer.context);
}

void textbook_lead(struct election *election)
{
    struct textbook *textbook = &election->textbook;
    node_id self = election->env->self;
    node_id last = election->view.leader;
    bool was_leading = textbook->is_leading;
    if (election_leader(election) == self) {
        election_emit_office(election, env_now_ns(election->env));
    }
    textbook->is_leading = true;
    set_view(election, self, MAX(election->view.epoch + 1, election->contest.challenged));
    if (election->algorithm->announce != NULL) {
        election->algorithm->announce(election);
    } else {
        NODE_SET_FOREACH (id, &election->view.members) {
            if (id != self) {
                textbook_tell(election, id);
            }
        }
    }
    if (!was_leading) {
        election->observer.role_changed(election->observer.context);
    }
    /* A lower node may still be leading, until the announcement reaches it. */
    bool may_have_rival =
        last == NODE_NONE ? !textbook->is_first : node_set_has(&election->view.members, last);
    if (!was_leading && may_have_rival) {
        env_start_timer(election->env, &textbook->inauguration,
                        membership_timeout_ns(election->membership, last));
    } else if (!timer_is_running(&textbook->inauguration)) {
        inaugurate(election);
    }
}

void textbook_step_down(struct election *election, const char *reason)
{
    struct textbook *textbook = &election->textbook;
    if (!textbook->is_leading) {
        return;
    }
    if (!timer_is_running(&textbook->inauguration)) {
        election_emit_office(election, env_now_ns(election->env));
    }
    env_log(election->env, EVENT_DECISION, "steps down: %s", reason);
    env_stop_timer(election->env, &textbook->inauguration);
    textbook->is_leading = false;
    election->observer.role_changed(election->observer.context);
}

void textbook_follow(struct election *election, node_id leader, uint64_t epoch)
{
    node_id rightful =
        election_leader(election) != NODE_NONE ? election->view.leader : election->env->self;
    bool may_lead = node_set_has(&election->electorate.sitting.voters, rightful);
    if (leader < rightful && may_lead) {
        return;
    }
    textbook_step_down(election, "a higher node leads");
    /* A restarted leader counts from 1 again. */
    if (epoch < election->view.epoch) {
        election->contest.challenged = 0;
    }
    set_view(election, leader, epoch);
    /* A node that has just started is heard before it is known to be in reach. */
    if (!node_set_has(&election->view.members, leader)) {
        election->contest.had_higher_nodes = false;
        contest_give_way(election, membership_timeout_ns(election->membership, leader));
    }
}

void textbook_on_coordinator(struct election *election, node_id from, struct reader *in)
{
    uint64_t epoch = codec_get_bounded(in, INT64_MAX);
    if (codec_finished(in)) {
        textbook_follow(election, from, epoch);
    }
}

void textbook_peer_changed(struct election *election, node_id peer)
{
    /* One that is joining or leaving cannot find out by holding an election. */
    bool needs_telling =
        (!node_set_has(&election->view.members, peer) && peer < election->env->self) ||
        !node_set_has(&election->electorate.sitting.voters, peer);
    if (election->textbook.is_leading && needs_telling &&
        node_set_has(membership_reachable(election->membership), peer)) {
        textbook_tell(election, peer);
    }
    set_view(election, election->view.leader, election->view.epoch);
}

void textbook_init(struct election *election, bool cold_start)
{
    election->textbook.inauguration = timer_make(inaugurate, election);
    election->textbook.is_first = cold_start;
    if (election->is_textbook) {
        election->view.members = *membership_reachable(election->membership);
    }
}
