/*
 * Which of a record's versions a reader sees at a given time, and what may go because none will.
 *
 * A reader sees the versions that are neither expired nor superseded. A SET replaces all earlier
 * writes, so one that reaches the deadline it came with also hides those stamped lower. EXPIRE
 * changes only the versions that it read, so its deadline hides no other.
 *
 * A SET that is stamped again hides the versions that it thereby passes. It cannot replace them:
 * someone may have read and replaced its first copy, and they may be what replaced that in turn.
 * The second copy then dies wherever it meets that news, and they show again.
 */
#pragma once

#include "node/dynamo/record/record.h"

/* The later of two versions in the order that GET picks by. */
bool version_is_later(const struct version *a, const struct version *b);

/* The version that GET returns, or null. */
const struct version *record_top(const struct record *record, int64_t wall_ms);

/* The stamp of the latest SET that hides the lower versions, or 0. */
uint64_t record_hidden_through(const struct record *record, int64_t wall_ms);

/* True if a reader sees nothing only because its clock says that a plain version has expired. */
bool record_rests_on_clock(const struct record *record, int64_t wall_ms);

/* Makes a blank record the change that replaces all that a reader of `record` sees, or could. */
void record_put_seen(struct record *covered, const struct record *record, int64_t wall_ms);

/* True if a version lives below a SET. They may have met at another replica. */
bool record_has_unmet_versions(const struct record *record);

/* Leaves only the versions that a reader sees. */
void record_drop_unseen(struct record *record, int64_t wall_ms);

/* Frees the values of those that can never show again. True if there were any. */
bool record_free_values(struct record *record, int64_t wall_ms);
bool record_has_freed_values(const struct record *record);

/* The earliest deadline of a value that it holds, or INT64_MAX. */
int64_t record_next_expiry_ms(const struct record *record);

/* Gives a new deadline, as of the record's latest stamp, to the versions that a reader sees and to
 * those that may show again. */
void record_set_expiry(struct record *record, int64_t wall_ms, int64_t expires_ms);
/* False, and the record is spoilt, if a SET lives only by the deadline that a proposal gave it. */
bool record_set_expiry_without_proposal(struct record *record, int64_t wall_ms, int64_t expires_ms);

/* True if it holds what is only needed while older copies may exist. */
bool record_is_untidy(const struct record *record);
/* Safe only once no older copy exists anywhere. */
void record_tidy(struct record *record);
