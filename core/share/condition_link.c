#include "share/condition_link.h"

#include "base/fork_local.h"
#include "base/status.h"

devbuf_status dvb_condition_link_init(dvb_condition_link *link, devbuf_condition *condition,
                                      const dvb_shared_condition_ops *ops, const dvb_shared_memory *described)
{
    link->base = (dvb_shared_condition){
        .ops = ops, .is_imported = described, .is_in_this_process = dvb_fork_local_alloc(sizeof(bool))};
    link->condition = condition;
    link->memory =
        described ? *described
                  : (dvb_shared_memory){.external = {.size = sizeof *link->page, .alignment = 1}, .is_memfd = true};
    link->memory.external.fd = -1;
    if (!link->base.is_in_this_process)
        return dvb_fail_memory("a shared condition");
    *link->base.is_in_this_process = true;
    const devbuf_status status = described ? dvb_shared_memory_open(&link->memory, described->external.fd)
                                           : dvb_shared_memory_create(&link->memory);
    link->page = (void *)link->memory.mapping;
    return status;
}

void dvb_condition_link_deinit(dvb_condition_link *link)
{
    link->is_stopping = true;
    if (link->thread.started) {
        dvb_unpark(&link->parker);
        dvb_page_wake(link->page);
        dvb_thread_join(&link->thread);
    }
    dvb_shared_memory_close(&link->memory);
    dvb_fork_local_free(link->base.is_in_this_process, sizeof(bool));
}
