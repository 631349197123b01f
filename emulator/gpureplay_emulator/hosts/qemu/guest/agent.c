/*
 * Makes the host's calls to the replayer. It reads a message and the data that goes with it, and
 * writes the message back, with an errno in place of the command, and any data that was asked for.
 */
#include <stdio.h>
#include <stdlib.h>

#include "nano_client.h"

int main(void)
{
    struct nano_client *client = nano_client_open();
    struct {
        uint64_t code;
        struct nano_call call;
    } message;

    if (!client) {
        perror("cannot reach the replayer");
        return 1;
    }
    while (fread(&message, sizeof message, 1, stdin)) {
        const enum nano_command command = message.code;
        const size_t size = message.call.size;
        void *data = malloc(size);

        if (!data || (command != NANO_CALL_READ && fread(data, 1, size, stdin) != size))
            return 1;
        message.call.data = (uintptr_t)data;
        message.code = (uint64_t)nano_client_call(client, command, &message.call);
        fwrite(&message, sizeof message, 1, stdout);
        if (command == NANO_CALL_READ && !message.code)
            fwrite(data, 1, size, stdout);
        fflush(stdout);
        free(data);
    }
    nano_client_close(client);
    return 0;
}
