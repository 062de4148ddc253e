/* leaseq: a durable message engine that a program links. The manual is docs/c.md.
 *
 * - A call returns LEASEQ_OK or an error, whose text leaseq_error() then has. It writes its results only on
 *   success, and a result that is not wanted may be NULL, unless it is a new handle or a count of what was received.
 * - A handle is not an address. One that is NULL, closed, freed or of another type gets an error.
 * - Any thread may use an engine, a queue or a stream. A buffer, a follower and a transaction take one call at a time.
 * - A struct that begins with `size` may grow. Start it with LEASEQ_INIT, and set what you need: zero is the default
 *   of each field, and a NULL pointer to options that of them all.
 * - Names and keys are UTF-8 that ends in NUL. Nothing that is passed in is kept after the call.
 */

#ifndef LEASEQ_H
#define LEASEQ_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#define LEASEQ_INIT(type) ([] { type it{}; it.size = sizeof it; return it; }())
#else
#define LEASEQ_INIT(type) ((type){.size = sizeof(type)})
#endif

/* As a wait, for ever. As max_attempts, no limit. */
#define LEASEQ_UNLIMITED UINT64_MAX

/* ---- Errors. Their numbers never change, and more may be added. ---- */

typedef int32_t leaseq_status;
enum {
    LEASEQ_OK = 0,
    LEASEQ_INVALID = 1,          /* a name, setting, pointer or handle is not allowed */
    LEASEQ_TOO_LARGE = 2,        /* a size, count or duration is past its limit */
    LEASEQ_NO_QUEUE = 3,
    LEASEQ_NO_STREAM = 4,
    LEASEQ_TRIMMED = 5,          /* retention has removed the events that were asked for */
    LEASEQ_STALE_POSITION = 6,
    LEASEQ_FULL = 7,             /* the queue, the directory or the disk; try again later */
    LEASEQ_STALE_RECEIPT = 8,    /* the lease is no longer held, and nothing has changed */
    LEASEQ_ALREADY_CLAIMED = 9,
    LEASEQ_UNSUPPORTED = 10,
    LEASEQ_LOCKED = 11,          /* an engine that does not share has the directory */
    LEASEQ_DAMAGED = 12,
    LEASEQ_NEWER_FORMAT = 13,
    LEASEQ_IO = 14,
    LEASEQ_UNAVAILABLE = 15,     /* no owner or server answers; try again later */
    LEASEQ_CLOSED = 16,          /* the handle has been closed or freed */
    LEASEQ_DENIED = 17,
    LEASEQ_OUTCOME_UNKNOWN = 18, /* the change may have been made: a repeat could make it twice */
    LEASEQ_ABORTED = 19,         /* a fill function has failed, and nothing was stored */
    LEASEQ_INTERNAL = 20         /* a fault in leaseq, after which the outcome is unknown */
};

/* What this thread's last failed call has to say. It lasts until the next one fails. Never NULL. */
const char *leaseq_error(void);
/* Such as "LEASEQ_FULL". Never NULL. */
const char *leaseq_status_name(leaseq_status status);
const char *leaseq_version(void);

/* ---- Handles and values ---- */

typedef struct leaseq_engine leaseq_engine;
typedef struct leaseq_queue leaseq_queue;
typedef struct leaseq_stream leaseq_stream;
typedef struct leaseq_follower leaseq_follower;
typedef struct leaseq_transaction leaseq_transaction;
/* Keeps what a call has received in place, until the buffer's next such call or its end. */
typedef struct leaseq_buffer leaseq_buffer;
/* The buffer that each thread has without asking, and the quickest. It ends with its thread, and a free only empties it. */
#define LEASEQ_THREAD_BUFFER ((leaseq_buffer *)1)

typedef struct { const void *data; size_t length; } leaseq_bytes;
typedef struct { leaseq_bytes name, value; } leaseq_header;
/* These three may be copied and stored, and are good in every process that has the store open. */
typedef struct { uint64_t words[2]; } leaseq_id;
typedef struct { leaseq_id id; uint64_t token[2]; } leaseq_receipt;
typedef struct { uint64_t seq, origin; } leaseq_position;

/* Writes `length` zeroed bytes where they will stay, and returns 0, or else nothing is stored. It must be short, make no
 * call to leaseq, and neither throw nor jump. */
typedef int (*leaseq_fill)(void *context, void *payload, size_t length);

leaseq_status leaseq_buffer_new(leaseq_buffer **buffer);
leaseq_status leaseq_buffer_free(leaseq_buffer *buffer);

/* Writes the id as the command line shows it. 64 bytes always have room. */
leaseq_status leaseq_id_text(leaseq_id id, char *text, size_t capacity);

/* ---- Engines ---- */

enum {
    /* A change survives a crash of the process, and power loss may take the last second. The default is the disk. */
    LEASEQ_DURABILITY_PROCESS = 1 << 0,
    /* No other process can attach, and a forked child cannot use it. */
    LEASEQ_EXCLUSIVE = 1 << 1,
    /* The engine has no threads, and the program calls leaseq_run_upkeep. */
    LEASEQ_MANUAL_UPKEEP = 1 << 2
};

typedef struct {
    size_t size;
    uint64_t flags;
    uint64_t max_disk_bytes;
    uint64_t segment_bytes;
    uint64_t max_payload_bytes;
    uint64_t preallocate_bytes;
    /* Runs first on each of the engine's threads, to pin it. `context` must last as long as the engine. */
    void (*on_thread_start)(void *context);
    void *context;
} leaseq_open_options;

/* Opens a directory, which is created if need be. The first process owns it, others attach, and one of those takes over
 * when the owner ends. In a forked child the handles attach anew. */
leaseq_status leaseq_open(const char *directory, const leaseq_open_options *options, leaseq_engine **engine);
/* Opens a server, such as "leaseq://user:password@host:7411". */
leaseq_status leaseq_open_url(const char *url, leaseq_engine **engine);
/* Ends the waits of other threads, and the handles of its queues and streams. The handle ends even if this fails. */
leaseq_status leaseq_close(leaseq_engine *engine);
/* Whether this process runs the engine. */
leaseq_status leaseq_is_owner(leaseq_engine *engine, int *is_owner);
/* Returns once all that has been confirmed would survive power loss. */
leaseq_status leaseq_sync(leaseq_engine *engine);

enum { LEASEQ_UPKEEP_NOTHING = 0, LEASEQ_UPKEEP_STEPS = 1, LEASEQ_UPKEEP_DISK_STEPS = 2 };

/* For LEASEQ_MANUAL_UPKEEP: call it every few milliseconds, and as often with `may_wait_for_disk` on a thread that can
 * afford to. `left` says what is still due. In an attached process nothing is. */
leaseq_status leaseq_run_upkeep(leaseq_engine *engine, uint64_t budget_us, int may_wait_for_disk, int *left);

/* ---- Queues ---- */

enum { LEASEQ_DISCARD_EXPIRED = 1 << 0, LEASEQ_DISCARD_OLDEST_WHEN_FULL = 1 << 1 };

typedef struct { uint64_t count, period_ms; } leaseq_rate;

typedef struct {
    size_t size;
    uint64_t flags;
    uint64_t max_attempts;  /* 8 */
    uint64_t visibility_ms; /* 30 s */
    uint64_t dedupe_window_ms;
    uint64_t ttl_ms;
    uint64_t max_messages;
    uint64_t max_bytes;
    uint64_t discard_dead_after_ms;
    uint64_t max_leased;
    uint64_t max_leased_per_tenant;
    leaseq_rate rate_limit;
    leaseq_rate rate_limit_per_tenant;
    const char *dead_letter_to;
    const char *description;
    const char *owner;
} leaseq_queue_options;

/* Creates a queue, or replaces its settings. The handle belongs to the engine, which has one for each name. */
leaseq_status leaseq_declare(leaseq_engine *engine, const char *name, const leaseq_queue_options *options,
                             leaseq_queue **queue);
/* The handle of a queue that has been declared. */
leaseq_status leaseq_find_queue(leaseq_engine *engine, const char *name, leaseq_queue **queue);

/* Take the place of the message that has this dedupe key. */
enum { LEASEQ_REPLACE = 1 << 0 };

typedef struct {
    size_t size;
    uint64_t flags;
    uint64_t priority; /* 0 to 255, highest first */
    uint64_t delay_ms;
    uint64_t deliver_at_ms; /* since 1970 */
    uint64_t max_delay_ms;
    uint64_t ttl_ms;
    const char *group;
    const char *tenant;
    const char *dedupe_key;
    const leaseq_header *headers;
    size_t header_count;
} leaseq_message_options;

typedef struct { leaseq_bytes payload; const leaseq_message_options *options; } leaseq_message;
/* For a duplicate, `id` is that of the message that has its key. */
typedef struct { leaseq_id id; int is_duplicate; } leaseq_enqueued;

leaseq_status leaseq_enqueue(leaseq_queue *queue, const void *payload, size_t length,
                             const leaseq_message_options *options, leaseq_enqueued *enqueued);
/* In the owner, `fill` writes straight into the log. */
leaseq_status leaseq_enqueue_with(leaseq_queue *queue, size_t length, leaseq_fill fill, void *context,
                                  leaseq_enqueued *enqueued);
/* Up to 10,000, all or none. `enqueued` has room for `count`. */
leaseq_status leaseq_enqueue_batch(leaseq_queue *queue, const leaseq_message *messages, size_t count,
                                   leaseq_enqueued *enqueued);

typedef struct {
    size_t size;
    uint64_t wait_ms; /* for the first message */
    uint64_t spin_us; /* of the wait, how long the owner polls before it sleeps */
    uint64_t visibility_ms;
    uint64_t max_bytes;
    const char *consumer;
} leaseq_receive_options;

/* `payload` is read-only. In the owner it lies in the log. A forked child must not read its parent's. */
typedef struct { leaseq_bytes payload; leaseq_receipt receipt; uint32_t attempt; } leaseq_lease;

/* Leases up to `capacity` messages. `*count` is 0 if none has come. */
leaseq_status leaseq_receive(leaseq_queue *queue, const leaseq_receive_options *options, leaseq_buffer *buffer,
                             leaseq_lease *leases, size_t capacity, size_t *count);

/* The texts do not end in NUL, and the `data` of one that is absent is NULL. */
typedef struct {
    size_t size;
    uint64_t stored_at_ms; /* since 1970 */
    uint64_t priority;
    leaseq_bytes group, tenant, dedupe_key;
    const leaseq_header *headers;
    size_t header_count;
} leaseq_details;

/* The rest of the lease or event at `index` of what the buffer holds. It lasts as long as that payload. */
leaseq_status leaseq_describe(leaseq_buffer *buffer, size_t index, leaseq_details *details);

/* Removes the message for good. This and the next four fail as LEASEQ_STALE_RECEIPT if the lease is lost. */
leaseq_status leaseq_ack(leaseq_queue *queue, const leaseq_receipt *receipt);
/* Reports a failed attempt, to be tried again after the delay. `error` may be NULL. */
leaseq_status leaseq_nack(leaseq_queue *queue, const leaseq_receipt *receipt, uint64_t delay_ms, const char *error);
leaseq_status leaseq_dead_letter(leaseq_queue *queue, const leaseq_receipt *receipt, const char *reason);
/* Gives the message back with its attempt unspent. */
leaseq_status leaseq_release(leaseq_queue *queue, const leaseq_receipt *receipt, uint64_t delay_ms);
leaseq_status leaseq_extend(leaseq_queue *queue, const leaseq_receipt *receipt, uint64_t visibility_ms);
/* `*acked` is how many of the leases were still held. */
leaseq_status leaseq_ack_batch(leaseq_queue *queue, const leaseq_lease *leases, size_t count, size_t *acked);

typedef struct {
    size_t size;
    uint64_t ready, delayed, leased, dead, bytes, oldest_ready_age_ms, is_paused;
} leaseq_stats;

leaseq_status leaseq_queue_stats(leaseq_queue *queue, leaseq_stats *stats);
/* Removes a message in any state. */
leaseq_status leaseq_cancel(leaseq_queue *queue, leaseq_id id, int *was_there);
leaseq_status leaseq_redrive_all(leaseq_queue *queue, uint64_t *count);
leaseq_status leaseq_purge(leaseq_queue *queue, uint64_t *count);

/* ---- Streams ---- */

/* Just before the oldest event that is kept. */
static const leaseq_position LEASEQ_OLDEST = {0, 1};

typedef struct {
    size_t size;
    uint64_t max_bytes;
    uint64_t max_age_ms;
    uint64_t dedupe_window_ms; /* 2 minutes */
} leaseq_stream_options;

typedef struct {
    size_t size;
    const char *dedupe_key;
    const leaseq_header *headers;
    size_t header_count;
} leaseq_event_options;

enum {
    LEASEQ_NOTHING = 0, /* the wait has ended */
    LEASEQ_EVENT = 1,
    LEASEQ_DELTA = 2,   /* a payload that was emitted, and not stored */
    LEASEQ_TIP = 3,     /* the follower has caught up */
    LEASEQ_RESET = 4    /* deltas were missed; no event is */
};

typedef struct { leaseq_bytes payload; leaseq_position position; int kind; } leaseq_event;

leaseq_status leaseq_declare_stream(leaseq_engine *engine, const char *name, const leaseq_stream_options *options,
                                    leaseq_stream **stream);
leaseq_status leaseq_find_stream(leaseq_engine *engine, const char *name, leaseq_stream **stream);

leaseq_status leaseq_append(leaseq_stream *stream, const void *payload, size_t length,
                            const leaseq_event_options *options, leaseq_position *position);
leaseq_status leaseq_append_with(leaseq_stream *stream, size_t length, leaseq_fill fill, void *context,
                                 leaseq_position *position);
/* Sends a delta to the live followers. */
leaseq_status leaseq_emit(leaseq_stream *stream, const void *payload, size_t length);
/* Reads up to `capacity` events after a position. `*count` is 0 only at the tip. */
leaseq_status leaseq_read(leaseq_stream *stream, leaseq_position after, leaseq_buffer *buffer, leaseq_event *events,
                          size_t capacity, size_t *count);
leaseq_status leaseq_tip(leaseq_stream *stream, leaseq_position *position);
/* Just before the first event of this time or later, in milliseconds since 1970. */
leaseq_status leaseq_position_at(leaseq_stream *stream, uint64_t time_ms, leaseq_position *position);
/* Stores where the follower of this name resumes. */
leaseq_status leaseq_commit_position(leaseq_stream *stream, const char *name, leaseq_position position);
/* What was last committed under this name, or else LEASEQ_OLDEST. */
leaseq_status leaseq_committed_position(leaseq_stream *stream, const char *name, leaseq_position *position);

leaseq_status leaseq_follow(leaseq_stream *stream, leaseq_position after, leaseq_follower **follower);
leaseq_status leaseq_next(leaseq_follower *follower, uint64_t wait_ms, leaseq_buffer *buffer, leaseq_event *event);
leaseq_status leaseq_follower_free(leaseq_follower *follower);

/* ---- Transactions. Nothing happens before the commit, and after a failed step the commit fails too. ---- */

leaseq_status leaseq_begin(leaseq_engine *engine, leaseq_transaction **transaction);
leaseq_status leaseq_transaction_ack(leaseq_transaction *transaction, leaseq_queue *queue,
                                     const leaseq_receipt *receipt);
leaseq_status leaseq_transaction_enqueue(leaseq_transaction *transaction, leaseq_queue *queue, const void *payload,
                                         size_t length, const leaseq_message_options *options);
leaseq_status leaseq_transaction_append(leaseq_transaction *transaction, leaseq_stream *stream, const void *payload,
                                        size_t length, const leaseq_event_options *options);
/* The position must lie past the stored one. */
leaseq_status leaseq_transaction_commit_position(leaseq_transaction *transaction, leaseq_stream *stream,
                                                 const char *name, leaseq_position position);
/* An inbox claim, which can be made once. A second fails the commit as LEASEQ_ALREADY_CLAIMED. */
leaseq_status leaseq_transaction_claim(leaseq_transaction *transaction, const char *consumer, const char *source,
                                       const char *id);
/* Applies all or nothing. This and leaseq_rollback end the handle, whatever they return. */
leaseq_status leaseq_commit(leaseq_transaction *transaction);
leaseq_status leaseq_rollback(leaseq_transaction *transaction);

#ifdef __cplusplus
}
#endif

#endif
