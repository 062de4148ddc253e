/* cycle DIRECTORY SECONDS: prints the cycles a second, after a warm-up of a tenth of that time. */

#include <leaseq.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PAYLOADS = 64, BYTES = 128, BETWEEN_LOOKS = 1024 };

static unsigned char payloads[PAYLOADS][BYTES];

static void check(int is_good) {
    if (!is_good) {
        fprintf(stderr, "a cycle has failed: %s\n", leaseq_error());
        exit(1);
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double rate(leaseq_queue *jobs, double seconds) {
    double start = now();
    unsigned long cycles = 0;
    for (; cycles % BETWEEN_LOOKS || now() - start < seconds; cycles++) {
        const unsigned char *payload = payloads[cycles % PAYLOADS];
        leaseq_lease lease;
        size_t count;
        check(!leaseq_enqueue(jobs, payload, BYTES, NULL, NULL));
        check(!leaseq_receive(jobs, NULL, LEASEQ_THREAD_BUFFER, &lease, 1, &count) && count == 1);
        check(lease.payload.length == BYTES && !memcmp(lease.payload.data, payload, BYTES));
        check(!leaseq_ack(jobs, &lease.receipt));
    }
    return (double)cycles / (now() - start);
}

int main(int argc, char **argv) {
    check(argc == 3);
    for (int index = 0; index < PAYLOADS * BYTES; index++) payloads[index / BYTES][index % BYTES] = (unsigned char)rand();
    leaseq_open_options options = LEASEQ_INIT(leaseq_open_options);
    options.flags = LEASEQ_DURABILITY_PROCESS;
    leaseq_engine *engine;
    leaseq_queue *jobs;
    check(!leaseq_open(argv[1], &options, &engine) && !leaseq_declare(engine, "jobs", NULL, &jobs));
    rate(jobs, atof(argv[2]) / 10);
    printf("%f\n", rate(jobs, atof(argv[2])));
    check(!leaseq_close(engine));
    return 0;
}
