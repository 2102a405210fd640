// Waits for ever, or works for ever, in the way that its argument names.
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define MODE(name) __attribute__((noinline)) static int name(void)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile int is_done;

static void *take(void *result) {
    pthread_mutex_lock(&lock); // locks
    return result;
}

MODE(locks) {
    pthread_t worker;
    pthread_mutex_lock(&lock);
    pthread_create(&worker, NULL, take, NULL);
    return pthread_join(worker, NULL) != 0; // joins
}

MODE(polls) {
    while (access("/no/such/file", F_OK)) usleep(20000); // polls
    return 0;
}

MODE(spins) {
    while (!is_done) {} // spins
    return 0;
}

MODE(reads) {
    char byte;
    return read(0, &byte, 1) != 1; // reads
}

MODE(epoll) {
    struct epoll_event event = {.events = EPOLLIN};
    int waiting = epoll_create1(0);
    epoll_ctl(waiting, EPOLL_CTL_ADD, 0, &event);
    return epoll_wait(waiting, &event, 1, -1) != 1; // epoll
}

MODE(counts) {
    for (int step = 0; step < 1000000; step++) usleep(20000);
    return 0;
}

MODE(computes) {
    double x = 0.3;
    while (x < 2) x = 3.9 * x * (1 - x);
    return 0;
}

int main(int count, char **words) {
    puts("");
    fflush(stdout);
#define TRY(name) if (count > 1 && !strcmp(words[1], #name)) return name() ? 1 : is_done;
    TRY(locks) TRY(polls) TRY(spins) TRY(reads) TRY(epoll) TRY(counts) TRY(computes)
    return 2;
}
