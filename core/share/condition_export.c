/* devbuf_condition_export. The link's thread does nothing but own the page: it dies with the process, and unlike a
 * descriptor it is not inherited by a forked child. */
#include "base/status.h"
#include "share/condition_link.h"

#include <stdlib.h>

typedef struct exported_condition {
    dvb_condition_link link;
    dvb_page_ownership ownership;
    dvb_parker has_started;
    dvb_error start_error;
} exported_condition;

static exported_condition *exported_of(dvb_shared_condition *shared)
{
    return DVB_CONTAINER(shared, exported_condition, link.base);
}

static void *own_page(void *argument)
{
    exported_condition *self = argument;
    const devbuf_status status = dvb_page_own(self->link.page, &self->ownership);
    if (status != DEVBUF_OK)
        dvb_error_keep(&self->start_error, status);
    dvb_unpark(&self->has_started);
    while (!self->link.is_stopping)
        dvb_park(&self->link.parker, DEVBUF_FOREVER);
    return NULL;
}

/* A signal reaches the page first, so an importer may have answered it before its value is stored here. */
static void refresh(dvb_shared_condition *shared)
{
    const dvb_condition_link *link = &exported_of(shared)->link;
    if (link->page->value > link->condition->value)
        dvb_condition_await_signaller(link->condition);
}

static void publish_value(dvb_shared_condition *shared, uint64_t value)
{
    dvb_page_set_value(exported_of(shared)->link.page, value);
}

static void publish_failure(dvb_shared_condition *shared, devbuf_status why, const char *detail)
{
    dvb_page_set_failure(exported_of(shared)->link.page, why, detail);
}

static void destroy(dvb_shared_condition *shared)
{
    exported_condition *self = exported_of(shared);
    if (self->link.page && !self->link.page->failure)
        publish_failure(shared, DEVBUF_ERR_UNAVAILABLE, "the process that exported the condition has released it");
    dvb_condition_link_deinit(&self->link);
    free(self);
}

static const dvb_shared_condition_ops ops = {
    .refresh = refresh, .destroy = destroy, .publish_value = publish_value, .publish_failure = publish_failure};

static devbuf_status start_exporting(devbuf_condition *condition)
{
    exported_condition *self = calloc(1, sizeof *self);
    if (!self)
        return dvb_fail_memory("a shared condition");
    devbuf_status status = dvb_condition_link_init(&self->link, condition, &ops, NULL);
    if (status == DEVBUF_OK)
        status = dvb_thread_ensure(&self->link.thread, "devbuf-export", own_page, self);
    if (status == DEVBUF_OK) {
        dvb_park(&self->has_started, DEVBUF_FOREVER);
        status = dvb_error_raise(&self->start_error);
    }
    /* Another thread may have exported it meanwhile. */
    if (status != DEVBUF_OK || !dvb_condition_start_publishing(condition, &self->link.base))
        destroy(&self->link.base);
    return status;
}

devbuf_status devbuf_condition_export(devbuf_condition *condition, devbuf_shared *out)
{
    devbuf_status status = dvb_shared_reset(out);
    if (status != DEVBUF_OK)
        return status;
    if (!condition)
        return dvb_fail_null("condition");
    if (condition->timeline)
        return dvb_fail(DEVBUF_ERR_INVALID, "a queue's condition cannot be exported: export one of the program's, and "
                                            "advance it with devbuf_queue_signal");
    status = condition->shared ? dvb_condition_check_process(condition) : start_exporting(condition);
    if (status == DEVBUF_OK) {
        const dvb_condition_link *link = DVB_CONTAINER(condition->shared, dvb_condition_link, base);
        status = dvb_description_export(&(dvb_description){.is_condition = true, .memory = link->memory}, out);
    }
    return status == DEVBUF_OK ? status : dvb_fail_context(status, "cannot export a condition");
}
