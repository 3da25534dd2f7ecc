__kernel void scale(__global uint *dst, ulong dst_offset, __global const uint *src, ulong src_offset)
{
    size_t i = get_global_id(0);
    dst[dst_offset / 4 + i] = 3 * src[src_offset / 4 + i] + 1;
}
