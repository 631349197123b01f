/* Broadcom V3D: which writes are safe, and one flat page table that covers 4 GB. */

enum {
    JOB_KINDS = 4
};

static const struct job_kind {
    nano_register start, pointer;
    uint32_t address_mask; /* the pointer's other bits are flags */
} job_kinds[JOB_KINDS] = {
    {V3D_COMPUTE_START, V3D_COMPUTE_POINTER, V3D_CODE_MASK},
    {V3D_BINNING_START, V3D_BINNING_POINTER, ~0u},
    {V3D_RENDER_START, V3D_RENDER_POINTER, ~0u},
    {V3D_TFU_START, V3D_TFU_POINTER, ~0u},
};

/* What the verifier remembers of the writes so far. */
struct audit {
    uint32_t addresses[JOB_KINDS];
    bool has_table;
    bool translates;
};

static struct effect audit_write(struct audit *audit, uint32_t reg, uint32_t value)
{
    if (reg == V3D_PM_GRAFX) { /* any other value does more to the SoC's power manager */
        if (value == V3D_IN_RESET)
            audit->has_table = audit->translates = false;
        else if (value != V3D_OUT_OF_RESET)
            return (struct effect){FORBIDDEN, 0};
        return (struct effect){RESETS, 0};
    }
    if (reg == V3D_MMU_CTL) { /* without any of these bits, an access can get past the table */
        if ((value & V3D_MMU_GUARDING) != V3D_MMU_GUARDING || !audit->has_table)
            return (struct effect){FORBIDDEN, 0};
        audit->translates = true;
    }
    for (unsigned i = 0; i < JOB_KINDS; i++) {
        if (reg == job_kinds[i].pointer)
            audit->addresses[i] = value & job_kinds[i].address_mask;
        if (reg == job_kinds[i].start)
            return (struct effect){audit->translates ? STARTS_JOB : FORBIDDEN, audit->addresses[i]};
    }
    return (struct effect){HARMLESS, 0};
}

static void audit_page_table(struct audit *audit, uint32_t space)
{
    (void)space; /* there is only one */
    audit->has_table = true;
}

static const uint8_t *get_table(struct nano *nano)
{
    const struct nano_region *region = region_containing(nano, PAGE_TABLES, 1);

    return region ? region->pages : allocate_region(nano, PAGE_TABLES, V3D_TABLE_SIZE, NULL);
}

static uint32_t frame_of(const struct nano *nano, const uint8_t *page)
{
    return (uint32_t)(nano_port_bus_address(nano->setup.port, page) / NANO_PAGE_SIZE);
}

static bool set_entries(struct nano *nano, const struct nano_action *map, const uint8_t *pages)
{
    const uint32_t flags = V3D_VALID | (map->permission & NANO_MAY_WRITE ? V3D_WRITABLE : 0);
    const uint64_t first = PAGE_TABLES + map->address / NANO_PAGE_SIZE * sizeof(uint32_t);
    const size_t count = (size_t)(map->size / NANO_PAGE_SIZE);
    uint32_t *entries;

    if (!get_table(nano))
        return false;
    entries = begin_write(nano, first, count * sizeof *entries);
    for (size_t i = 0; i < count; i++)
        entries[i] = pages ? frame_of(nano, pages + i * NANO_PAGE_SIZE) | flags : 0;
    end_write(nano, first, count * sizeof *entries);
    return true;
}

static bool point_at_page_table(struct nano *nano, uint32_t space)
{
    const uint8_t *table = get_table(nano);

    (void)space;
    if (table)
        nano_port_write(nano->setup.port, V3D_MMU_PT_PA_BASE, frame_of(nano, table));
    return table != NULL;
}
