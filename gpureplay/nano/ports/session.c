#include "session.h"

#define LONGEST_BUDGET_NS 10000000u /* so that no call is deaf to a signal for long */
#define MOST_REGIONS (8 * NANO_MAX_MAPPINGS)

/* Each is as large as its buffer, or NULL. A run swaps the last two about, so they are kept here. */
struct session_copies {
    void *in, *out, *spare;
};

static size_t smaller(uint64_t a, uint64_t b)
{
    return (size_t)(a < b ? a : b);
}

static void discard(void *memory, uint64_t size)
{
    if (memory)
        session_wipe_and_free(memory, (size_t)size);
}

static void *allocate(uint64_t size)
{
    return size > NANO_MAX_MEMORY ? NULL : session_allocate((size_t)size);
}

bool session_yield(struct session *session)
{
    if (nano_yield(&session->nano) != NANO_PREEMPTED)
        return false;
    session_give_gpu(session);
    return true;
}

bool session_unload(struct session *session)
{
    const struct nano_setup *setup = &session->nano.setup;
    const struct nano_setup kept = {.port = setup->port, .max_memory = setup->max_memory};

    if (!session_yield(session))
        return false;
    for (uint32_t i = 0; session->copies && i < setup->buffer_capacity; i++) {
        const uint64_t size = session->nano.image.buffers[i].size;

        discard(session->copies[i].in, size);
        discard(session->copies[i].out, size);
        discard(session->copies[i].spare, size);
    }
    discard(session->copies, setup->buffer_capacity * sizeof *session->copies);
    discard(setup->buffers, setup->buffer_capacity * sizeof *setup->buffers);
    discard(setup->regions, setup->region_capacity * sizeof *setup->regions);
    discard(session->image, session->image_size);
    *session = (struct session){.nano.setup = kept};
    return true;
}

/* Once the image is accepted, so that its sizes have been checked. */
static bool allocate_outputs(struct session *session)
{
    const struct nano *nano = &session->nano;

    session->copies = allocate(nano->setup.buffer_capacity * sizeof *session->copies);
    for (uint32_t i = 0; session->copies && i < nano->setup.buffer_capacity; i++) {
        const struct nano_buffer_info *info = &nano->image.buffers[i];
        struct nano_buffer *buffer = &nano->setup.buffers[i];

        if (info->role != NANO_OUTPUT && info->role != NANO_STATE)
            continue;
        buffer->out = session->copies[i].out = allocate(info->size);
        buffer->out_size = (size_t)info->size;
        if (info->role == NANO_STATE)
            buffer->spare = session->copies[i].spare = allocate(info->size);
        if (!buffer->out || (info->role == NANO_STATE && !buffer->spare))
            return false;
    }
    return session->copies;
}

static enum session_status load(struct session *session, struct nano_call *call)
{
    struct nano_setup *setup = &session->nano.setup;
    const struct nano_header *header;

    header = session->image = allocate(call->size);
    if (!header)
        return SESSION_NO_MEMORY;
    session->image_size = (size_t)call->size;
    if (!session_copy_in(session->image, call->data, session->image_size))
        return SESSION_BAD_ADDRESS;
    if (call->size >= sizeof *header) { /* nano_load has yet to check either count */
        setup->buffer_capacity =
            (uint32_t)smaller(header->buffer_count, call->size / sizeof(struct nano_buffer_info));
        setup->region_capacity = (uint32_t)smaller(header->regions_needed, MOST_REGIONS);
    }
    setup->buffers = allocate(setup->buffer_capacity * sizeof *setup->buffers);
    setup->regions = allocate(setup->region_capacity * sizeof *setup->regions);
    if (!setup->buffers)
        return SESSION_NO_MEMORY;
    if (!setup->regions) /* the count may be nonsense, so let nano_load say what is wrong */
        setup->region_capacity = 0;
    call->reply = nano_load(&session->nano, session->image, session->image_size);
    if (call->reply == NANO_ACCEPTED && !allocate_outputs(session))
        return SESSION_NO_MEMORY;
    return SESSION_OK;
}

/* The buffer that a call names, if it exists and has room for the call's data. */
static const struct nano_buffer_info *find_buffer(const struct session *session,
                                                  const struct nano_call *call)
{
    const struct nano_buffer_info *info;

    if (!session->copies || call->argument >= session->nano.setup.buffer_capacity)
        return NULL;
    info = &session->nano.image.buffers[call->argument];
    return call->size <= info->size ? info : NULL;
}

static enum session_status write_buffer(struct session *session, const struct nano_call *call)
{
    const struct nano_buffer_info *info = find_buffer(session, call);
    struct nano_buffer *buffer;
    void *copy = NULL;

    if (!info || info->role == NANO_OUTPUT)
        return SESSION_INVALID;
    /* Into new memory, so that a copy that fails halfway changes nothing. */
    if (call->size && !(copy = allocate(info->size)))
        return SESSION_NO_MEMORY;
    if (copy && !session_copy_in(copy, call->data, (size_t)call->size)) {
        discard(copy, info->size);
        return SESSION_BAD_ADDRESS;
    }
    discard(session->copies[call->argument].in, info->size);
    buffer = &session->nano.setup.buffers[call->argument];
    buffer->in = session->copies[call->argument].in = copy;
    buffer->in_size = (size_t)call->size;
    session->new_weights |= info->role != NANO_INPUT;
    session->is_started = false;
    return SESSION_OK;
}

/* Only what the recording copies out, and so never an input or a weight. */
static enum session_status read_buffer(const struct session *session, const struct nano_call *call)
{
    const struct nano_buffer_info *info = find_buffer(session, call);
    const struct nano_buffer *buffer;

    if (!info || !session->is_started || session->nano.report.stage != NANO_STAGE_FINISHED)
        return SESSION_INVALID;
    buffer = &session->nano.setup.buffers[call->argument];
    if (!buffer->copied_out)
        return SESSION_INVALID;
    if (!session_copy_out(call->data, info->role == NANO_STATE ? buffer->in : buffer->out,
                          (size_t)call->size))
        return SESSION_BAD_ADDRESS;
    return SESSION_OK;
}

static enum session_status use_gpu(struct session *session, uint32_t command, struct nano_call *call)
{
    struct nano *nano = &session->nano;

    call->reply = NANO_BAD_CALL;
    if (!session->copies || (command == NANO_CALL_STEP && !session->is_started))
        return SESSION_OK;
    if (!session_take_gpu(session))
        return SESSION_BUSY;
    if (command == NANO_CALL_STEP) {
        call->reply = nano_step(nano, smaller(call->argument, LONGEST_BUDGET_NS));
        return SESSION_OK;
    }
    call->reply = nano_start(nano, session->new_weights);
    session->is_started = call->reply == NANO_STARTED;
    session->new_weights &= !session->is_started;
    while (command == NANO_CALL_RUN && call->reply < NANO_FINISHED) {
        if (session_is_interrupted()) {
            session_yield(session);
            return SESSION_INTERRUPTED;
        }
        call->reply = nano_step(nano, LONGEST_BUDGET_NS);
    }
    return SESSION_OK;
}

enum session_status session_call(struct session *session, uint32_t command, struct nano_call *call)
{
    enum session_status status = SESSION_OK;

    call->reply = 0;
    switch (command) {
    case NANO_CALL_LOAD:
        if (!session_unload(session))
            status = SESSION_BUSY;
        else if ((status = load(session, call)))
            session_unload(session);
        break;
    case NANO_CALL_WRITE:
        status = write_buffer(session, call);
        break;
    case NANO_CALL_READ:
        status = read_buffer(session, call);
        break;
    case NANO_CALL_START:
    case NANO_CALL_STEP:
    case NANO_CALL_RUN:
        status = use_gpu(session, command, call);
        break;
    case NANO_CALL_YIELD:
        call->reply = session_yield(session) ? NANO_PREEMPTED : NANO_GAVE_UP;
        break;
    default:
        status = SESSION_INVALID;
    }
    call->report = session->nano.report;
    return status;
}
