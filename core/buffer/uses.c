#include "buffer/uses.h"

#include "base/status.h"

#include <stdlib.h>

static bool is_open_ended(devbuf_request until)
{
    return until.value >= DVB_UNTIL_RELEASE_IN_CALL;
}

devbuf_status dvb_uses_add(dvb_uses *uses, devbuf_request until)
{
    dvb_uses *spare = NULL, *second = uses->next;
    for (dvb_uses *use = uses; use; use = use->next) {
        if (use->until.condition == until.condition) {
            use->until.value = is_open_ended(use->until) ? DVB_UNTIL_RELEASE : dvb_max(use->until.value, until.value);
            return DEVBUF_OK;
        }
        /* An open-ended use stays, even on a failed queue: the first is read without the lock. */
        if (!spare && !is_open_ended(use->until) && dvb_request_is_over(use->until))
            spare = use;
    }
    if (!spare) {
        spare = malloc(sizeof *spare);
        if (!spare)
            return dvb_fail_memory("a buffer's list of queues");
        *spare = (dvb_uses){.next = second};
        uses->next = spare;
    }
    devbuf_condition_release(spare->until.condition);
    spare->until = (devbuf_request){devbuf_condition_retain(until.condition), until.value};
    return DEVBUF_OK;
}

static bool settle_one(devbuf_request *until)
{
    if (is_open_ended(*until))
        until->value = until->condition->timeline->position(until->condition, until->value != DVB_UNTIL_RELEASE);
    return !dvb_request_is_over(*until);
}

bool dvb_uses_settle(dvb_uses *uses)
{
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
    if (settle_one(&uses->until))
        return true;
    dvb_uses *second = uses->next;
    devbuf_condition_release(uses->until.condition);
    *uses = second ? *second : (dvb_uses){0};
    free(second);
    return dvb_uses_any(uses);
}
