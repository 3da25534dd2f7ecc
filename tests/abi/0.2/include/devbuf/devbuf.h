/** @file
 * The everyday headers. A plugin needs only devbuf/backend.h. */
#ifndef DEVBUF_DEVBUF_H
#define DEVBUF_DEVBUF_H

#include <devbuf/backend.h>
#include <devbuf/buffer.h>
#include <devbuf/condition.h>
#include <devbuf/device.h>
#include <devbuf/env.h>
#include <devbuf/file.h>
#include <devbuf/load.h>
#include <devbuf/pool.h>
#include <devbuf/queue.h>
#include <devbuf/share.h>
#include <devbuf/size.h>
#include <devbuf/status.h>

#endif
