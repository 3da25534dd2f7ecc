#include "quota.h"

#include "support/math.h"

#include <devbuf/size.h>

enum {
    RECORD_SIZE = 512, /* about what the server, the core and a backend keep in host memory for a buffer */
    FREE_OVERHEAD = 64 << 10
};

static uint64_t overhead_of(const server_usage *usage, uint64_t size)
{
    return RECORD_SIZE + (dvb_round_up(size, usage->alignment) - size);
}

/* What counts against the limits. */
static uint64_t charge_of(const server_usage *usage)
{
    return usage->bytes + usage->overhead - dvb_min(usage->overhead, FREE_OVERHEAD);
}

static devbuf_status refuse(uint64_t left, uint64_t limit, const char *whose, const char *flag, uint64_t needed,
                            remote_error *error)
{
    return remote_error_set(
        error, DEVBUF_ERR_NO_MEMORY, "%s is left of %s quota of %s (%s), and the buffer takes %s with its overhead",
        devbuf_size_format(left).text, whose, devbuf_size_format(limit).text, flag, devbuf_size_format(needed).text);
}

static devbuf_status charge_total(server_quota *self, uint64_t needed, remote_error *error)
{
    uint64_t charged = atomic_load(&self->total_charged);
    while (needed <= self->total - charged)
        if (atomic_compare_exchange_weak(&self->total_charged, &charged, charged + needed))
            return DEVBUF_OK;
    return refuse(self->total - charged, self->total, "the server's total", "--total-quota", needed, error);
}

devbuf_status server_quota_charge(server_quota *self, server_usage *usage, uint64_t size, remote_error *error)
{
    if (size > DVB_MAX_SIZE)
        return remote_error_set(error, DEVBUF_ERR_NO_MEMORY, "no device has %s", devbuf_size_format(size).text);
    server_usage grown = *usage;
    grown.bytes += size;
    grown.overhead += overhead_of(usage, size);
    uint64_t left = self->per_client - charge_of(usage), needed = charge_of(&grown) - charge_of(usage);
    if (needed > left)
        return refuse(left, self->per_client, "this client's", "--quota", needed, error);
    if (self->total != SERVER_NO_QUOTA && charge_total(self, needed, error))
        return error->status;
    *usage = grown;
    return DEVBUF_OK;
}

static void refund(server_quota *self, server_usage *usage, uint64_t bytes, uint64_t overhead)
{
    uint64_t before = charge_of(usage);
    usage->bytes -= bytes;
    usage->overhead -= overhead;
    if (self->total != SERVER_NO_QUOTA)
        atomic_fetch_sub(&self->total_charged, before - charge_of(usage));
}

void server_quota_refund(server_quota *self, server_usage *usage, uint64_t size)
{
    refund(self, usage, size, overhead_of(usage, size));
}

void server_quota_refund_all(server_quota *self, server_usage *usage)
{
    refund(self, usage, usage->bytes, usage->overhead);
}
