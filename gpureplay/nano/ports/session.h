/* The replayer for a client that is not trusted: it keeps the image and every buffer to itself. */
#ifndef SESSION_H
#define SESSION_H

#include "nano_client.h"

enum session_status {
    SESSION_OK,
    SESSION_INVALID,
    SESSION_BAD_ADDRESS,
    SESSION_NO_MEMORY,
    SESSION_BUSY,
    SESSION_INTERRUPTED,
};

/* Starts out as zeros, but for `port` and `max_memory` in `nano.setup`. */
struct session {
    struct nano nano;
    void *image;
    size_t image_size;
    struct session_copies *copies; /* for each buffer */
    bool new_weights;
    bool is_started; /* and no buffer has changed since */
};

/* Calls must not overlap. `call` is a copy, which the client cannot reach. */
enum session_status session_call(struct session *session, uint32_t command, struct nano_call *call);

/* Yields, and frees all that a session holds. False if the GPU will not reset, so that it cannot. */
bool session_unload(struct session *session);

/* Hands the GPU back. False if it will not reset. */
bool session_yield(struct session *session);

/* The kernel or the TEE supplies the rest. */

void *session_allocate(size_t size); /* zeros, aligned to 8 bytes, or NULL */
void session_wipe_and_free(void *memory, size_t size);
bool session_copy_in(void *to, uint64_t client_address, size_t size);
bool session_copy_out(uint64_t client_address, const void *from, size_t size);

/* Before any access to the GPU, even if the session has it. False if another cannot let go. */
bool session_take_gpu(struct session *session);
/* After a yield, whether or not the session had taken the GPU. */
void session_give_gpu(struct session *session);

/* Asked between the steps of a run. */
bool session_is_interrupted(void);

#endif
