#version 450
// y = 3x + y, for vulkan_compute.c.
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) buffer Y { uint y[]; };

void main()
{
    const uint i = gl_GlobalInvocationID.x;
    y[i] += 3 * x[i];
}
