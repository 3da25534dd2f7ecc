#include "buffer/uses.h"

#include "base/status.h"

#include <stdlib.h>

devbuf_status dvb_uses_add(dvb_uses *uses, devbuf_request until)
{
    dvb_uses *spare = NULL;
    for (dvb_uses *use = uses; use; use = use->next) {
        if (use->until.condition == until.condition) {
            use->until.value = dvb_max(use->until.value, until.value);
            return DEVBUF_OK;
        }
        /* An open-ended use stays, even on a failed queue: the first is read without the lock. */
        if (!spare && use->until.value != DVB_UNTIL_RELEASE && dvb_request_is_over(use->until))
            spare = use;
    }
    if (!spare) {
        spare = malloc(sizeof *spare);
        if (!spare)
            return dvb_fail_memory("a buffer's list of queues");
        *spare = (dvb_uses){.next = uses->next};
        uses->next = spare;
    }
    devbuf_condition_release(spare->until.condition);
    spare->until = (devbuf_request){devbuf_condition_retain(until.condition), until.value};
    return DEVBUF_OK;
}

void dvb_uses_pop(dvb_uses *uses)
{
    dvb_uses *next = uses->next;
    devbuf_condition_release(uses->until.condition);
    *uses = next ? *next : (dvb_uses){0};
    free(next);
}

static bool settle_one(devbuf_request *until)
{
    if (until->value == DVB_UNTIL_RELEASE)
        until->value = until->condition->timeline->position(until->condition);
    return !dvb_request_is_over(*until);
}

bool dvb_uses_settle(dvb_uses *uses)
{
    while (dvb_uses_any(uses) && !settle_one(&uses->until))
        dvb_uses_pop(uses);
    for (dvb_uses **link = &uses->next; *link;) {
        dvb_uses *use = *link;
        if (settle_one(&use->until)) {
            link = &use->next;
            continue;
        }
        *link = use->next;
        devbuf_condition_release(use->until.condition);
        free(use);
    }
    return dvb_uses_any(uses);
}
