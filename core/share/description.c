#include "share/description.h"

#include "base/memfd.h"
#include "base/status.h"
#include "support/endian.h"

static const char MAGIC[4] = {'D', 'V', 'B', 'S'};

enum { VERSION = 1, MAX_ALIGNMENT_LOG2 = 30 };
enum { KIND_MEMFD = 1, KIND_DEVICE_MEMORY = 2, KIND_CONDITION = 3 };
enum { FLAG_READ_ONLY = 1 << 0 };

/* Numbers are little-endian. Every version keeps the first two fields. */
typedef struct encoded {
    char magic[4];
    uint8_t version[2];
    uint8_t kind, flags;
    uint8_t id[DVB_SHARED_ID_SIZE];
    uint8_t memory_size[8], offset[8], size[8];
    uint8_t alignment_log2;
    char backend[DVB_DESCRIBED_NAME_LENGTH];
    uint8_t data[DEVBUF_EXTERNAL_DATA_SIZE]; /* the backend's, or a memfd's inode number */
    uint8_t checksum[4];
} encoded;

_Static_assert(sizeof(encoded) == sizeof((devbuf_shared *)0)->description, "the layout is frozen");

/* FNV-1a, which changes whenever one byte does. */
static uint32_t checksum_of(const encoded *bytes)
{
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < offsetof(encoded, checksum); i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 16777619U;
    return hash;
}

static devbuf_status check_struct(const devbuf_shared *shared)
{
    if (!shared)
        return dvb_fail(DEVBUF_ERR_INVALID, "the devbuf_shared is NULL");
    if (shared->struct_size < offsetof(devbuf_shared, description) + sizeof shared->description)
        return dvb_fail(DEVBUF_ERR_INVALID, "struct_size is %zu: set it to sizeof(devbuf_shared)", shared->struct_size);
    return DEVBUF_OK;
}

devbuf_status dvb_shared_reset(devbuf_shared *out)
{
    const devbuf_status status = check_struct(out);
    if (status == DEVBUF_OK) {
        out->fd = -1;
        memset(out->description, 0, sizeof out->description);
    }
    return status;
}

devbuf_status dvb_shared_check(const devbuf_shared *shared)
{
    const devbuf_status status = check_struct(shared);
    if (status == DEVBUF_OK && shared->fd < 0)
        return dvb_fail(DEVBUF_ERR_INVALID, "the devbuf_shared has no descriptor: its fd is %d", shared->fd);
    return status;
}

devbuf_status dvb_description_export(const dvb_description *description, devbuf_shared *out)
{
    const dvb_shared_memory *memory = &description->memory;
    const devbuf_external_memory *external = &memory->external;
    const devbuf_status status = memory->is_memfd && external->is_read_only
                                     ? dvb_memfd_duplicate_read_only(external->fd, &out->fd)
                                     : dvb_descriptor_duplicate(external->fd, &out->fd);
    if (status != DEVBUF_OK)
        return status;

    const uint8_t memory_kind = memory->is_memfd ? KIND_MEMFD : KIND_DEVICE_MEMORY;
    encoded bytes = {.kind = description->is_condition ? KIND_CONDITION : memory_kind,
                     .flags = external->is_read_only ? FLAG_READ_ONLY : 0,
                     .alignment_log2 = (uint8_t)__builtin_ctzll(external->alignment)};
    memcpy(bytes.magic, MAGIC, sizeof MAGIC);
    dvb_store_le(bytes.version, sizeof bytes.version, VERSION);
    memcpy(bytes.id, memory->id, sizeof bytes.id);
    dvb_store_le(bytes.memory_size, sizeof bytes.memory_size, external->size);
    dvb_store_le(bytes.offset, sizeof bytes.offset, description->offset);
    dvb_store_le(bytes.size, sizeof bytes.size, description->size);
    if (memory->is_memfd) {
        dvb_store_le(bytes.data, sizeof memory->inode, memory->inode);
    } else {
        memcpy(bytes.backend, description->backend, sizeof bytes.backend);
        memcpy(bytes.data, external->data, sizeof bytes.data);
    }
    dvb_store_le(bytes.checksum, sizeof bytes.checksum, checksum_of(&bytes));
    memcpy(out->description, &bytes, sizeof bytes);
    return DEVBUF_OK;
}

static devbuf_status fail_damaged(const char *fault)
{
    return dvb_fail(DEVBUF_ERR_FORMAT, "the description is damaged: %s", fault);
}

static devbuf_status check_envelope(const encoded *bytes)
{
    if (memcmp(bytes->magic, MAGIC, sizeof MAGIC) != 0)
        return fail_damaged("it does not start as devbuf's do");
    const unsigned version = (unsigned)dvb_load_le(bytes->version, sizeof bytes->version);
    if (version != VERSION)
        return dvb_fail(DEVBUF_ERR_VERSION, "the description has version %u, and this release reads version %d",
                        version, VERSION);
    if (dvb_load_le(bytes->checksum, sizeof bytes->checksum) != checksum_of(bytes))
        return fail_damaged("its checksum is wrong");
    if (bytes->kind < KIND_MEMFD || bytes->kind > KIND_CONDITION || bytes->flags & ~FLAG_READ_ONLY)
        return fail_damaged("its kind or one of its flags is unknown");
    return bytes->alignment_log2 > MAX_ALIGNMENT_LOG2 ? fail_damaged("its alignment is past 1 GiB") : DEVBUF_OK;
}

devbuf_status dvb_description_read(const devbuf_shared *shared, dvb_description *out)
{
    devbuf_status status = dvb_shared_check(shared);
    if (status != DEVBUF_OK)
        return status;
    encoded bytes;
    memcpy(&bytes, shared->description, sizeof bytes);
    status = check_envelope(&bytes);
    if (status != DEVBUF_OK)
        return status;

    *out = (dvb_description){.is_condition = bytes.kind == KIND_CONDITION,
                             .memory = {.external = {.fd = shared->fd,
                                                     .is_read_only = bytes.flags & FLAG_READ_ONLY,
                                                     .size = dvb_load_le(bytes.memory_size, sizeof bytes.memory_size),
                                                     .alignment = UINT64_C(1) << bytes.alignment_log2},
                                        .is_imported = true,
                                        .is_memfd = bytes.kind != KIND_DEVICE_MEMORY,
                                        .inode = dvb_load_le(bytes.data, sizeof out->memory.inode)},
                             .offset = dvb_load_le(bytes.offset, sizeof bytes.offset),
                             .size = dvb_load_le(bytes.size, sizeof bytes.size)};
    memcpy(out->memory.id, bytes.id, sizeof bytes.id);
    memcpy(out->memory.external.data, bytes.data, sizeof bytes.data);
    memcpy(out->backend, bytes.backend, sizeof bytes.backend);
    const uint64_t memory_size = out->memory.external.size;
    if (memory_size > DVB_MAX_SIZE || !devbuf_range_fits(out->offset, out->size, memory_size))
        return fail_damaged("its bytes lie outside its memory");
    for (const char *letter = out->backend; *letter; letter++)
        if (*letter <= ' ' || *letter > '~')
            return fail_damaged("its backend's name is not text");
    return DEVBUF_OK;
}
