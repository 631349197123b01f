/*
 * main [NAME=FILE]...
 *
 * Replays the recording once, on the emulated GPU. An input or a weight is read from its file, and
 * an output is written to it, as raw bytes. What is not given has the recording's default.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "emulator.h"
#include "example.h"

static const char *output_paths[RECORDING_BUFFERS + 1];

static _Noreturn void fail(const char *subject, const char *problem)
{
    fprintf(stderr, "%s: %s\n", subject, problem);
    exit(2);
}

static void read_input(uint32_t buffer, const char *path)
{
    const size_t size = (size_t)nano.image.buffers[buffer].tensor_size;
    void *data = malloc(size + 1);
    FILE *file = fopen(path, "rb");

    if (!file || !data)
        fail(path, "cannot be read");
    if (fread(data, 1, size + 1, file) != size)
        fail(path, "does not have the size of its buffer; see `gpureplay info`");
    fclose(file);
    buffers[buffer].in = data;
    buffers[buffer].in_size = size;
}

static void write_output(uint32_t buffer, const char *path)
{
    const size_t size = (size_t)nano.image.buffers[buffer].tensor_size;
    FILE *file = fopen(path, "wb");

    if (!file || fwrite(result(buffer), 1, size, file) != size || fclose(file))
        fail(path, "cannot be written");
}

static void take_argument(char *name)
{
    char *path = strchr(name, '=');
    uint32_t buffer;

    if (!path)
        fail(name, "is not NAME=FILE");
    *path++ = '\0';
    if ((buffer = nano_find_buffer(&nano, name)) == NANO_NOWHERE)
        fail(name, "is no buffer of the recording");
    if (nano.image.buffers[buffer].role == NANO_OUTPUT)
        output_paths[buffer] = path;
    else
        read_input(buffer, path);
}

int main(int count, char **arguments)
{
    enum nano_event event;

    if (!load(nano_emulator_port(), malloc))
        fail(arguments[0], "cannot load the recording");
    for (int n = 1; n < count; n++)
        take_argument(arguments[n]);
    event = nano_run(&nano, false);
    nano_yield(&nano);
    if (event != NANO_FINISHED) {
        fprintf(stderr, "gave up at action %u, with event %d\n", nano.report.position, event);
        return 1;
    }
    printf("finished on attempt %u\n", nano.report.attempt);
    print_results(putchar);
    for (uint32_t i = 0; i < nano.image.header.buffer_count; i++) {
        if (output_paths[i])
            write_output(i, output_paths[i]);
    }
    return 0;
}
