/*
 * The replayer as a pseudo TA, for one session at a time. OP-TEE lets no two of its calls overlap.
 * A command is an `enum nano_command`, with a `struct nano_call` and then perhaps its data.
 */
#include <kernel/pseudo_ta.h>
#include <string.h>

#include "board.h"
#include "session.h"

#define SHARED TEE_PARAM_TYPE_MEMREF_INOUT
#define NONE TEE_PARAM_TYPE_NONE

static struct session the_session = {.nano.setup.max_memory = BOARD_GPU_SIZE};
static bool is_open;

/* `invoke` has made sure that the address and the size are those of the memory that was shared. */
bool session_copy_in(void *to, uint64_t client_address, size_t size)
{
    memcpy(to, (const void *)client_address, size);
    return true;
}

bool session_copy_out(uint64_t client_address, const void *from, size_t size)
{
    memcpy((void *)client_address, from, size);
    return true;
}

/* Linux may have left a job running. The pool is blank until the replayer has reset the GPU. */
bool session_take_gpu(struct session *session __unused)
{
    board_make_gpu_secure(true);
    return true;
}

void session_give_gpu(struct session *session __unused)
{
    board_make_gpu_secure(false);
}

bool session_is_interrupted(void)
{
    return false;
}

/* The last client's data must be gone. If the GPU would not reset then, it may now. */
static TEE_Result open_session(uint32_t types __unused, TEE_Param parameters[] __unused,
                               void **context __unused)
{
    if (is_open || !session_unload(&the_session))
        return TEE_ERROR_BUSY;
    is_open = true;
    return TEE_SUCCESS;
}

static void close_session(void *context __unused)
{
    session_unload(&the_session);
    is_open = false;
}

static TEE_Result invoke(void *context __unused, uint32_t command, uint32_t types,
                         TEE_Param parameters[TEE_NUM_PARAMS])
{
    static const TEE_Result results[] = {
        [SESSION_OK] = TEE_SUCCESS,
        [SESSION_INVALID] = TEE_ERROR_BAD_PARAMETERS,
        [SESSION_BAD_ADDRESS] = TEE_ERROR_BAD_PARAMETERS,
        [SESSION_NO_MEMORY] = TEE_ERROR_OUT_OF_MEMORY,
        [SESSION_BUSY] = TEE_ERROR_BUSY,
        [SESSION_INTERRUPTED] = TEE_ERROR_CANCEL,
    };
    const bool has_data = types == TEE_PARAM_TYPES(SHARED, SHARED, NONE, NONE);
    struct nano_call call;
    TEE_Result result;

    if ((!has_data && types != TEE_PARAM_TYPES(SHARED, NONE, NONE, NONE)) ||
        !parameters[0].memref.buffer || parameters[0].memref.size != sizeof call ||
        (has_data && !parameters[1].memref.buffer))
        return TEE_ERROR_BAD_PARAMETERS;
    memcpy(&call, parameters[0].memref.buffer, sizeof call);
    call.data = has_data ? (vaddr_t)parameters[1].memref.buffer : 0;
    call.size = has_data ? parameters[1].memref.size : 0;
    result = results[session_call(&the_session, command, &call)];
    call.data = 0; /* it would tell where OP-TEE maps things */
    memcpy(parameters[0].memref.buffer, &call, sizeof call);
    return result;
}

pseudo_ta_register(.uuid = NANO_TA_UUID, .name = "gpunano.pta", .flags = PTA_DEFAULT_FLAGS,
                   .open_session_entry_point = open_session,
                   .close_session_entry_point = close_session,
                   .invoke_command_entry_point = invoke);
