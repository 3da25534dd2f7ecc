/* Ranges: reserved addresses whose pages are committed and decommitted one by one.
 *
 * Pages that are not committed are inaccessible, so that a stray access faults. But the kernel needs a mapping for each
 * run of pages with the same access, so a range keeps only a few separate runs. When it is more fragmented than that,
 * further holes give their memory back and stay accessible. */
#ifndef PLUGINS_CPU_RANGE_H
#define PLUGINS_CPU_RANGE_H

#include "object.h"

extern const devbuf_range_ops cpu_range_ops;

/* Frees all that an object of the kind CPU_RANGE has. */
void cpu_range_free(const cpu_object *object);

#endif
