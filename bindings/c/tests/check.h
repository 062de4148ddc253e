/* What the tests share. */

#include <leaseq.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ASSERT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s (%s)\n", __FILE__, __LINE__, #condition, leaseq_error()), abort()))
#define OK(call) ASSERT((call) == LEASEQ_OK)
#define FAILS(status, call) ASSERT((call) == (status) && !strcmp(leaseq_status_name(status), #status))
#define IS(bytes, text) ((bytes).length == strlen(text) && !memcmp((bytes).data, text, strlen(text)))

extern leaseq_buffer *buffer;

leaseq_engine *open_quick(const char *directory, uint64_t flags);
leaseq_queue *declare(leaseq_engine *engine, const char *name);
leaseq_lease take(leaseq_queue *queue);
leaseq_stats stats_of(leaseq_queue *queue);

/* Each of these is run on an engine that owns its directory, and on one that is attached. */
void test_queues(leaseq_engine *engine);
void test_streams(leaseq_engine *engine);
void test_transactions(leaseq_engine *engine);
void test_wrong_arguments(leaseq_engine *engine);

void test_closed_handles(void);
void test_threads(void);
void test_hot_path(void);
void test_forks(void);
