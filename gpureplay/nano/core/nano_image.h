/*
 * The format of an image: a header, six tables in the order of their counts, and the bytes that
 * names and extents refer to. All is little-endian, and there is no padding.
 */
#ifndef NANO_IMAGE_H
#define NANO_IMAGE_H

#include "nano_types.h"

#define NANO_MAGIC "\x89GRN\r\n\x1a\n"
#define NANO_VERSION 1u
#define NANO_NO_DUMP (~(uint32_t)0)

struct nano_header {
    uint8_t magic[8];
    uint32_t version;
    uint32_t regions_needed; /* advice to a caller that sizes its arrays at run time; unchecked */
    uint8_t chip[16];        /* its name, padded with zeros */
    uint32_t setup_start;    /* the first action of each phase; init starts at 0 */
    uint32_t run_start;
    uint32_t action_count;
    uint32_t job_count;
    uint32_t buffer_count;
    uint32_t name_count;
    uint32_t dump_count;
    uint32_t extent_count;
    uint64_t byte_count;
};

enum nano_kind {
    NANO_WRITE,          /* reg, value */
    NANO_WRITE_SAVED,    /* reg, source: writes the value last saved from that register */
    NANO_CHECK,          /* reg, value, mask */
    NANO_SAVE,           /* reg */
    NANO_POLL,           /* reg, value, mask, duration_ns */
    NANO_WAIT_INTERRUPT, /* line, duration_ns */
    NANO_MAP,            /* permission, address, size, attributes */
    NANO_UNMAP,          /* address */
    NANO_UPLOAD,         /* dump, address */
    NANO_SET_PAGE_TABLE, /* space */
    NANO_COPY_IN,        /* buffer */
    NANO_COPY_OUT,       /* buffer */
};

enum nano_permission {
    NANO_MAY_READ = 1,
    NANO_MAY_WRITE = 2,
    NANO_MAY_EXECUTE = 4,
};

struct nano_action {
    uint32_t kind;
    union {
        uint32_t reg, line, permission, dump, space, buffer;
    };
    union {
        uint64_t value, source, address;
    };
    union {
        uint64_t mask, size;
    };
    union {
        uint64_t duration_ns, attributes;
    };
};

struct nano_job {
    uint32_t start; /* the action that starts it */
    uint32_t end;   /* the action after the last that handles its completion */
    uint64_t address;
};

enum nano_role {
    NANO_INPUT,
    NANO_OUTPUT,
    NANO_WEIGHT,
    NANO_STATE, /* kept from one run to the next */
};

struct nano_buffer_info {
    uint32_t role;
    uint32_t default_dump; /* stands in when the caller supplies nothing, or NANO_NO_DUMP */
    uint64_t address;
    uint64_t size;
    uint64_t tensor_size; /* the part that is not padding */
};

/* In UTF-8, unterminated. Names are sorted and do not share bytes. */
struct nano_name {
    uint32_t buffer;
    uint32_t size;
    uint64_t start; /* in the image's bytes */
};

/* `size` bytes, all zero outside its extents. Those follow the previous dump's in their table. */
struct nano_dump {
    uint32_t first_extent;
    uint32_t extent_count;
    uint64_t size;
};

/* A dump's extents are sorted, not empty, and do not overlap. */
struct nano_extent {
    uint64_t offset; /* in the dump */
    uint64_t size;
    uint64_t start; /* in the image's bytes */
};

_Static_assert(sizeof(struct nano_header) == 72 && sizeof(struct nano_action) == 32 &&
                   sizeof(struct nano_job) == 16 && sizeof(struct nano_buffer_info) == 32 &&
                   sizeof(struct nano_name) == 16 && sizeof(struct nano_dump) == 16 &&
                   sizeof(struct nano_extent) == 24,
               "the compiler lays these out as the file does");

/* Not in the file: where its parts lie. */
struct nano_image {
    struct nano_header header; /* a copy */
    const struct nano_action *actions;
    const struct nano_job *jobs;
    const struct nano_buffer_info *buffers;
    const struct nano_name *names;
    const struct nano_dump *dumps;
    const struct nano_extent *extents;
    const uint8_t *bytes;
};

#endif
