/*
 * polynomial X Y [ROUNDS]: Y = (3 X + 1) X for 1,024 raw floats, in two jobs. Of several rounds,
 * only the last counts, so the others may fail. With ROUNDS of 0, a job writes far out of bounds.
 */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT 1024

static const char *source =
    "kernel void first(global float *x, global float *t) {"
    "    t[get_global_id(0)] = 3 * x[get_global_id(0)] + 1; }"
    "kernel void second(global float *x, global float *t, global float *y, int shift) {"
    "    y[get_global_id(0) + shift] = t[get_global_id(0)] * x[get_global_id(0)]; }";

int main(int count, char **arguments)
{
    static float values[COUNT];
    const size_t threads = COUNT;
    const int rounds = count > 3 ? atoi(arguments[3]) : 1, shift = rounds ? 0 : 1 << 26;
    cl_platform_id platform;
    cl_device_id device;
    cl_mem buffers[3];
    char name[99];

    if (fread(values, sizeof values, 1, fopen(arguments[1], "rb")) != 1 ||
        clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL))
        return 1;
    clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL);
    puts(name);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 1, &device, "", NULL, NULL))
        return 1;
    cl_kernel first = clCreateKernel(program, "first", NULL);
    cl_kernel second = clCreateKernel(program, "second", NULL);
    for (int n = 0; n < 3; n++) {
        buffers[n] = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof values, NULL, NULL);
        clSetKernelArg(second, n, sizeof *buffers, &buffers[n]);
        if (n < 2)
            clSetKernelArg(first, n, sizeof *buffers, &buffers[n]);
    }
    clSetKernelArg(second, 3, sizeof shift, &shift);
    clEnqueueWriteBuffer(queue, buffers[0], CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
    for (int round = 0; round < rounds || !round; round++) {
        clEnqueueNDRangeKernel(queue, first, 1, NULL, &threads, NULL, 0, NULL, NULL);
        clFinish(queue);
        clEnqueueNDRangeKernel(queue, second, 1, NULL, &threads, NULL, 0, NULL, NULL);
        clFinish(queue);
    }
    if (clEnqueueReadBuffer(queue, buffers[2], CL_TRUE, 0, sizeof values, values, 0, NULL, NULL))
        return 1;
    return fwrite(values, sizeof values, 1, fopen(arguments[2], "wb")) != 1;
}
