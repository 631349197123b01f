/*
 * GPU memory, as one sorted array of regions. The replayer finds its pages through that array
 * alone, and never follows a pointer that it read from memory that the GPU can reach.
 *
 * A region that the GPU may not write carries a seal: the checksum that it ought to have.
 */

/* Page tables are regions too, at made-up addresses from here up, where no mapping can lie. */
#define PAGE_TABLES ((uint64_t)1 << 63)

#ifdef __GNUC__
typedef uint64_t __attribute__((__may_alias__)) word;
#else
typedef uint64_t word; /* then turn off type-based alias analysis */
#endif

/* Whether `size` bytes from `start` end within `limit`. Unlike the sum, this cannot wrap. */
static bool fits(uint64_t start, uint64_t size, uint64_t limit)
{
    return start <= limit && size <= limit - start;
}

/* Without `from`, writes zeros. */
static void copy_bytes(void *to, const void *from, size_t size)
{
    size_t done = 0;

    if (((uintptr_t)to | (uintptr_t)from) % sizeof(word) == 0) {
        for (; done < size / sizeof(word); done++)
            ((word *)to)[done] = from ? ((const word *)from)[done] : 0;
        done *= sizeof(word);
    }
    for (; done < size; done++)
        ((uint8_t *)to)[done] = from ? ((const uint8_t *)from)[done] : 0;
}

/* Orders byte strings as a dictionary does. */
static int compare_bytes(const void *a, size_t a_size, const void *b, size_t b_size)
{
    for (size_t i = 0; i < a_size && i < b_size; i++) {
        int difference = ((const uint8_t *)a)[i] - ((const uint8_t *)b)[i];

        if (difference)
            return difference;
    }
    return (a_size > b_size) - (a_size < b_size);
}

/* `size` is not zero, and the range does not wrap. */
static struct nano_region *region_overlapping(const struct nano *nano, uint64_t address,
                                              uint64_t size)
{
    struct nano_region *regions = nano->setup.regions;
    uint32_t low = 0, high = nano->region_count;

    while (low < high) { /* counts the regions that start before the range ends */
        uint32_t middle = low + (high - low) / 2;

        if (regions[middle].address <= address + (size - 1))
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0 || regions[low - 1].address + regions[low - 1].size <= address)
        return NULL;
    return &regions[low - 1];
}

static struct nano_region *region_containing(const struct nano *nano, uint64_t address,
                                             uint64_t size)
{
    struct nano_region *region = region_overlapping(nano, address, 1);

    return region && fits(address - region->address, size, region->size) ? region : NULL;
}

/* There must be room. This and remove_region move the others, so keep no pointer across them. */
static struct nano_region *add_region(struct nano *nano, uint64_t address, uint64_t size,
                                      const struct nano_action *map)
{
    struct nano_region *region = &nano->setup.regions[nano->region_count++];

    for (; region > nano->setup.regions && region[-1].address > address; region--)
        copy_bytes(region, region - 1, sizeof *region);
    region->address = address;
    region->size = size;
    region->map = map;
    region->pages = NULL;
    region->seal = 0;
    return region;
}

static void remove_region(struct nano *nano, struct nano_region *region)
{
    const struct nano_region *last = &nano->setup.regions[--nano->region_count];

    for (; region < last; region++)
        copy_bytes(region, region + 1, sizeof *region);
}

static uint8_t *allocate_region(struct nano *nano, uint64_t address, size_t size,
                                const struct nano_action *map)
{
    uint8_t *pages;

    if (nano->region_count == nano->setup.region_capacity)
        return NULL;
    pages = nano_port_get_pages(nano->setup.port, size, !map);
    if (pages)
        add_region(nano, address, size, map)->pages = pages;
    return pages;
}

static void free_region(struct nano *nano, struct nano_region *region)
{
    nano_port_put_pages(nano->setup.port, region->pages, (size_t)region->size);
    remove_region(nano, region);
}

static bool is_sealed(const struct nano_region *region)
{
    return !region->map || !(region->map->permission & NANO_MAY_WRITE);
}

/* Where the CPU finds a range, or NULL if it is empty or lies in no region. */
static uint8_t *hand_over(struct nano *nano, uint64_t address, size_t size, enum nano_owner owner)
{
    const struct nano_region *region = region_containing(nano, address, size);
    uint8_t *start;

    if (!region || !size)
        return NULL;
    start = region->pages + (address - region->address);
    nano_port_sync(nano->setup.port, start, size, owner);
    return start;
}

/*
 * The XOR of a term for each word that the range touches. A term is a bijection of its word, so a
 * change to one word always shows; and zero gives zero, so new pages need no reading.
 */
static uint64_t checksum(struct nano *nano, uint64_t address, size_t size)
{
    const uint64_t end = address + size;
    uint64_t at = address - address % sizeof(word), total = 0;
    const word *words = (const void *)hand_over(nano, at, (size_t)(end - at), NANO_FOR_CPU);

    for (; words && at < end; at += sizeof(word)) {
        const uint64_t term = *words++ * 0x9e3779b97f4a7c15u;

        total ^= (term ^ term >> 32) * (at | 1);
    }
    return total;
}

/*
 * Takes a range out of its region's seal, or puts it back in. What goes out is what memory holds,
 * not what it should hold, so overwriting damage does not hide it.
 */
static void toggle_seal(struct nano *nano, uint64_t address, size_t size)
{
    struct nano_region *region = region_containing(nano, address, size);

    if (is_sealed(region))
        region->seal ^= checksum(nano, address, size);
}

/*
 * The range is mapped, as the verifier has shown. This invalidates it, since cleaning a stale line
 * would undo what the GPU wrote beside it.
 */
static void *begin_write(struct nano *nano, uint64_t address, size_t size)
{
    toggle_seal(nano, address, size);
    return hand_over(nano, address, size, NANO_FOR_CPU);
}

static void end_write(struct nano *nano, uint64_t address, size_t size)
{
    hand_over(nano, address, size, NANO_FOR_GPU);
    toggle_seal(nano, address, size);
}

static void store(struct nano *nano, uint64_t address, const void *from, size_t size)
{
    if (size) {
        copy_bytes(begin_write(nano, address, size), from, size);
        end_write(nano, address, size);
    }
}

static bool is_intact(struct nano *nano, const struct nano_region *region)
{
    return !is_sealed(region) ||
           checksum(nano, region->address, (size_t)region->size) == region->seal;
}
