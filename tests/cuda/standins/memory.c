/* Device memory: a reserved range of addresses that the host cannot touch.
 *
 * An allocation has pages of its own between inaccessible ones, and ends as near to the next of
 * those as its alignment allows. Addresses are reused only when the range runs out, so a stale
 * pointer faults. Queued work gains access through a protection key, which is one instruction, or
 * through mprotect where there are no keys. */
#include "tests/cuda/standins/standins.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    ALIGNMENT = 256,
    POISON = 0xFF,
    /* As a float or a double this is huge, so reading it spoils a result too. */
    MARGIN = 0xFD,
    POISON_LIMIT = 1 << 17
};

typedef struct {
    uintptr_t pages;
    size_t span;
    uintptr_t start;
    size_t size;
    int device;
} allocation;

static const size_t arena_size = (size_t)1 << 38;
static uintptr_t arena;
static uintptr_t cursor;
static size_t page_size;
static int key = -1;
static size_t used[MAX_DEVICES];
/* In order of address. */
static allocation *allocations;
static size_t allocation_count;

void *as_pointer(uintptr_t address)
{
    return (void *)address;
}

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static size_t total_memory(void)
{
    return setting("STANDIN_MEMORY", (int64_t)8 << 30);
}

static uintptr_t map_inaccessible(uintptr_t address, size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
    void *pages = mmap(as_pointer(address), size, PROT_NONE, flags, -1, 0);
    REQUIRE(pages != MAP_FAILED, "cannot reserve %zu bytes of addresses", size);
    return (uintptr_t)pages;
}

void reserve_device_memory(void)
{
    page_size = sysconf(_SC_PAGESIZE);
    arena = map_inaccessible(0, arena_size);
    cursor = arena + page_size;
    if (setting("STANDIN_PROTECTION_KEYS", 1)) {
        key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
    }
}

static void protect(const allocation *block, int access)
{
    void *pages = as_pointer(block->pages);
    int status = key >= 0 ? pkey_mprotect(pages, block->span, access, key)
                          : mprotect(pages, block->span, access);
    REQUIRE(status == 0, "cannot protect device memory, with %zu allocations", allocation_count);
}

static void set_access(const allocation *blocks, size_t count, bool open)
{
    if (key >= 0) {
        pkey_set(key, open ? 0 : PKEY_DISABLE_ACCESS);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        protect(&blocks[i], open ? PROT_READ | PROT_WRITE : PROT_NONE);
    }
}

void open_device_memory(void)
{
    set_access(allocations, allocation_count, true);
}

void close_device_memory(void)
{
    set_access(allocations, allocation_count, false);
}

bool is_device_address(uintptr_t address)
{
    return arena && address - arena < arena_size;
}

/* The index of the first allocation whose pages end after `address`. */
static size_t position_of(uintptr_t address)
{
    size_t low = 0;
    size_t high = allocation_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (allocations[middle].pages + allocations[middle].span <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static allocation *find(uintptr_t address)
{
    size_t i = position_of(address);
    bool inside = i < allocation_count && address - allocations[i].start < allocations[i].size;
    return inside ? &allocations[i] : NULL;
}

void require_device_range(const char *what, uintptr_t address, size_t size)
{
    REQUIRE(is_device_address(address), "%s, %p, is not device memory", what, as_pointer(address));
    const allocation *block = find(address);
    REQUIRE(block, "%s, %p, is in no live allocation", what, as_pointer(address));
    REQUIRE(block->device == current_device(), "%s is on device %d, which is not current", what,
            block->device);
    size_t offset = address - block->start;
    REQUIRE(size <= block->size - offset, "%s overruns its allocation: %zu bytes at %zu of %zu",
            what, size, offset, block->size);
}

void require_host_pointer(const char *what, const void *pointer)
{
    REQUIRE(pointer && !is_device_address((uintptr_t)pointer), "%s, %p, is not host memory", what,
            pointer);
}

void require_aligned(const char *what, uintptr_t address, size_t alignment)
{
    REQUIRE(address % alignment == 0, "%s, %p, is not aligned to %zu bytes", what,
            as_pointer(address), alignment);
}

static bool is_margin(uintptr_t start, uintptr_t end)
{
    const unsigned char *bytes = as_pointer(start);
    return start == end || (*bytes == MARGIN && memcmp(bytes, bytes + 1, end - start - 1) == 0);
}

void check_margins(uintptr_t address)
{
    const allocation *block = find(address);
    if (block) {
        REQUIRE(is_margin(block->pages, block->start),
                "a write fell before the start of an allocation of %zu bytes", block->size);
        REQUIRE(is_margin(block->start + block->size, block->pages + block->span),
                "a write fell past the end of an allocation of %zu bytes", block->size);
    }
}

void poison_workspace(uintptr_t address, size_t size)
{
    /* The ends stand for the whole of a large workspace, to save time. */
    size_t part = size < POISON_LIMIT ? size : POISON_LIMIT;
    if (part > 0) {
        memset(as_pointer(address), POISON, part);
        memset(as_pointer(address + size - part), POISON, part);
    }
}

/* The first gap from `address` on that holds `span` bytes and a guard page, or 0. */
static uintptr_t find_gap(uintptr_t address, size_t span)
{
    for (size_t i = position_of(address - page_size); i < allocation_count; i++) {
        if (address + span + page_size <= allocations[i].pages) {
            break;
        }
        address = allocations[i].pages + allocations[i].span + page_size;
    }
    return address + span + page_size <= arena + arena_size ? address : 0;
}

static void poison(const allocation *block)
{
    if (key >= 0) {
        protect(block, PROT_READ | PROT_WRITE);
    }
    set_access(block, 1, true);
    uintptr_t end = block->start + block->size;
    memset(as_pointer(block->pages), MARGIN, block->start - block->pages);
    if (!is_counting()) {
        memset(as_pointer(block->start), POISON, block->size);
    }
    memset(as_pointer(end), MARGIN, block->pages + block->span - end);
    set_access(block, 1, false);
}

static void insert(const allocation *block)
{
    size_t i = position_of(block->pages);
    allocation *grown = realloc(allocations, (allocation_count + 1) * sizeof *grown);
    REQUIRE(grown, "the host is out of memory");
    memmove(grown + i + 1, grown + i, (allocation_count - i) * sizeof *grown);
    grown[i] = *block;
    allocations = grown;
    allocation_count++;
}

static size_t free_memory(int device)
{
    size_t total = total_memory();
    return total > used[device] ? total - used[device] : 0;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    LOCKED;
    require_no_capture();
    allocation block = {.size = bytesize, .device = current_device()};
    REQUIRE(bytesize > 0, "the size is zero");
    if (bytesize > free_memory(block.device)) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    block.span = round_up(bytesize, page_size);
    block.pages = find_gap(cursor, block.span);
    if (!block.pages) {
        block.pages = find_gap(arena + page_size, block.span);
    }
    if (!block.pages) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    block.start = block.pages + block.span - round_up(bytesize, ALIGNMENT);
    cursor = block.pages + block.span + page_size;
    used[block.device] += bytesize;
    insert(&block);
    poison(&block);
    log_event("allocate %zu", bytesize);
    *dptr = block.start;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    LOCKED;
    require_device_range("the pointer", dptr, 1);
    allocation *block = find(dptr);
    REQUIRE(block && block->start == dptr, "the pointer is not the start of its allocation");
    finish_all_streams();
    set_access(block, 1, true);
    check_margins(dptr);
    set_access(block, 1, false);
    map_inaccessible(block->pages, block->span);
    used[block->device] -= block->size;
    log_event("free %zu", block->size);
    allocation_count--;
    memmove(block, block + 1, (allocations + allocation_count - block) * sizeof *block);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
    LOCKED;
    *free = free_memory(current_device());
    *total = total_memory();
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *pbase, size_t *psize, CUdeviceptr dptr)
{
    LOCKED;
    current_device();
    const allocation *block = find(dptr);
    if (!block) {
        return CUDA_ERROR_NOT_FOUND;
    }
    if (pbase) {
        *pbase = block->start;
    }
    if (psize) {
        *psize = block->size;
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr)
{
    LOCKED;
    require_initialized();
    const allocation *block = find(ptr);
    if (!block) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)data = CU_MEMORYTYPE_DEVICE;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)data = block->device;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)data = block->start;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)data = block->size;
        return CUDA_SUCCESS;
    default:
        violation("attribute %d is not modelled", attribute);
    }
}
