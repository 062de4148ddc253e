/* Threads, forks and signals. */

#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static atomic_long cycles;

static void *cycle_until_closed(void *jobs) {
    leaseq_receive_options options = LEASEQ_INIT(leaseq_receive_options);
    options.wait_ms = LEASEQ_UNLIMITED;
    leaseq_status status;
    leaseq_lease lease;
    size_t count;
    while (!(status = leaseq_enqueue(jobs, "payload", 7, NULL, NULL)) &&
           !(status = leaseq_receive(jobs, &options, LEASEQ_THREAD_BUFFER, &lease, 1, &count)) &&
           !(status = leaseq_ack(jobs, &lease.receipt))) {
        ASSERT(IS(lease.payload, "payload"));
        cycles++;
    }
    ASSERT(status == LEASEQ_CLOSED);
    return NULL;
}

void test_threads(void) {
    for (int round = 0; round < 20; round++) {
        leaseq_engine *engine = open_quick("threads", 0);
        leaseq_queue *jobs = declare(engine, "jobs");
        pthread_t threads[4];
        cycles = 0;
        for (int index = 0; index < 4; index++) ASSERT(!pthread_create(&threads[index], NULL, cycle_until_closed, jobs));
        while (cycles < 500) sched_yield();
        OK(leaseq_close(engine));
        for (int index = 0; index < 4; index++) ASSERT(!pthread_join(threads[index], NULL));
    }
}

static void await_success(pid_t child) {
    int status;
    ASSERT(waitpid(child, &status, 0) == child && status == 0);
}

static void test_child_of_an_owner(uint64_t flags) {
    leaseq_engine *engine = open_quick(flags ? "exclusive" : "forks", flags);
    leaseq_queue *jobs = declare(engine, "jobs");
    OK(leaseq_enqueue(jobs, "parent", 6, NULL, NULL));
    leaseq_lease lease = take(jobs);
    /* The engine's threads have started by then. */
    sleep(1);
    pid_t child = fork();
    if (child == 0) {
        ASSERT(leaseq_ack(jobs, &lease.receipt) == (flags ? LEASEQ_CLOSED : LEASEQ_OK));
        OK(leaseq_buffer_free(buffer));
        leaseq_close(engine);
        _exit(0);
    }
    await_success(child);
    ASSERT(IS(lease.payload, "parent") && stats_of(jobs).leased == (flags ? 1 : 0));
    OK(leaseq_close(engine));
}

/* SIGPIPE has its default action here, which ends the process. */
static void test_killed_owner(void) {
    int ready[2];
    ASSERT(!pipe(ready));
    pid_t owner = fork();
    if (owner == 0) {
        declare(open_quick("killed", 0), "jobs");
        ASSERT(write(ready[1], "", 1) == 1);
        sleep(60);
        _exit(1);
    }
    ASSERT(read(ready[0], (char[1]){0}, 1) == 1);
    leaseq_engine *engine = open_quick("killed", 0);
    leaseq_queue *jobs = declare(engine, "jobs");
    OK(leaseq_enqueue(jobs, "a", 1, NULL, NULL));
    leaseq_lease lease = take(jobs);
    ASSERT(!kill(owner, SIGKILL) && waitpid(owner, NULL, 0) == owner);
    OK(leaseq_ack(jobs, &lease.receipt));
    int is_owner = 0;
    while (!is_owner) OK(leaseq_is_owner(engine, &is_owner));
    OK(leaseq_close(engine));
}

static void test_a_signal_that_is_blocked_after_the_open(void) {
    leaseq_engine *owner = open_quick("signals", 0), *attached = open_quick("signals", 0);
    sigset_t wanted;
    int found;
    ASSERT(!sigemptyset(&wanted) && !sigaddset(&wanted, SIGTERM) && !pthread_sigmask(SIG_BLOCK, &wanted, NULL));
    ASSERT(!kill(getpid(), SIGTERM) && !sigwait(&wanted, &found) && !pthread_sigmask(SIG_UNBLOCK, &wanted, NULL));
    OK(leaseq_close(attached));
    OK(leaseq_close(owner));
}

void test_forks(void) {
    test_killed_owner();
    test_child_of_an_owner(0);
    test_child_of_an_owner(LEASEQ_EXCLUSIVE);
    test_a_signal_that_is_blocked_after_the_open();
}
