/* Wrong use gets an error. */

#include "check.h"

void test_wrong_arguments(leaseq_engine *engine) {
    leaseq_queue *jobs = declare(engine, "misuse"), *queue;
    leaseq_engine *other;
    leaseq_lease lease;
    size_t count;
    OK(leaseq_enqueue(jobs, "a", 1, NULL, NULL));

    FAILS(LEASEQ_INVALID, leaseq_open(NULL, NULL, &other));
    FAILS(LEASEQ_INVALID, leaseq_open("", NULL, &other));
    FAILS(LEASEQ_INVALID, leaseq_open("never", NULL, NULL));
    FAILS(LEASEQ_INVALID, leaseq_open_url("gopher://", &other));
    FAILS(LEASEQ_INVALID, leaseq_declare(NULL, "jobs", NULL, &queue));
    FAILS(LEASEQ_INVALID, leaseq_declare(engine, NULL, NULL, &queue));
    FAILS(LEASEQ_INVALID, leaseq_declare(engine, "\xff", NULL, &queue));
    FAILS(LEASEQ_INVALID, leaseq_enqueue(jobs, NULL, 1, NULL, NULL));
    ASSERT(!strcmp(leaseq_error(), "the payload is NULL"));
    FAILS(LEASEQ_TOO_LARGE, leaseq_enqueue(jobs, "a", UINT32_MAX, NULL, NULL));
    FAILS(LEASEQ_INVALID, leaseq_enqueue_with(jobs, 1, NULL, NULL, NULL));
    FAILS(LEASEQ_TOO_LARGE, leaseq_enqueue_with(jobs, SIZE_MAX, NULL, NULL, NULL));
    FAILS(LEASEQ_TOO_LARGE, leaseq_enqueue_batch(jobs, NULL, SIZE_MAX, NULL));
    FAILS(LEASEQ_INVALID, leaseq_receive(jobs, NULL, NULL, &lease, 1, &count));
    FAILS(LEASEQ_INVALID, leaseq_receive(jobs, NULL, buffer, NULL, 1, &count));
    FAILS(LEASEQ_INVALID, leaseq_receive(jobs, NULL, buffer, &lease, 1, NULL));
    FAILS(LEASEQ_INVALID, leaseq_ack(jobs, NULL));
    FAILS(LEASEQ_INVALID, leaseq_queue_stats(jobs, NULL));
    FAILS(LEASEQ_TOO_LARGE, leaseq_id_text((leaseq_id){{1, 1}}, (char[2]){0}, 2));
    leaseq_details details = LEASEQ_INIT(leaseq_details);
    FAILS(LEASEQ_INVALID, leaseq_describe(buffer, 99, &details));
    memset(&lease, 0xff, sizeof lease);
    FAILS(LEASEQ_STALE_RECEIPT, leaseq_ack(jobs, &lease.receipt));

    FAILS(LEASEQ_INVALID, leaseq_enqueue((leaseq_queue *)engine, "a", 1, NULL, NULL));
    FAILS(LEASEQ_INVALID, leaseq_enqueue((leaseq_queue *)&lease, "a", 1, NULL, NULL));
    FAILS(LEASEQ_INVALID, leaseq_close((leaseq_engine *)jobs));
    FAILS(LEASEQ_INVALID, leaseq_append((leaseq_stream *)jobs, "a", 1, NULL, NULL));

    leaseq_message_options options = {0};
    FAILS(LEASEQ_INVALID, leaseq_enqueue(jobs, "a", 1, &options, NULL));
    options.size = sizeof options, options.priority = 256;
    FAILS(LEASEQ_TOO_LARGE, leaseq_enqueue(jobs, "a", 1, &options, NULL));
    options.priority = 0, options.deliver_at_ms = UINT64_MAX;
    FAILS(LEASEQ_TOO_LARGE, leaseq_enqueue(jobs, "a", 1, &options, NULL));
    options.deliver_at_ms = 0, options.flags = 1 << 9;
    FAILS(LEASEQ_UNSUPPORTED, leaseq_enqueue(jobs, "a", 1, &options, NULL));
    ASSERT(stats_of(jobs).ready == 1 && stats_of(jobs).leased == 0);

    /* Programs that were built with an older header, and with a newer one. */
    struct { size_t size; uint64_t ready; } older = {sizeof older, 0};
    OK(leaseq_queue_stats(jobs, (void *)&older));
    ASSERT(older.ready == 1 && older.size == sizeof older);
    older.ready = 0;
    OK(leaseq_enqueue(jobs, "a", 1, (void *)&older, NULL));
    struct { leaseq_message_options known; uint64_t later; } newer = {{.size = sizeof newer}, 0};
    OK(leaseq_enqueue(jobs, "a", 1, &newer.known, NULL));
    newer.later = 1;
    FAILS(LEASEQ_UNSUPPORTED, leaseq_enqueue(jobs, "a", 1, &newer.known, NULL));
    ASSERT(!strcmp(leaseq_status_name(LEASEQ_INTERNAL), "LEASEQ_INTERNAL") && *leaseq_status_name(-1));
}

void test_closed_handles(void) {
    leaseq_engine *engine = open_quick("closed", 0), *other = open_quick("other", 0);
    leaseq_queue *jobs = declare(engine, "jobs");
    leaseq_transaction *step, *foreign;
    OK(leaseq_enqueue(jobs, "outlives", 8, NULL, NULL));
    leaseq_lease lease = take(jobs);
    OK(leaseq_begin(engine, &step));
    OK(leaseq_transaction_ack(step, jobs, &lease.receipt));
    OK(leaseq_begin(other, &foreign));
    FAILS(LEASEQ_INVALID, leaseq_transaction_ack(foreign, jobs, &lease.receipt));
    OK(leaseq_rollback(foreign));
    OK(leaseq_close(other));

    OK(leaseq_close(engine));
    ASSERT(IS(lease.payload, "outlives"));
    FAILS(LEASEQ_CLOSED, leaseq_close(engine));
    FAILS(LEASEQ_CLOSED, leaseq_ack(jobs, &lease.receipt));
    FAILS(LEASEQ_CLOSED, leaseq_commit(step));
    leaseq_buffer *freed;
    OK(leaseq_buffer_new(&freed));
    OK(leaseq_buffer_free(freed));
    FAILS(LEASEQ_CLOSED, leaseq_buffer_free(freed));
}
