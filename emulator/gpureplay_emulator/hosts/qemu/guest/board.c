/*
 * The QEMU board's own driver. It rings a doorbell, a word of RAM on which the host keeps a
 * watchpoint, to say where the kernel maps devices, that time has passed, and to move the bytes of
 * /dev/board-*. The SoC's other devices are its children, so none is mapped before it listens.
 */
#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/interrupt.h>
#include <linux/io.h>
#include <linux/kprobes.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/of_platform.h>
#include <linux/of_reserved_mem.h>
#include <linux/platform_device.h>
#include <linux/sched/signal.h>

#define TICK_NS 500000
#define RETRY_MS 10

enum { /* as in guest.py */
    MAPPED = 1,
    UNMAPPING,
    TICK,
    READ_CHANNEL,
    WRITE_CHANNEL,
};

static struct doorbell {
    u64 request, arguments[3];
    s64 reply;
} *doorbell;

static DEFINE_RAW_SPINLOCK(doorbell_lock);

static s64 ring(u32 request, u64 first, u64 second, u64 third)
{
    guard(raw_spinlock_irqsave)(&doorbell_lock);

    doorbell->arguments[0] = first;
    doorbell->arguments[1] = second;
    doorbell->arguments[2] = third;
    writel(request, (__force void __iomem *)&doorbell->request);
    return READ_ONCE(doorbell->reply);
}

/* A watchpoint takes a virtual address, which only the kernel knows. */
static int before_mapping(struct kretprobe_instance *call, struct pt_regs *regs)
{
    memcpy(call->data, regs->regs, 2 * sizeof(u64));
    return 0;
}

static int after_mapping(struct kretprobe_instance *call, struct pt_regs *regs)
{
    const u64 *address_and_size = (const u64 *)call->data;

    if (regs_return_value(regs))
        ring(MAPPED, regs_return_value(regs), address_and_size[0], address_and_size[1]);
    return 0;
}

static int before_unmapping(struct kprobe *probe, struct pt_regs *regs)
{
    ring(UNMAPPING, regs->regs[0], 0, 0);
    return 0;
}

static struct kretprobe mapping_probe = {
    .kp.symbol_name = "generic_ioremap_prot",
    .entry_handler = before_mapping,
    .handler = after_mapping,
    .data_size = 2 * sizeof(u64),
};
static struct kprobe unmapping_probe = {.symbol_name = "iounmap", .pre_handler = before_unmapping};

/* The host holds our interrupt up while the GPU has work, and lets it work at each tick. */
static struct hrtimer timer;
static ktime_t counted_from;
static int busy_interrupt;

static irqreturn_t handle_busy(int irq, void *data)
{
    disable_irq_nosync(irq);
    counted_from = ktime_get();
    hrtimer_start(&timer, ns_to_ktime(TICK_NS), HRTIMER_MODE_REL);
    return IRQ_HANDLED;
}

/* No time goes uncounted, so however slow the host is, the GPU gets it before a timeout ends. */
static enum hrtimer_restart tick(struct hrtimer *timer)
{
    const ktime_t now = ktime_get();
    const bool is_busy = ring(TICK, ktime_to_ns(now - counted_from), 0, 0);

    counted_from = now;
    hrtimer_set_expires(timer, now + TICK_NS);
    if (!is_busy)
        enable_irq(busy_interrupt);
    return is_busy ? HRTIMER_RESTART : HRTIMER_NORESTART;
}

static struct miscdevice channels[] = {
    {.name = "board-in"},    {.name = "board-out"},   {.name = "board-errors"},
    {.name = "board-shell"}, {.name = "board-pulse"},
};
static DEFINE_MUTEX(bytes_lock);
static void *bytes; /* the pages after the doorbell's */
static size_t room;

static u64 channel_of(struct file *file)
{
    return (struct miscdevice *)file->private_data - channels;
}

static ssize_t channel_read(struct file *file, char __user *to, size_t size, loff_t *position)
{
    for (; !signal_pending(current); msleep_interruptible(RETRY_MS)) {
        guard(mutex)(&bytes_lock);
        const s64 count = ring(READ_CHANNEL, channel_of(file), min(size, room), 0);

        if (count != -EAGAIN)
            return count > 0 && copy_to_user(to, bytes, count) ? -EFAULT : count;
    }
    return -ERESTARTSYS;
}

static ssize_t channel_write(struct file *file, const char __user *from, size_t size,
                             loff_t *position)
{
    guard(mutex)(&bytes_lock);

    for (size_t done = 0; done < size; done += room) {
        const size_t count = min(size - done, room);
        s64 error = -EFAULT;

        if (!copy_from_user(bytes, from + done, count))
            error = ring(WRITE_CHANNEL, channel_of(file), count, 0);
        if (error == -EPIPE)
            send_sig(SIGPIPE, current, 0);
        if (error)
            return done ?: error;
    }
    return size;
}

static const struct file_operations operations = {.read = channel_read, .write = channel_write};

static int probe(struct platform_device *pdev)
{
    const struct reserved_mem *shared =
        of_reserved_mem_lookup(of_parse_phandle(pdev->dev.of_node, "memory-region", 0));
    int error;

    doorbell = phys_to_virt(shared->base);
    bytes = (void *)doorbell + PAGE_SIZE;
    room = shared->size - PAGE_SIZE;
    hrtimer_init(&timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
    timer.function = tick;
    busy_interrupt = platform_get_irq(pdev, 0);
    error = request_irq(busy_interrupt, handle_busy, 0, "board", NULL);
    error = error ?: register_kretprobe(&mapping_probe) ?: register_kprobe(&unmapping_probe);
    for (int n = 0; !error && n < ARRAY_SIZE(channels); n++) {
        channels[n].minor = MISC_DYNAMIC_MINOR;
        channels[n].fops = &operations;
        error = misc_register(&channels[n]);
    }
    return error ?: devm_of_platform_populate(&pdev->dev);
}

static const struct of_device_id matches[] = {{.compatible = "gpureplay,board"}, {}};

static struct platform_driver board_driver = {
    .probe = probe,
    .driver = {.name = "board", .of_match_table = matches},
};
builtin_platform_driver(board_driver);

MODULE_DESCRIPTION("The board that gpureplay puts around QEMU");
MODULE_LICENSE("Dual MIT/GPL");
