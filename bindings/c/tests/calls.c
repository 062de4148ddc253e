/* Each call, used as it should be. */

#include "check.h"

static const leaseq_header trace = {{"trace", 5}, {"7\0f", 3}};

static int write_text(void *text, void *payload, size_t length) {
    if (!text) return 7;
    memcpy(payload, text, length);
    return 0;
}

static void test_attributes(leaseq_queue *jobs) {
    leaseq_message_options options = LEASEQ_INIT(leaseq_message_options);
    options.priority = 7, options.ttl_ms = 60000;
    options.group = "g", options.tenant = "acme", options.dedupe_key = "k";
    options.headers = &trace, options.header_count = 1;
    leaseq_enqueued first, second;
    OK(leaseq_enqueue(jobs, "a", 1, &options, &first));
    OK(leaseq_enqueue(jobs, "b", 1, &options, &second));
    ASSERT(!first.is_duplicate && second.is_duplicate && !memcmp(&first.id, &second.id, sizeof first.id));

    leaseq_lease lease = take(jobs);
    leaseq_details details = LEASEQ_INIT(leaseq_details);
    OK(leaseq_describe(buffer, 0, &details));
    ASSERT(IS(lease.payload, "a") && lease.attempt == 1 && !memcmp(&lease.receipt.id, &first.id, sizeof first.id));
    ASSERT(details.priority == 7 && IS(details.group, "g") && IS(details.tenant, "acme") && IS(details.dedupe_key, "k"));
    ASSERT(details.header_count == 1 && IS(details.headers->name, "trace") && details.headers->value.length == 3);
    ASSERT(details.stored_at_ms > 1700000000000 && details.size == sizeof details);
    OK(leaseq_ack(jobs, &lease.receipt));
    FAILS(LEASEQ_STALE_RECEIPT, leaseq_ack(jobs, &lease.receipt));

    options = LEASEQ_INIT(leaseq_message_options);
    options.delay_ms = 3600000;
    OK(leaseq_enqueue(jobs, NULL, 0, &options, &first));
    ASSERT(stats_of(jobs).delayed == 1);
    int was_there;
    char text[64];
    OK(leaseq_cancel(jobs, first.id, &was_there));
    OK(leaseq_id_text(first.id, text, sizeof text));
    ASSERT(was_there && strchr(text, '-'));
}

static void test_retries(leaseq_queue *jobs) {
    FAILS(LEASEQ_ABORTED, leaseq_enqueue_with(jobs, 3, write_text, NULL, NULL));
    OK(leaseq_enqueue_with(jobs, 3, write_text, "abc", NULL));
    leaseq_lease lease = take(jobs);
    OK(leaseq_extend(jobs, &lease.receipt, 90000));
    OK(leaseq_release(jobs, &lease.receipt, 0));
    for (uint32_t attempt = 1; attempt <= 2; attempt++) {
        lease = take(jobs);
        ASSERT(IS(lease.payload, "abc") && lease.attempt == attempt);
        OK(leaseq_nack(jobs, &lease.receipt, 0, attempt == 1 ? NULL : "failed"));
    }
    uint64_t count;
    OK(leaseq_redrive_all(jobs, &count));
    ASSERT(count == 1);
    lease = take(jobs);
    OK(leaseq_dead_letter(jobs, &lease.receipt, "no such user"));
    ASSERT(stats_of(jobs).dead == 1 && stats_of(jobs).bytes == 3);
    OK(leaseq_purge(jobs, &count));
    ASSERT(count == 1);
}

void test_queues(leaseq_engine *engine) {
    leaseq_queue_options settings = LEASEQ_INIT(leaseq_queue_options);
    settings.max_attempts = 2, settings.max_messages = 3, settings.owner = "tests";
    settings.rate_limit = (leaseq_rate){1000000, 1000};
    leaseq_queue *jobs, *found;
    FAILS(LEASEQ_NO_QUEUE, leaseq_find_queue(engine, "jobs", &found));
    OK(leaseq_declare(engine, "jobs", &settings, &jobs));
    OK(leaseq_find_queue(engine, "jobs", &found));
    ASSERT(found == jobs);
    test_attributes(jobs);
    test_retries(jobs);

    leaseq_message messages[] = {{{"1", 1}, NULL}, {{"2", 1}, NULL}, {{"3", 1}, NULL}};
    leaseq_enqueued enqueued[3];
    OK(leaseq_enqueue_batch(jobs, messages, 3, enqueued));
    FAILS(LEASEQ_FULL, leaseq_enqueue(jobs, "4", 1, NULL, NULL));
    leaseq_lease leases[8];
    size_t count;
    OK(leaseq_receive(jobs, NULL, buffer, leases, 8, &count));
    ASSERT(count == 3 && IS(leases[2].payload, "3") && !memcmp(&leases[2].receipt.id, &enqueued[2].id, sizeof(leaseq_id)));
    OK(leaseq_ack_batch(jobs, leases, 3, &count));
    ASSERT(count == 3);
    OK(leaseq_receive(jobs, NULL, buffer, leases, 8, &count));
    ASSERT(count == 0);
    OK(leaseq_sync(engine));
}

void test_streams(leaseq_engine *engine) {
    leaseq_stream *audit;
    FAILS(LEASEQ_NO_STREAM, leaseq_find_stream(engine, "audit", &audit));
    OK(leaseq_declare_stream(engine, "audit", NULL, &audit));
    leaseq_event_options options = LEASEQ_INIT(leaseq_event_options);
    options.dedupe_key = "k", options.headers = &trace, options.header_count = 1;
    leaseq_position first, position;
    OK(leaseq_append(audit, "a", 1, &options, &first));
    OK(leaseq_append(audit, "a", 1, &options, NULL));
    OK(leaseq_append_with(audit, 2, write_text, "bb", NULL));
    OK(leaseq_tip(audit, &position));
    ASSERT(first.seq == 1 && position.seq == 2);

    leaseq_event events[4];
    leaseq_details details = LEASEQ_INIT(leaseq_details);
    size_t count;
    OK(leaseq_position_at(audit, 0, &position));
    OK(leaseq_read(audit, position, buffer, events, 4, &count));
    OK(leaseq_describe(buffer, 0, &details));
    ASSERT(count == 2 && IS(events[1].payload, "bb") && details.header_count == 1 && !details.group.data);
    FAILS(LEASEQ_STALE_POSITION, leaseq_read(audit, (leaseq_position){9, 0}, buffer, events, 4, &count));

    OK(leaseq_committed_position(audit, "indexer", &position));
    ASSERT(!memcmp(&position, &LEASEQ_OLDEST, sizeof position));
    OK(leaseq_commit_position(audit, "indexer", first));
    OK(leaseq_committed_position(audit, "indexer", &position));
    leaseq_follower *follower;
    OK(leaseq_follow(audit, position, &follower));
    OK(leaseq_next(follower, LEASEQ_UNLIMITED, buffer, events));
    ASSERT(events->kind == LEASEQ_EVENT && events->position.seq == 2 && IS(events->payload, "bb"));
    OK(leaseq_next(follower, LEASEQ_UNLIMITED, buffer, events));
    ASSERT(events->kind == LEASEQ_TIP);
    OK(leaseq_emit(audit, "live", 4));
    OK(leaseq_next(follower, LEASEQ_UNLIMITED, buffer, events));
    ASSERT(events->kind == LEASEQ_DELTA && IS(events->payload, "live"));
    OK(leaseq_next(follower, 0, buffer, events));
    ASSERT(events->kind == LEASEQ_NOTHING);
    OK(leaseq_follower_free(follower));
    FAILS(LEASEQ_CLOSED, leaseq_next(follower, 0, buffer, events));
}

void test_transactions(leaseq_engine *engine) {
    leaseq_queue *orders = declare(engine, "orders"), *invoices = declare(engine, "invoices");
    leaseq_stream *ledger;
    leaseq_transaction *step;
    leaseq_position position;
    OK(leaseq_declare_stream(engine, "ledger", NULL, &ledger));
    for (int round = 0; round < 2; round++) {
        OK(leaseq_enqueue(orders, "7", 1, NULL, NULL));
        OK(leaseq_append(ledger, "order", 5, NULL, &position));
        leaseq_lease order = take(orders);
        OK(leaseq_begin(engine, &step));
        OK(leaseq_transaction_claim(step, "billing", "/shop", "7"));
        OK(leaseq_transaction_ack(step, orders, &order.receipt));
        OK(leaseq_transaction_enqueue(step, invoices, "invoice", 7, NULL));
        OK(leaseq_transaction_append(step, ledger, "paid", 4, NULL));
        OK(leaseq_transaction_commit_position(step, ledger, "billing", position));
        ASSERT(leaseq_commit(step) == (round ? LEASEQ_ALREADY_CLAIMED : LEASEQ_OK));
        FAILS(LEASEQ_CLOSED, leaseq_commit(step));
    }
    for (int is_spoilt = 0; is_spoilt < 2; is_spoilt++) {
        OK(leaseq_begin(engine, &step));
        OK(leaseq_transaction_enqueue(step, invoices, "never", 5, NULL));
        if (is_spoilt) {
            FAILS(LEASEQ_INVALID, leaseq_transaction_ack(step, orders, NULL));
            FAILS(LEASEQ_INVALID, leaseq_commit(step));
        } else {
            OK(leaseq_rollback(step));
        }
    }
    OK(leaseq_tip(ledger, &position));
    ASSERT(stats_of(invoices).ready == 1 && stats_of(orders).leased == 1 && position.seq == 3);
}

static void count_thread(void *count) {
    __atomic_fetch_add((int *)count, 1, __ATOMIC_SEQ_CST);
}

void test_hot_path(void) {
    int threads = 0, left;
    leaseq_open_options options = LEASEQ_INIT(leaseq_open_options);
    options.on_thread_start = count_thread, options.context = &threads;
    options.flags = LEASEQ_EXCLUSIVE;
    leaseq_engine *engine, *second;
    OK(leaseq_open("hot", &options, &engine));
    ASSERT(threads == 5);
    FAILS(LEASEQ_LOCKED, leaseq_open("hot", &options, &second));
    FAILS(LEASEQ_INVALID, leaseq_run_upkeep(engine, 10, 0, &left));
    OK(leaseq_close(engine));

    options.flags |= LEASEQ_MANUAL_UPKEEP | LEASEQ_DURABILITY_PROCESS;
    options.max_disk_bytes = 4 << 20, options.preallocate_bytes = 1 << 20;
    OK(leaseq_open("hot", &options, &engine));
    leaseq_queue *ticks = declare(engine, "ticks");
    static char payload[4096];
    for (int number = 0; number < 4000; number++) {
        OK(leaseq_enqueue_with(ticks, sizeof payload, write_text, payload, NULL));
        leaseq_lease lease = take(ticks);
        OK(leaseq_ack(ticks, &lease.receipt));
        OK(leaseq_run_upkeep(engine, 1000, 1, &left));
    }
    ASSERT(threads == 5);
    OK(leaseq_close(engine));
}
