/* An environment's record of the plugins that it has tried to load. */
#ifndef CORE_REGISTRY_PLUGINS_H
#define CORE_REGISTRY_PLUGINS_H

#include "support/list.h"

void dvb_plugins_free(dvb_list *plugins);

#endif
