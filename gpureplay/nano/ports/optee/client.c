/* nano_client.h, for a program that uses the pseudo TA. It needs no libteec and no supplicant. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/tee.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "nano_client.h"

#define TEE_ERROR_OUT_OF_MEMORY 0xffff000cu
#define TEE_ERROR_BUSY 0xffff000du
#define TEE_ERROR_ITEM_NOT_FOUND 0xffff0008u

struct shared {
    void *bytes;
    struct tee_ioctl_param parameter;
};

struct nano_client {
    int device;
    uint32_t session;
    struct shared call;
};

static int share(int device, struct shared *shared, size_t size)
{
    struct tee_ioctl_shm_alloc_data request = {.size = size};
    const int file = ioctl(device, TEE_IOC_SHM_ALLOC, &request);

    if (file < 0)
        return errno;
    shared->bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    shared->parameter = (struct tee_ioctl_param){
        .attr = TEE_IOCTL_PARAM_ATTR_TYPE_MEMREF_INOUT, .b = size, .c = (uint64_t)request.id};
    close(file);
    return shared->bytes == MAP_FAILED ? ENOMEM : 0;
}

/* `result` is where, among the arguments, the TEE leaves its own. */
static int ask(int device, unsigned long request, void *arguments, size_t size, const __u32 *result)
{
    if (ioctl(device, request, &(struct tee_ioctl_buf_data){(uintptr_t)arguments, size}))
        return errno;
    switch (*result) {
    case 0:
        return 0;
    case TEE_ERROR_OUT_OF_MEMORY:
        return ENOMEM;
    case TEE_ERROR_BUSY:
        return EBUSY;
    case TEE_ERROR_ITEM_NOT_FOUND:
        return ENOENT;
    default:
        return EINVAL;
    }
}

static int open_session(struct nano_client *client)
{
    struct {
        uint32_t low;
        uint16_t middle, high;
        uint8_t rest[8];
    } uuid = NANO_TA_UUID;
    struct tee_ioctl_open_session_arg opening = {0};
    int error;

    uuid.low = htonl(uuid.low);
    uuid.middle = htons(uuid.middle);
    uuid.high = htons(uuid.high);
    memcpy(opening.uuid, &uuid, sizeof uuid);
    error = ask(client->device, TEE_IOC_OPEN_SESSION, &opening, sizeof opening, &opening.ret);
    client->session = opening.session;
    return error ? error : share(client->device, &client->call, sizeof(struct nano_call));
}

struct nano_client *nano_client_open(void)
{
    struct nano_client *client = malloc(sizeof *client);
    int error;

    if (client && (client->device = open("/dev/tee0", O_RDWR | O_CLOEXEC)) >= 0) {
        if (!(error = open_session(client)))
            return client;
        close(client->device);
        errno = error;
    }
    free(client);
    return NULL;
}

int nano_client_call(struct nano_client *client, enum nano_command command, struct nano_call *call)
{
    void *const bytes = (void *)(uintptr_t)call->data;
    const size_t size = command <= NANO_CALL_READ ? call->size : 0;
    union {
        struct tee_ioctl_invoke_arg head;
        uint8_t room[sizeof(struct tee_ioctl_invoke_arg) + 2 * sizeof(struct tee_ioctl_param)];
    } request = {.room = {0}};
    struct shared data = {0};
    int error = size ? share(client->device, &data, size) : 0;

    if (error)
        return error;
    request.head.func = command;
    request.head.session = client->session;
    request.head.num_params = 2;
    request.head.params[0] = client->call.parameter;
    request.head.params[1] = data.parameter;
    memcpy(client->call.bytes, call, sizeof *call);
    if (size && command != NANO_CALL_READ)
        memcpy(data.bytes, bytes, size);
    error = ask(client->device, TEE_IOC_INVOKE, &request, sizeof request, &request.head.ret);
    memcpy(call, client->call.bytes, sizeof *call);
    call->data = (uintptr_t)bytes;
    if (size && command == NANO_CALL_READ && !error)
        memcpy(bytes, data.bytes, size);
    if (size)
        munmap(data.bytes, size);
    return error;
}

void nano_client_close(struct nano_client *client)
{
    munmap(client->call.bytes, sizeof(struct nano_call));
    close(client->device);
    free(client);
}
