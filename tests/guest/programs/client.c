/*
 * client MODE: uses nano_client.h on /image, whose buffer 0 is an input and buffer 1 an output, and
 * on /input and /expected. It prints each expectation that fails, and then "done".
 */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/time.h>
#include <unistd.h>

#include "nano_client.h"

#define EXPECT(condition) (void)((condition) || printf("line %d: %s\n", __LINE__, #condition))
#define CALL(command, ...)                                                                         \
    nano_client_call(client, NANO_CALL_##command,                                                  \
                     (last = (struct nano_call){.reply = 0, __VA_ARGS__}, &last))
#define BYTES(file) .data = (uintptr_t)file.bytes, .size = file.size

static struct file {
    char bytes[1 << 18];
    size_t size;
} image, input, expected;
static __thread struct nano_call last;

static void read_file(struct file *file, const char *path)
{
    file->size = fread(file->bytes, 1, sizeof file->bytes, fopen(path, "rb"));
}

static struct nano_client *loaded(void)
{
    struct nano_client *client = nano_client_open();

    EXPECT(!CALL(LOAD, BYTES(image)) && last.reply == NANO_ACCEPTED);
    EXPECT(!CALL(WRITE, BYTES(input)));
    return client;
}

static bool is_right(struct nano_client *client)
{
    char output[4096];

    return !CALL(READ, .argument = 1, .data = (uintptr_t)output, .size = expected.size) &&
           !memcmp(output, expected.bytes, expected.size);
}

static void *run(void *client)
{
    EXPECT(!CALL(RUN) && last.reply == NANO_FINISHED && last.report.attempt == 1);
    EXPECT(is_right(client));
    return NULL;
}

static void make_senseless_calls(void)
{
    struct nano_client *client = nano_client_open();

    EXPECT(!CALL(RUN) && last.reply == NANO_BAD_CALL);
    EXPECT(!CALL(STEP) && last.reply == NANO_BAD_CALL);
    EXPECT(CALL(WRITE, BYTES(input)) == EINVAL);
    EXPECT(!CALL(LOAD) && last.reply != NANO_ACCEPTED);
    EXPECT(!CALL(LOAD, BYTES(input)) && last.reply != NANO_ACCEPTED);
    EXPECT(!CALL(LOAD, .data = (uintptr_t)image.bytes, .size = image.size - 8) && last.reply);
    EXPECT(!CALL(START) && last.reply == NANO_BAD_CALL);
    EXPECT(CALL(LOAD, .data = (uintptr_t)image.bytes, .size = 1ull << 40) == ENOMEM);
    nano_client_close(client);

    client = loaded();
    EXPECT(!is_right(client));
    EXPECT(!CALL(STEP) && last.reply == NANO_BAD_CALL);
    EXPECT(CALL(WRITE, BYTES(image)) == EINVAL);
    EXPECT(CALL(WRITE, .argument = 1, BYTES(expected)) == EINVAL);
    EXPECT(CALL(WRITE, .argument = 1ull << 32, BYTES(input)) == EINVAL);
    run(client);
    EXPECT(CALL(READ, .argument = 0, BYTES(input)) == EINVAL);
    EXPECT(CALL(READ, .argument = 1, BYTES(image)) == EINVAL);
    EXPECT(!CALL(START) && !CALL(STEP) && !CALL(WRITE, BYTES(input)));
    EXPECT(!CALL(STEP) && last.reply == NANO_BAD_CALL);
    run(client);
    nano_client_close(client);
}

static void make_bad_ioctls(void)
{
    const int device = open("/dev/gpunano", O_RDWR);
    struct nano_client *client = loaded();

    EXPECT(ioctl(device, NANO_IOCTL(NANO_CALLS), &last) == -1 && errno == ENOTTY);
    EXPECT(ioctl(device, _IOWR('N', 0xa0, int), &last) == -1 && errno == ENOTTY);
    EXPECT(ioctl(device, NANO_IOCTL(NANO_CALL_RUN), NULL) == -1 && errno == EFAULT);
    EXPECT(CALL(WRITE, .data = 8, .size = input.size) == EFAULT);
    run(client);
    EXPECT(CALL(READ, .argument = 1, .data = 8, .size = expected.size) == EFAULT);
    EXPECT(CALL(LOAD, .data = 8, .size = image.size) == EFAULT);
    EXPECT(!CALL(RUN) && last.reply == NANO_BAD_CALL);
    for (unsigned seed = 0; seed < 300; seed++) { /* damage among the image's tables */
        char *byte = &image.bytes[rand() % (seed % 2 ? 72 : 6000)];
        const char before = *byte;

        *byte ^= (char)(1 << seed % 8);
        const int error = CALL(LOAD, BYTES(image));
        EXPECT(!error || error == ENOMEM);
        *byte = before;
    }
}

static void do_nothing(int number)
{
    (void)number;
}

static void take_a_signal(void)
{
    struct nano_client *client = loaded();

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 4000}, {0, 4000}}, NULL);
    EXPECT(CALL(RUN) == EINTR && last.report.stage == NANO_STAGE_PREEMPTED);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
    EXPECT(!is_right(client));
    run(client);
}

static void *run_twice(void *client)
{
    run(client);
    return run(client);
}

static void share_the_gpu(void)
{
    struct nano_client *client = loaded();
    pthread_t threads[3];
    bool has_resumed = false;

    EXPECT(!CALL(START));
    while (last.report.position < 80)
        CALL(STEP, .argument = NANO_FOREVER);
    for (int n = 0; n < 3; n++)
        pthread_create(&threads[n], NULL, run_twice, loaded());
    for (int n = 0; n < 3; n++)
        pthread_join(threads[n], NULL);
    while (!CALL(STEP, .argument = NANO_FOREVER) && last.reply < NANO_FINISHED)
        has_resumed |= last.reply == NANO_RESUMED;
    EXPECT(has_resumed && is_right(client));
}

static void find_no_gpu(void)
{
    struct nano_client *client = loaded();

    EXPECT(!CALL(RUN) && last.reply == NANO_WRONG_GPU);
}

int main(int count, char **arguments)
{
    const char *mode = arguments[count - 1];

    read_file(&image, "/image");
    read_file(&input, "/input");
    read_file(&expected, "/expected");
    if (!strcmp(mode, "run"))
        run(loaded());
    else if (!strcmp(mode, "senseless"))
        make_senseless_calls();
    else if (!strcmp(mode, "ioctls"))
        make_bad_ioctls();
    else if (!strcmp(mode, "signal"))
        take_a_signal();
    else if (!strcmp(mode, "share"))
        share_the_gpu();
    else if (!strcmp(mode, "no-gpu"))
        find_no_gpu();
    else if (!strcmp(mode, "busy"))
        EXPECT(!nano_client_open() && errno == EBUSY);
    else
        return 1;
    puts("done");
}
