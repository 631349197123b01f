/* A platform driver in place of panfrost or v3d. Each opening of /dev/gpunano is a session. */
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/mod_devicetable.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "port.h"
#include "session.h"

static unsigned int max_megabytes = 256;
module_param(max_megabytes, uint, 0444);
MODULE_PARM_DESC(max_megabytes, "The most that a recording may map, and the largest image or buffer");

struct gpu {
    struct nano_port port;
    struct miscdevice device;
    struct mutex lock;       /* around every call */
    struct session *holder;  /* of the GPU */
    struct session *closed;  /* the holder, if its file was closed while the GPU would not reset */
};

static struct gpu *gpu_of(struct session *session)
{
    return container_of(session->nano.setup.port, struct gpu, port);
}

static size_t max_memory(void)
{
    return (size_t)max_megabytes << 20;
}

void *session_allocate(size_t size)
{
    const gfp_t flags = GFP_KERNEL_ACCOUNT | __GFP_NOWARN;

    return size > min_t(size_t, max_memory(), INT_MAX) ? NULL : kvzalloc(size, flags);
}

void session_wipe_and_free(void *memory, size_t size)
{
    kvfree_sensitive(memory, size);
}

bool session_copy_in(void *to, u64 client_address, size_t size)
{
    return !copy_from_user(to, u64_to_user_ptr(client_address), size);
}

bool session_copy_out(u64 client_address, const void *from, size_t size)
{
    return !copy_to_user(u64_to_user_ptr(client_address), from, size);
}

static bool free_closed(struct gpu *gpu)
{
    if (gpu->closed && !session_unload(gpu->closed))
        return false;
    kfree_sensitive(gpu->closed);
    gpu->closed = NULL;
    return true;
}

/* A run that loses the GPU between two steps begins again at its next. */
bool session_take_gpu(struct session *session)
{
    struct gpu *gpu = gpu_of(session);

    if (!free_closed(gpu) || (gpu->holder && gpu->holder != session && !session_yield(gpu->holder)))
        return false;
    gpu->holder = session;
    return true;
}

void session_give_gpu(struct session *session)
{
    if (gpu_of(session)->holder == session)
        gpu_of(session)->holder = NULL;
}

bool session_is_interrupted(void)
{
    cond_resched();
    return signal_pending(current);
}

static int device_open(struct inode *inode, struct file *file)
{
    struct gpu *gpu = container_of(file->private_data, struct gpu, device);
    struct session *session = kzalloc(sizeof *session, GFP_KERNEL_ACCOUNT);

    if (!session)
        return -ENOMEM;
    session->nano.setup.port = &gpu->port;
    session->nano.setup.max_memory = max_memory();
    file->private_data = session;
    return nonseekable_open(inode, file);
}

static int device_release(struct inode *inode, struct file *file)
{
    struct session *session = file->private_data;
    struct gpu *gpu = gpu_of(session);

    mutex_lock(&gpu->lock);
    if (session_unload(session))
        kfree_sensitive(session);
    else
        gpu->closed = session;
    mutex_unlock(&gpu->lock);
    return 0;
}

static long device_ioctl(struct file *file, unsigned int request, unsigned long address)
{
    static const int errors[] = {
        [SESSION_INVALID] = -EINVAL, [SESSION_BAD_ADDRESS] = -EFAULT, [SESSION_NO_MEMORY] = -ENOMEM,
        [SESSION_BUSY] = -EBUSY,     [SESSION_INTERRUPTED] = -EINTR,
    };
    struct session *session = file->private_data;
    const u32 command = request - NANO_IOCTL(0);
    struct nano_call call;
    int error;

    if (command >= NANO_CALLS)
        return -ENOTTY;
    if (!session_copy_in(&call, address, sizeof call))
        return -EFAULT;
    if (mutex_lock_interruptible(&gpu_of(session)->lock))
        return -ERESTARTSYS;
    error = errors[session_call(session, command, &call)];
    mutex_unlock(&gpu_of(session)->lock);
    return session_copy_out(address, &call, sizeof call) ? error : -EFAULT;
}

static const struct file_operations operations = {
    .owner = THIS_MODULE,
    .open = device_open,
    .release = device_release,
    .unlocked_ioctl = device_ioctl,
    .compat_ioctl = compat_ptr_ioctl,
};

static void remove_device(void *data)
{
    struct gpu *gpu = data;

    misc_deregister(&gpu->device);
    if (!free_closed(gpu))
        dev_err(gpu->port.dev, "the GPU will not reset, so it keeps a recording's pages\n");
}

static int probe(struct platform_device *pdev)
{
    struct gpu *gpu = devm_kzalloc(&pdev->dev, sizeof *gpu, GFP_KERNEL);
    int error;

    if (!gpu)
        return -ENOMEM;
    mutex_init(&gpu->lock);
    gpu->device.minor = MISC_DYNAMIC_MINOR;
    gpu->device.name = KBUILD_MODNAME;
    gpu->device.fops = &operations;
    gpu->device.parent = &pdev->dev;
    error = port_probe(&gpu->port, pdev) ?: misc_register(&gpu->device);
    return error ?: devm_add_action_or_reset(&pdev->dev, remove_device, gpu);
}

static const struct of_device_id matches[] = {{.compatible = PORT_COMPATIBLE}, {}};

static struct platform_driver nano_driver = {
    .probe = probe,
    /* Only unloading unbinds it, and an open file prevents that. */
    .driver = {.name = KBUILD_MODNAME, .of_match_table = matches, .suppress_bind_attrs = true},
};
module_platform_driver(nano_driver);

MODULE_DESCRIPTION("Replays GPU recordings for the " NANO_CHIP);
MODULE_LICENSE("Dual MIT/GPL");
