/* Finds an image's tables, and checks all in them that does not depend on the order of actions. */

#ifdef NANO_PINNED_SHA256
static bool is_pinned(const uint8_t *data, size_t size)
{
    static const uint32_t pin[8] = NANO_PINNED_SHA256;
    uint32_t digest[8];

    sha256(data, size, digest);
    return !compare_bytes(digest, sizeof digest, pin, sizeof pin);
}
#endif

static enum nano_verdict find_tables(struct nano_image *image, const void *data, size_t size)
{
    static const uint8_t chip[16] = NANO_CHIP;
    const struct nano_header *header = &image->header;
    uint64_t tables;

    if ((uintptr_t)data % 8 || size < sizeof *header || compare_bytes(data, 8, NANO_MAGIC, 8))
        return NANO_NOT_AN_IMAGE;
    copy_bytes(&image->header, data, sizeof *header);
    if (header->version != NANO_VERSION)
        return NANO_WRONG_VERSION;
    if (compare_bytes(header->chip, sizeof header->chip, chip, sizeof chip))
        return NANO_WRONG_CHIP;

    /* The counts have 32 bits, so this cannot wrap. */
    tables = sizeof *header + (uint64_t)header->action_count * sizeof *image->actions +
             (uint64_t)header->job_count * sizeof *image->jobs +
             (uint64_t)header->buffer_count * sizeof *image->buffers +
             (uint64_t)header->name_count * sizeof *image->names +
             (uint64_t)header->dump_count * sizeof *image->dumps +
             (uint64_t)header->extent_count * sizeof *image->extents;
    if (tables > size || header->byte_count != size - tables)
        return NANO_MALFORMED;

    image->actions = (const void *)((const uint8_t *)data + sizeof *header);
    image->jobs = (const void *)(image->actions + header->action_count);
    image->buffers = (const void *)(image->jobs + header->job_count);
    image->names = (const void *)(image->buffers + header->buffer_count);
    image->dumps = (const void *)(image->names + header->name_count);
    image->extents = (const void *)(image->dumps + header->dump_count);
    image->bytes = (const void *)(image->extents + header->extent_count);
    return NANO_ACCEPTED;
}

static enum nano_verdict verify_dumps(const struct nano_image *image)
{
    const struct nano_header *header = &image->header;
    uint32_t next = 0;

    for (uint32_t i = 0; i < header->dump_count; i++) {
        const struct nano_dump *dump = &image->dumps[i];
        uint64_t end = 0;

        if (dump->first_extent != next || dump->extent_count > header->extent_count - next)
            return NANO_MALFORMED;
        for (uint32_t k = 0; k < dump->extent_count; k++) {
            const struct nano_extent *extent = &image->extents[next++];

            if (!extent->size || extent->offset < end ||
                !fits(extent->offset, extent->size, dump->size) ||
                !fits(extent->start, extent->size, header->byte_count))
                return NANO_MALFORMED;
            end = extent->offset + extent->size;
        }
    }
    return NANO_ACCEPTED;
}

static enum nano_verdict verify_names(const struct nano_image *image)
{
    const struct nano_header *header = &image->header;
    uint64_t start = 0; /* of the previous name; the first must come after the empty one */
    uint32_t size = 0;

    for (uint32_t i = 0; i < header->name_count; i++) {
        const struct nano_name *name = &image->names[i];

        if (name->buffer >= header->buffer_count || name->start < start + size ||
            !fits(name->start, name->size, header->byte_count))
            return NANO_MALFORMED;
        if (compare_bytes(image->bytes + start, size, image->bytes + name->start, name->size) >= 0)
            return NANO_BAD_BUFFER;
        start = name->start;
        size = name->size;
    }
    return NANO_ACCEPTED;
}

static enum nano_verdict verify_buffers(const struct nano_image *image)
{
    uint64_t total = 0;

    for (uint32_t i = 0; i < image->header.buffer_count; i++) {
        const struct nano_buffer_info *info = &image->buffers[i];

        if (!fits(total, info->size, NANO_MAX_MEMORY))
            return NANO_OVER_LIMIT;
        total += info->size;
        if (info->role > NANO_STATE || info->tensor_size > info->size)
            return NANO_BAD_BUFFER;
        if (info->default_dump != NANO_NO_DUMP &&
            (info->default_dump >= image->header.dump_count ||
             image->dumps[info->default_dump].size > info->size))
            return NANO_BAD_BUFFER;
    }
    return NANO_ACCEPTED;
}

static enum nano_verdict verify_phases_and_jobs(const struct nano_image *image)
{
    const struct nano_header *header = &image->header;
    uint32_t end = header->setup_start; /* so that init has no job */

    if (header->action_count > NANO_MAX_ACTIONS)
        return NANO_OVER_LIMIT;
    if (header->setup_start > header->run_start || header->run_start > header->action_count)
        return NANO_BAD_PHASE;
    for (uint32_t i = 0; i < header->job_count; i++) {
        const struct nano_job *job = &image->jobs[i];

        if (job->start < end || job->end <= job->start || job->end > header->action_count)
            return NANO_BAD_JOBS;
        end = job->end;
    }
    return NANO_ACCEPTED;
}

enum nano_verdict nano_load(struct nano *nano, const void *data, size_t size)
{
    struct nano_image *image = &nano->image;
    enum nano_verdict verdict;

    if (nano->holds_gpu)
        return NANO_STILL_RUNNING;
    nano->report.stage = NANO_STAGE_EMPTY;
    nano->report.position = NANO_NOWHERE;
#ifdef NANO_PINNED_SHA256
    if (!is_pinned(data, size))
        return NANO_NOT_PINNED;
#endif
    if ((verdict = find_tables(image, data, size)) || (verdict = verify_dumps(image)) ||
        (verdict = verify_names(image)) || (verdict = verify_buffers(image)) ||
        (verdict = verify_phases_and_jobs(image)) || (verdict = verify_actions(nano)))
        return verdict;
    nano->report.stage = NANO_STAGE_IDLE;
    nano->report.position = 0;
    return NANO_ACCEPTED;
}

uint32_t nano_find_buffer(const struct nano *nano, const char *wanted)
{
    const struct nano_image *image = &nano->image;
    size_t size = 0;

    if (nano->report.stage == NANO_STAGE_EMPTY)
        return NANO_NOWHERE;
    while (wanted[size])
        size++;
    for (uint32_t i = 0; i < image->header.name_count; i++) {
        const struct nano_name *name = &image->names[i];

        if (!compare_bytes(image->bytes + name->start, name->size, wanted, size))
            return name->buffer;
    }
    return NANO_NOWHERE;
}
