/* A fake of libcdsprpc, the system library from which Qualcomm's plugin allocates memory that the
 * NPU can access. Each buffer is an anonymous mapping whose first page holds its size. The NPU
 * emulator cannot register such a buffer, so a run that binds one without copying fails. */
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#pragma GCC visibility push(default)
void *rpcmem_alloc(int heap_id, uint32_t flags, int size);
void rpcmem_free(void *buffer);
int rpcmem_to_fd(void *buffer);
void remote_register_buf_attr2(void *buffer, size_t size, int descriptor, int attributes);
#pragma GCC visibility pop

enum { HEADER_SIZE = 4096, UNUSED_DESCRIPTOR = 1 << 20 };

void *rpcmem_alloc(int heap_id, uint32_t flags, int size)
{
    (void)heap_id, (void)flags;
    size_t mapping_size = HEADER_SIZE + (size_t)size;
    size_t *header =
        mmap(NULL, mapping_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (header == MAP_FAILED)
        return NULL;
    *header = mapping_size;
    return (char *)header + HEADER_SIZE;
}

void rpcmem_free(void *buffer)
{
    size_t *header = (size_t *)((char *)buffer - HEADER_SIZE);
    munmap(header, *header);
}

int rpcmem_to_fd(void *buffer)
{
    return buffer ? UNUSED_DESCRIPTOR : -1;
}

void remote_register_buf_attr2(void *buffer, size_t size, int descriptor, int attributes)
{
    (void)buffer, (void)size, (void)descriptor, (void)attributes;
}
