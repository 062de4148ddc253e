/* Runs every test, in the working directory. */

#include "check.h"

leaseq_buffer *buffer;

leaseq_engine *open_quick(const char *directory, uint64_t flags) {
    leaseq_open_options options = LEASEQ_INIT(leaseq_open_options);
    options.flags = LEASEQ_DURABILITY_PROCESS | flags;
    options.segment_bytes = 1 << 20;
    leaseq_engine *engine;
    OK(leaseq_open(directory, &options, &engine));
    return engine;
}

leaseq_queue *declare(leaseq_engine *engine, const char *name) {
    leaseq_queue *queue;
    OK(leaseq_declare(engine, name, NULL, &queue));
    return queue;
}

leaseq_lease take(leaseq_queue *queue) {
    leaseq_receive_options options = LEASEQ_INIT(leaseq_receive_options);
    options.wait_ms = 60000;
    options.consumer = "tests";
    leaseq_lease lease;
    size_t count;
    OK(leaseq_receive(queue, &options, buffer, &lease, 1, &count));
    ASSERT(count == 1);
    return lease;
}

leaseq_stats stats_of(leaseq_queue *queue) {
    leaseq_stats stats = LEASEQ_INIT(leaseq_stats);
    OK(leaseq_queue_stats(queue, &stats));
    return stats;
}

int main(void) {
    OK(leaseq_buffer_new(&buffer));
    /* First, since a sanitizer's own locks do not survive a fork beside many threads. */
    test_forks();
    for (int index = 0; index < 2; index++) {
        const char *directory = index ? "attached" : "owning";
        leaseq_engine *both[2];
        both[0] = open_quick(directory, 0);
        both[1] = open_quick(directory, 0);
        int is_owner;
        OK(leaseq_is_owner(both[index], &is_owner));
        ASSERT(is_owner == !index);
        test_queues(both[index]);
        test_streams(both[index]);
        test_transactions(both[index]);
        test_wrong_arguments(both[index]);
        OK(leaseq_close(both[1]));
        OK(leaseq_close(both[0]));
    }
    test_closed_handles();
    test_threads();
    test_hot_path();
    OK(leaseq_buffer_free(buffer));
    printf("leaseq %s from C: ok\n", leaseq_version());
    return 0;
}
