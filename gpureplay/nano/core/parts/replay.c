/*
 * The state machine. A divergence leads to a reset, to dropping every page, and to replaying from
 * action 0, which rebuilds all memory from the image and the caller's buffers:
 *
 *     start -> RESET -> RESTORE -> ACTION ... ACTION -> FINISHED -> start -> ACTION (run phase)
 *                |  ^---------------- diverged -+
 *                +-> GAVE_UP, out of attempts or if even a hard reset fails
 */

static enum nano_event enter(struct nano *nano, enum nano_stage stage, enum nano_event event)
{
    nano->report.stage = stage;
    return event;
}

static bool is_under_way(const struct nano *nano)
{
    return nano->report.stage >= NANO_STAGE_ACTION;
}

static bool is_carried_over(const struct nano *nano, uint32_t buffer)
{
    return nano->image.buffers[buffer].role == NANO_STATE && nano->setup.buffers[buffer].copied_out;
}

static void note_divergence(struct nano *nano)
{
    copy_bytes(&nano->report.latest, &nano->mismatch, sizeof nano->mismatch);
    nano->report.divergences++;
}

/* Hands back nothing that is not trusted. The last good state lies in `in`, not in `out`. */
static enum nano_event give_up(struct nano *nano, enum nano_event why)
{
    for (uint32_t i = 0; i < nano->image.header.buffer_count; i++) {
        const struct nano_buffer *buffer = &nano->setup.buffers[i];

        if (buffer->copied_out)
            copy_bytes(buffer->out, NULL, buffer->out_size);
    }
    return enter(nano, NANO_STAGE_GAVE_UP, why);
}

static bool reset_gpu(struct nano *nano, bool hard)
{
    nano->spaces = 0;
    return run_routine(nano, hard ? hard_reset : soft_reset, 0) == NANO_ACTION_DONE;
}

/* Only after a reset, which is how we know that the GPU has let go. */
static void free_all(struct nano *nano)
{
    while (nano->region_count)
        free_region(nano, &nano->setup.regions[nano->region_count - 1]);
    nano->state_is_sealed = false;
}

static uint64_t sum_state(struct nano *nano, uint32_t buffer)
{
    const struct nano_buffer_info *info = &nano->image.buffers[buffer];

    return checksum(nano, info->address, (size_t)info->size);
}

/* Once, as a run begins: is the state in GPU memory as the last run left it? */
static enum nano_event check_state(struct nano *nano)
{
    nano->state_is_sealed = false;
    for (uint32_t i = 0; i < nano->image.header.buffer_count; i++) {
        if (is_carried_over(nano, i) && sum_state(nano, i) != nano->setup.buffers[i].seal) {
            new_mismatch(nano, NANO_STATE_CHANGED)->subject = i;
            return NANO_DIVERGED;
        }
    }
    return NANO_ACTION_DONE;
}

static enum nano_event finish(struct nano *nano)
{
    for (uint32_t i = 0; i < nano->region_count; i++) {
        if (inspect(nano, &nano->setup.regions[i]) == NANO_DIVERGED)
            return NANO_DIVERGED;
    }
    for (uint32_t i = 0; i < nano->image.header.buffer_count; i++) {
        struct nano_buffer *buffer = &nano->setup.buffers[i];
        void *fresh = buffer->out;

        if (!is_carried_over(nano, i))
            continue;
        buffer->in = fresh;
        buffer->in_size = (size_t)nano->image.buffers[i].size;
        buffer->out = buffer->spare;
        buffer->spare = fresh;
        buffer->seal = sum_state(nano, i);
    }
    nano->state_is_sealed = true;
    nano->report.position = nano->image.header.action_count;
    return enter(nano, NANO_STAGE_FINISHED, NANO_FINISHED);
}

static enum nano_event advance(struct nano *nano, uint64_t budget_ns)
{
    const uint32_t position = nano->report.position, count = nano->image.header.action_count;
    enum nano_event event = nano->state_is_sealed ? check_state(nano) : NANO_ACTION_DONE;

    if (event == NANO_ACTION_DONE && position < count) /* the run phase may be empty */
        event = perform(nano, &nano->image.actions[position], budget_ns);
    nano->waiting = event == NANO_WAITING;
    if (event != NANO_ACTION_DONE)
        return event;
    if (position + 1 >= count)
        return finish(nano);
    nano->report.position++;
    return NANO_ACTION_DONE;
}

static enum nano_event act(struct nano *nano, uint64_t budget_ns)
{
    const enum nano_event event = advance(nano, budget_ns);

    if (event == NANO_OUT_OF_MEMORY)
        return give_up(nano, event);
    if (event != NANO_DIVERGED)
        return event;
    note_divergence(nano);
    nano->retrying = true;
    nano->reset_hard = nano->report.attempt + 1 >= NANO_FIRST_HARD_ATTEMPT;
    return enter(nano, NANO_STAGE_RESET, NANO_DIVERGED);
}

static enum nano_event reset(struct nano *nano)
{
    if (!reset_gpu(nano, nano->reset_hard)) {
        note_divergence(nano);
        if (nano->reset_hard)
            return give_up(nano, NANO_GAVE_UP);
        nano->reset_hard = true;
        return NANO_RESET_FAILED;
    }
    if (nano->retrying && nano->report.attempt >= NANO_MAX_ATTEMPTS)
        return give_up(nano, NANO_GAVE_UP);
    return enter(nano, NANO_STAGE_RESTORE, nano->reset_hard ? NANO_HARD_RESET : NANO_SOFT_RESET);
}

static enum nano_event restore(struct nano *nano)
{
    nano->report.attempt += nano->retrying;
    nano->retrying = false;
    free_all(nano);
    nano->report.position = 0;
    return enter(nano, NANO_STAGE_ACTION, NANO_REBUILDING);
}

/* The sizes come from the image, so the caller's memory must be measured against them. */
static bool buffers_fit(const struct nano *nano)
{
    for (uint32_t i = 0; i < nano->image.header.buffer_count; i++) {
        const struct nano_buffer_info *info = &nano->image.buffers[i];
        const struct nano_buffer *buffer = &nano->setup.buffers[i];

        if (buffer->in_size > info->size)
            return false;
        if (buffer->copied_out && (!buffer->out || buffer->out_size < info->tensor_size))
            return false;
        if (is_carried_over(nano, i) && (buffer->out_size < info->size || !buffer->spare ||
                                         buffer->out == buffer->spare || buffer->out == buffer->in))
            return false;
    }
    return true;
}

enum nano_event nano_start(struct nano *nano, bool new_weights)
{
    const bool fresh = nano->setup.gpu_is_fresh;

    if (nano->report.stage == NANO_STAGE_EMPTY || !buffers_fit(nano))
        return NANO_BAD_CALL;
    if (!nano->holds_gpu && !fresh &&
        nano_port_read(nano->setup.port, NANO_IDENTITY_REGISTER) != NANO_IDENTITY)
        return NANO_WRONG_GPU;

    nano->report.attempt = 1;
    nano->report.divergences = 0;
    nano->retrying = nano->reset_hard = false;
    if (nano->report.stage == NANO_STAGE_FINISHED && nano->holds_gpu && !new_weights) {
        nano->report.position = nano->image.header.run_start;
        return enter(nano, NANO_STAGE_ACTION, NANO_STARTED);
    }
    nano->report.position = 0;
    return enter(nano, fresh ? NANO_STAGE_ACTION : NANO_STAGE_RESET, NANO_STARTED);
}

enum nano_event nano_step(struct nano *nano, uint64_t budget_ns)
{
    if (!is_under_way(nano))
        return NANO_BAD_CALL;
    nano->holds_gpu = true;
    nano->setup.gpu_is_fresh = false;
    switch (nano->report.stage) {
    case NANO_STAGE_ACTION:
        return act(nano, budget_ns);
    case NANO_STAGE_RESET:
        return reset(nano);
    case NANO_STAGE_RESTORE:
        return restore(nano);
    default: /* preempted, and the other user may have left the GPU in any state */
        return enter(nano, NANO_STAGE_RESET, NANO_RESUMED);
    }
}

enum nano_event nano_run(struct nano *nano, bool new_weights)
{
    enum nano_event event = nano_start(nano, new_weights);

    while (event < NANO_FINISHED)
        event = nano_step(nano, NANO_FOREVER);
    return event;
}

enum nano_event nano_yield(struct nano *nano)
{
    if (nano->holds_gpu) {
        run_routine(nano, flush_caches, 0); /* if that sticks, the reset cures it */
        if (!reset_gpu(nano, false) && !reset_gpu(nano, true)) {
            note_divergence(nano);
            return is_under_way(nano) ? give_up(nano, NANO_GAVE_UP)
                                      : enter(nano, NANO_STAGE_GAVE_UP, NANO_GAVE_UP);
        }
        free_all(nano);
        nano->holds_gpu = false;
    }
    return is_under_way(nano) ? enter(nano, NANO_STAGE_PREEMPTED, NANO_PREEMPTED) : NANO_PREEMPTED;
}
