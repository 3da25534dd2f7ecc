/* Device memory that other processes can import. It is host memory, so the core makes and maps it. */
#ifndef PLUGINS_CPU_SHARING_H
#define PLUGINS_CPU_SHARING_H

#include <devbuf/backend.h>

extern const devbuf_share_ops cpu_share_ops;

#endif
