/* nano_client.h, for a program that uses the kernel module. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "nano_client.h"

struct nano_client {
    int device;
};

struct nano_client *nano_client_open(void)
{
    struct nano_client *client = malloc(sizeof *client);

    if (client && (client->device = open("/dev/gpunano", O_RDWR | O_CLOEXEC)) >= 0)
        return client;
    free(client);
    return NULL;
}

int nano_client_call(struct nano_client *client, enum nano_command command, struct nano_call *call)
{
    return ioctl(client->device, NANO_IOCTL(command), call) ? errno : 0;
}

void nano_client_close(struct nano_client *client)
{
    close(client->device);
    free(client);
}
