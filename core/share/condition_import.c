/* devbuf_condition_import. A thread that waits watches the page itself. The link's thread does that for queues and
 * notifications, and sleeps while none of them waits. */
#include "base/status.h"
#include "share/condition_link.h"

#include <stdlib.h>

typedef struct imported_condition {
    dvb_condition_link link;
    _Atomic uint64_t demanded; /* the highest value that a watcher has waited for */
} imported_condition;

static imported_condition *imported_of(const dvb_shared_condition *shared)
{
    return DVB_CONTAINER(shared, imported_condition, link.base);
}

static void refresh(dvb_shared_condition *shared)
{
    const dvb_condition_link *link = &imported_of(shared)->link;
    devbuf_condition *condition = link->condition;
    /* In this order, the last value that the exporter gave is never missed. */
    const bool has_ended = dvb_page_has_ended(link->page);
    const uint64_t value = link->page->value;
    if (value > condition->value)
        dvb_condition_advance(condition, value);
    if (has_ended && condition->failure == DEVBUF_OK) {
        char text[DVB_PAGE_TEXT_SIZE];
        const devbuf_status why = dvb_page_get_failure(link->page, text);
        dvb_condition_fail(condition, why, *text ? text : NULL);
    }
}

static void await(dvb_shared_condition *shared, uint64_t value, uint64_t deadline)
{
    dvb_condition_link *link = &imported_of(shared)->link;
    const devbuf_request request = {.condition = link->condition, .value = value};
    do {
        const uint32_t ticket = dvb_page_take_ticket(link->page);
        if (link->page->value < value && !dvb_page_has_ended(link->page) && !link->is_stopping)
            dvb_page_sleep(link->page, ticket, deadline);
        refresh(shared);
    } while (!dvb_request_is_over(request) && !link->is_stopping && dvb_time_left(deadline));
}

static void *follow_page(void *argument)
{
    imported_condition *self = argument;
    dvb_condition_link *link = &self->link;
    while (!link->is_stopping) {
        const uint64_t demanded = self->demanded, seen = link->condition->value;
        if (demanded > seen && link->condition->failure == DEVBUF_OK)
            await(&link->base, seen + 1, DEVBUF_FOREVER);
        else
            dvb_park(&link->parker, DEVBUF_FOREVER);
    }
    return NULL;
}

static void demand(dvb_shared_condition *shared, uint64_t value)
{
    imported_condition *self = imported_of(shared);
    if (dvb_atomic_raise(&self->demanded, value))
        dvb_unpark(&self->link.parker);
}

static int signaller_core(const dvb_shared_condition *shared)
{
    return atomic_load_explicit(&imported_of(shared)->link.page->signaller_core, memory_order_relaxed);
}

static void destroy(dvb_shared_condition *shared)
{
    imported_condition *self = imported_of(shared);
    dvb_condition_link_deinit(&self->link);
    free(self);
}

static const dvb_shared_condition_ops ops = {
    .refresh = refresh, .destroy = destroy, .demand = demand, .await = await, .signaller_core = signaller_core};

static devbuf_status start_following(devbuf_condition *condition, const dvb_shared_memory *described)
{
    imported_condition *self = calloc(1, sizeof *self);
    if (!self)
        return dvb_fail_memory("a shared condition");
    devbuf_status status = dvb_condition_link_init(&self->link, condition, &ops, described);
    if (status == DEVBUF_OK)
        status = dvb_thread_ensure(&self->link.thread, "devbuf-import", follow_page, self);
    if (status == DEVBUF_OK)
        condition->shared = &self->link.base;
    else
        destroy(&self->link.base);
    return status;
}

static devbuf_status read_description(const devbuf_shared *shared, dvb_description *out)
{
    const devbuf_status status = dvb_description_read(shared, out);
    if (status != DEVBUF_OK)
        return status;
    if (!out->is_condition)
        return dvb_fail(DEVBUF_ERR_INVALID, "this is a buffer: use devbuf_buffer_import");
    if (out->memory.external.size < sizeof(dvb_condition_page) || out->memory.external.is_read_only)
        return dvb_fail(DEVBUF_ERR_FORMAT, "the description is damaged: a condition's memory is larger, and writable");
    return DEVBUF_OK;
}

devbuf_status devbuf_condition_import(devbuf_env *env, const devbuf_shared *shared, devbuf_condition **out)
{
    if (out)
        *out = NULL;
    if (!env || !out)
        return dvb_fail_null(env ? "out" : "env");
    dvb_description description;
    devbuf_condition *condition = NULL;
    devbuf_status status = read_description(shared, &description);
    if (status == DEVBUF_OK)
        status = devbuf_condition_create(env, 0, &condition);
    if (status == DEVBUF_OK)
        status = start_following(condition, &description.memory);
    if (status != DEVBUF_OK) {
        devbuf_condition_release(condition);
        return dvb_fail_context(status, "cannot import a condition");
    }
    *out = condition;
    return DEVBUF_OK;
}
