/* What both examples need: the image, built in, and a replayer with room for it. */
#include "nano.h"
#include "nano_recording.h"

__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        "image: .incbin \"../recording.nano\"\n"
        ".popsection");
extern const uint8_t image[RECORDING_IMAGE_SIZE] __attribute__((visibility("hidden")));

static struct nano_buffer buffers[RECORDING_BUFFERS + 1]; /* C has no empty arrays */
static struct nano_region regions[RECORDING_REGIONS];
static struct nano nano = {
    .setup = {.buffers = buffers,
              .buffer_capacity = RECORDING_BUFFERS,
              .regions = regions,
              .region_capacity = RECORDING_REGIONS,
              .max_memory = RECORDING_MEMORY},
};

/* Loads the image, and gives each output its memory. State needs two places. */
static bool load(struct nano_port *port, void *(*allocate)(size_t size))
{
    nano.setup.port = port;
    if (!port || nano_load(&nano, image, sizeof image) != NANO_ACCEPTED)
        return false;
    for (uint32_t i = 0; i < nano.image.header.buffer_count; i++) {
        const struct nano_buffer_info *info = &nano.image.buffers[i];

        if (info->role == NANO_OUTPUT || info->role == NANO_STATE)
            buffers[i].out = allocate(buffers[i].out_size = (size_t)info->size);
        if (info->role == NANO_STATE)
            buffers[i].spare = allocate((size_t)info->size);
    }
    return true;
}

/* An output or the state after a run that finished, or NULL for another buffer. */
static const uint8_t *result(uint32_t buffer)
{
    return nano.image.buffers[buffer].role == NANO_STATE ? buffers[buffer].in : buffers[buffer].out;
}

/* A line for each result: its name, and its first 64 bytes. */
static void print_results(int (*put)(int character))
{
    for (uint32_t i = 0; i < nano.image.header.name_count; i++) {
        const struct nano_name *name = &nano.image.names[i];
        const uint8_t *bytes = result(name->buffer);
        const uint64_t size = nano.image.buffers[name->buffer].tensor_size;

        if (!bytes)
            continue;
        for (uint32_t n = 0; n < name->size; n++) {
            const uint8_t letter = nano.image.bytes[name->start + n];

            put(letter >= ' ' && letter <= '~' ? letter : '?');
        }
        put(' ');
        for (uint32_t n = 0; n < size && n < 64; n++) {
            put("0123456789abcdef"[bytes[n] >> 4]);
            put("0123456789abcdef"[bytes[n] & 15]);
        }
        put('\n');
    }
}
