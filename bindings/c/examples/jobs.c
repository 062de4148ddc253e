/* Puts three jobs, and works them off.
 *
 *     cc jobs.c $(pkg-config --cflags --libs leaseq) -o jobs && ./jobs data
 */

#include <leaseq.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(leaseq_status status) {
    if (status != LEASEQ_OK) {
        fprintf(stderr, "%s: %s\n", leaseq_status_name(status), leaseq_error());
        exit(1);
    }
}

int main(int argc, char **argv) {
    leaseq_engine *engine;
    check(leaseq_open(argc > 1 ? argv[1] : "data", NULL, &engine));

    leaseq_queue *jobs;
    leaseq_queue_options settings = LEASEQ_INIT(leaseq_queue_options);
    settings.max_attempts = 5;
    check(leaseq_declare(engine, "jobs", &settings, &jobs));

    const char *payloads[] = {"resize 1", "resize 2", "resize 3"};
    for (size_t index = 0; index < 3; index++) {
        leaseq_message_options options = LEASEQ_INIT(leaseq_message_options);
        options.priority = index;
        check(leaseq_enqueue(jobs, payloads[index], strlen(payloads[index]), &options, NULL));
    }

    for (;;) {
        leaseq_lease lease;
        size_t count;
        check(leaseq_receive(jobs, NULL, LEASEQ_THREAD_BUFFER, &lease, 1, &count));
        if (count == 0) break;
        printf("%.*s\n", (int)lease.payload.length, (const char *)lease.payload.data);
        check(leaseq_ack(jobs, &lease.receipt));
    }
    check(leaseq_close(engine));
    return 0;
}
